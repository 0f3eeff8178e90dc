"""Online scoring: an HTTP API at the label holder, answered together with its partners."""
