import pytest

from coterie.app.results import Results
from coterie.errors import CoterieError


@pytest.fixture
def results(tmp_path):
    results = Results(tmp_path)
    with results.step("model") as folder:
        (folder / "part").write_text("first")
    return results


def test_a_rerun_replaces_its_own_files(results, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "model" / ".DS_Store").touch()
    results.require_safe(["model"], [])
    with results.step("model") as folder:
        (folder / "other").write_text("second")
    assert not (tmp_path / "model" / "part").exists()
    assert (tmp_path / "model" / "other").read_text() == "second"
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "name", ["model/notes.txt", "data/a.csv", "data", "run.json", "report.html"]
)
def test_a_users_file_is_never_replaced(results, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(CoterieError, match=f"{name}, which no earlier run wrote"):
        results.require_safe(["model", "data"], [])


def test_a_file_added_while_the_step_runs_is_kept(results, tmp_path):
    with pytest.raises(CoterieError, match="notes"), results.step("model"):
        (tmp_path / "model" / "notes.txt").write_text("mine")
    assert (tmp_path / "model" / "notes.txt").read_text() == "mine"


def test_a_step_never_replaces_what_the_job_reads(results, tmp_path):
    results.require_safe(["scores"], [tmp_path / "model"])
    with pytest.raises(CoterieError, match="its step 'model' would replace"):
        results.require_safe(["model"], [tmp_path / "model" / ".." / "model"])


def test_a_failed_step_leaves_the_earlier_result(results, tmp_path):
    with pytest.raises(KeyboardInterrupt), results.step("model") as folder:
        (folder / "part").write_text("half")
        raise KeyboardInterrupt
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert (tmp_path / "model" / "part").read_text() == "first"
