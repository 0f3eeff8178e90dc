"""Shared boosting: gradients, node membership and leaves are secret shares throughout."""
