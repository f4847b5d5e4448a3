"""Odd records, each through the fast path and the forgiving one."""

import gzip
import json
import time
from datetime import UTC, date, datetime

import pytest

import snapshot_assets as sa
from snapshot_assets.convert import file as converting
from snapshot_assets.convert.blocks import Converter
from snapshot_assets.convert.shapes import declared_columns
from snapshot_assets_tests.convert.helpers import converted, table
from snapshot_assets_tests.support import part, work, write_dataset


@pytest.fixture(autouse=True, params=["compiled", "plain"])
def _either_path(request, monkeypatch):
    monkeypatch.setattr(converting, "KERNEL_PAYS_BYTES", -1 if request.param == "compiled" else 1 << 60)


def with_index(text):
    return f'{{"id":"https://openalex.org/W1","abstract_inverted_index":{text},"title":"T"}}'


WRAPPED = '{"IndexLength":2,"InvertedIndex":{"b":[1],"a":[0]}}'


@pytest.mark.parametrize(
    ("index", "abstract"),
    [
        ('{"As":[0],"as":[1]}', "As as"),
        (r'{"$x":[0],"a.b":[1],"\"q\"":[2],"\r\n":[3],"":[4],"\\":[5]}', '$x a.b "q" \r\n  \\'),
        (r'{"caf\u00e9":[0],"\ud83d\ude00":[1],"é":[2]}', "café 😀 é"),
        ('{"a":[0],"b":[1],"a":[2]}', "a b a"),
        ('{"[1],":[0],"x]},":[1]}', "[1], x]},"),
        ('{"a":[0],"b":[5]}', "a b"),
        ('{"b":[0],"a":[0]}', "b a"),
        ('{"a":[],"b":[0]}', "b"),
        ('{"a":[2000000000],"b":[0]}', "b a"),
        ('{"InvertedIndex":[0],"IndexLength":[1]}', "InvertedIndex IndexLength"),
        (WRAPPED, "a b"),
        ("{}", None),
    ],
)
def test_an_abstract_keeps_every_word_and_its_source_text(tmp_path, index, abstract):
    for name, text in {"object": index, "text": json.dumps(index)}.items():
        (row,) = converted(tmp_path / name, [with_index(text)])
        assert (row["abstract"], row["abstract_inverted_index"], row["_extra"]) == (abstract, index, None)


def test_an_index_that_is_null_or_cut_short_fails_nothing(tmp_path):
    rows = converted(tmp_path, [with_index("null"), with_index(json.dumps('{"a": [0], "b'))])
    assert [(row["abstract"], row["abstract_inverted_index"]) for row in rows] == [
        (None, None),
        (None, '{"a": [0], "b'),
    ]


def test_an_index_that_repeats_a_long_word_keeps_its_source_and_gives_no_abstract(tmp_path):
    endless, long = ({"x" * 3000: list(range(times))} for times in (3000, 5))
    rows = converted(tmp_path, [work(1, abstract_inverted_index=index) for index in (endless, long)])
    assert [row["abstract"] and len(row["abstract"]) for row in rows] == [None, 15_004]
    assert json.loads(rows[0]["abstract_inverted_index"]) == endless


def test_a_nested_key_named_like_the_index_is_not_the_abstract(tmp_path):
    converted(tmp_path, [work(1)])
    inner = {"abstract_inverted_index": {"x": [0]}}
    rows = converted(tmp_path, [work(1, biblio=inner), work(2, abstract_inverted_index=True)])
    assert [row["abstract"] for row in rows] == [None, None]
    assert json.loads(rows[0]["_extra"]) == {"/biblio/abstract_inverted_index": {"x": [0]}}
    assert rows[1]["abstract_inverted_index"] == "true"


def test_the_spelling_of_a_file_changes_nothing(tmp_path):
    records = [
        work(n, [1], abstract_inverted_index={"a b": [0, 2], "c": [1]}, new={"z": 1, "y": 2})
        for n in range(6)
    ]
    clean = converted(tmp_path / "clean", records)
    lines = [json.dumps(dict(reversed(record.items()))) for record in records]
    text = ("\ufeff" + "\r\n\r\n \t\r\n".join(lines)).encode()
    folder = write_dataset(tmp_path / "odd", {part(): records}, manifest=False)
    (folder / part()).write_bytes(gzip.compress(text[:300]) + gzip.compress(text[300:]))
    assert sa.convert(tmp_path / "odd").ok
    assert sa.verify_convert(tmp_path / "odd", deep=True).ok
    assert table(tmp_path / "odd").to_pylist() == clean


def test_mixed_types_become_one_type(tmp_path):
    rows = converted(
        tmp_path,
        [
            work(1, ids={"mag": 7}, concepts=[{"score": "0.25"}], fwci=1, cited_by_count=2.0),
            work(2, ids={"mag": "8"}, concepts=[{"score": 1}], fwci=1.5, cited_by_count="3"),
        ],
    )
    found = [
        (r["ids"]["mag"], r["concepts"][0]["score"], r["fwci"], r["cited_by_count"], r["_extra"])
        for r in rows
    ]
    assert found == [("7", 0.25, 1.0, 2, None), ("8", 1.0, 1.5, 3, None)]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("cited_by_count", 1.5),
        ("cited_by_count", 2**63),
        ("cited_by_count", "007"),
        ("fwci", 2**53 + 1),
        ("is_retracted", 0),
        ("title", ["a"]),
        ("referenced_works", "W1"),
        ("publication_date", "2023-02-30"),
        ("updated_date", "yesterday"),
        ("abstract", "the source's own"),
        ("Title", "another case"),
    ],
)
def test_a_value_that_its_column_cannot_hold_is_kept_in_extra(tmp_path, field, value):
    (row,) = converted(tmp_path, [work(1, **{field: value})])
    assert row.get(field) is None
    assert json.loads(row["_extra"]) == {f"/{field}": value}


@pytest.mark.parametrize(
    "line",
    [
        '{"id":"W1","id":"W2"}',
        '{"id":"W1","title":"a","title":"b"}',
        '{"id":"W1","ids":{"mag":"1","mag":"2"}}',
    ],
)
def test_a_record_with_a_repeated_key_is_kept_whole(tmp_path, line):
    (row,) = converted(tmp_path, [line])
    assert json.loads(row["_extra"]) == {"": line}


def test_nulls_a_long_line_and_a_lone_surrogate(tmp_path):
    records = [
        work(
            1, indexed_in=["a", None], title=None, publication_year=None, authorships=[None, {"author": None}]
        ),
        work(2, title="x" * 1_500_000, fwci=1, abstract_inverted_index={"y" * 1_100_000: [0]}),
        work(3, title="a\ud800b \\ud800", abstract_inverted_index={"\udc00": [0]}),
    ]
    write_dataset(tmp_path, {part(): records})
    report = sa.convert(tmp_path)
    assert report.datasets[0].surrogates == 2
    assert "U+FFFD: 2" in report.warnings[0]
    assert sa.verify_convert(tmp_path, deep=True).ok
    first, second, third = table(tmp_path).to_pylist()
    assert (first["indexed_in"], first["title"], first["citation"]) == (["a", None], None, None)
    assert len(second["title"]) == 1_500_000
    assert (third["title"], third["abstract"]) == ("a\ufffdb \\ud800", "\ufffd")


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Auckland"])
@pytest.mark.parametrize("unusual", [[], ["2023-06-25 14:00:00+02:00"]])
def test_dates_are_the_same_instant_in_any_time_zone(tmp_path, zone, unusual):
    texts = [
        "2023-06-25",
        "2023-06-25T12:00:00",
        "2023-06-25T12:00:00.123456",
        "2023-06-25T16:10:06.000Z",
        *unusual,
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        rows = converted(
            tmp_path, [work(1, updated_date=text, publication_date="2023-06-25") for text in texts]
        )
    time.tzset()
    times = [(), (12,), (12, 0, 0, 123456), (16, 10, 6), (12,)][: len(texts)]
    assert [row["updated_date"] for row in rows] == [datetime(2023, 6, 25, *at, tzinfo=UTC) for at in times]
    assert {row["publication_date"] for row in rows} == {date(2023, 6, 25)}


def test_citations(tmp_path):
    def by(names, **fields):
        return work(1, authorships=[{"author": {"display_name": name}} for name in names], **fields)

    raw_only = work(1, authorships=[{"author": {"id": "A1"}, "raw_author_name": "Raw"}])
    records = [
        by("A"),
        by("AB"),
        by("ABC"),
        by("A", publication_year=None),
        by(""),
        work(1),
        raw_only,
        by([None, "B"]),
    ]
    assert [row["citation"] for row in converted(tmp_path, records)] == [
        "A (2020)",
        "A & B (2020)",
        "A et al. (2020)",
        "A (n.d.)",
        None,
        None,
        "Raw (2020)",
        "B et al. (2020)",
    ]


def test_one_odd_record_sends_only_its_own_block_down_the_forgiving_path():
    converter = Converter("works", declared_columns("works"), compiled=True)
    clean = json.dumps(work(1, abstract_inverted_index={"a": [0]})).encode() + b"\n"
    for block in (clean * 9, clean * 9 + b'{"fwci":"high"}', clean * 9, clean * 9):
        converter.from_lines(block)
    assert (converter.mended_blocks, converter.drift) == (1, {"/fwci": 1})
