import os
import signal
import subprocess
import sys
from functools import partial

import pyarrow as pa
import pytest

import snapshot_assets as sa
from snapshot_assets.convert import file as converting
from snapshot_assets.convert import gzip_source
from snapshot_assets.core import files
from snapshot_assets.mirror.file import FileOutcome
from snapshot_assets.mirror.pool import run_files
from snapshot_assets.mirror.profiles import load_profile
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets_tests.convert.helpers import stamps, table
from snapshot_assets_tests.support import cli, part, work, write_dataset

GOOD = [work(n) for n in range(1, 2001)]


def names(root):
    return sorted(path.relative_to(root / "parquet").as_posix() for path in (root / "parquet").rglob("*.*"))


@pytest.mark.parametrize(
    "line",
    [
        '{"id": "W',
        "[1, 2]",
        "null",
        '{"id":"a"}{"id":"b"}',
        b'{"title":"\xff"}',
        b'{"abstract_inverted_index":{"\xff":[0]}}',
        '{"abstract_inverted_index":{"\\x":[0]}}',
        '{"abstract_inverted_index":{"a":[01]}}',
        '{"fwci":NaN}',
        '{"new":' + "[" * 150 + "]" * 150 + "}",
        '{"new":' + "[" * 100_000 + "]" * 100_000 + "}",
    ],
    ids=lambda line: repr(line[:40]),
)
def test_an_unreadable_line_fails_its_file_alone_by_name_and_line(tmp_path, monkeypatch, line):
    monkeypatch.setattr(converting, "KERNEL_PAYS_BYTES", -1)
    monkeypatch.setattr(converting, "BLOCK_BYTES", 1000)
    write_dataset(tmp_path, {part(1): GOOD[:3], part(2): [*GOOD[:10], "", *GOOD[10:20], line, GOOD[20]]})
    result = cli("convert", "--root-dir", tmp_path, exit_code=1)
    assert f"works/{part(2)}: line 22 cannot be read" in result.stderr
    assert names(tmp_path) == ["works/updated_date=2026-01-01/part_0000.parquet"]


@pytest.mark.parametrize(
    ("damage", "finding"),
    [
        (lambda content: content[: len(content) // 2], "cut short at line "),
        (lambda content: content[:-8] + bytes(8), "damaged"),
        (lambda content: b"<html>Access denied</html>", "damaged"),
        (lambda content: b"", "empty"),
    ],
)
def test_a_damaged_gz_fails_alone(tmp_path, damage, finding):
    raw = write_dataset(tmp_path, {part(1): GOOD[:3], part(2): GOOD}) / part(2)
    raw.write_bytes(damage(raw.read_bytes()))
    (problem,) = sa.convert(tmp_path).problems
    assert problem.startswith(f"works/{part(2)}: ") and finding in problem
    assert names(tmp_path) == ["works/updated_date=2026-01-01/part_0000.parquet"]


def test_a_line_over_the_limit_is_refused(tmp_path):
    write_dataset(tmp_path, {part(): [work(1), work(2, title="x" * gzip_source.LONGEST_LINE)]})
    assert "line 2 is over the limit" in sa.convert(tmp_path).problems[0]


@pytest.mark.parametrize("threads", [1, 3])
def test_rows_keep_their_order_across_blocks_and_threads(tmp_path, monkeypatch, threads):
    monkeypatch.setattr(gzip_source, "MOST_BLOCK_ROWS", 100)
    monkeypatch.setattr(pa, "cpu_count", lambda: threads)
    write_dataset(tmp_path, {part(1): GOOD, part(2): []})
    assert sa.convert(tmp_path).ok and sa.verify_convert(tmp_path).ok
    assert table(tmp_path)["id"].to_pylist() == [record["id"] for record in GOOD]


def test_finished_files_are_skipped_and_departed_ones_go(tmp_path):
    release = {part(day): GOOD[day * 10 : day * 10 + 10] for day in range(1, 10)}
    write_dataset(tmp_path, release)
    sa.convert(tmp_path)
    before = stamps(tmp_path)
    del release[part(9)]
    write_dataset(tmp_path, release)
    report = sa.convert(tmp_path)
    assert (report.datasets[0].skipped, report.retired) == (8, (f"works/{part(9)}",))
    assert stamps(tmp_path) == {path: stamp for path, stamp in before.items() if "01-09" not in str(path)}
    assert "not in the manifest" in report.warnings[0]


def test_a_job_that_will_not_fit_is_refused_with_the_numbers(tmp_path, monkeypatch):
    write_dataset(tmp_path, {part(): GOOD})
    usage = files.shutil.disk_usage(tmp_path)._replace(free=2000)
    monkeypatch.setattr(files.shutil, "disk_usage", lambda _: usage)
    error = cli("convert", "--root-dir", tmp_path, exit_code=1).stderr
    assert "needs about" in error and "2.0 kB is free" in error
    assert not (tmp_path / "parquet").exists()


def test_wrong_arguments_are_explained(tmp_path):
    assert "holds no OpenAlex release" in cli("convert", "--root-dir", tmp_path, exit_code=1).stderr
    write_dataset(tmp_path, {part(1): GOOD[:1], part(2): GOOD[1:2]})
    for arguments, message in {
        ("--dataset", "work"): "It has: works",
        ("--input-file", "part_0000.gz"): "Give more of its path",
        ("--input-file", "nothing.gz"): "is not a raw file",
        ("--profile", "fast"): "Choose from: auto, safe, stratified-36",
    }.items():
        assert message in cli("convert", "--root-dir", tmp_path, *arguments, exit_code=1).stderr


def test_workers_serve_a_script_with_no_main_guard_that_never_loads_dagster(tmp_path):
    write_dataset(tmp_path, {part(day): GOOD[day : day + 1] for day in range(1, 21)})
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, snapshot_assets as sa\n"
        f"print(sa.convert({str(tmp_path)!r}, workers=2).datasets[0].done, 'dagster' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, script], text=True) == "20 False\n"


def die_on(doomed, source, memory_mb):
    if source.path == doomed:
        os.kill(os.getpid(), signal.SIGKILL)
    return FileOutcome(source)


def test_a_killed_worker_fails_its_own_file_and_the_largest_go_first():
    queue = [SourceFile("works", str(size), size << 20) for size in (3, 9, 5, 7)]
    outcomes = list(run_files(load_profile(workers=1), queue, partial(die_on, "7"), label=""))
    assert [(o.source.path, o.problem is None) for o in outcomes] == [("9", 1), ("7", 0), ("5", 1), ("3", 1)]
    assert "its worker was killed" in outcomes[1].problem


def test_what_a_killed_conversion_left_goes_though_its_file_needs_no_more(tmp_path):
    write_dataset(tmp_path, {part(): [work(1)]})
    assert sa.convert(tmp_path).ok
    [converted] = (tmp_path / "parquet").rglob("*.parquet")
    files.partial_path(converted).write_bytes(b"half of another split")

    assert sa.convert(tmp_path).ok

    assert list(converted.parent.iterdir()) == [converted]
