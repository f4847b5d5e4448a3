import json
import shutil

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import snapshot_assets as sa
from snapshot_assets.convert.blocks import Converter
from snapshot_assets.convert.compare import differences
from snapshot_assets.convert.schema import widen
from snapshot_assets.convert.shapes import declared_columns
from snapshot_assets_tests.convert.helpers import converted, lost, raw_records, table
from snapshot_assets_tests.support import copy_writable, part, work, write_dataset


@pytest.mark.parametrize("release", ["release-2026", "release-2023", "odd-works"])
def test_nothing_is_lost_from_real_records(real_data, tmp_path, release):
    root = tmp_path / "root"
    if release == "odd-works":
        # Converted after a plain file has fixed the schema, so that all its oddities are drift.
        folder = write_dataset(root, {part(): [work(1)]}, manifest=False)
        sa.convert(root)
        shutil.copyfile(real_data / "odd-works.jsonl.gz", folder / part(number=1))
    else:
        copy_writable(real_data / release, root)
    assert sa.convert(root).problems == ()
    assert sa.verify_convert(root, deep=True).problems == ()
    checked = 0
    for raw in (root / "snapshot").rglob("part_*.gz"):
        stored = root.joinpath("parquet", *raw.parts[-3:]).with_suffix(".parquet")
        for record, row in zip(raw_records(raw), pq.ParquetFile(stored).read().to_pylist(), strict=True):
            assert lost(record, row) == [], record["id"]
            checked += 1
    assert checked == {"release-2026": 1423, "release-2023": 1038, "odd-works": 40}[release]
    for folder in (root / "parquet").iterdir():
        pattern, expected = f"{folder}/**/*.parquet", table(root, folder.name)
        assert len(duckdb.sql(f"FROM read_parquet('{pattern}')").to_arrow_table()) == len(expected)
        assert pl.read_parquet(pattern).shape == expected.shape


TEXT = st.text(max_size=6) | st.sampled_from(["1", "0.5", "2020-01-02", "2020-01-02T03:04:05Z", '"', "a/b~"])
SCALAR = (
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.floats(allow_nan=False, allow_infinity=False)
)
ANY = st.recursive(
    SCALAR | TEXT, lambda s: st.lists(s, max_size=3) | st.dictionaries(TEXT, s, max_size=3), max_leaves=5
)
INDEX = st.dictionaries(TEXT, st.lists(st.integers(0, 300), min_size=1, max_size=2), max_size=4)
TYPED = {
    "text": TEXT,
    "int": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(-1e9, 1e9) | st.integers(-9, 9),
    "bool": st.booleans(),
    "date": st.dates().map(str),
    "timestamp": st.datetimes().map(lambda moment: moment.isoformat()),
    "json": INDEX,
}
SOME = ["title", "publication_year", "publication_date", "updated_date", "fwci", "is_xpac", "ids", "keywords"]
COLUMNS = {
    name: declared_columns("works")[name] for name in [*SOME, "referenced_works", "abstract_inverted_index"]
}


def fitting(shape, odd):
    if isinstance(shape, dict):
        fields = {name: fitting(inner, odd) for name, inner in shape.items()}
        values = st.fixed_dictionaries({}, optional=fields | ({"new": ANY} if odd else {}))
    else:
        values = st.lists(fitting(shape[0], odd), max_size=2) if isinstance(shape, list) else TYPED[shape]
    return st.one_of(values, values.map(lambda v: v), ANY if odd else st.none())


def records(odd):
    return st.lists(
        fitting(COLUMNS, odd).filter(lambda value: isinstance(value, dict)), min_size=1, max_size=4
    )


FAST = Converter("works", declared_columns("works"), compiled=True)
FORGIVING = Converter("works", declared_columns("works"))


@settings(max_examples=200)
@given(records(odd=False) | records(odd=True), st.booleans(), st.booleans())
def test_nothing_is_lost_from_any_record_and_both_paths_agree(sources, spaced, escaped):
    separators = None if spaced else (",", ":")
    lines = [json.dumps(source, separators=separators, ensure_ascii=escaped).encode() for source in sources]
    FAST._expect_odd = False
    fast, forgiving = FAST.from_lines(b"\n".join(lines)), FORGIVING.from_lines(b"\n".join(lines))
    fast.validate(full=True)
    assert fast.equals(forgiving)
    for source, line, row in zip(sources, lines, fast.to_pylist(), strict=True):
        assert lost(source, row) == []
        assert list(differences("works", line, row)) == []


@settings(max_examples=100)
@given(st.lists(st.dictionaries(TEXT, ANY, max_size=4), min_size=1, max_size=4), st.integers(0, 4))
def test_nothing_is_lost_from_an_unknown_dataset(sources, sampled):
    columns = widen("new", declared_columns("new"), sources[:sampled])
    lines = [json.dumps(source).encode() for source in sources]
    rows = Converter("new", columns).from_lines(b"\n".join(lines)).to_pylist()
    for source, line, row in zip(sources, lines, rows, strict=True):
        assert lost(source, row) == []
        assert list(differences("new", line, row)) == []


def test_a_dataset_never_seen_before_gets_typed_columns(tmp_path):
    record = {
        "id": "https://openalex.org/sdgs/1",
        "start_date": "2020-01-01",
        "parts": [{"n": 1, "score": 1}],
    }
    converted(tmp_path, [record], "study-designs")
    schema = table(tmp_path, "study-designs").schema
    assert schema.field("start_date").type == pa.date32()
    assert schema.field("parts").type.value_type == pa.struct({"n": pa.int64(), "score": pa.float64()})


def as_openalex_writes_it(kind, name=""):
    if pa.types.is_struct(kind):
        return pa.struct(
            [(field.name, as_openalex_writes_it(field.type, field.name)) for field in kind][::-1]
        )
    if pa.types.is_list(kind):
        return pa.list_(as_openalex_writes_it(kind.value_type))
    return pa.int32() if kind == pa.int64() else pa.float32() if name == "score" else kind


def write_parquet_source(root, rows, name="part_0000"):
    path = root / "snapshot/data/parquet/works/updated_date=2026-01-01" / f"{name}.parquet"
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(rows, path)


def rounded(value, name=""):
    if isinstance(value, dict):
        return {key: rounded(inner, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [rounded(item) for item in value]
    return pa.scalar(value, pa.float32()).as_py() if name == "score" else value


def test_json_lines_and_openalex_parquet_give_equal_tables(real_data, tmp_path):
    sources = raw_records(next((real_data / "release-2026").rglob("works/*=2026-03-31/*.gz")))
    expected = converted(tmp_path / "jsonl", sources)
    ours = table(tmp_path / "jsonl").drop_columns(["abstract", "citation", "_extra"])
    types = {field.name: as_openalex_writes_it(field.type) for field in ours.schema}
    rows = [
        row | {"ids": list(source["ids"].items())}
        for row, source in zip(ours.to_pylist(), sources, strict=True)
    ]
    types["ids"] = pa.map_(pa.string(), pa.string())
    write_parquet_source(tmp_path / "parquet", pa.Table.from_pylist(rows, pa.schema(sorted(types.items()))))

    assert sa.convert(tmp_path / "parquet", source_format="parquet").problems == ()
    assert sa.verify_convert(tmp_path / "parquet", deep=True).problems == ()
    assert table(tmp_path / "parquet").schema == table(tmp_path / "jsonl").schema
    assert table(tmp_path / "parquet").to_pylist() == rounded(expected)


def test_drift_in_openalex_parquet_is_kept(tmp_path):
    write_parquet_source(tmp_path, pa.table({"id": ["W1"]}))
    sa.convert(tmp_path)
    later = {
        "id": ["W2", "W3"],
        "ids": pa.array([[("mag", "2"), ("arxiv", "x")], None], pa.map_(pa.string(), pa.string())),
        "cited_by_count": [1.5, 2.0],
        "study_designs": [["trial"], None],
        "abstract_inverted_index": ['{"a": [0]}', '{"a":[0],"b'],
    }
    write_parquet_source(tmp_path, pa.table(later), "part_0001")
    assert sa.convert(tmp_path).problems == ()
    assert sa.verify_convert(tmp_path, deep=True).problems == ()
    _, second, third = table(tmp_path).to_pylist()
    assert json.loads(second["_extra"]) == {
        "/cited_by_count": 1.5,
        "/ids/arxiv": "x",
        "/study_designs": ["trial"],
    }
    assert (second["ids"]["mag"], second["abstract"]) == ("2", "a")
    assert (third["cited_by_count"], third["abstract_inverted_index"], third["_extra"]) == (
        2,
        '{"a":[0],"b',
        None,
    )


def test_nested_nanoseconds_and_floats_that_are_no_number_are_kept(tmp_path):
    ns, moment = pa.timestamp("ns"), 1_577_836_800_123_456_789
    kind = pa.struct({"list": pa.large_list(ns), "map": pa.map_(pa.string(), ns)})
    seen = pa.array([{"list": [moment], "map": [("k", moment)]}, None], kind)
    write_parquet_source(
        tmp_path, pa.table({"id": ["W1", "W2"], "fwci": [float("nan"), float("inf")], "seen": seen})
    )
    assert sa.convert(tmp_path).problems == ()
    assert sa.verify_convert(tmp_path, deep=True).problems == ()
    text = "2020-01-01 00:00:00.123456789"
    assert table(tmp_path)["seen"][0].as_py() == {"list": [text], "map": {"k": text}}
    assert list(map(str, table(tmp_path)["fwci"].to_pylist())) == ["nan", "inf"]


@pytest.mark.parametrize(
    ("column", "endless"),
    [
        ("updated_date", pa.scalar(2**63 - 1, pa.timestamp("us"))),
        ("until", pa.scalar(2**31 - 1, pa.date32())),
    ],
)
def test_an_endless_date_fails_its_file_alone(tmp_path, column, endless):
    dates = pa.concat_arrays([pa.nulls(2000, endless.type), pa.array([endless])])
    write_parquet_source(tmp_path, pa.table({"id": [f"W{n}" for n in range(2001)], column: dates}))
    write_parquet_source(tmp_path, pa.table({"id": ["W9999"]}), "part_0001")
    (problem,) = sa.convert(tmp_path).problems
    assert "part_0000" in problem and "9999" in problem
    assert len(table(tmp_path)) == 1
