"""The parameter server across parties, against local workers and plain computations."""

import json
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from parties import run_parties
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scipy.stats import kstest, norm

from coterie import CoterieError, Dataset, PeerError, paramserv
from coterie.app.party import acting_as
from coterie.crypto.secure_sum import SecureSum
from coterie.learn.paramserv.wire import Layout, recv_model

EXPECTED = Path(__file__).parents[3] / "shared" / "formats" / "paramserv_expected.json"
TOY = {
    "gradients": lambda model, batch: [model[0] - batch["x"].mean()],
    "update": lambda model, gradients: [model[0] - 0.125 * gradients[0]],
    "batch_size": 2,
    "epochs": 2,
}


def rows_of(*sizes):
    parts = np.split(np.arange(1.0, sum(sizes) + 1), np.cumsum(sizes)[:-1])
    return {name: Dataset.from_arrays({"x": x}) for name, x in zip("abcde", parts, strict=False)}


def across(sites, own=lambda name: {}, traffic=None, **options):
    def play(links):
        given = {"model": [np.zeros(())]} | TOY | options | own(links.name)
        with acting_as(links):
            return paramserv.train(data=sites[links.name], on="parties", **given)

    results = run_parties(dict.fromkeys(sites, play), traffic)
    for result in results.values():
        np.testing.assert_equal(result.model, results["a"].model)
    return results


def batches_seen(sites, **options):
    seen = {name: [] for name in sites}

    def own(name):
        return {"gradients": lambda model, batch: seen[name].append(list(batch["x"])) or model}

    across(sites, own, **options)
    return seen


@pytest.mark.parametrize("combine", ["gradients", "sum", "models"])
@pytest.mark.parametrize(
    ("sizes", "options", "only_across"),
    [
        ((6, 6, 6), {}, {}),
        ((6, 6, 6), {"every": 2}, {}),
        ((5, 5, 4), {"every": "epoch"}, {"balance": "none"}),
        ((5, 5, 3), {}, {"balance": "none", "secure": False}),
        ((6, 6, 6), {"sync": "sbp", "backups": 0}, {"secure": False}),
    ],
)
def test_it_matches_local_workers(sizes, options, only_across, combine):
    pooled = rows_of(sum(sizes))["a"]
    twin = paramserv.train([np.zeros(())], pooled, workers=3, combine=combine, **TOY, **options)
    result = across(rows_of(*sizes), combine=combine, **options, **only_across)["a"]
    assert_allclose(result.model[0], twin.model[0], rtol=1e-12)


@pytest.mark.skipif(not EXPECTED.exists(), reason="SystemDS's results are not here")
@pytest.mark.parametrize("secure", [True, False])
def test_it_reproduces_systemds(secure):
    for case in json.loads(EXPECTED.read_text())["federated"]["cases"]:
        result = across(
            rows_of(4, 12),
            every="epoch",
            balance=case["runtime_balancing"].lower(),
            weighting=case["weighting"],
            combine="models" if case["modelAvg"] else "sum",
            secure=secure,
        )["a"]
        assert_allclose(result.model[0], case["w"], rtol=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_uneven_sites_are_in_every_round_and_use_every_row(seed):
    random = np.random.default_rng(seed)
    sizes, size = [*random.integers(1, 40, 2), 2], int(random.integers(1, 6))
    sites = rows_of(*sizes)
    seen = batches_seen(sites, batch_size=size, epochs=1, every=int(random.integers(1, 4)))
    steps = -(-(sum(sizes) // 3) // size)
    for (name, data), rows in zip(sites.items(), sizes, strict=True):
        own = [row["x"] for row in data]
        assert len(seen[name]) == steps
        assert_array_equal(np.concatenate(seen[name]), np.resize(own, max(rows, steps)))


@pytest.mark.parametrize("weighting", [True, False])
def test_sites_count_by_their_rows_or_equally(weighting):
    result = across(rows_of(1, 2, 9), batch_size=99, epochs=1, weighting=weighting)["a"]
    assert_allclose(result.model[0], 0.125 * (6.5 if weighting else (1 + 2.5 + 8) / 3))


@pytest.mark.parametrize(
    ("scheme", "counts"),
    [
        ("shuffle", (4, 7, 14)),
        ("replicate_to_max", (14, 14, 14)),
        ("subsample_to_min", (4, 4, 4)),
        ("balance_to_avg", (8, 8, 8)),
    ],
)
def test_schemes(scheme, counts):
    sites = rows_of(4, 7, 14)
    seen = batches_seen(sites, scheme=scheme, epochs=1)
    for (name, data), count in zip(sites.items(), counts, strict=True):
        used, own = np.concatenate(seen[name]).tolist(), [row["x"] for row in data]
        assert len(used) == count and set(used) <= set(own)
        assert len(set(used)) == min(count, len(own))
    assert np.concatenate(seen["c"]).tolist() != own or scheme == "replicate_to_max"


def test_cycling_in_groups_leaves_out_no_batch():
    seen = batches_seen(rows_of(4, 12), balance="cycle_min", every=2, epochs=3)
    assert np.concatenate(seen["b"]).tolist() == list(range(5, 17))


def test_no_push_or_row_count_travels_in_the_clear():
    def carried(**options):
        traffic, fixed = {}, {"gradients": lambda model, batch: [np.float64(np.pi)]}
        across(rows_of(5, 777, 9), traffic=traffic, batch_size=300, **fixed, **options)
        sent = b"".join(traffic["b", "a"])
        return [value.tobytes() in sent for value in (np.float64(np.pi), np.uint64(777))]

    assert carried() == [False, False]
    assert carried(secure=False) == [True, True]


@pytest.mark.parametrize("sync", ["asp", "sbp"])
def test_opting_out_lets_sites_keep_their_own_pace(sync):
    def slowly(model, batch):
        time.sleep(0.02)
        return [model[0] - 3]

    def own(name):
        return {"gradients": slowly if name == "c" else lambda model, batch: [model[0] - 3]}

    results = across(rows_of(20, 30, 10), own, sync=sync, secure=False, epochs=6)
    history = results["b"].history
    assert_allclose(results["a"].model[0], 3, atol=0.05)
    if sync == "asp":
        assert [sum(e.rows for e in r.history) for r in results.values()] == [120, 180, 60]
    else:
        assert sum(epoch.discarded for epoch in history) > 0


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"sync": "asp"}, "secure sum needs every site"),
        ({"sync": "sbp"}, "secure sum needs every site"),
        ({"balance": "none"}, "alone"),
        ({"noise": 1}, "give clip"),
        ({"noise": 1, "clip": 1, "weighting": True}, "count equally"),
        ({"secure": False, "clip": 1}, "need the secure sum"),
        ({"min_sites": 4}, "only 3 sites"),
        ({"workers": 2}, "one worker"),
        ({"model": [np.zeros(1, complex)]}, "real numbers"),
    ],
)
def test_unsafe_options_are_refused(options, problem):
    with pytest.raises(CoterieError, match=problem):
        across(rows_of(4, 4, 4), **options)


def test_options_for_parties_are_not_ignored_elsewhere():
    with pytest.raises(CoterieError, match="across parties"):
        paramserv.train([np.zeros(())], rows_of(4)["a"], clip=1, **TOY)
    with pytest.raises(CoterieError, match=r"coterie\.connect"):
        paramserv.train([np.zeros(())], rows_of(4)["a"], on="parties", **TOY)


@pytest.mark.parametrize(
    ("odd", "problem"),
    [
        ({"epochs": 3}, "epochs is"),
        ({"model": [np.zeros((), np.float32)]}, "model's array"),
        ({"gradients": lambda model, batch: [np.float32(1)]}, "pushed array"),
        ({"update": lambda model, gradients: [model[0] - gradients[0]]}, "come apart"),
    ],
)
def test_sites_that_differ_are_stopped(odd, problem):
    with pytest.raises(CoterieError, match=problem):
        across(rows_of(4, 4, 4), lambda name: odd if name == "b" else {})


@pytest.mark.parametrize(
    "layout", [{"0": ("object", [2])}, {"0": ("float64", [1 << 40])}, {"0": ("int8", [-2])}, {}]
)
def test_a_bad_layout_is_refused(layout):
    work = {
        "a": lambda links: recv_model(links.channels["b"], [np.zeros(2)]),
        "b": lambda links: links.channels["a"].send_json("layout", layout, Layout),
    }
    with pytest.raises(PeerError, match="valid 'layout'"):
        run_parties(work)


def test_all_start_from_one_model_and_stop_together():
    def own(name):
        return {"model": [np.array(float(name != "a"))], "stop": lambda e: name == "c"}

    results = across(rows_of(4, 4, 4), own, epochs=5)
    assert all(result.stopped_early for result in results.values())
    assert_allclose(results["b"].model[0], across(rows_of(4, 4, 4), epochs=1)["a"].model[0])


def test_patience_lasts_while_any_site_improves():
    losses = {"a": iter([1, 2, 3, 4, 5, 6]), "b": iter([3, 2, 1, 4, 5, 6])}

    def own(name):
        return {"validate": lambda model: next(losses[name])}

    result = across(rows_of(4, 4), own, epochs=6, patience=2)["a"]
    assert [epoch.metrics["loss"] for epoch in result.history] == [1, 2, 3, 4, 5]
    assert_allclose(result.model[0], across(rows_of(4, 4), epochs=3)["a"].model[0])


@pytest.mark.parametrize("secure", [True, False])
def test_a_site_whose_checkpoint_is_behind_catches_up(tmp_path, secure):
    sites = rows_of(5, 9, 3)
    saving = {"checkpoint": tmp_path / "{party}", "resume": True, "secure": secure}
    across(sites, epochs=1, **saving)
    older = (tmp_path / "a").read_bytes()
    across(sites, epochs=2, **saving)
    (tmp_path / "a").write_bytes(older)
    resumed = across(sites, epochs=4, **saving)["a"]
    assert_array_equal(resumed.model[0], across(sites, epochs=4, secure=secure)["a"].model[0])
    assert [epoch.epoch for epoch in resumed.history] == [1, 2, 3, 4]
    del sites["c"]
    with pytest.raises(CoterieError, match="exactly those sites"):
        across(sites, epochs=5, **saving)


@pytest.mark.parametrize("combine", ["gradients", "models"])
def test_clipping_bounds_each_push_and_opens_no_range(combine, monkeypatch):
    monkeypatch.delattr(SecureSum, "open_exponents")
    pushes = {"a": [30.0, 40.0], "b": [0.0, 0.5]}
    result = across(
        rows_of(1, 3),
        lambda name: {"gradients": lambda model, batch: [np.array(pushes[name])]},
        model=[np.ones(2)],
        update=lambda model, gradients: [model[0] + gradients[0]],
        combine=combine,
        clip=1,
        epochs=1,
    )["a"]
    assert_allclose(result.model[0] - 1, [0.25 * 0.6, 0.25 * 0.8 + 0.75 * 0.5])
    assert result.epsilon is None


def test_noise_has_its_stated_size_and_ignores_the_seed():
    pytest.importorskip("dp_accounting")
    options = {
        "model": [np.zeros(40_000)],
        "gradients": lambda model, batch: [np.zeros(40_000)],
        "update": lambda model, gradients: gradients,
    }
    one, other = (across(rows_of(2, 2, 2), clip=0.5, noise=4, **options)["a"] for _ in range(2))
    # The sum has three sites' noise, of which any two make up clip * noise.
    assert kstest(3 * one.model[0] / (2 * np.sqrt(3 / 2)), "norm").pvalue > 1e-9
    assert abs(np.corrcoef(one.model[0], other.model[0])[0, 1]) < 0.05


def test_epsilon_counts_the_sums_of_an_epoch_that_crashed(tmp_path):
    pytest.importorskip("dp_accounting")
    sites = rows_of(6, 6, 6)
    options = {"clip": 1, "noise": 10, "checkpoint": tmp_path / "{party}", "resume": True}

    def delta_of(epsilon, sums):  # the Gaussian mechanism's exact curve
        mu = 2 * np.sqrt(sums) / 10
        return norm.cdf(mu / 2 - epsilon / mu) - np.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu)

    assert_allclose(delta_of(across(sites, epochs=1, **options)["b"].epsilon, 3), 1e-5, rtol=1e-4)
    with pytest.raises(ZeroDivisionError):
        across(sites, validate=lambda model: 1 / 0, **options)
    assert_allclose(delta_of(across(sites, **options)["b"].epsilon, 9), 1e-5, rtol=1e-4)


def test_the_disclosure_follows_the_options():
    def told(sites, **options):
        found = paramserv.disclosure(sites, **options)
        return " ".join(found.reveals + found.learns + found.follows)

    assert "other's push exactly" in told(2) and "other's count" in told(2)
    assert "two sites" not in told(3) and "two sites" in told(3, min_sites=2)
    assert "in the clear" in told(3, secure=False, sync="asp") and "in the clear" not in told(3)
    assert "batches the largest" in told(3, balance="cycle_max")
    assert "total" not in told(3, balance="none", every="epoch", weighting=False)
    assert "pool their noise" in told(3, clip=1, noise=1)
    with pytest.raises(CoterieError, match="Did you mean 'noise'"):
        told(3, nois=1)


@pytest.mark.parametrize("combine", ["gradients", "models"])
def test_pytorch_with_adam_and_buffers_matches_local_workers(combine):
    torch = pytest.importorskip("torch")
    x = np.random.default_rng(0).normal(size=(48, 3))
    pooled = Dataset.from_arrays({"x": x, "y": x[:, :1] * 2})
    nets = {
        name: torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 1)).double()
        for name in ("a", "b", "c", "twin")
    }
    nets["twin"].load_state_dict(nets["a"].state_dict())

    def fit(name, rows, **options):
        net, loss = nets[name], torch.nn.MSELoss()
        adam = torch.optim.Adam(net.parameters(), lr=0.05)
        options |= {"combine": combine, "batch_size": 4, "every": 2, "epochs": 2}
        return paramserv.train_torch(net, loss, adam, rows, **options).model

    def play(links):
        with acting_as(links):
            return fit(links.name, pooled.skip(16 * "abc".index(links.name)).take(16), on="parties")

    twin, model = fit("twin", pooled, workers=3), run_parties(dict.fromkeys("abc", play))["c"]
    assert model.keys() == twin.keys()
    for name, array in twin.items():
        assert_allclose(model[name], array, rtol=1e-5, atol=1e-8)


def test_what_gradients_or_validate_write_into_the_model_stays_at_the_site():
    def spoiling(model, batch=None):
        model[1][...] = np.pi * 1e-9  # too little for the models to come apart
        return 0.0 if batch is None else [np.zeros(()), np.zeros(())]

    traffic, start = {}, [np.zeros(()), np.zeros(())]
    options = {"model": start, "update": lambda model, gradients: model, "traffic": traffic}
    across(rows_of(4, 4, 4), gradients=spoiling, validate=spoiling, **options)
    assert np.float64(np.pi * 1e-9).tobytes() not in b"".join(traffic["a", "b"])


def test_an_update_that_remembers_local_steps_is_refused():
    def own(name):
        velocity = np.zeros(())

        def update(model, gradients):
            velocity[...] = 0.9 * velocity + gradients[0]
            return [model[0] - 1e-6 * velocity]

        return {"update": update, "model": [np.ones(())]}

    across(rows_of(4, 4, 4), own)  # with no local steps, it sees only sums
    with pytest.raises(CoterieError, match="state in the model"):
        across(rows_of(4, 4, 4), own, every="epoch")


@pytest.mark.parametrize(
    "change",
    [{"group": 99}, {"charged": -5}, {"counts": {}}, {"counts": {"total": 1, "avg": 0}}],
)
def test_a_standing_that_cannot_be_is_refused(tmp_path, change):
    sites, saving = rows_of(4, 4, 4), {"checkpoint": tmp_path / "{party}", "resume": True}
    across(sites, epochs=1, **saving)
    with safe_open(tmp_path / "a", "numpy") as file:
        header = json.loads(file.metadata()["coterie.paramserv"])
    header["pact"] |= change
    save_file(load_file(tmp_path / "a"), tmp_path / "a", {"coterie.paramserv": json.dumps(header)})
    with pytest.raises(CoterieError, match="cannot be resumed"):
        across(sites, **saving)


def test_clipping_refuses_an_optimiser_that_already_has_state():
    torch = pytest.importorskip("torch")
    net = torch.nn.Linear(1, 1)
    adam = torch.optim.Adam(net.parameters())
    net(torch.ones(1)).backward()
    adam.step()
    with pytest.raises(CoterieError, match="optimiser's state"):
        paramserv.train_torch(net, None, adam, rows_of(2)["a"], combine="models", clip=1)


def test_the_disclosure_says_when_counts_combine():
    def told(**options):
        return " ".join(paramserv.disclosure(3, **options).follows)

    assert "other two" in told(scheme="replicate_to_max") and "other two" not in told()
    assert "other two" in told(balance="none", every="epoch")
