"""The output folder: overwriting, resuming, the two steps, and searches side by side."""

import os
import shutil
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import snapshot_assets as sa
from snapshot_assets.core import duck
from snapshot_assets.core.errors import InputError, SnapshotError
from snapshot_assets.review.search import finish_snowball
from snapshot_assets.snowball import assembly, steps
from snapshot_assets.snowball.options import Options
from snapshot_assets_tests.snowball.conftest import SMALL
from snapshot_assets_tests.snowball.worlds import index, mirror, outcome
from snapshot_assets_tests.support import PROGRAM, part, work, write_dataset


@pytest.fixture
def out(tmp_path):
    return tmp_path / "it's [out]"


@pytest.fixture
def search(small, out):
    return lambda keypapers="W1", **options: sa.snowball(
        keypapers, **{"snapshot": small, "output": out, "review": False, **options}
    )


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".snowball" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_an_existing_output_is_replaced_only_on_request_and_only_our_files(search, out):
    search(review=True)
    for name in ("notes.txt", "nodes/mine.txt"):
        (out / name).write_text("mine")
    (out / "candidates.csv").write_text("my decisions")
    before = contents(out)

    with pytest.raises(InputError, match=r"not empty.*overwrite=True"):
        search()
    with pytest.raises(InputError, match="No keypaper"):
        search("W99", overwrite=True)
    assert contents(out) == before

    report = search("W7", overwrite=True)
    assert set(outcome(out)[0]) == {5, 7}
    assert not (out / "nodes/relation=citing").exists()
    assert not (out / "report.html").exists()
    assert {name for name, text in contents(out).items() if text == b"mine"} == {
        "notes.txt",
        "nodes/mine.txt",
    }
    assert (out / "candidates.edited-1.csv").read_text() == "my decisions"
    assert "kept as candidates.edited-1.csv" in report.warnings[-1]


@pytest.mark.parametrize("name", ["keypapers.csv", "report.html", "nodes/relation=cited/other.parquet"])
def test_a_file_that_we_did_not_write_is_never_replaced_or_mixed_in(search, out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine")

    with pytest.raises(InputError, match="did not write it"):
        search(overwrite=True, review=True)
    assert contents(out) == {name: b"mine"}


def test_an_output_that_holds_an_input_is_refused(search, small, out, tmp_path):
    search()
    (out / "list.txt").write_text("W1")
    (tmp_path / "link").symlink_to(out)
    for options in (
        {"keypapers": out / "list.txt"},
        {"keypapers": tmp_path / "link/list.txt"},
        {"exclude": out},
        {"output": small},
        {"output": small.parent},
    ):
        with pytest.raises(InputError, match="holds the input"):
            search(overwrite=True, **options)
    with pytest.raises(InputError, match="mirror's own files"):
        search(output=small / "parquet/works/out")


def test_a_failed_stage_is_named_and_the_finished_ones_are_not_run_again(search, out, monkeypatch):
    with pytest.raises(
        SnapshotError, match=r"(?s)stage 'edges'\. Finished stages: nodes\..*resume=True.*temporary folder"
    ):
        search(["W1", "W2"], duckdb_config={"memory_limit": "1kB"})
    assert contents(out) == {}

    monkeypatch.delattr(assembly, "walk")
    assert search(["W1", "W2"], resume=True, workers=1).provenance.edges.core == 4
    finished = contents(out)
    assert search(["W1", "W2"], resume=True).provenance.nodes == 5
    assert contents(out) == finished


@pytest.mark.parametrize("finished", [False, True])
def test_resuming_another_search_names_the_field(search, small, out, tmp_path, finished):
    root = mirror(tmp_path / "root", SMALL)
    (tmp_path / "seen.txt").write_text("W3")
    if finished:
        search(snapshot=root)
    else:
        with pytest.raises(SnapshotError, match="stage 'edges'"):
            search(snapshot=root, duckdb_config="memory_limit=1kB")

    changes = {
        "keypapers": "W2",
        "snapshot": small,
        "max_results": 0,
        "select": "doi",
        "corpus": "core",
        "rounds": 2,
    }
    for name, value in {**changes, "to_year": 2000, "exclude": tmp_path / "seen.txt"}.items():
        with pytest.raises(InputError, match=f"differs in: {name}"):
            search(**{"snapshot": root, "resume": True, name: value})
    mirror(root, [*SMALL, work(8, [1])], date="2026-05-01")
    with pytest.raises(InputError, match=r"differs in: release \(was '2026-02-01', now '2026-05-01'\)"):
        search(snapshot=root, resume=True)
    assert 8 in outcome(search(snapshot=root, overwrite=True, resume=True))[0]


class Killed(BaseException):
    pass


@pytest.mark.drill
def test_a_kill_at_each_rename_shows_one_whole_result_or_none_and_the_same_call_finishes(
    search, out, tmp_path
):
    old, new = outcome(search("W7", output=tmp_path / "old")), outcome(search(output=tmp_path / "new"))
    seen = []
    for renames_left in range(100):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(tmp_path / "old", out)

        def replace(source, target, left=iter(range(renames_left))):  # noqa: B008
            if Path(source) != Path(target) and next(left, None) is None:
                raise Killed
            os.replace(source, target)  # noqa: PTH105

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Path, "replace", replace)
            try:
                search(overwrite=True)
                break
            except Killed:
                pass
        try:
            seen.append(outcome(out))
        except InputError:
            seen.append(None)
        assert outcome(search(overwrite=True)) == new
        assert contents(out).keys() == contents(tmp_path / "new").keys()
    assert old in seen
    assert None in seen
    assert all(result in (old, None, new) for result in seen)


def test_the_two_steps_alone_give_the_whole_search(search, tmp_path, out):
    root = mirror(tmp_path / "root", SMALL)
    assert steps.nodes_step(Options.of(keypapers="W1", snapshot=root, output=out)).provenance.edges is None
    with pytest.raises(InputError, match="no edges yet"):
        sa.read_snowball(out)
    shutil.rmtree(root)

    assert steps.edges_step(out).provenance.edges.core == 3
    shutil.rmtree(out / "edges")
    assert "report.html" in finish_snowball(out).files
    assert outcome(out) == outcome(search(output=tmp_path / "whole"))
    with pytest.raises(InputError, match="not a finished snowball"):
        steps.edges_step(tmp_path / "nothing")


def test_resume_adds_what_a_finished_search_lacks(search, out):
    search()
    assert "report.html" in search(resume=True, review=True).files
    (out / "keypapers.csv").unlink()
    search(resume=True)
    assert (out / "keypapers.csv").exists()


def test_duckdb_settings_resolve_field_by_field_with_a_private_spill_folder(search, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "SNAPSHOT_ASSETS_DUCKDB", f"threads=3, concurrency=4,temp_directory={tmp_path / 'spill'}"
    )
    monkeypatch.setattr(duck, "usable_memory_mb", lambda: 8000)
    used, settings = [], duck.DuckDBConfig.settings
    monkeypatch.setattr(
        duck.DuckDBConfig, "settings", lambda *given: used.append(settings(*given)) or used[-1]
    )
    search(duckdb_config={"threads": 1})
    search(overwrite=True)

    assert [(one["threads"], one["memory_limit"]) for one in used] == [(1, "1000MiB"), (3, "1000MiB")]
    first, second = (Path(one["temp_directory"]) for one in used)
    assert first != second
    assert first.parent == second.parent == tmp_path / "spill"


def test_two_overlapping_snowballs_equal_their_sequential_results(search, small, tmp_path):
    searches = {"a": ["W1", "W2"], "b": ["W2", "W5"]}
    common = ["--root-dir", small, "--rounds", "2", "--no-review"]
    running = [
        subprocess.Popen([*PROGRAM, "snowball", *keypapers, *common, "--output", name], cwd=tmp_path)
        for name, keypapers in searches.items()
    ]
    assert [process.wait() for process in running] == [0, 0]
    for name, keypapers in searches.items():
        alone = search(keypapers, rounds=2, output=tmp_path / f"{name}-alone")
        assert sa.read_snowball(tmp_path / name) == sa.read_snowball(alone)


def update(root):
    write_dataset(root, {part(): [*SMALL, work(8, [1])]}, date="2026-05-01")
    index(root)


def test_a_search_ends_on_the_release_that_it_began_with(search, tmp_path, out, monkeypatch):
    root, walk = mirror(tmp_path / "root", SMALL), assembly.walk
    with monkeypatch.context() as patch:
        patch.setattr(assembly, "walk", lambda *arguments: (update(root), walk(*arguments))[1])
        assert search(snapshot=root).provenance.release == "2026-02-01"

    assert 8 not in outcome(out)[0]
    assert {pq.read_schema(path).metadata[b"release"] for path in out.glob("*/*/*.parquet")} == {
        b"2026-02-01"
    }
    assert 8 in outcome(search(snapshot=root, overwrite=True))[0]


def test_a_kept_release_repeats_a_search_from_its_provenance_and_finishes_one(search, tmp_path, api):
    root = mirror(tmp_path / "root", SMALL)
    assert sa.run_all(root, keep=2).ok
    old = search(snapshot=root, rounds=2, from_year=2000, output=tmp_path / "old")
    with pytest.raises(SnapshotError, match="stage 'edges'"):
        search(snapshot=root, duckdb_config={"memory_limit": "1kB"})
    update(root)

    assert search(snapshot=root, resume=True).provenance.release == "2026-02-01"
    made = sa.read_snowball(old, meta=True).meta
    again = sa.snowball(
        made["keypapers"],
        snapshot=root,
        release=made["release"],
        output=tmp_path / "again",
        **old.provenance.settings,
    )
    assert sa.read_snowball(again) == sa.read_snowball(old)
    assert 8 in outcome(sa.snowball(continue_from=again, output=tmp_path / "update"))[0]
    with pytest.raises(InputError, match="names a release of a mirror"):
        search(snapshot=None, endpoint=api.url, release="2026-02-01", overwrite=True)


def test_a_result_from_a_partial_mirror_says_so(search, tmp_path):
    root = mirror(tmp_path / "root", SMALL)
    (write_dataset(root, {part(): SMALL, part(2): [work(8, [1])]}) / part(2)).unlink()
    assert sa.build_indexes(root, allow_partial=True).ok

    report = search(snapshot=root)
    assert report.provenance.partial
    assert "partial" in report.warnings[0].lower()


@pytest.mark.parametrize("lost", ["relation=cited", "edge_type=core", "screened.parquet"])
def test_a_copy_that_lost_a_part_is_neither_read_nor_excluded(small, tmp_path, lost):
    (screened := tmp_path / "screened.txt").write_text("W7")
    whole = sa.snowball("W1", snapshot=small, output=tmp_path / "whole", exclude=screened, review=False)
    copy = shutil.copytree(whole, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", lost))

    with pytest.raises(InputError, match="incomplete"):
        sa.read_snowball(copy)
    with pytest.raises(InputError, match="incomplete"):
        sa.snowball("W1", snapshot=small, output=tmp_path / "next", exclude=copy)
