"""An update beside the published release, and in its place where two do not fit."""

import errno
import os
import shlex
import shutil
from types import SimpleNamespace

import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import StaleIndexError
from snapshot_assets.mirror.update import begin_update
from snapshot_assets.state.goal import Goal
from snapshot_assets_tests.mirror.releases import (
    NEW,
    edit_manifest,
    files_of,
    indexed_answers,
    raw,
    refusal,
    report,
)
from snapshot_assets_tests.support import cli, part

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def whole(fresh, name):
    return {key: fresh[name][key] for key in ("records", "citing")}


@pytest.fixture(params=["no room", "no hard links"])
def cramped(request, root, a, b, monkeypatch):
    """A mirror of release A that cannot hold B beside it. Gives the words that say so."""

    def refuse(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", refuse)
    assert sa.run_all(root, source=a).ok
    if request.param == "no room":
        free = sa.run_all(root, source=b, dry_run=True).bytes_of_disk - 1
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    return {"no room": "Two releases do not fit"}.get(request.param, request.param)


def test_with_room_readers_keep_the_old_release_and_hear_of_the_new(root, a, b, fresh):
    sa.run_all(root, source=a)
    assert begin_update(Goal.of(root, source=b)).warnings == []
    assert indexed_answers(root) == whole(fresh, "a")
    assert "2026-04-01" in sa.sql(root, "FROM works").warnings[0]
    assert report("all", root, "--source", b, "--keep", 2)["release"] == "2026-04-01"
    assert (indexed_answers(root), sa.sql(root, "FROM works").warnings) == (whole(fresh, "b"), ())
    assert sa.sql(root, "FROM works", release="2026-02-01").row_count == 7


def test_a_failed_update_leaves_the_old_release_and_says_so(root, a, b, fresh):
    sa.run_all(root, source=a)
    raw(b, NEW).unlink()
    report("all", root, "--source", b, exit_code=1)
    assert indexed_answers(root) == whole(fresh, "a")
    assert "failed" in sa.sql(root, "FROM works").warnings[0]
    (works,) = sa.status(root, "works").datasets
    assert (works.condition, works.published, works.release) == ("failed", "2026-02-01", "2026-04-01")


def test_an_update_says_first_that_it_works_in_place(cramped, root, b, fresh):
    assert cramped in report("all", root, "--source", b, "--dry-run")["warnings"][0]
    assert indexed_answers(root) == whole(fresh, "a")
    begin_update(Goal.of(root, source=b))
    with pytest.raises(StaleIndexError, match="under way"):
        indexed_answers(root)
    assert len(sa.Corpus(root).lookup(["P1"])) == 1
    cli("all", "--root-dir", root, "--source", b)
    assert indexed_answers(root) == whole(fresh, "b")


@pytest.mark.parametrize("obstacle", ["--keep", "not whole"])
def test_a_release_is_not_given_up_against_keep_or_for_a_flawed_one(cramped, root, b, fresh, obstacle):
    flags = ["--keep", 2] if obstacle == "--keep" else []
    if not flags:
        absent = {"url": f"s3://openalex/data/jsonl/works/{part(9)}", "meta": {"content_length": 9}}
        edit_manifest(b, lambda manifest: manifest["files"].append(absent))
    before = files_of(root / "parquet")
    message = refusal("all", root, "--source", b, *flags)
    assert cramped in message and obstacle in message
    assert (files_of(root / "parquet"), indexed_answers(root)) == (before, whole(fresh, "a"))


def test_status_answers_while_an_update_works_in_place(cramped, root, b):
    begin_update(Goal.of(root, source=b))
    (works,) = report("status", root, "--dataset", "works")["datasets"]
    assert (works["published"], works["condition"], works["files_left"]) == (None, "behind", 3)


def test_the_command_that_readers_are_given_finishes_an_update_in_place(cramped, root, b, fresh):
    begin_update(Goal.of(root, source=b))
    (finish,) = [text for text in refusal("sql", root, "FROM works").split("`") if " all " in text]
    cli(*shlex.split(finish)[1:])
    assert indexed_answers(root) == whole(fresh, "b")
