"""What a party keeps on disk: manifests, tables and its part of a model."""
