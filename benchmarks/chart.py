"""Draw the README's chart from the latest full-size figures that run.py wrote."""

import argparse
import json
from pathlib import Path

import matplotlib as mpl
from harness import HERE, Figure
from matplotlib.figure import Figure as Canvas

SHOWN = {
    "boost-100k": "boosting, 100,000 rows",
    "boost-1m": "boosting, a million rows",
    "boost-7k": "boosting, 7,000 rows",
    "boost-slow-link": "boosting at 100 Mbit/s, 20 ms",
    "boost-100k predict": "scoring 100,000 rows",
    "shared": "boosting on shares",
    "irls": "logistic regression, IRLS",
    "sgd": "logistic regression, SGD",
    "woe": "WOE and IV",
    "psi-1m": "joining a million ids",
}


def latest(results: Path) -> dict[str, Figure]:
    return {
        figure["work"]: Figure(**figure)
        for run in json.loads(results.read_text())["runs"]
        for figure in run["figures"]
        if run["full_size"] and figure["via"] == "command" and figure["peers"]
    }


def draw(figures: dict[str, Figure], path: Path) -> None:
    ratios = {label: figures[work].ratio for work, label in SHOWN.items() if work in figures}
    if not ratios:
        raise SystemExit("There are no full-size figures beside SecretFlow to draw.")
    canvas = Canvas(figsize=(7, 0.8 + 0.3 * len(ratios)), layout="constrained")
    axes = canvas.subplots()
    bars = axes.barh(list(ratios), list(ratios.values()), color="#2b6cb0")
    axes.bar_label(bars, fmt=lambda ratio: f"{ratio:.{int(ratio < 10)}f}×", padding=3)
    axes.set_title("Speed, as a multiple of SecretFlow's on the same machine", loc="left", size=11)
    axes.set(xticks=[], xmargin=0.08)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "coterie"}):
        canvas.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=HERE / "results.json")
    parser.add_argument("--out", type=Path, default=HERE.parent / "docs" / "speed.svg")
    args = parser.parse_args()
    draw(latest(args.results), args.out)
