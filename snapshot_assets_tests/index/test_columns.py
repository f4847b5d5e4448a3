"""Column files, and the sorted tables that are made of them."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snapshot_assets.core.arrays import ints
from snapshot_assets.index.columns import ColumnFile, DamagedFileError, write_columns
from snapshot_assets.index.sorted_table import SortedTable, write_part
from snapshot_assets.index.sorter import Sorter
from snapshot_assets_tests.index.mirrors import flip_byte, tiny_pieces


def test_columns_of_every_width_read_back(tmp_path):
    random = np.random.default_rng(0)
    columns = {str(bits): np.append(random.integers(0, 2**bits, 1500), 2**bits - 1) for bits in range(64)}
    columns["lifted"], columns["strided"] = columns["20"] + 2**50, columns["33"].repeat(2)[::2]
    write_columns(tmp_path / "file", {"empty": ints([]), **columns})
    file = ColumnFile(tmp_path / "file")
    file.check()
    rows = ints([1500, 0, *range(500, 530)])
    assert file.read("empty").tolist() == file.take("empty", ints([])).tolist() == []
    for name, values in columns.items():
        assert file.read(name).tolist() == values.tolist()
        assert file.read(name, 700, 1100).tolist() == values[700:1100].tolist()
        assert file.take(name, rows).tolist() == values[rows].tolist()


def test_a_damaged_file_gives_the_right_answer_or_an_error(tmp_path):
    keys = np.arange(3000) * 10
    [part] = write_part(path := tmp_path / "file", (keys, keys // 50))
    answered = 0
    for offset in range(0, part.size, 7):
        flip_byte(path, offset)
        with pytest.raises(DamagedFileError):
            ColumnFile(path).check()
        try:
            which, values = SortedTable(tmp_path, [part]).probe(ints([1, 1250, 6000]))
            assert (which.tolist(), values.tolist()) == ([1, 2], [25, 120])
            answered += 1
        except DamagedFileError:
            pass
        flip_byte(path, offset)
    assert answered > part.size / 7 / 3


@pytest.mark.parametrize(("first", "second", "length"), [(16, 24, 8), (0, 1040, 1040)])
def test_words_or_blocks_that_changed_places_are_damage(tmp_path, first, second, length):
    write_columns(path := tmp_path / "file", {"values": np.random.default_rng(0).integers(0, 2**16, 2000)})
    content = bytearray(path.read_bytes())
    one, other = slice(first, first + length), slice(second, second + length)
    content[one], content[other] = content[other], content[one]
    path.write_bytes(content)
    with pytest.raises(DamagedFileError):
        ColumnFile(path).take("values", ints([0]))


def test_a_file_in_the_place_of_another_is_damage(tmp_path):
    write_columns(tmp_path / "ids-0.part", {"values": ints([1])})
    with pytest.raises(DamagedFileError):
        ColumnFile((tmp_path / "ids-0.part").rename(tmp_path / "ids-1.part"))


NUMBERS = st.integers(0, 3) | st.integers(0, 40) | st.integers(0, 2**62)


@settings(max_examples=60)
@given(st.lists(st.lists(st.tuples(NUMBERS, NUMBERS), max_size=30, unique=True), max_size=5), st.booleans())
def test_rows_that_are_sorted_on_disk_are_all_found(tmp_path_factory, batches, whole_keys):
    folder, rows = tmp_path_factory.mktemp("sorted"), sorted(row for batch in batches for row in batch)
    with tiny_pieces():
        written = Sorter(folder, workers=2, size=8).sort(
            batches,
            lambda batch: tuple(ints(batch).reshape(-1, 2).T),
            lambda name, part: write_part(folder / name, part),
            whole_keys,
        )
        table = SortedTable(folder, [part for parts in written for part in parts])
        assert [key for keys, _ in table for key in keys] == [key for key, _ in rows]
        counts = Counter(key for key, _ in rows)
        asked = ints([-1, *reversed(counts), 2**62 + 1])
        which, values = table.probe(asked)
        assert sorted(zip(asked[which].tolist(), values.tolist(), strict=True)) == rows
        which, values = table.probe(asked, most=3)
        few = [row for row in rows if counts[row[0]] <= 3]
        assert sorted(zip(asked[which].tolist(), values.tolist(), strict=True)) == few
        assert table.count(asked).tolist() == [counts[key] for key in asked]
    if whole_keys:
        assert all(a.last < b.first for a, b in zip(table.parts, table.parts[1:], strict=False))
    assert {path.name for path in folder.iterdir()} == {part.name for part in table.parts}
