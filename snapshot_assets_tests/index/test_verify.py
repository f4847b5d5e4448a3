import os

import numpy as np
import pytest

from snapshot_assets.index import hidden, merge, record_keys, removals, tables
from snapshot_assets.index.build import build_indexes
from snapshot_assets.index.verify import verify_index
from snapshot_assets.query.corpus import Corpus
from snapshot_assets_tests.index.conftest import FILES
from snapshot_assets_tests.index.mirrors import flip_byte, pairs, publish
from snapshot_assets_tests.support import cli, part, work


@pytest.mark.parametrize(
    "pattern", ["shards/*", "tables-*/ids-*", "tables-*/titles-*", "tables-*/hidden*", "catalog.json"]
)
@pytest.mark.parametrize(
    "damage", [lambda path: flip_byte(path, 40), lambda path: os.truncate(path, 9), os.unlink]
)
def test_damage_is_found_refused_and_mended(root, pattern, damage):
    path = next((root / "indexes/works").glob(pattern))
    damage(path)
    if path.exists():
        os.utime(path, (0, 0))  # as when the disk itself decays
    report = verify_index(root)
    assert [checked.ok for checked in report.datasets] == [True, True, False]
    assert "sa.build_indexes(" in report.problems[0]
    assert build_indexes(root).ok and verify_index(root).ok
    assert pairs(Corpus(root).citing("W1")) == [(4, 1), (5, 1)]


def nothing_hidden(original):
    return lambda self, start, end: np.zeros(end - start, bool)


def first_key_lost(original):
    return lambda *arguments: tuple(column[1:] for column in original(*arguments))


def oldest_wins(original):
    return lambda self, name, positions: -original(self, name, positions)


def keys_off_by_one(original):
    return lambda pmids: np.minimum(original(pmids) + 1, record_keys.NO_KEY)


@pytest.mark.parametrize(
    ("owner", "name", "fault", "cause"),
    [
        (merge.Merger, "_load", first_key_lost, "differs from the Parquet"),
        (hidden.HiddenRows, "between", nothing_hidden, "differs from the Parquet"),
        (tables.Shards, "take", oldest_wins, "hides the newest"),
        (removals.Removals, "gone", lambda _: lambda self, keys: keys < 0, "deleted or merged"),
        (record_keys, "pmid_keys", keys_off_by_one, "differ from that file"),
    ],
)
def test_an_index_that_is_whole_but_wrong_fails(root, monkeypatch, owner, name, fault, cause):
    publish(root, FILES | {part(4): [work(1, [5], updated_date="2020-01-01")]})
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, fault(getattr(owner, name)))
        build_indexes(root, "works", rebuild=True)
    assert cause in cli("verify_index", "--root-dir", root, exit_code=1).stderr
    cli("index", "--root-dir", root)
    cli("verify_index", "--root-dir", root)
