"""Computing on secret shares."""
