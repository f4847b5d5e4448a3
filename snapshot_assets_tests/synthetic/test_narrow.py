import numpy as np
import pytest

import snapshot_assets as sa
from snapshot_assets.core.paths import Root
from snapshot_assets.state.survey import State, survey
from snapshot_assets.synthetic.narrow import write_narrow


def hashes(root):
    [works] = survey(Root.at(root))
    assert {file.state for file in works.files} == {State.VERIFIED}
    return {file.source.path: file.receipt.outputs[0].hash for file in works.files}


def test_a_narrow_root_is_verified_and_can_be_indexed(tmp_path):
    narrow = write_narrow(tmp_path, 20_000, files=10, references=6)
    assert len(hashes(tmp_path)) == 10
    [works] = sa.build_indexes(tmp_path).datasets
    assert (works.records, works.superseded) == (20_000, 0)
    assert works.references == pytest.approx(120_000, rel=0.05)
    oldest, newest = (f"W{number}" for number in narrow.ids([0, 19_999]))
    corpus = sa.Corpus(tmp_path)
    assert len(corpus.citing([oldest])) > 1000 and len(corpus.citing([newest])) == 0
    assert corpus.lookup([newest])["publication_year"].to_pylist() == [2025]


def test_replacing_changes_just_those_files_and_keeps_their_works(tmp_path):
    narrow = write_narrow(tmp_path, 5000, files=20)
    before = hashes(tmp_path)
    replaced = narrow.replace(0.1)
    assert len(replaced) == 2
    assert [path for path, digest in hashes(tmp_path).items() if digest != before[path]] == replaced
    assert sa.build_indexes(tmp_path).ok
    assert sa.Corpus(tmp_path).graph().has(narrow.ids(np.arange(5000))).all()
