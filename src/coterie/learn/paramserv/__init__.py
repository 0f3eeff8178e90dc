"""A parameter server: one training loop, and places where its workers run."""
