"""MindRecord files: rows in pages, behind a JSON header."""
