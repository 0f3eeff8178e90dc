"""Two-party building blocks. All are semi-honest and unaudited."""
