"""The parameter server on a local Ray instance, against local workers."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

from coterie import CoterieError, Dataset, RecordWriter, paramserv

ray = pytest.importorskip("ray")

# Functions are lambdas or nested, because Ray's workers cannot import a test module.
TOY = {
    "model": [np.zeros(1)],
    "data": Dataset.from_arrays({"x": np.arange(1.0, 10)}),
    "gradients": lambda model, batch: [model[0] - batch["x"].mean()],
    "update": lambda model, gradients: [model[0] - 0.125 * gradients[0]],
    "batch_size": 2,
    "epochs": 2,
}


@pytest.fixture(scope="module", autouse=True)
def instance():
    from coterie.interop.ray import connected

    with connected():
        yield


def trained(**options):
    return paramserv.train(**TOY | options).model[0][0]


def test_the_instance_is_on_loopback_without_its_dashboard():
    assert ray.get_runtime_context().gcs_address.startswith("127.0.0.1:")
    assert "dashboard" not in ray._private.worker._global_node.all_processes


def test_record_files_give_the_local_model(tmp_path):
    with RecordWriter(tmp_path / "rows") as writer:
        writer.write_columns({"x": np.arange(9.0)})
    data = Dataset.from_records(tmp_path / "rows")
    options = {"data": data, "every": 2, "combine": "models", "partition": "random", "workers": 3}
    assert trained(on="ray", **options) == trained(**options)


def test_a_killed_worker_is_replaced(tmp_path):
    def gradients(model, batch):
        if batch["x"][0] == 8 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return [model[0] - batch["x"].mean()]

    assert trained(on="ray", gradients=gradients) == trained()
    assert (tmp_path / "killed").exists()


def test_a_task_that_always_kills_ends_the_run():
    with pytest.raises(CoterieError, match="died 4 times"):
        trained(on="ray", workers=1, gradients=lambda *_: os._exit(1))


def test_errors_reach_the_caller():
    with pytest.raises(KeyError, match="missing"):
        trained(on="ray", sync="asp", gradients=lambda model, batch: batch["missing"])
    lock = threading.Lock()
    with pytest.raises(CoterieError, match="cannot send"):
        trained(on="ray", gradients=lambda *_: lock)


def test_a_cluster_is_joined_by_its_address():
    script = """
import sys, numpy as np
from coterie import Dataset, paramserv
result = paramserv.train(
    [0.0], Dataset.from_arrays({"x": np.arange(4.0)}), on="ray", address=sys.argv[1], workers=1,
    gradients=lambda model, batch: [batch["x"].mean()], update=lambda model, found: found)
assert result.model[0] == 1.5
"""
    command = [sys.executable, "-c", script, ray.get_runtime_context().gcs_address]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
