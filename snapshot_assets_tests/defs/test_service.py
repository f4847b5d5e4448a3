import shlex
import subprocess

from snapshot_assets.cli.dagster import ui
from snapshot_assets_tests.defs.support import doc_blocks
from snapshot_assets_tests.support import program


def test_systemd_accepts_the_unit(tmp_path):
    [unit] = doc_blocks("operator.md", "ini")
    (tmp_path / "snapshot-assets.service").write_text(unit)
    command = [program("systemd-analyze"), "verify", tmp_path / "snapshot-assets.service"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "snapshot-assets.service" not in done.stderr

    flags = shlex.split(unit.partition(" snapshot-assets ui ")[2].splitlines()[0])
    assert ui.make_context("ui", flags).params["watch"]
