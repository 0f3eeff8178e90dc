"""PyTorch modules on the parameter server, against PyTorch's own loop."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from coterie import CoterieError, Dataset, paramserv

torch = pytest.importorskip("torch")

X = np.random.default_rng(0).normal(size=(45, 4))
Y = (X[:, 0] > 0).astype(np.int32)
ROWS = Dataset.from_arrays({"x": X, "y": Y})


def network(middle=torch.nn.Tanh):
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(4, 5, bias=False), middle(), torch.nn.Linear(5, 2))
    return net, torch.nn.CrossEntropyLoss(), torch.optim.Adam(net.parameters(), lr=0.05)


def normalised():
    return torch.nn.BatchNorm1d(5)


def plainly(net, loss, optimizer):
    x, y = torch.tensor(X).float(), torch.tensor(Y).long()
    for _ in range(2):
        for inputs, target in zip(x.split(8), y.split(8), strict=True):
            optimizer.zero_grad()
            loss(net(inputs), target).backward()
            optimizer.step()
    return net.state_dict()


def test_two_workers_equal_one_loop_with_twice_the_batch():
    ours = network()
    paramserv.train_torch(*ours, ROWS, partition="round_robin", batch_size=4, epochs=2)
    torch.testing.assert_close(ours[0].state_dict(), plainly(*network()))


@pytest.mark.parametrize("how", [{}, {"every": "epoch", "combine": "models"}])
def test_buffers_and_optimiser_state_survive_a_resume(tmp_path, how):
    options = how | {"workers": 1, "batch_size": 8, "checkpoint": tmp_path / "run", "resume": True}
    paramserv.train_torch(*network(normalised), ROWS, **options)
    paramserv.train_torch(*(ours := network(normalised)), ROWS, epochs=2, **options)
    torch.testing.assert_close(ours[0].state_dict(), plainly(*network(normalised)))


def test_asp_averages_models_with_buffers():
    ours, x, y = network(normalised), torch.tensor(X).float(), torch.tensor(Y).long()
    options = {"sync": "asp", "epochs": 10, "validate": lambda net: ours[1](net(x), y)}
    with pytest.raises(CoterieError, match="buffers"):
        paramserv.train_torch(*ours, ROWS, **options)
    history = paramserv.train_torch(*ours, ROWS, combine="models", **options).history
    assert history[-1].metrics["loss"] < history[0].metrics["loss"]


def test_mistakes_are_explained():
    with pytest.raises(CoterieError, match="'label', which the rows lack"):
        paramserv.train_torch(*network(), ROWS, target="label")
    with pytest.raises(CoterieError, match="module lacks"):
        paramserv.train_torch(*network()[:2], network()[2], ROWS)


def test_the_example_learns_digits(tmp_path):
    script = Path(__file__).parents[2] / "examples" / "network" / "train.py"
    done = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) > 0.9
