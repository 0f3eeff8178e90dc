"""Write made-up admissions for three hospitals that differ in size and in their patients."""

from pathlib import Path

import numpy as np
import polars as pl

HOSPITALS = {"city": (6_000, 58), "county": (1_500, 66), "clinic": (400, 74)}  # rows, mean age


def admissions(count: int, mean_age: float, rng: np.random.Generator) -> pl.DataFrame:
    age = rng.normal(mean_age, 12, count).clip(18, 100).round()
    ward = rng.choice(["surgery", "cardiology", "medicine"], count, p=[0.3, 0.2, 0.5])
    earlier_stays, days = rng.poisson(0.8, count), rng.geometric(0.25, count)
    creatinine = rng.lognormal(4.4, 0.3, count).round()
    risk = (
        0.04 * (age - 60)
        + 0.6 * earlier_stays
        + 0.9 * (ward == "cardiology")
        + 1.2 * (creatinine > 110)
        + 0.05 * days
        - 2.6
    )
    return pl.DataFrame(
        {
            "admission": np.arange(count),
            "age": age,
            "ward": ward,
            "earlier_stays": earlier_stays,
            "days": days,
            "creatinine": np.where(rng.random(count) < 0.15, np.nan, creatinine),
            "readmitted": np.where(risk + rng.logistic(size=count) > 0, "yes", "no"),
        }
    ).fill_nan(None)


if __name__ == "__main__":
    folder, generator = Path(__file__).parent / "data", np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    for name, (rows, typical_age) in HOSPITALS.items():
        admissions(rows, typical_age, generator).write_csv(folder / f"{name}.csv")
    print(f"Wrote {len(HOSPITALS)} files to {folder}")
