"""An invented bank and shop, whose columns predict a default better together than apart."""

from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl

from coterie.arrays import Array, Floats
from coterie.data.output import write_atomically

JOB = "job.toml"
PEOPLE, BORROWERS, SHOPPERS = 7000, 6000, 6000  # so 5,000 are customers of both


def write_demo(folder: Path) -> dict[Path, bool]:
    """Write the files that `folder` lacks. Returns, for each, whether it was written."""
    loans, orders = _tables(np.random.default_rng(0))
    contents = {
        folder / JOB: files("coterie.app").joinpath("demo.toml").read_bytes(),
        folder / "loans.csv": loans.write_csv().encode(),
        folder / "orders.csv": orders.write_csv().encode(),
    }
    missing = {path: not path.exists() for path in contents}
    for path, content in contents.items():
        if missing[path]:
            write_atomically(path, content)
    return missing


def _tables(rng: np.random.Generator) -> tuple[pl.DataFrame, pl.DataFrame]:
    # Three unseen traits drive the risk. The bank's columns reflect two, the shop's two.
    means, strain, impulse = rng.normal(size=(3, PEOPLE))
    risk = -2.1 - 0.6 * means + 1.1 * strain + 1.1 * impulse + 0.4 * strain * impulse

    def noisy(signal: Floats | float, spread: float = 0.5) -> Floats:
        return signal + rng.normal(0, spread, PEOPLE)

    def graded(signal: Floats, cuts: list[float], *names: str) -> Array:
        return np.array(names)[np.digitize(noisy(signal, 1), cuts)]

    def patchy(values: Floats, share: float) -> pl.Series:
        return pl.Series(np.where(rng.random(PEOPLE) < share, np.nan, values), nan_to_null=True)

    phones = [f"555{number:07}" for number in rng.choice(10**7, PEOPLE, replace=False)]
    loans = {
        "phone": phones,
        "age": np.clip(noisy(42 + 4 * means, 11), 19, 80).astype(int),
        "income": patchy(np.exp(noisy(10.6 + 0.4 * means, 0.2)).round(-2), 0.06).cast(pl.Int64),
        "employment": graded(means, [-1.8, -1, 1.3], "none", "temporary", "salaried", "own firm"),
        "housing": graded(means, [-0.3, 1.2], "rents", "mortgage", "owns"),
        "loan_amount": np.exp(noisy(9 + 0.2 * means + 0.2 * strain)).round(-2).astype(int),
        "credit_used": _sigmoid(noisy(strain - 0.5)).round(2),
        "late_payments": rng.poisson(np.exp(0.7 * strain - 0.8)),
        "default": np.where(rng.random(PEOPLE) < _sigmoid(risk), "yes", "no"),
    }
    orders = {
        "phone": phones,
        "orders_last_year": 1 + rng.poisson(np.exp(2 + 0.35 * impulse)),
        "average_basket": np.exp(noisy(3.8 + 0.3 * means, 0.3)).round(2),
        "night_share": _sigmoid(noisy(impulse - 1.5)).round(2),
        "return_rate": patchy(_sigmoid(noisy(0.6 * impulse - 2)).round(2), 0.12),
        "pays_by": graded(impulse, [-0.4, 1.1], "debit card", "credit card", "instalments"),
        "months_as_member": rng.integers(1, 96, PEOPLE),
    }
    return (
        pl.DataFrame(loans)[rng.permutation(BORROWERS)],
        pl.DataFrame(orders).tail(SHOPPERS)[rng.permutation(SHOPPERS)],
    )


def _sigmoid(x: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-x)))
