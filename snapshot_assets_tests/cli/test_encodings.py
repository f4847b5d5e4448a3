"""Windows gives redirected output a code page, and some servers have no UTF-8 locale."""

import os
import subprocess
import sys

import pytest

import snapshot_assets as sa
from snapshot_assets_tests.support import PROGRAM, part, work, write_dataset


def run(folder, *arguments, **variables):
    return subprocess.run([*PROGRAM, *arguments], cwd=folder, env=os.environ | variables, capture_output=True)


def test_text_that_the_output_cannot_hold_is_escaped(tmp_path):
    write_dataset(tmp_path, {part(): [work(1, title="é 蜂")]})
    sa.run_all(tmp_path)
    done = run(tmp_path, "sql", "SELECT title FROM works_raw", PYTHONIOENCODING="cp1252")
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"\xe9 \\u8702" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, file names do not depend on the locale")
def test_a_path_that_the_locale_cannot_hold_is_explained(tmp_path):
    (tmp_path / "openalex-snapshot.yaml").write_text("status:\n  root_dir: é\n", encoding="utf-8")
    done = run(tmp_path, "status", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert done.returncode == 1 and b"PYTHONUTF8=1" in done.stderr and b"Traceback" not in done.stderr
