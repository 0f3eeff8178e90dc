"""Job files, the command line, the Python interface and the report."""
