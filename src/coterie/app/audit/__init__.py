"""The audit log: its format, the writer, a run's trail in it, and the checks."""
