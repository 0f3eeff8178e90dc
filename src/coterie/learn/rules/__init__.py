"""Rules that change a party's own table: fitted once, then replayed on any rows."""

from coterie.learn.rules.replay import replay_for_scoring, text_columns, validate

__all__ = ["replay_for_scoring", "text_columns", "validate"]
