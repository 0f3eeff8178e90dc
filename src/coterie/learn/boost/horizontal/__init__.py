"""Boosting over sites that have the same columns for different rows."""
