"""The docs' commands for installing and working on the project, typed in a clone of the last commit."""

import os
import subprocess
import sys

import pytest

from snapshot_assets_tests.support import CHECKOUT

pytestmark = [pytest.mark.drill, pytest.mark.timeout(1800)]

COMMANDS = {
    "python3 -m venv .venv": ".venv/bin/python -m pip --version",
    "make demo": "test -s demo/snowballs/demo/report.html",
    "source .venv/bin/activate": "source .venv/bin/activate && snapshot-assets status --root-dir demo",
    "make lint": "",
    "make test": "",
    "make drills": "",
    "make benchmarks": "",
    "python -m benchmarks convert --size large --seed 7": "",
    "make constraints": "git diff --exit-code constraints.txt",
    "python -m pip install .": "cd .. && env/bin/snapshot-assets --version",
    "pip install .": "cd .. && env/bin/snapshot-assets --version",
    'pip install ".[cluster]"': "../env/bin/celery --version",
    "pip install pre-commit": "",
    "pre-commit install": "pre-commit run --all-files && echo 'import os,sys;x' > bad.py && git add bad.py "
    "&& ! .git/hooks/pre-commit && git rm -qf bad.py",
}
"""In order, each with a check of what it leaves."""
SHORTER = {
    "PYTEST_ADDOPTS": "snapshot_assets_tests/released",
    "BENCHMARK_FLAGS": "fetch --size tiny",
}


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a line in the clone, where `python` and `pip` are those of a new, empty environment."""
    home = tmp_path_factory.mktemp("newcomer")
    subprocess.run(["git", "clone", "--quiet", CHECKOUT, home / "clone"], check=True)
    subprocess.run([sys.executable, "-m", "venv", home / "env"], check=True)
    env = (
        os.environ | SHORTER | {"PATH": f"{home}/env/bin:{os.environ['PATH']}", "PRE_COMMIT_HOME": str(home)}
    )
    return lambda line: subprocess.run(["bash", "-ec", line], cwd=home / "clone", env=env, check=True)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_works_in_a_clone(shell, command):
    if command.startswith("python -m benchmarks"):
        shell(f"source .venv/bin/activate; {command.replace('large', 'tiny')}")
    else:
        shell(command)
    shell(COMMANDS[command])
