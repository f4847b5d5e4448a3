"""The sink and the row reader, held against Arrow's own reader and `take`."""

import datetime
import struct

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from snapshot_assets.core.errors import InputError
from snapshot_assets.parquet import directory, thrift
from snapshot_assets.parquet import writer as layout
from snapshot_assets.parquet.batches import open_streaming, read_batches
from snapshot_assets.parquet.join_columns import join_columns
from snapshot_assets.parquet.rows import fetch_rows, read_rows
from snapshot_assets.parquet.writer import ParquetSink

SCALARS = [pa.string(), pa.large_string(), pa.int64(), pa.int32(), pa.float64(), pa.bool_(), pa.date32()]
types = st.recursive(
    st.sampled_from([*SCALARS, pa.timestamp("us", "UTC")]),
    lambda inner: (
        st.builds(pa.list_, inner)
        | st.lists(inner, min_size=1, max_size=3).map(
            lambda kinds: pa.struct(zip("a.é", kinds, strict=False))
        )
    ),
    max_leaves=5,
)


def made_up(kind, size, random, nulls, variety):
    mask = pa.array(random.random(size) < nulls)
    if pa.types.is_struct(kind):
        children = [made_up(field.type, size, random, nulls, variety) for field in kind]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=mask)
    if pa.types.is_list(kind):
        offsets = np.cumsum([0, *random.integers(4, size=size)])
        items = made_up(kind.value_type, offsets[-1], random, nulls, variety)
        return pa.ListArray.from_arrays(offsets, items, mask=mask)
    numbers = pa.array(random.integers(variety, size=size), mask=mask.to_numpy(zero_copy_only=False))
    if kind == pa.string():  # of any width, so that every page length is used
        return pc.binary_repeat(numbers.cast(kind), int(random.choice([1, 8, 80])))
    return numbers.cast(pa.int32() if kind == pa.date32() else pa.int64()).cast(kind)


def write(path, table, cuts=(), memory_mb=1000, threads=1):
    with ParquetSink(path, table.schema, memory_mb, threads) as sink:
        for low, high in zip([0, *cuts], [*cuts, len(table)], strict=True):
            sink.write(table.slice(low, high - low))
    assert sink.rows == len(table)
    return path


def records(size):
    """Columns of four page lengths. `serial` and `pair.code` outgrow their dictionaries."""
    numbers, random = np.arange(size), np.random.default_rng(0)
    return pa.table(
        {
            "serial": numbers,
            "text": [random.bytes(150).hex() for _ in numbers],
            "year": 1990 + numbers % 30,
            "pair": [{"code": f"{n // 2:080}", "even": n % 2 == 0} for n in range(size)],
            "tags": [[f"a tag of some length, {n}"] * (n % 5) for n in range(size)],
        }
    )


@settings(max_examples=80)
@given(
    kinds=st.lists(types, min_size=1, max_size=5),
    size=st.sampled_from([0, 1, 127, 129, 1025, 5000, 18_000]),
    nulls=st.sampled_from([0, 0.2, 1]),
    variety=st.sampled_from([3, 10**6]),
    wanted=st.sampled_from([0, 1, 3, 40, 9000]),
    memory_mb=st.sampled_from([2, 1000]),
    seed=st.integers(0, 99),
)
@example(kinds=SCALARS, size=120_000, nulls=0.2, variety=10**6, wanted=40, memory_mb=1000, seed=1)
def test_any_rows_and_columns_equal_take(
    tmp_path_factory, kinds, size, nulls, variety, wanted, memory_mb, seed
):
    random = np.random.default_rng(seed)
    table = pa.table({f"c.{n}": made_up(kind, size, random, nulls, variety) for n, kind in enumerate(kinds)})
    cuts = np.sort(random.integers(size + 1, size=4)).tolist()
    path = write(tmp_path_factory.mktemp("rows") / "file.parquet", table, cuts, memory_mb)
    rows = np.sort(random.integers(size, size=wanted)) if size else np.zeros(0, np.int64)
    columns = random.permutation(table.column_names)[: random.integers(len(kinds)) + 1].tolist()

    assert read_rows(path, rows, columns).equals(table.select(columns).take(rows))
    assert read_rows(path, np.arange(size)).equals(table)
    assert pq.ParquetFile(path, page_checksum_verification=True).read().equals(table)


def test_threads_write_the_same_bytes(tmp_path):
    table = records(20_000)
    alone, together = (write(tmp_path / f"{n}", table, [5, 9000], memory_mb=8, threads=n) for n in (1, 4))
    assert alone.read_bytes() == together.read_bytes()


def test_rows_written_one_at_a_time(tmp_path):
    table = records(3 * layout.LOOSE_CHUNKS + 5)
    path = write(tmp_path / "f", table, cuts=range(1, len(table)))
    assert read_rows(path, range(len(table))).equals(table)


def test_the_sink_lets_go_of_the_buffers_that_it_was_given(tmp_path):
    before = pa.total_allocated_bytes()
    with ParquetSink(tmp_path / "f", pa.schema({"year": pa.int64()}), memory_mb=4) as sink:
        for _ in range(5):  # each is a segment, and a slice of 16 MB
            sink.write(pa.table({"year": pa.repeat(2020, 2_000_000)[:18_000]}))
        assert pa.total_allocated_bytes() - before < 20_000_000


def test_huge_cells_in_a_column_that_began_narrow(tmp_path):
    cells = ["x"] * 30_000
    cells[20_000], cells[29_999] = "y" * 40_000_000, "z" * 1_500_000
    table = pa.table({"cell": cells, "boxed": [[cell] for cell in cells]})
    rows = [0, 19_999, 20_000, 20_001, 29_999]
    assert read_rows(write(tmp_path / "f", table, memory_mb=64), rows).equals(table.take(rows))


def test_leaves_that_start_pages_at_different_rows(tmp_path, monkeypatch):
    write_table = pq.write_table
    uneven = {"data_page_size": 900, "write_batch_size": 64}
    monkeypatch.setattr(pq, "write_table", lambda *given, **options: write_table(*given, **options | uneven))
    table, rows = records(3000), [5, 700, 701, 2999]
    assert read_rows(write(tmp_path / "f", table, memory_mb=4), rows).equals(table.take(rows))


@pytest.mark.parametrize("size", [0, 9000])
def test_other_readers_see_ordinary_parquet(tmp_path, size):
    table = records(9000).slice(0, size)
    path = write(tmp_path / "f.parquet", table, memory_mb=4)
    assert pq.read_metadata(path).metadata[b"snapshot_assets.format"] == b"1"
    assert pq.read_metadata(path).num_row_groups >= size // 4000
    assert pl.read_parquet(path).to_dicts() == table.to_pylist()
    with duckdb.connect() as connection:
        assert connection.read_parquet(str(path)).to_arrow_table().to_pylist() == table.to_pylist()
        late = connection.read_parquet(str(path)).filter("serial >= 8990").count("*").fetchall()
    assert late == [(10 if size else 0,)]


def test_statistics_let_scans_skip_row_groups(tmp_path):
    days = [datetime.date(2020, 1, 1)] * layout.GROUP_ROWS + [datetime.date(2026, 1, 1), None]
    metadata = pq.read_metadata(write(tmp_path / "f", pa.table({"day": days})))
    first, second = (metadata.row_group(group).column(0).statistics for group in (0, 1))
    assert (first.max.year, second.min.year, second.null_count) == (2020, 2026, 1)


def test_one_row_needs_few_of_the_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "FEW_COLUMNS", 0)
    table = records(40_000)
    path = write(tmp_path / "f", table, cuts=range(777, 40_000, 777))
    with pa.OSFile(str(path)) as file:
        [group] = directory.read_directory(file, path).groups
    longest = [np.diff(np.frombuffer(band.page_rows, "<i8")).max() for band in group.bands]
    assert longest == [paging.rows for paging in (layout.SCALAR, layout.BULKY, layout.COMPACT, layout.BROAD)]
    assert [band.plain_from for band in group.bands] == [{0: 1}, {}, {0: 1}, {}]
    for row in (0, 1023, 1024, 8191, 8192):  # on both sides of where the dictionaries end
        assert read_rows(path, [row]).equals(table.slice(row, 1))


def test_many_rows_come_in_bounded_tables(tmp_path, monkeypatch):
    monkeypatch.setattr("snapshot_assets.parquet.rows.TABLE_BYTES", 2**20)
    table = records(20_000)
    parts = list(fetch_rows([(write(tmp_path / "f", table), np.arange(20_000))]))
    assert max(part.nbytes for part in parts) < 1.1 * 2**20
    assert pa.concat_tables(parts).equals(table)


@pytest.mark.parametrize("workers", [1, 3])
def test_rows_of_many_files_that_are_laid_out_differently_come_in_order(tmp_path, workers):
    table, random = records(9000), np.random.default_rng(1)
    parts = [table.slice(start, size) for start, size in ((0, 1), (5, 130), (0, 9000), (4, 2), (900, 600))]
    paths = [write(tmp_path / f"{number}", part, memory_mb=4) for number, part in enumerate(parts)]
    asked = [(n, np.sort(random.integers(len(parts[n]), size=n % 4))) for n in random.integers(5, size=200)]
    found = fetch_rows([(paths[n], rows) for n, rows in asked], ["tags", "serial", "pair"], workers)
    expected = pa.concat_tables(parts[n].take(rows) for n, rows in asked)
    assert pa.concat_tables(found).equals(expected.select(["tags", "serial", "pair"]))


def test_columns_of_two_files_are_joined_without_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "GROUP_ROWS", 9000)
    table, rows = records(20_000), [0, 1500, 8999, 9000, 19_999]
    changes = pa.table({"new": table["tags"], "year": pc.negate(table["year"])})
    expected = table.set_column(2, "year", changes["year"]).add_column(1, "new", changes["new"])
    base, changed = write(tmp_path / "base", table, memory_mb=64), write(tmp_path / "changes", changes)
    join_columns(base, changed, expected.schema, joined := tmp_path / "joined")
    assert pq.ParquetFile(joined, page_checksum_verification=True).read().equals(expected)
    assert read_rows(joined, rows).equals(expected.take(rows))
    assert duckdb.read_parquet(str(joined)).to_arrow_table().to_pydict() == expected.to_pydict()


def test_a_run_of_wide_rows_among_narrow_ones_is_read_in_small_batches(tmp_path):
    person = {"first": True, "address": "x" * 100}
    table = pa.table({"people": [[person] * (2000 if 7000 <= n < 7100 else 1) for n in range(20_000)]})
    pq.write_table(table, tmp_path / "f", use_dictionary=False)
    batches = list(read_batches(open_streaming(tmp_path / "f"), 1 << 20))
    assert max(batch.nbytes for batch in batches) < 5 << 20
    assert pa.Table.from_batches(batches).to_pylist() == table.to_pylist()


def test_no_flipped_byte_gives_a_wrong_row(tmp_path):
    table, rows = records(140).drop_columns("text"), [0, 139]
    path = write(tmp_path / "f", table)
    whole = path.read_bytes()
    footer_start = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    places = [*range(4, footer_start - 8, 7), *range(len(whole) - 8, len(whole))]
    for place in places:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 2]) + whole[place + 1 :])
        with pytest.raises(InputError, match=r"cannot be read: .* to repair it"):
            read_rows(path, rows)
    assert len(places) > 300


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "it is missing"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[500:]), "a page is damaged"),
        (lambda path: pq.write_table(records(50), path), "another program has rewritten it"),
        (lambda path: write(path, records(7)), "it has 7 rows, so no row 40"),
    ],
)
def test_damage_is_named(tmp_path, damage, cause):
    path = write(tmp_path / "f", records(50))
    damage(path)
    with pytest.raises(InputError, match=cause):
        read_rows(path, [40])


def test_a_later_format_is_refused(tmp_path):
    path = write(tmp_path / "f", records(5))
    path.write_bytes(path.read_bytes().replace(*(struct.pack("<I4s", n, directory.MARK) for n in (1, 2))))
    with pytest.raises(InputError, match="Upgrade snapshot-assets"):
        read_rows(path, [0])


def test_wrong_requests(tmp_path):
    path = write(tmp_path / "f", records(5))
    with pytest.raises(InputError, match=r"no column 'yaer'.*year"):
        read_rows(path, [0], ["yaer"])
    for rows in ([2, 1], [-1]):
        with pytest.raises(ValueError, match="ascend"):
            read_rows(path, rows)
    with pytest.raises(ValueError, match="schema"), ParquetSink(path, records(5).schema) as sink:
        sink.write(records(5).drop_columns("year"))


def test_a_failed_write_leaves_no_readable_file(tmp_path):
    with pytest.raises(KeyboardInterrupt), ParquetSink(tmp_path / "f", records(5).schema, 1) as sink:
        sink.write(records(3000))
        raise KeyboardInterrupt
    with pytest.raises(pa.ArrowInvalid):
        pq.read_metadata(tmp_path / "f")


def test_thrift_rewrites_arrows_footer_byte_for_byte(tmp_path):
    pq.write_table(records(3000), tmp_path / "f", row_group_size=150, write_page_index=True)
    whole = (tmp_path / "f").read_bytes()
    footer = whole[-8 - int.from_bytes(whole[-8:-4], "little") : -8]
    fields, end = thrift.decode(footer)
    assert (thrift.encode(fields), end) == (footer, len(footer))
