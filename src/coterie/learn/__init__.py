"""What parties compute together: joins, models and their measures."""
