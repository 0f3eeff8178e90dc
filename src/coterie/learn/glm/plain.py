"""The plain twin of `solvers.irls`. It also fits the label holder's columns alone."""

import numpy as np

from coterie.arrays import Floats
from coterie.learn.glm.families import Family, caution_at


def plain_irls(family: Family, x: Floats, inputs: Floats, penalty: Floats, total: float) -> Floats:
    """`x` is (terms, rows), and the weights in `inputs` add up to `total`."""
    beta = np.zeros(len(x))
    for iteration in range(100):
        pull, curvature = family.derivatives(beta @ x, inputs, caution_at(iteration))
        descent = x @ pull / total - penalty * beta
        step = np.linalg.lstsq((x * curvature) @ x.T / total + np.diag(penalty), descent)[0]
        beta += step
        if step @ descent < 1e-10:
            break
    return beta
