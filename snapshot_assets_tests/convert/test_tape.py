"""The simdjson reader beside Arrow's, which is what systems without simdjson use."""

import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snapshot_assets.convert import choose_reader
from snapshot_assets.convert.blocks import Converter
from snapshot_assets.convert.coerce_json import BadLineError, Mender
from snapshot_assets.convert.schema import arrow_type
from snapshot_assets.convert.shapes import declared_columns
from snapshot_assets.convert.sources import read_blocks
from snapshot_assets.convert.strict_json import ArrowReader
from snapshot_assets.core.pointers import kernel
from snapshot_assets_tests.support import work

pytest.importorskip("cysimdjson", reason="simdjson has no wheel for this system")
from snapshot_assets.convert import tape

# Names that differ only past a word's end, or in length, test the comparison of keys.
NAMES = st.sampled_from(["a", "b", "é", "", "abcdefgh", "abcdefgi", "abcdefgha", "abcdefghb", "abcdefg"])
SCALARS = {
    "text": st.text(max_size=40),
    "int": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**53), 2**53),
    "bool": st.booleans(),
}
SHAPES = st.recursive(
    st.sampled_from(list(SCALARS)),
    lambda inner: st.tuples(inner).map(list) | st.dictionaries(NAMES, inner, min_size=1, max_size=4),
    max_leaves=8,
)
COLUMNS = {"id": "text", "n": "int", "x": "float", "ok": "bool", "parts": [{"name": "text"}]}


def reader_of(columns):
    return tape.TapeReader(pa.schema(arrow_type(columns)))


def objects(shape):
    fields = st.fixed_dictionaries({}, optional={name: values(inner) for name, inner in shape.items()})
    return fields.flatmap(lambda found: st.permutations(list(found.items())).map(dict))


def values(shape):
    if isinstance(shape, dict):
        return objects(shape) | st.none()
    return (st.lists(values(shape[0]), max_size=4) if isinstance(shape, list) else SCALARS[shape]) | st.none()


@settings(max_examples=100)
@given(st.dictionaries(NAMES, SHAPES, min_size=1, max_size=4), st.data(), st.booleans())
def test_records_of_any_schema_are_read_whole_however_small_the_buffers(columns, data, escaped):
    reader = reader_of(columns)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tape, "SPARE_SLOTS", 0)
        patch.setattr(tape, "SPARE_BYTES", 0)
        for records in data.draw(st.lists(st.lists(objects(columns), max_size=10), min_size=1, max_size=3)):
            table = reader.read("\n".join(json.dumps(r, ensure_ascii=escaped) for r in records).encode())
            table.validate(full=True)
            assert table.equals(pa.Table.from_pylist(records, reader.schema))


@pytest.mark.parametrize(
    "line",
    [
        *(b'{"new":1}', b'{"i":"x"}', b'{"parts":[{"new":null}]}', b'{"id":null,"id":"b"}'),
        *(b'{"parts":[{"name":"a","name":"b"}]}', b'{"parts":[],"parts":[]}'),
        *(b'{"n":1.5}', b'{"n":1e2}', b'{"n":9223372036854775808}', b'{"n":"1"}', b'{"x":1e999}'),
        *(b'{"id":1}', b'{"ok":0}', b'{"id":false}', b'{"parts":{}}', b'{"parts":[[]]}'),
        *(b'{"id":"\\ud800"}', b'{"id":"\xff"}', b'{"id":"a",}', b'{"id":"a"', b"{}{}", b'{"id":\n"a"}'),
        *(b"null", b"[]", b"7", b"\xef\xbb\xbf{}", b'{"parts":' + b"[" * 5000 + b"]" * 5000 + b"}"),
    ],
    ids=lambda line: repr(line[:40]),
)
def test_a_line_with_no_exact_place_is_refused_and_leaves_no_trace(line):
    reader, good = reader_of(COLUMNS), b'{"id":"a","parts":[{"name":"b"}]}\r\n\r\n\n{"n":2}\n'
    with pytest.raises(pa.ArrowInvalid):
        reader.read(good + line + b"\n" + good)
    assert reader.read(good).equals(ArrowReader(reader.schema).read(good))


def test_an_odd_record_is_mended_alone_and_keeps_its_place(monkeypatch):
    lines = [json.dumps(work(number, abstract_inverted_index={"a": [0]})).encode() for number in range(1, 41)]
    lines[0] = json.dumps(work(1, abstract_inverted_index={})).encode()
    lines[17] = json.dumps(work(18, cited_by_count=1.5)).encode()
    expected = Converter("works", declared_columns("works")).from_lines(b"\n".join(lines))
    mend, mended = Mender.mend, []
    monkeypatch.setattr(Mender, "mend", lambda *given: mended.extend(given[1]) or mend(*given))
    converter = Converter("works", declared_columns("works"), compiled=True)

    assert converter.from_lines(b"\n".join(lines)).equals(expected)
    assert (mended, converter.drift) == ([lines[0], lines[17]], {"/cited_by_count": 1})
    assert converter.from_lines(b"\n".join([lines[0], b"  ", *lines[1:], b" "])).equals(expected)
    lines[30] = lines[30][:-1]
    with pytest.raises(BadLineError, match="record 31 "):
        converter.from_lines(b"\n".join(lines))


def test_half_an_emoji_in_an_abstract_does_not_slow_its_neighbours(monkeypatch):
    indexes = [None, {'a long word, with "quotes"': [0], "é": [1]}] * 10 + [{"half\ud83d": [0]}]
    lines = [
        json.dumps(work(n, abstract_inverted_index=index)).encode() for n, index in enumerate(indexes, 1)
    ]
    mend, mended = Mender.mend, set()
    monkeypatch.setattr(Mender, "mend", lambda *given: mended.update(given[1]) or mend(*given))

    table = Converter("works", declared_columns("works"), compiled=True).from_lines(b"\n".join(lines))

    assert table["abstract"].to_pylist() == [None, 'a long word, with "quotes" é'] * 10 + ["half\ufffd"]
    assert mended == {lines[-1]}


def test_threads_share_a_reader():
    reader = reader_of(COLUMNS)
    blocks = [[{"id": "x" * size, "parts": [{"name": "y"}] * size}] * 300 for size in (1, 90, 3, 200) * 5]
    with ThreadPoolExecutor(4) as pool:
        tables = pool.map(reader.read, ("\n".join(map(json.dumps, block)).encode() for block in blocks))
        assert list(tables) == [pa.Table.from_pylist(block, reader.schema) for block in blocks]


@pytest.mark.parametrize("fault", ["version", "symbol", "answer"])
def test_a_simdjson_that_is_not_the_known_one_is_not_used(monkeypatch, fault):
    def lacking(*_):
        raise AttributeError("undefined symbol")

    assert choose_reader.tape_works.__wrapped__()
    if fault == "version":
        monkeypatch.setattr("cysimdjson.SIMDJSON_VERSION", "4.0.0")
    read = lacking if fault == "symbol" else lambda self, _: self.schema.empty_table()
    if fault != "version":
        monkeypatch.setattr(tape.TapeReader, "read", read)
    assert not choose_reader.tape_works.__wrapped__()


def test_a_kernel_runs_where_no_folder_can_hold_its_cache(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert kernel(lambda number: number + 1)(1) == 2


def test_real_works_convert_alike_with_and_without_simdjson(real_data, monkeypatch):
    def converted():
        choose_reader.strict_reader.cache_clear()
        converter = Converter("works", declared_columns("works"), compiled=True)
        tables = [block.convert(converter) for raw in files for block in read_blocks(raw, 1 << 18)]
        choose_reader.strict_reader.cache_clear()
        assert 0 < converter.mended_blocks < len(tables)
        return pa.concat_tables(tables), type(converter._clean_reader)

    files = [*(real_data / "release-2026").rglob("works/*/part_*.gz"), real_data / "odd-works.jsonl.gz"]
    fast, reader = converted()
    monkeypatch.setattr(choose_reader, "tape_works", lambda: False)
    assert reader is tape.TapeReader
    assert converted() == (fast, ArrowReader)
