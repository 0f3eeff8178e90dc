"""report.html: one party's view of a run, in a single file that loads nothing."""
