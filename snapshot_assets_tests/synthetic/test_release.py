"""A made-up release has to resemble a real one, and to be what it says that it is."""

import gzip
import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import Root
from snapshot_assets.source.layout import Layout
from snapshot_assets.state.survey import survey
from snapshot_assets.synthetic.files import spread
from snapshot_assets.synthetic.graph import SyntheticGraph
from snapshot_assets.synthetic.release import DATASETS, SyntheticRelease, write_release


def number(url):
    return int(url.rpartition("W")[2])


def lines_in(root, pattern="jsonl/works/*/*.gz"):
    paths = sorted((root / "snapshot" / "data").glob(pattern))
    return [line for path in paths for line in gzip.decompress(path.read_bytes()).splitlines()]


def key_paths(value, path=""):
    yield path
    if isinstance(value, dict) and path != "/abstract_inverted_index":
        for key, inner in value.items():
            yield from key_paths(inner, f"{path}/{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from key_paths(inner, path)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("release")
    release = write_release(root, 3000, seed=7)
    return root, release, [json.loads(line) for line in lines_in(root)]


def test_works_have_the_keys_of_real_ones_in_their_order(made, real_data):
    real = [json.loads(line) for line in lines_in(real_data / "release-2026")]
    [(usual_order, _)] = Counter(map(tuple, real)).most_common(1)
    assert {tuple(work) for work in made[2]} == {usual_order}
    ours, theirs = ({path for work in works for path in key_paths(work)} for works in (made[2], real))
    # These come from search results and older API answers, and are not in the bucket.
    left_out = [path for path in theirs - ours if not path.endswith("/source/raw_type")]
    assert {path.split("/")[1] for path in left_out} == {"grants", "relevance_score"}
    assert ours <= theirs


def test_works_are_as_wide_and_varied_as_real_ones(made):
    root, _, works = made
    size = sum(map(len, lines_in(root)))
    packed = sum(path.stat().st_size for path in root.glob("snapshot/data/jsonl/works/*/*.gz"))
    assert 8500 < size / len(works) < 10_000
    assert 4.5 < size / packed < 6.5
    indexes = [work["abstract_inverted_index"] for work in works if work["abstract_inverted_index"]]
    assert len(set(map(json.dumps, indexes))) == len(indexes) > 1500
    for index in indexes:  # a repeated key would leave a gap
        positions = sorted(position for places in index.values() for position in places)
        assert positions == list(range(len(positions)))


def test_citations_are_skewed_and_a_few_dangle(made):
    _, _, works = made
    citations = Counter(cited for work in works for cited in work["referenced_works"])
    known = {work["id"] for work in works}
    assert sum(count for _, count in citations.most_common(len(works) // 10)) > 0.4 * citations.total()
    assert (
        0 < sum(count for cited, count in citations.items() if cited not in known) < 0.02 * citations.total()
    )
    assert all(len(set(w["referenced_works"])) == w["referenced_works_count"] for w in works)


def test_the_release_is_what_it_says(made):
    root, release, works = made
    records = Counter(number(work["id"]) for work in works)
    assert records.total() == 3000
    assert {id for id, count in records.items() if count > 1} == set(release.superseded_ids) != set()
    assert set(records) - set(release.work_ids) == set(release.deleted_ids) != set()
    log = lines_in(root, "jsonl/works/deleted_ids.csv.gz")[1:]
    assert [number(line.decode().partition(",")[0]) for line in log] == release.deleted_ids.tolist()
    older, newer = (work for work in works if number(work["id"]) == release.superseded_ids[0])
    assert older["updated_date"] < newer["updated_date"] and older["title"] == newer["title"]
    assert release == SyntheticRelease.of(3000, seed=7)


def test_the_seed_alone_decides_the_bytes(tmp_path):
    def contents(name, **options):
        write_release(tmp_path / name, 300, **options)
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.*")) if path.is_file()]

    assert contents("a", seed=1, workers=1) == contents("b", seed=1, workers=3) != contents("c", seed=2)


@pytest.mark.parametrize("layout", [Layout.JSONL, Layout.LEGACY])
def test_from_raw_files_to_a_snowball(tmp_path, layout):
    release = write_release(tmp_path, 600, files=4, layout=layout)
    assert sa.run_all(tmp_path, workers=1).problems == ()
    states = survey(Root.at(tmp_path))
    assert {(state.name, state.layout) for state in states} == {(name, layout) for name in DATASETS}
    assert not any(file.receipt.drift for state in states for file in state.files)
    found = sa.Corpus(tmp_path).lookup(release.keypapers(600), ["id"])["id"].to_pylist()
    assert sorted(map(number, found)) == release.work_ids.tolist()

    sa.snowball(["W1000001", "10.5555/demo.2"], snapshot=tmp_path, output=tmp_path / "bees", review=False)
    assert 50 <= sa.read_snowball(tmp_path / "bees").nodes.num_rows <= 150
    for count in (None, 40):
        ris, output = release.write_ris(tmp_path / "included.ris", count), tmp_path / f"from-{count}"
        sa.snowball(keypapers_files=[ris], snapshot=tmp_path, output=output, review=False)
        assert (output / "keypapers.csv").read_text(encoding="utf-8").count(",resolved,") == (count or 5)


@pytest.mark.parametrize("sizes", [[2], [1, 1], [0, 97, 0], [1, 150, 1], [2001]])
def test_any_sizes_hold_the_two_keypapers(tmp_path, sizes):
    release = write_release(tmp_path, sizes=sizes, datasets=["works"])
    [state] = survey(Root.at(tmp_path))
    assert [file.source.records for file in state.files] == sizes
    assert [file.source.size for file in state.files] == [file.raw.stat().st_size for file in state.files]
    dois = {number(work["id"]): work["doi"] for work in map(json.loads, lines_in(tmp_path))}
    assert (dois[1000001], dois[1000002]) == tuple(f"https://doi.org/10.5555/demo.{n}" for n in (1, 2))
    assert set(dois) == {*release.work_ids, *release.deleted_ids}


@pytest.mark.parametrize(
    "options", [{"works": 1}, {"works": 5, "files": 6}, {"datasets": ["wroks"]}, {"sizes": [9, -1]}]
)
def test_impossible_requests(tmp_path, options):
    with pytest.raises(InputError):
        write_release(tmp_path, **options)


@given(works=st.integers(1, 30_000), seed=st.integers(0, 2**40))
def test_every_work_has_one_row_and_its_own_id(works, seed):
    graph = SyntheticGraph(works, seed)
    assert np.array_equal(np.sort(graph.positions(0, works)), np.arange(works))
    ids = graph.ids(np.arange(works + graph.absent))
    assert len(np.unique(ids)) == len(ids)
    assert ids.min() >= 2_000_000 and (works < 100 or ids.max() > 2**32)


@given(files=st.integers(1, 3000), more=st.integers(0, 10**9))
def test_file_sizes_add_up(files, more):
    sizes = spread(files + more, files, 0)
    assert (len(sizes), sum(sizes)) == (files, files + more) and min(sizes) >= 1


def test_file_sizes_are_spread_like_real_ones(real_data):
    entries = json.loads((real_data / "manifests" / "works-2023-09.json").read_text())["entries"]
    real = [entry["meta"]["record_count"] for entry in entries]
    ours = spread(sum(real), len(real), 0)
    assert np.percentile(ours, [25, 50, 75, 95]) == pytest.approx(
        np.percentile(real, [25, 50, 75, 95]), rel=0.1
    )
    assert np.percentile(ours, 5) < 100
