import csv
import re
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError, LimitError
from snapshot_assets.opencitations import reader
from snapshot_assets.opencitations.meta_csv import COLUMNS
from snapshot_assets.opencitations.rows import parse
from snapshot_assets_tests.opencitations.tables import HEADER, as_text, dropped, row, write_files, written

ROWS = [
    row("doi:10.1/a", 'Bees, "wasps"; ants', pub_date="2020-1-5", volume="007", author="Ng, É; Roy, A"),
    row("", "=1+1", page=" 3 ", issue="NA", editor="null"),
    row("doi:10.1/b", "Line one\r\nline two\n" + "x" * 50_000 + "\rend", venue="\ufeffé\0"),
]
CLEAN = as_text(ROWS)
MINIMAL = {"quoting": csv.QUOTE_MINIMAL, "lineterminator": "\r\n"}
BODY = as_text(ROWS, **MINIMAL).partition("\r\n")[2]


def run(folder, **files):
    return sa.preprocess(write_files(folder / "in", **files), folder / "out", no_lookup=True)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param("\ufeff" + CLEAN, id="BOM"),
        pytest.param(as_text(ROWS, lineterminator="\r\n"), id="CRLF"),
        pytest.param(as_text(ROWS, COLUMNS[::-1]), id="another order"),
        pytest.param(CLEAN.rstrip("\n"), id="no last line end"),
        pytest.param("\n" + CLEAN + "\n\r\n", id="blank lines"),
        pytest.param(as_text(ROWS, **MINIMAL), id="few quotes"),
        pytest.param(as_text(ROWS, delimiter=";", **MINIMAL), id="semicolons"),
        pytest.param("sep=;\r\n" + as_text(ROWS, delimiter=";"), id="separator line"),
        pytest.param(as_text(ROWS, delimiter="\t", **MINIMAL), id="tabs"),
        pytest.param(as_text(ROWS, [*COLUMNS, "", ""], **MINIMAL), id="unnamed empty columns"),
        pytest.param(HEADER.title().replace(",", ", ") + "\n" + BODY, id="header as typed"),
        pytest.param("Batch 7, March,,,\n,,,,,,,,,,\n" + CLEAN, id="title"),
        pytest.param(CLEAN + ',,,,,,,,,,\n"",""\n  \n', id="empty rows"),
    ],
)
def test_every_cell_is_written_back_unchanged(tmp_path, text):
    run(tmp_path, a=text)
    assert (tmp_path / "out/0.csv").read_bytes() == as_text(ROWS, lineterminator="\r\n").encode()


def test_a_row_repeats_another_however_each_is_spelled(tmp_path):
    report = run(tmp_path, a=CLEAN, b=as_text(ROWS, COLUMNS[::-1], delimiter=";", **MINIMAL))
    assert (report.written_rows, report.duplicate_rows) == (3, 3)


def test_rows_that_differ_only_in_where_a_cell_ends_are_distinct(tmp_path):
    rows = [row("", 'a","b', author="c"), row("", "a", author='b","c'), row("", "a ", author='b","c')]
    run(tmp_path, a=as_text(rows, **MINIMAL))
    assert written(tmp_path / "out") == rows


def test_files_without_rows_and_what_was_left_out_are_reported(tmp_path):
    report = run(tmp_path, a=HEADER, b="", c="Batch 7\n" + CLEAN + ",,,,,,,,,,\n")
    assert (report.input_files, report.input_rows, report.empty_rows) == (3, 4, 1)
    assert dropped(report) == [("c.csv", "4", "empty", "", "", "")]
    assert ["b.csv is empty" in report.warnings[0], "above the header" in report.warnings[1]] == [True, True]


def test_other_columns_are_kept_and_missing_ones_are_named(tmp_path):
    report = run(tmp_path, a="Note,title,id\nx,T,doi:10.1/a\n")
    assert written(tmp_path / "out") == [{"id": "doi:10.1/a", "title": "T", "Note": "x"}]
    assert "lacks columns that Meta needs: author" in report.warnings[0]
    assert "were kept: Note" in report.warnings[1]


GOOD = 'doi:10.1/a,"two\nlines",,,,,,,,,\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}\n{GOOD}a,b\n{GOOD}", "line 4: the header has 11 cells, but this row has 2"),
        (f"{HEADER}\n{GOOD}a,b,c,,,,,,,,,\n", "line 4: the header has 11 cells, but this row has 12"),
        (f'{HEADER}\n{GOOD}a,5" disk,,,,,,,,,\n{GOOD}', "line 4: the row has a stray quote"),
        (f'{HEADER}\n{GOOD}a,"the "best" one",,,,,,,,,\n', "line 4: the row has a stray quote"),
        (f'{HEADER}\n{GOOD}a,"open,,,,,,,,,\n{GOOD}', "line 4: the row has a stray quote"),
        (f"{HEADER}\n{GOOD}a,b\rc,,,,,,,,,\n", "line 4: the row has a stray quote or carriage return"),
        (f'{HEADER}\n{GOOD}a,"cut sho', "line 4: a quote in this row is never closed"),
        (f"{HEADER}\n{GOOD}{HEADER}\n", "line 4: a second header"),
        (f"{HEADER}\n{GOOD}a,é,,,,,,,,,\n".encode("cp1252"), "line 4 is not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1 is not UTF-8"),
        (f"{HEADER}\r{GOOD}", "bare carriage return"),
        (f"{HEADER},\na,b,,,,,,,,,,c\n", "line 2: column 12 holds text, but has no name"),
        (f"{HEADER},Title\n", "names the column 'title' twice"),
        ("doi,title\na,b\n", "no id column"),
        (f"doi:10.1/a,T,,,,,,,,,\n{HEADER}\n", "no id column"),
        ("citing_id,cited_id\n", "holds citations"),
        ("id,title\na,b\n", "differ in these columns: author"),
    ],
)
def test_a_malformed_file_stops_the_run_and_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(message)) as error:
        run(tmp_path, a=CLEAN, b=text)
    assert "b.csv" in str(error.value)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_row_past_the_limit_is_refused(tmp_path):
    with pytest.raises(LimitError, match="line 2: the row runs past the limit of 16 MB"):
        run(tmp_path, a=f'{HEADER}\na,"' + "x" * (18 << 20))


@pytest.mark.parametrize("cell", ["", "doi:10.1/é€😀", 'doi:10.1/é","x', ',"x', '"'])
def test_the_id_cell_is_cut_out_exactly(tmp_path, cell):
    (block,) = reader.Reader([write_files(tmp_path, a=[row(cell), row("pmid:1")]) / "a.csv"])
    assert parse(block).id_cells.to_list() == [cell, "pmid:1"]


@pytest.mark.parametrize(
    "after", [CLEAN, HEADER, f'{HEADER}\nrest",,,,,,,,,\n', "", as_text(ROWS, COLUMNS[::-1])]
)
def test_a_quote_left_open_does_not_run_on_into_the_next_file(tmp_path, after):
    with pytest.raises(InputError, match=r"b\.csv, line 4: a quote in this row is never closed"):
        run(tmp_path, a=CLEAN, b=f'{HEADER}\n{GOOD}a,"cut sho', c=after)


FILES = st.lists(
    st.none() | st.tuples(st.sampled_from(",;"), st.lists(st.integers(0, 3), max_size=5)),
    min_size=1,
    max_size=6,
)


@settings(max_examples=150)
@given(files=FILES, read_bytes=st.integers(1, 120), last_line_end=st.booleans())
def test_each_row_keeps_its_file_and_line_wherever_the_text_is_cut(files, read_bytes, last_line_end):
    """A file is empty, or has a separator and for each row the number of line breaks in its title."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(reader, "READ_BYTES", read_bytes):
        paths, places, first_rows = [Path(folder, f"{n}.csv") for n in range(len(files))], [], []
        for path, file in zip(paths, files, strict=True):
            first_rows.append(len(places))
            text = f"id{file[0]}title\n" if file else ""
            for breaks in file[1] if file else ():
                places.append(f"{path}, line {len(text.splitlines()) + 1}")
                text += f'x{file[0]}"' + "\n" * breaks + '"\n'
            path.write_text(text if last_line_end else text.removesuffix("\n"))
        read = reader.Reader(paths)
        assert [block.place(n) for block in read for n in range(len(block))] == places
        assert not places or read.first_rows == first_rows


CELLS = st.text('ab",;\n\r é\ufeff', max_size=40)


@settings(max_examples=60)
@given(
    cells=st.lists(st.tuples(CELLS, CELLS), max_size=12),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    delimiter=st.sampled_from(",;"),
    read_bytes=st.integers(1, 200),
)
def test_any_cells_survive_any_cut_into_blocks(cells, quoting, delimiter, read_bytes):
    rows = [{"id": id, "title": f"T{title}"} for id, title in cells]
    text = as_text(rows, ["id", "title"], quoting=quoting, delimiter=delimiter, lineterminator="\r\n")
    sizes = mock.patch.multiple(reader, READ_BYTES=read_bytes, BLOCK_BYTES=100)
    with tempfile.TemporaryDirectory() as folder, sizes:
        run(Path(folder), a=text)
        assert written(Path(folder, "out")) == [one for n, one in enumerate(rows) if one not in rows[:n]]


CELL = '(?:"(?:[^"]|"")*"|[^",\r\n]*)'
WELL_FORMED = re.compile(f'(?:(?:{CELL},{CELL}|(?:"")?(?:,(?:"")?)*)\r?\n)*')


@settings(max_examples=600)
@given(st.lists(st.sampled_from(['"', ",", "\n", "\r", '""', "a" * 31, '"b","c"\n', "d,e\r\n"])).map("".join))
@example('"a"b,c')
def test_exactly_the_well_formed_texts_are_read(body):
    with tempfile.TemporaryDirectory() as folder:
        path = write_files(Path(folder), a=f"id,title\n{body}\n") / "a.csv"
        try:
            list(reader.Reader([path]))
            accepted = True
        except InputError:
            accepted = False
    assert accepted == bool(WELL_FORMED.fullmatch(f"{body}\n"))
