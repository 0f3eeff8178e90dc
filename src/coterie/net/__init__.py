"""Identities, and typed channels over mutual TLS."""
