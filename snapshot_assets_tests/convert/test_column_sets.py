"""Fewer columns, held against the same part of a whole conversion."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import snapshot_assets as sa
from snapshot_assets.convert import file as converting
from snapshot_assets.convert.blocks import Converter
from snapshot_assets.convert.compare import differences
from snapshot_assets.convert.shapes import field_paths
from snapshot_assets.convert.works import WORKS
from snapshot_assets.core.column_sets import ColumnSet, set_holding
from snapshot_assets.core.errors import InputError
from snapshot_assets.review.bibliography import FIELDS, source_paths
from snapshot_assets.synthetic.parquet_layout import add_parquet_layout
from snapshot_assets_tests.convert.helpers import stamps, table
from snapshot_assets_tests.support import cli, part, work, write_dataset

FULL = work(
    1,
    [2],
    ids={"mag": 7, "pmid": "p"},
    fwci=1.5,
    authorships=[{"author": {"id": "A1", "display_name": "Ada"}, "countries": ["NL"]}, None],
    primary_location={"is_oa": True, "source": {"display_name": "Bees", "issn": ["1"]}},
    locations=[{"doi": "10.1/preprint", "source": {"id": "S1"}}],
    topics=[{"id": "T1", "score": 1, "field": {"id": "F1"}}],
    abstract_inverted_index={"b": [1], "a": [0]},
)


@pytest.fixture(params=["compiled", "plain"])
def _either_path(request, monkeypatch):
    monkeypatch.setattr(converting, "KERNEL_PAYS_BYTES", -1 if request.param == "compiled" else 1 << 60)


def converted(root, records, columns):
    write_dataset(root, {part(): records})
    report = sa.convert(root, columns=columns)
    assert report.problems == sa.verify_convert(root, deep=True).problems == ()
    return table(root).to_pylist(), report


def like(whole, narrow):
    """The part of `whole` that has the fields of `narrow`."""
    if isinstance(whole, dict) and isinstance(narrow, dict):
        return {name: like(whole[name], inner) for name, inner in narrow.items()}
    if isinstance(whole, list) and isinstance(narrow, list):
        return [like(*pair) for pair in zip(whole, narrow, strict=True)]
    return whole


def test_screening_holds_all_that_exports_show():
    assert {set_holding(path) for path in source_paths(FIELDS)} == {"graph", "screening"}
    assert [set_holding(path) for path in ("ids.mag", "abstract", "authorships")] == [
        "graph",
        "screening",
        "all",
    ]


@given(
    st.sets(st.sampled_from([*field_paths(WORKS), "abstract", "citation"]), min_size=1, max_size=4),
    st.booleans(),
)
def test_any_list_gives_that_part_of_the_whole_record(paths, compiled):
    line, kept = json.dumps(FULL).encode(), ColumnSet.of(paths)
    (whole,) = Converter("works", WORKS).from_lines(line).to_pylist()
    (row,) = Converter("works", WORKS, compiled, kept).from_lines(line).to_pylist()
    assert row == like(whole, row)
    assert {path.split(".")[0] for path in kept.paths} == row.keys() - {"_extra"}
    assert list(differences("works", line, row, kept)) == []
    assert list(differences("works", line, row | {"locations": None}, kept)) == ["/locations"]


@pytest.mark.usefixtures("_either_path")
def test_only_kept_fields_drift(tmp_path):
    converted(tmp_path, [FULL], "graph")
    left_out = FULL | {"new": [1.5, {"a": 2**63}], "fwci": "high", "authorships": [{"author": {"new": 1}}]}
    drifting = FULL | {"ids": {"arxiv": "1"}, "cited_by_count": "many", "authorships": [{"author": "Ada"}]}
    repeated = '{"id":"W1","title":"a","title":"b"}'
    rows, report = converted(tmp_path, [FULL, left_out, drifting, repeated, *[FULL] * 4], None)
    assert [json.loads(row["_extra"] or "null") for row in rows[:4]] == [
        None,
        None,
        {"/ids/arxiv": "1", "/cited_by_count": "many", "/authorships/0/author": "Ada"},
        {"": repeated},
    ]
    assert report.datasets[0].drift.keys() == {"/ids/arxiv", "/cited_by_count", "/authorships/*/author", ""}
    assert rows[0]["authorships"] == [{"author": {"display_name": "Ada"}, "raw_author_name": None}, None]
    assert (rows[0]["citation"], rows[0]["ids"]["mag"]) == ("Ada et al. (2020)", "7")
    assert "/fwci" not in sa.schema(tmp_path).datasets[0].columns


@pytest.mark.usefixtures("_either_path")
def test_screening_keeps_an_index_only_where_it_gave_no_abstract(tmp_path):
    indexes = [{"a": [0]}, '{"a": [0], "b', {}, None]
    rows, report = converted(tmp_path, [work(1, abstract_inverted_index=i) for i in indexes], "screening")
    assert [row["abstract"] for row in rows] == ["a", None, None, None]
    assert [row["_extra"] for row in rows] == [
        None,
        r'{"/abstract_inverted_index":"{\"a\": [0], \"b"}',
        None,
        None,
    ]
    assert ("abstract_inverted_index" in rows[0], report.warnings) == (False, ())


@pytest.mark.parametrize("columns", ["graph", "screening", "topics.field,concepts.id"])
def test_real_works_are_the_same_from_either_format(real_root, real_mirror, tmp_path, columns):
    add_parquet_layout(real_root)
    whole = table(real_mirror).to_pylist()
    for source_format in ("jsonl", "parquet"):
        root = tmp_path / source_format
        shutil.copytree(real_root / "snapshot", root / "snapshot")
        assert sa.convert(root, ["works"], columns=columns, source_format=source_format).problems == ()
        assert sa.verify_convert(root, ["works"], deep=True).problems == ()
        rows = table(root).drop_columns("_extra").to_pylist()
        assert rows == like(whole, rows)


def test_a_root_keeps_its_set_until_another_is_given(tmp_path):
    write_dataset(tmp_path, {part(): [FULL]})
    write_dataset(tmp_path, {part(): [{"id": "A1", "works_count": 3}]}, "authors")
    cli("all", "--root-dir", tmp_path, "--columns", "Graph")
    before = stamps(tmp_path)
    assert sa.run_all(tmp_path).ok and stamps(tmp_path) == before
    assert "works_count" in table(tmp_path, "authors").schema.names
    for columns, has_fwci in (("graph, fwci", True), ("screening", False), ("all", True)):
        assert sa.run_all(tmp_path, columns=columns).converted == 1
        assert ("fwci" in table(tmp_path).schema.names) == has_fwci


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("grpah", "Did you mean graph"),
        ("id,authorships.autor", "Did you mean authorships.author"),
        ("zzz", "no set and no column of works. Give graph"),
        ("a;b", "Give graph, screening, all"),
        ("", "Give graph, screening, all"),
    ],
)
def test_a_wrong_choice_is_refused_and_not_stored(tmp_path, columns, message):
    write_dataset(tmp_path, {part(): [FULL | {"study_designs": ["trial"]}]})
    with pytest.raises(InputError, match=message):
        sa.convert(tmp_path, columns=columns)
    assert sa.convert(tmp_path).ok and "fwci" in table(tmp_path).schema.names
    assert sa.convert(tmp_path, columns="study_designs").ok
    assert table(tmp_path)["study_designs"].to_pylist() == [["trial"]]


def test_other_columns_are_refused_where_the_parquet_is_the_only_copy(tmp_path):
    raw = write_dataset(tmp_path, {part(): [FULL]}) / part()
    sa.run_all(tmp_path)
    raw.unlink()
    with pytest.raises(InputError, match="must come from the source"):
        sa.run_all(tmp_path, columns="graph")
    assert sa.status(tmp_path).datasets[0].verified == 1
