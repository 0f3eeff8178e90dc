"""Three sites train one PyTorch network, though each has seen only some of the digits.

python sites.py                  simulates all three on this machine
python sites.py JOB NAME         is one of them; JOB lists [parties.north], south and west
"""

import sys

import numpy as np
import torch
from sklearn.datasets import load_digits

import coterie
from coterie import Dataset, paramserv

DIGITS = {"north": [0, 1, 2, 3, 4], "south": [5, 6, 7], "west": [8, 9]}
HELD_OUT = 300

pixels, digits = load_digits(return_X_y=True)
pixels = (pixels / 16).astype(np.float32)


def rows_of(site: str) -> Dataset:
    own = np.isin(digits, DIGITS[site]) & (np.arange(len(digits)) >= HELD_OUT)
    return Dataset.from_arrays({"x": pixels[own], "y": digits[own]})


def train(rows: Dataset | dict[str, Dataset]) -> None:
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
    options = {"on": "parties", "scheme": "shuffle", "batch_size": 32, "epochs": 6}
    told = paramserv.disclosure(len(DIGITS), **options)
    print(*told.reveals, *told.learns, *told.follows, sep="\n")
    optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
    paramserv.train_torch(net, torch.nn.CrossEntropyLoss(), optimizer, rows, **options)
    guesses = net(torch.tensor(pixels[:HELD_OUT])).argmax(1).numpy()
    print(f"held-out accuracy {np.mean(guesses == digits[:HELD_OUT]):.3f}")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        train({site: rows_of(site) for site in DIGITS})
    elif len(sys.argv) == 3:
        with coterie.connect(*sys.argv[1:]):
            train(rows_of(sys.argv[2]))
    else:
        sys.exit(__doc__)
