import re
import time

from snapshot_assets.core import progress
from snapshot_assets.mirror import runner
from snapshot_assets_tests.support import cli, part, work, write_dataset


def test_without_a_terminal_progress_comes_in_timestamped_lines(tmp_path, monkeypatch):
    write_dataset(tmp_path, {part(day): [work(day)] for day in (1, 2)})
    process_file = runner.process_file
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.02)
    monkeypatch.setattr(runner, "process_file", lambda *given: time.sleep(0.2) or process_file(*given))
    shown = cli("convert", "--root-dir", tmp_path, "--json")
    line = r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ Converting: 1 of 2 \(50%\), about \d+ s left$"
    assert re.search(line, shown.stderr, re.MULTILINE)
    assert shown.stdout.startswith("{")
