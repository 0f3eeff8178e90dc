"""Write made-up files for a bank, a shop and a phone company, each in its own house style."""

from pathlib import Path

import numpy as np
import polars as pl

PAST, NEW = 8_000, 500  # borrowers whose outcome is known, and this month's applicants


def make_people(count: int, rng: np.random.Generator) -> pl.DataFrame:
    """Each party sees some of what makes a person default."""
    income = rng.lognormal(10.6, 0.45, count).round(2)
    debt_ratio = rng.beta(2, 5, count).round(4)
    housing = rng.choice(["own", "rent", "family"], count, p=[0.4, 0.45, 0.15])
    undeclared = rng.random(count) < 0.08
    late_bills, months = rng.poisson(0.7, count), rng.integers(1, 120, count)
    prepaid = rng.random(count) < 0.3
    bounced = rng.poisson(0.5, count)
    risk = (
        3.5 * debt_ratio
        - 0.9 * np.log(income / 40_000)
        + 0.4 * (housing == "rent")
        + 0.7 * undeclared
        + 0.6 * late_bills
        - 0.008 * months
        + 0.6 * prepaid
        + 0.7 * bounced
    )
    return pl.DataFrame(
        {
            "customer": [f"{number:07}" for number in rng.choice(10**6, count, replace=False)],
            "income": np.where(undeclared, np.nan, income),
            "debt_ratio": debt_ratio,
            "housing": housing,
            "branch": rng.choice(["Köln", "München", "Lübeck"], count),
            "outcome": np.where(risk + rng.logistic(size=count) > 3.7, "defaulted", "repaid"),
            "late_bills": late_bills,
            "months": np.where(rng.random(count) < 0.05, "N/A", months.astype(str)),
            "plan": np.where(prepaid, "prepaid", "contract"),
            "handset": rng.choice(["android", "ios", ""], count),
            "bounced": bounced,
        }
    ).fill_nan(None)


def write_bank(people: pl.DataFrame, folder: Path) -> None:
    """From a German spreadsheet: a byte-order mark, semicolons, decimal commas and blanks."""
    rows = people.select("customer", "income", "debt_ratio", "housing", "branch", "outcome")
    files = {"loans.csv": rows.head(PAST), "applicants.csv": rows.tail(NEW).drop("outcome")}
    for name, frame in files.items():
        frame.write_csv(
            folder / name,
            include_bom=True,
            separator=";",
            decimal_comma=True,
            line_terminator="\r\n",
        )


def write_shop(people: pl.DataFrame, folder: Path, rng: np.random.Generator) -> None:
    """One row for each order, so customers repeat."""
    counts = people["bounced"].to_numpy() + rng.integers(1, 4, len(people))
    orders = people[np.repeat(np.arange(len(people)), counts)].select(
        customer_no="customer",
        amount=rng.gamma(2, 30, counts.sum()).round(2),
        bounced=(pl.int_range(pl.len()).over("customer") < pl.col("bounced")).cast(pl.Int8),
    )
    orders[rng.permutation(len(orders))].write_csv(folder / "orders.csv")


def write_telco(people: pl.DataFrame, folder: Path) -> None:
    """From a database: tabs, and N/A for an unknown number."""
    rows = people.select(pl.col("customer").alias("ID"), "late_bills", "months", "plan", "handset")
    rows.sort("ID").write_csv(folder / "subscribers.tsv", separator="\t")


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    people = make_people(PAST + 2_000 + NEW, rng)  # those in between never came to the bank
    folder.mkdir(exist_ok=True)
    write_bank(people, folder)
    write_shop(people.filter(rng.random(len(people)) < 0.9), folder, rng)
    write_telco(people.filter(rng.random(len(people)) < 0.9), folder)
    print(f"Wrote the three parties' files to {folder}")


if __name__ == "__main__":
    main(Path(__file__).parent / "data")
