"""What sites with the same columns work out together, whichever model they train."""
