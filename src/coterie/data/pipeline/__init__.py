"""A lazy tree of steps over rows. `dataset.Dataset` is its public face."""
