import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest
import redis

import snapshot_assets as sa
from snapshot_assets.core import progress
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.publish import OwnedFolder
from snapshot_assets.opencitations import reader
from snapshot_assets.opencitations.output import Destination
from snapshot_assets_tests.opencitations.generated import write_input
from snapshot_assets_tests.opencitations.servers import load_redis, oc_meta_command
from snapshot_assets_tests.opencitations.tables import (
    HEADER,
    contents,
    dropped,
    read_rows,
    row,
    write_files,
    written,
)
from snapshot_assets_tests.support import cli

FIVE = [row(f"doi:10.1/{number}") for number in range(5)]


@pytest.fixture
def source(tmp_path):
    return write_files(tmp_path / "in", a=FIVE)


def names(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


@pytest.mark.parametrize("block_bytes", [1, 1 << 20])
def test_each_row_has_a_stated_outcome(tmp_path, redis_port, monkeypatch, block_bytes):
    monkeypatch.setattr(reader, "BLOCK_BYTES", block_bytes)
    load_redis(redis_port, ["doi:10.1/abc", "pmid:1"])
    known, partly, bare = row("DOI:10.1/ABC pmid:1"), row("doi:10.1/abc pmid:2"), row("")
    retitled, malformed = row("doi:10.1/abc pmid:2", "Another title"), row("pmid:1 12345")
    files = {"2": [known, partly, bare], "3": [], "10": [bare, retitled, known, partly, malformed]}
    with redis.Redis(port=redis_port) as client:
        client.config_resetstat()
        report = sa.preprocess(write_files(tmp_path / "in", **files), tmp_path / "out", redis_port=redis_port)
        assert client.info("commandstats")["cmdstat_exists"]["calls"] == report.identifiers_asked == 3

    assert written(tmp_path / "out") == [partly, bare, retitled, malformed]
    assert dropped(report) == [
        ("2.csv", "1", "existing", "", "", "doi:10.1/abc pmid:1"),
        ("10.csv", "1", "duplicate", "2.csv", "3", ""),
        ("10.csv", "3", "existing", "", "", "doi:10.1/abc pmid:1"),
        ("10.csv", "4", "duplicate", "2.csv", "2", ""),
    ]
    assert (report.input_rows, report.existing_rows, report.duplicate_rows) == (8, 2, 2)
    assert "not scheme:value: 1, the first at" in report.warnings[0]
    assert "10.csv, line 6" in report.warnings[0]


@pytest.mark.parametrize("kind", ["real", "generated"])
def test_the_files_equal_those_of_oc_meta(tmp_path, redis_port, request, kind):
    if kind == "real":
        source = request.getfixturevalue("real_data") / "meta-csv"
        stored = [one for row in read_rows(*sorted(source.iterdir()))[::3] for one in row["id"].split()]
    else:
        stored = write_input(source := tmp_path / "in", 20_000, files=7)
    load_redis(redis_port, stored)
    command = oc_meta_command(source, tmp_path / "theirs", "--redis-port", redis_port, "--workers", 1)
    subprocess.run(command, check=True, capture_output=True)
    # oc-meta takes files in the order that the file system lists them.
    listed = {str(number): (source / name).read_bytes() for number, name in enumerate(os.listdir(source))}  # noqa: PTH208
    report = sa.preprocess(
        write_files(tmp_path / "listed", **listed), tmp_path / "ours", redis_port=redis_port
    )

    assert report.existing_rows > 2000
    assert {path.name: path.read_bytes() for path in report.output_files} == contents(tmp_path / "theirs")


def test_the_command_prints_the_report(tmp_path, redis_port):
    load_redis(redis_port, ["doi:10.1/0"], db=3)
    source = write_files(tmp_path / "in", a=FIVE, b=FIVE[2:])
    flags = ["--redis-port", redis_port, "--redis-host", "127.0.0.1", "--redis-db", 3, "--workers", 2]
    table = " ".join(cli("preprocess", source, tmp_path / "out", *flags).output.replace("│", "").split())
    assert "Processing Report" in table
    assert (
        "Total input files processed 2 Total input rows 8 Rows discarded (duplicates) 3 "
        "Rows discarded (existing IDs) 1 Rows written to output 4 "
        "Duplicate rows % 37.5% Existing IDs % 12.5% Processed rows % 50.0%"
    ) in table
    assert json.loads(cli("preprocess", source, tmp_path / "o", *flags, "--json").stdout)["written_rows"] == 4


def test_progress_reaches_its_total(tmp_path):
    write_input(tmp_path / "in", 500, files=5)
    phases = []

    def display(name, total):
        phases.append((total, steps := []))
        return contextlib.nullcontext(steps.append)

    with progress.shown_by(display):
        sa.preprocess(tmp_path / "in", tmp_path / "out", no_lookup=True)
    assert len(phases) > 1
    assert all(total == sum(steps) for total, steps in phases if total is not None)


@pytest.mark.parametrize(
    ("output", "flags", "sizes"),
    [
        ("out", ["--rows-per-file", 2], {"out/0.csv": 2, "out/1.csv": 2, "out/2.csv": 1}),
        ("out", ["--rows-per-file", 5], {"out/0.csv": 5}),
        ("out", ["--rows-per-file", 3, "--subfolders"], {"0/0.csv": 3, "1/1.csv": 2}),
        ("out", ["--single-file"], {"out/merged.csv": 5}),
        ("new/out.csv", ["--single-file"], {"new/out.csv": 5}),
        ("new/out.csv", [], {"new/out.csv": 5}),
    ],
)
def test_the_output_is_split_or_single(tmp_path, source, output, flags, sizes):
    cli("preprocess", source, tmp_path / "é [x]" / output, "--no-lookup", *flags)
    files = sorted((tmp_path / "é [x]").rglob("*.csv"))
    assert {f"{file.parent.name}/{file.name}": len(read_rows(file)) for file in files} == sizes
    assert read_rows(*files) == FIVE


def test_with_no_row_left_only_a_single_file_is_written(tmp_path):
    source = write_files(tmp_path / "in", a=HEADER)
    assert sa.preprocess(source, tmp_path / "out", no_lookup=True).output_files == ()
    sa.preprocess(source, tmp_path / "out.csv", no_lookup=True)
    assert (tmp_path / "out.csv").read_text().replace('"', "") == HEADER + "\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in out", "--redis-port or --sparql-endpoint"),
        ("in out --no-lookup --redis-port 6379", "cannot be combined with a backend"),
        ("in out --no-lookup --single-file --rows-per-file 2", "cannot be combined with --single-file"),
        ("in out --no-lookup --timeout 0", "--timeout must be"),
        ("absent out --no-lookup", "does not exist"),
        (". out --no-lookup", "holds no .csv file"),
        ("in in --no-lookup --overwrite", "holds the input"),
        ("in . --no-lookup --overwrite", "holds the input"),
        ("in/a.csv in/a.csv --no-lookup --overwrite", "holds the input"),
        ("in in/b.csv --no-lookup", "is in the input folder"),
    ],
)
def test_unusable_arguments_are_refused(tmp_path, source, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    before = contents(tmp_path)
    assert message in cli("preprocess", *arguments.split(), exit_code=1).output
    assert contents(tmp_path) == before


@pytest.mark.parametrize("output", ["out", "out.csv"])
def test_an_earlier_output_stays_until_a_new_one_is_whole(tmp_path, source, output):
    place = tmp_path / "place"
    sa.preprocess(source, place / output, no_lookup=True)
    before = contents(place)
    with pytest.raises(InputError, match="add overwrite=True"):
        sa.preprocess(source, place / output, no_lookup=True)
    with pytest.raises(InputError, match="line 2"):
        sa.preprocess(
            write_files(source, b=f"{HEADER}\nshort"), place / output, no_lookup=True, overwrite=True
        )
    assert contents(place) == before
    report = sa.preprocess(write_files(source, b=[row()]), place / output, no_lookup=True, overwrite=True)
    assert read_rows(*report.output_files) == [*FIVE, row()]


@pytest.mark.parametrize("theirs", [[], ["notes.txt", "other.csv"]])
def test_overwrite_replaces_our_files_and_no_others(tmp_path, source, theirs):
    output = tmp_path / "out"
    sa.preprocess(source, output, no_lookup=True, rows_per_file=1)
    for name in theirs:
        (output / name).write_text("mine")
    report = sa.preprocess(source, output, no_lookup=True, overwrite=True)
    assert names(output) == ["0.csv", "dropped.tsv", *theirs]
    assert any("other.csv" in warning for warning in report.warnings) == bool(theirs)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


@pytest.mark.parametrize(
    ("theirs", "output", "overwrite"), [("7.csv", "", True), ("a.csv", "a.csv", True), ("a.csv", "", False)]
)
def test_files_of_others_are_never_replaced_or_mixed_into(tmp_path, source, theirs, output, overwrite):
    folder = write_files(tmp_path / "out", **{theirs.removesuffix(".csv"): "mine"})
    with pytest.raises(InputError, match="already exists"):
        sa.preprocess(source, folder / output, no_lookup=True, overwrite=overwrite)
    assert contents(folder) == {theirs: b"mine"}


def test_the_current_folder_can_be_the_output(tmp_path, source, monkeypatch):
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")
    report = sa.preprocess(source, ".", no_lookup=True)
    assert Path("0.csv").samefile(report.output_files[0])


def test_a_run_that_stopped_while_its_files_arrived_is_finished_by_the_same_command(tmp_path, source):
    recover = OwnedFolder.recover

    def stop_midway(folder):
        if folder.half_published:
            raise KeyboardInterrupt
        return recover(folder)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(OwnedFolder, "recover", stop_midway)
        sa.preprocess(source, tmp_path / "out.csv", no_lookup=True)
    assert not (tmp_path / "out.csv").exists()
    sa.preprocess(source, tmp_path / "out.csv", no_lookup=True)
    assert read_rows(tmp_path / "out.csv") == FIVE


def test_a_swap_that_stops_halfway_loses_nothing(tmp_path, source, monkeypatch):
    sa.preprocess(source, tmp_path / "out", no_lookup=True, rows_per_file=1)
    rename = Path.rename

    def stop_once_the_old_is_gone(path, target):
        rename(path, target)
        if target.name == "old":
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", stop_once_the_old_is_gone)
    with pytest.raises(KeyboardInterrupt):
        sa.preprocess(source, tmp_path / "out", no_lookup=True, overwrite=True)
    assert read_rows(tmp_path / "out/0.csv") == FIVE


def test_two_commands_do_not_write_one_output(tmp_path, source):
    with (
        Destination.at(tmp_path / "out").staged(False, "", bool),
        pytest.raises(InputError, match="Another command"),
    ):
        sa.preprocess(source, tmp_path / "out", no_lookup=True)
