"""Coterie as a user gets it: installed, away from the checkout, perhaps read-only."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PYTHONS = os.environ.get("COTERIE_PYTHONS", "").split()  # see `make check-install`


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("python", PYTHONS)
def test_demo_runs_from_a_wheel_and_from_a_git_url(python, tmp_path):
    run(python, "-m", "venv", tmp_path / "venv")
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    url = f"git+{ROOT.as_uri()}"
    run(scripts / "pip", "wheel", "--no-deps", "-w", tmp_path, url)
    for name, source in ("wheel", next(tmp_path.glob("coterie-*.whl"))), ("git", url):
        run(scripts / "pip", "uninstall", "-y", "coterie")
        run(scripts / "pip", "install", "--no-compile", source)
        where = run(scripts / "python", "-c", "import coterie; print(coterie)", cwd=tmp_path)
        assert "site-packages" in where
        run(scripts / "coterie", "demo", name, cwd=tmp_path)
        assert len(list(tmp_path.glob(f"{name}/results/*/report.html"))) >= 2


def test_help_imports_no_library_but_typer():
    code = "import sys; from coterie.app.cli import app; app(['--help'], standalone_mode=False)"
    output = run(sys.executable, "-c", f"{code}; print(*sys.modules)")
    loaded = {name.partition(".")[0] for name in output.splitlines()[-1].split()}
    heavy = "cryptography fastapi grpc jinja2 matplotlib numba numpy polars pyarrow pydantic scipy"
    assert "inspect" in output
    assert not loaded & {*heavy.split()}


def test_jobs_import_nothing_that_only_posix_has():
    """Record files do, and are loaded only when one is read or written."""
    code = "import sys, coterie.app.runner, coterie.app.inspection; print(*sys.modules)"
    loaded = run(sys.executable, "-c", code).split()
    assert not {"coterie.data.records.staging", "coterie.data.records.mapping"} & {*loaded}


@pytest.mark.parametrize("home_is_writable", [True, False])
def test_kernels_run_from_a_read_only_install(home_is_writable, tmp_path):
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("no mount namespaces")
    site, home = tmp_path / "site", tmp_path / "home"
    shutil.copytree(ROOT / "src", site, ignore=shutil.ignore_patterns("__pycache__"))
    home.mkdir()
    script = 'mount --bind -o ro "$1" "$1" && exec "$2" -c "$3"'
    code = (
        "from coterie import arrays; arrays.warm_up(); "
        "print(arrays.__file__, sum(arrays.warm_up.stats.cache_hits.values()))"
    )
    frozen = site if home_is_writable else tmp_path
    command = [*private, "sh", "-c", script, "sh", frozen, sys.executable, code]
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONPATH": str(site)}
    outputs = [run(*command, env=env).split() for _ in range(1 + home_is_writable)]
    assert outputs[-1] == [str(site / "coterie" / "arrays.py"), str(int(home_is_writable))]
    assert not list(site.rglob("*.nbi"))
    assert bool(list(home.rglob("*.nbi"))) == home_is_writable
