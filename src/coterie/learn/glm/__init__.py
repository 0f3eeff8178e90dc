"""Generalised linear models whose residuals, gradients and coefficients stay in shares."""
