"""What each released version wrote opens, whole, in this one."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import snapshot_assets as sa
from snapshot_assets_tests.mirror.releases import files_of
from snapshot_assets_tests.released.questions import ANSWERS, KEYPAPERS, OF_THE_RANKING, ask, ask_root
from snapshot_assets_tests.support import CHECKOUT, add_files, part, work

VERSIONS = ["0.1.0", "0.2.0"]


def unpack(archive, folder):
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    return folder


@pytest.fixture(params=VERSIONS)
def stored(request, tmp_path):
    return unpack(Path(__file__).with_name(f"{request.param}.tar.xz"), tmp_path)


def assert_as_recorded(answers, stored):
    """A later version may add columns, and may change none."""
    recorded = json.loads((stored / ANSWERS).read_text())
    for question, answer in answers.items():
        if isinstance(answer, dict):
            answer = {name: value for name, value in answer.items() if name in recorded[question]}
            recorded[question] = {n: v for n, v in recorded[question].items() if n not in OF_THE_RANKING}
        assert answer == recorded[question], question


def test_they_answer_as_they_did_and_nothing_is_converted_again(stored):
    kept = ["snowball", "root/parquet", "root/openalex-snapshot_metadata/receipts"]
    before = [files_of(stored / folder) for folder in kept]
    assert_as_recorded(ask(stored), stored)
    assert sa.status(stored / "root").next_command is None
    assert [files_of(stored / folder) for folder in kept] == before


def test_a_root_is_taken_as_done_and_passes_verification(stored):
    root = stored / "root"
    before = files_of(root / "parquet")
    assert [tally.done for tally in sa.convert(root).datasets] == [0, 0]
    done = sa.run_all(root)
    assert (done.problems, done.converted) == ((), 0)
    for check in (sa.verify_download(root), sa.verify_convert(root, deep=True), sa.verify_index(root)):
        assert check.problems == ()
    assert files_of(root / "parquet") == before


def test_an_index_built_anew_from_its_parquet_answers_alike(stored):
    assert sa.build_indexes(stored / "root", rebuild=True).problems == ()
    assert_as_recorded(ask_root(stored / "root"), stored)


def test_a_root_takes_a_new_file_and_a_snowball_is_carried_on(stored):
    root = stored / "root"
    before = files_of(root / "parquet")
    add_files(root, {part(3): [work(5000, [4])]})
    done = sa.run_all(root)
    assert (done.problems, done.converted, done.indexed) == ((), 1, ("works",))
    assert files_of(root / "parquet").items() > before.items()
    assert sa.verify_index(root).problems == ()
    assert sa.sql(root, "SELECT title FROM works WHERE id LIKE '%W5000'").records == ({"title": "Work 5000"},)

    assert sa.snowball(KEYPAPERS, snapshot=root, output=stored / "update", exclude=[stored / "snowball"]).ok
    assert sa.rank(stored / "update")["id"].to_pylist() == ["https://openalex.org/W5000"]
    second = sa.snowball(continue_from=stored / "snowball", snapshot=root, output=stored / "second")
    assert sa.rank(second)["id"].to_pylist() == ["https://openalex.org/W5000"]
    assert second.provenance.total.candidates == len(sa.rank(stored / "snowball")) + 1


def test_a_root_adopts_a_field_by_rewriting_its_parquet(stored):
    root = stored / "root"
    assert sa.schema(root, adopt=True).problems == ()
    assert sa.run_all(root).problems == ()
    assert sa.Corpus(root).lookup(["W2"])["unheard_of"].to_pylist() == [{"a": [1.5]}]


@pytest.mark.drill
def test_this_version_can_be_stored(tmp_path):
    archive = tmp_path / "next.tar.xz"
    subprocess.run(
        [sys.executable, "-m", "snapshot_assets_tests.released.make", archive], cwd=CHECKOUT, check=True
    )
    stored = unpack(archive, tmp_path / "next")
    assert_as_recorded(ask(stored), stored)
    assert [name for name, content in files_of(stored).items() if b"/tmp" in content] == []
