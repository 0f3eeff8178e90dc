"""statsmodels' twin of each of our families, and a label in `mixed_frame` for each."""

import pytest
import statsmodels.api as sm

LOG = sm.families.links.Log()
FAMILIES = {
    "binomial": sm.families.Binomial(),
    "gaussian": sm.families.Gaussian(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie": sm.families.Tweedie(LOG, 1.5),
}

each_family = pytest.mark.parametrize(
    ("family", "label", "roles"),
    [
        ("binomial", "flag", {"offset": "years"}),
        ("gaussian", "amount", {"weight": "years"}),
        ("poisson", "claims", {"exposure": "years"}),
        ("gamma", "price", {"weight": "years"}),
        ("tweedie", "cost", {"exposure": "years"}),
    ],
)
