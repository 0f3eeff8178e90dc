"""Sealed boosting: trees on several parties' columns, with no histogram ever opened."""
