import json
import random
import shutil
import signal
import subprocess
import time
from itertools import pairwise
from pathlib import Path

import pytest
import rispy

import snapshot_assets as sa
from snapshot_assets.core import files
from snapshot_assets.core.errors import InputError
from snapshot_assets.review import citations, works
from snapshot_assets.review.ranking import read_ranking
from snapshot_assets_tests.review.samples import (
    EXTENSIONS,
    exported,
)
from snapshot_assets_tests.snowball.worlds import mirror
from snapshot_assets_tests.support import PROGRAM, cli, kill_after, small_disk, work


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".")}


@pytest.mark.parametrize(("limit", "value"), [("MOST_RIS_RECORDS", 3), ("MOST_RIS_BYTES", 900)])
def test_ris_is_split_at_its_limits(searched, tmp_path, monkeypatch, limit, value):
    whole = exported(searched, tmp_path / "whole.ris").read_bytes()
    monkeypatch.setattr(citations, limit, value)
    monkeypatch.setattr(works, "PAGE_BYTES", 5000)
    report = sa.export(searched, tmp_path / "out" / "works.ris")
    parts = sorted((tmp_path / "out").iterdir())
    assert parts == list(map(Path, report.files)) and parts[0].name == f"works-1-of-{len(parts)}.ris"
    assert b"".join(part.read_bytes() for part in parts) == whole
    sizes = [len(rispy.load(part, encoding="utf-8")) if value == 3 else part.stat().st_size for part in parts]
    assert max(sizes) <= value < min(map(sum, pairwise(sizes)))


def test_overwriting_leaves_no_part_of_the_earlier_export(searched, tmp_path, monkeypatch):
    (tmp_path / "works-2.ris").write_text("mine")
    for records, names in (
        (99, ["works"]),
        (3, [f"works-{n}-of-3" for n in "123"]),
        (4, ["works-1-of-2", "works-2-of-2"]),
        (99, ["works"]),
    ):
        monkeypatch.setattr(citations, "MOST_RIS_RECORDS", records)
        sa.export(searched, tmp_path / "works.ris", overwrite=True)
        assert {path.stem for path in tmp_path.iterdir()} == {*names, "works-2"}
        with pytest.raises(InputError, match="exists already"):
            sa.export(searched, tmp_path / "works.ris")


def test_parts_that_a_kill_left_are_completed_unless_they_were_changed(searched, tmp_path, monkeypatch):
    monkeypatch.setattr(citations, "MOST_RIS_RECORDS", 3)
    first, _, last = map(Path, sa.export(searched, tmp_path / "works.ris").files)
    whole = contents(tmp_path)
    last.unlink()
    sa.export(searched, tmp_path / "works.ris")
    assert contents(tmp_path) == whole
    last.unlink()
    first.write_text("screened by hand")
    with pytest.raises(InputError, match="exists already"):
        sa.export(searched, tmp_path / "works.ris")
    assert first.read_text() == "screened by hand"


def test_a_search_says_when_its_ris_is_split(library, tmp_path, monkeypatch):
    monkeypatch.setattr(citations, "MOST_RIS_RECORDS", 4)
    report = sa.snowball("W1", snapshot=library, output=tmp_path)
    assert sorted(path.name for path in tmp_path.glob("*.ris")) == [
        "screening-1-of-2.ris",
        "screening-2-of-2.ris",
    ]
    assert any("2 RIS files" in warning for warning in report.warnings)


def test_the_command(searched, tmp_path):
    path = tmp_path / "works.txt"
    path.write_text("mine")
    assert "tells no format" in cli("export", searched, "--output", path, exit_code=1).output
    assert "--overwrite" in cli("export", searched, "--output", path, "--format", "RIS", exit_code=1).output
    assert (
        "is a folder" in cli("export", searched, "--output", tmp_path, "--format", "csv", exit_code=1).output
    )
    assert (
        "no finished snowball" in cli("export", tmp_path, "--output", tmp_path / "a.csv", exit_code=1).output
    )
    own = cli("export", searched, "--output", searched / "keypapers.csv", "--overwrite", exit_code=1)
    assert "part of the snowball" in own.output
    assert contents(tmp_path) == {"works.txt": b"mine"}
    result = cli(
        "export", searched, "--output", path, "--format", "ris", "--overwrite", "--no-keypapers", "--json"
    )
    report = json.loads(result.stdout)
    assert [report[n] for n in ("keypapers", "candidates", "excluded", "retracted", "likely_duplicates")] == [
        0,
        6,
        2,
        1,
        2,
    ]
    assert path.read_bytes() == (searched / "screening.ris").read_bytes()


def test_a_file_that_appears_meanwhile_is_not_replaced(searched, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "remove_partials", lambda *_: (tmp_path / "works.csv").write_text("mine"))
    with pytest.raises(InputError, match="exists already"):
        sa.export(searched, tmp_path / "works.csv")
    assert contents(tmp_path) == {"works.csv": b"mine"}


@pytest.mark.drill
@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_full_disk_keeps_the_earlier_file(real_search, tmp_path, extension):
    disk, failures = tmp_path / "disk", 0
    path = disk / f"works.{extension}"
    with small_disk(disk, 0.02) as resize:
        path.write_text("earlier")
        for kilobytes in (20, 60, 100, 130, 300, 1000):
            resize(kilobytes / 1024)
            run = subprocess.run(
                [*PROGRAM, "export", real_search, "--output", path, "--overwrite"],
                capture_output=True,
                text=True,
            )
            if not run.returncode:
                break
            failures += 1
            assert "Free some disk space" in run.stderr and "Traceback" not in run.stderr
            assert [p.read_text() for p in disk.iterdir()] == ["earlier"]
        assert failures and path.stat().st_size == exported(real_search, tmp_path / path.name).stat().st_size


@pytest.mark.drill
@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_at_any_instant_leaves_whole_files_and_the_same_command_finishes(tmp_path, sent):
    records = [work(1), *(work(n, [1], title=f"{n} {'bees ' * 200}") for n in range(2, 32_000))]
    sa.snowball("W1", snapshot=mirror(tmp_path / "root", records), output=tmp_path / "search", review=False)
    out = tmp_path / "out"
    command = [*PROGRAM, "export", tmp_path / "search", "--output", out / "works.ris"]
    started = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    seconds, clean, chance = time.monotonic() - started, contents(out), random.Random(0)
    assert [content.count(b"\nER  - ") for _, content in sorted(clean.items())] == [15_000, 15_000, 1999]
    for _ in range(6):
        shutil.rmtree(out)
        out.mkdir()
        kill_after(command, chance.uniform(0.4, 1) * seconds, sent)
        assert contents(out).items() <= clean.items()
        if contents(out) != clean:
            subprocess.run(command, check=True, capture_output=True)
            assert len(list(out.iterdir())) == len(clean) and contents(out) == clean


def test_a_search_that_is_replaced_during_its_export_is_not_mixed_in(library, tmp_path, monkeypatch):
    def search(keypaper):
        sa.snowball(keypaper, snapshot=library, output=tmp_path / "search", review=False, overwrite=True)

    def rank_and_replace(folder):
        ranking = read_ranking(folder)
        search("W10")
        return ranking

    search("W9")
    monkeypatch.setattr("snapshot_assets.review.export.read_ranking", rank_and_replace)
    with pytest.raises(InputError, match="replaced while"):
        sa.export(tmp_path / "search", tmp_path / "works.csv")
    assert not (tmp_path / "works.csv").exists()
