import csv
import io
import json
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snapshot_assets.core.errors import InputError, LimitError
from snapshot_assets.core.identifiers import doi_candidates
from snapshot_assets.references import read, workbooks
from snapshot_assets.references.entry import Entry, entry_from_text
from snapshot_assets.references.read import read_references
from snapshot_assets.references.spreadsheet_numbers import lost_digits
from snapshot_assets_tests.references.exports import delimited, workbook

SICI = "10.1577/1548-8659(1981)110<446:EOTOFR>2.0.CO;2"
TITLES = ["Bees, wasps; and 50% of flies", "A reply to 10.1000/another", "Über die Bienen"]
EXPECTED = [(TITLES[0], "10.1000/A_1", "11"), (TITLES[1], None, None), (TITLES[2], SICI, None)]
ROWS = [["Title", "Year", "DOI", "PMID"], *([title, 2020, doi, pmid] for title, doi, pmid in EXPECTED)]

RIS = f"""\
TY  - JOUR
TI  - Bees, wasps; and
50% of flies
DO  - 10.1000/A_1
AN  - 11
DB  - MEDLINE
ER  -

TY  - JOUR
T1  - {TITLES[1]}
AB  - First paragraph.
10.1000/in-the-abstract
M3  - Article
AN  - 22
N1  - https://doi.org/10.1000/in-a-note PMID: 99
ER  -

TY  - JOUR
TI  - {TITLES[2]}
L3  - {SICI}
ER  -
"""
NBIB = f"""\
PMID- 11
TI  - Bees, wasps; and
      50% of flies
LID - S0001 [pii]
AID - 10.1000/A_1 [doi]
CIN - Lancet. doi: 10.1000/comment. PMID: 99

PMID- 22
TI  - {TITLES[1]}
SO  - J Bees. doi: 10.1000/guessed.

PMID- 33
BTI - {TITLES[2]}
AID - {SICI[:30]}
      {SICI[30:]} [doi]
"""
WOS = f"""\
FN Clarivate Analytics Web of Science
VR 1.0
PT J
AU Doe, J
   Roe, R
TI Bees, wasps; and
   50% of flies
DI 10.1000/A_1
PM 11
ER

PT J
TI {TITLES[1]}
CR Doe J, 2001, DOI 10.1000/cited
   DI Maggio, 1983, DOI 10.1000/cited-too
ER

PT B
TI {TITLES[2]}
DI {SICI}
ER

EF
"""
BIBTEX = r"""
% Encoding: UTF-8
@string{jb = "J Bees"}
@Article{same, Title = {{Bees}, wasps; and
   50\% of flies}, journal = jb, DOI = {10.1000/A\_1}, pmid = 11}
@misc{same, title = "A reply to 10.1000/another", note = {10.1000/in-a-note}}
@book{c, title = {{\"U}ber die Bienen}, year = 1, year = 2,
  doi = {10.1577/1548-8659(1981)110{\textless}446:EOTOFR{\textgreater}2.0.CO;2}}
"""


@pytest.fixture
def entries(tmp_path):
    def of(content):
        (tmp_path / "references.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_references(tmp_path / "references.txt")

    return of


def facts(entries):
    return [(entry.title, entry.doi, entry.pmid) for entry in entries]


SAVED = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "preamble": lambda text: "Included studies\n\n" + text,
    "unterminated": str.rstrip,
    "utf-16": lambda text: text.encode("utf-16"),
    "pasted": lambda text: "```text\n" + text.replace(" ", "\xa0") + "```\n",
    "nul": lambda text: text.replace("flies", "fl\0ies"),
}
TEXTS = {
    "ris": RIS,
    "wos": WOS,
    "bibtex": BIBTEX,
    **{name: delimited(ROWS, mark) for name, mark in {"csv": ",", "tsv": "\t", "semicolons": ";"}.items()},
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", TEXTS)
def test_every_format_gives_the_same_entries_however_it_was_saved(entries, name, saved):
    assert facts(entries(SAVED[saved](TEXTS[name]))) == EXPECTED


@pytest.mark.parametrize("saved", SAVED)
def test_pubmed(entries, saved):
    expected = [
        (title, doi, pmid) for (title, doi, _), pmid in zip(EXPECTED, ("11", "22", "33"), strict=True)
    ]
    assert facts(entries(SAVED[saved](NBIB))) == expected


@pytest.mark.parametrize("saved", SAVED)
def test_real_exports_give_exactly_their_dois(real_data, entries, saved):
    for name, expected in json.loads((real_data / "references" / "expected-dois.json").read_text()).items():
        found = entries(SAVED[saved]((real_data / "references" / name).read_text("utf-8-sig")))
        assert [entry.doi and doi_candidates(entry.doi)[-1] for entry in found] == expected, name
        assert all(entry.title for entry in found)


@pytest.mark.parametrize("name", ["ris", "wos", "bibtex"])
def test_two_exports_joined_end_to_end(entries, name):
    assert facts(entries(2 * ("\ufeff" + TEXTS[name]))) == 2 * EXPECTED


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("padding", [0, 2])
@pytest.mark.parametrize("text", [RIS, NBIB, WOS, BIBTEX], ids=["ris", "pubmed", "wos", "bibtex"])
def test_a_tagged_file_through_a_spreadsheet_is_read_rightly_or_refused(entries, text, separator, padding):
    clean = entries(text)
    try:
        found = entries(delimited(([line] + [""] * padding for line in text.splitlines()), separator))
    except InputError as error:
        assert "spreadsheet" in str(error)
    else:
        assert found == clean


def test_a_workbook_with_a_title_numbers_and_other_sheets(entries):
    rows = [["Included studies"], [], ROWS[0], [TITLES[0], 2020, "10.1000/A_1", 11], [], *ROWS[2:]]
    assert facts(entries(workbook(Notes=[["Searched in May"]], Studies=rows))) == EXPECTED


def test_a_plain_list_keeps_each_line_as_typed(entries):
    lines = ["W12", "https://doi.org/10.1001/JAMA.251.7.878,883", SICI, "pmid:5", "Doe 2020", "2020"]
    expected = [
        Entry("W12", openalex_id="W12"),
        Entry(lines[1], doi=lines[1]),
        Entry(SICI, doi=SICI),
        Entry("pmid:5", pmid="5"),
        Entry("Doe 2020"),
        Entry("2020"),
    ]
    assert entries("\n \n".join(lines)) == expected == list(map(entry_from_text, lines))
    assert entries(delimited([line, ""] for line in lines)) == expected
    assert entries("DOI\n" + "\n".join(lines)) == expected
    assert entries(workbook(List=[[None, line] for line in lines])) == expected


def test_bullets_and_numbering_are_no_part_of_an_identifier(entries):
    assert [entry.doi for entry in entries("1. 10.1/a\n- 10.1/b\n• 10.1/c\n")] == [
        "10.1/a",
        "10.1/b",
        "10.1/c",
    ]


def test_a_list_of_nothing_but_numbers_is_pubmeds(entries):
    assert [entry.pmid for entry in entries("35957633\n11\n")] == ["35957633", "11"]


def test_a_number_in_an_id_column_is_no_pmid(entries):
    found = entries("ID,Title\n7,Bees\nhttps://openalex.org/W8,Wasps\n")
    assert found == [
        Entry("Bees", "Bees"),
        Entry("https://openalex.org/W8", "Wasps", "https://openalex.org/W8"),
    ]


def test_quotes_in_a_tab_separated_title_swallow_no_rows(entries):
    found = entries('TI\tDI\n"Open quote\t10.1/a\nMiddle\t10.1/b\nA 5" nail\t10.1/c\n')
    assert [entry.doi for entry in found] == ["10.1/a", "10.1/b", "10.1/c"]


def test_a_cell_that_looks_like_another_format_stays_a_cell(entries):
    rows = [
        ["doi", "abstract"],
        ["10.1/a", "x\nTY  - JOUR\nDO  - 10.1/b\nER  - \n@article{"],
        ["10.1/c", "x" * 200_000],
    ]
    assert [entry.doi for entry in entries(delimited(rows))] == ["10.1/a", "10.1/c"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n\n", "holds no references"),
        ("Title,DOI\n", "holds no references"),
        (RIS.removesuffix("ER  -\n"), "line 18 has no ER line"),
        (WOS[: WOS.rindex("ER")], "has no ER line"),
        ("@article{a, doi={10.1/a}}\n@article{b, title={Open, doi={10.1/b}\n", "entry on line 2"),
        ('title,doi\n"Open,10.1/a\nNext,10.1/b\n', "quotes do not pair up"),
        ("doi,title\n10.1/a,1,Bees\n", "row 2 has more cells"),
        ("Bees,10.1/a\nWasps,10.1/b\n", "names a column"),
        ("10.1/a,2020\n10.1/b,2021\n", "names a column"),
        (3 * "TI  - Bees\nDO  - 10.1/a\n", "nothing separates its records"),
        (2 * "Title\n  Moss growth\nAuthors\n  Varga I\nDOI\n  10.1/a\n\n", "not supported"),
        ("Author,Year,Notes\nVarga,2019,good\nOkoro,2021,bad\n", "not supported"),
        ("%PDF-1.7\n10.1/a\n", "a PDF"),
        ("<!DOCTYPE html><p>10.1/a", "a web page"),
        ("{\\rtf1 10.1/a}", "rich text"),
        ("<feed><entry>10.1/a</entry></feed>", "XML with the root <feed>"),
        ('<?xml version="1.0"?><!DOCTYPE x [<!ENTITY a "b">]><xml>&a;</xml>', "declares entities"),
        ("<xml><records><record><titles>", "XML is broken"),
        ('[{"DOI": "10.1/a"}', "JSON is broken"),
        ('{"colour": "red"}', "not CSL-JSON"),
        (3 * "Name: Moss growth on slate roofs\nBy: Ilse Varga\nDOI: 10.1/a\n\n", "not supported"),
        ("Moss growth on slate roofs.\nTidal ponds and their snails.\n", "names a column Title"),
        (workbook(A=ROWS, B=ROWS), r"several sheets list references \(A, B\)"),
        (workbook(A=ROWS[1:]), "names a column"),
        (workbook(A=ROWS)[:500], "not a workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_what_cannot_be_read_whole_is_refused_with_its_cause(entries, content, cause):
    with pytest.raises(InputError, match=rf"references\.txt .*{cause}"):
        entries(content)


def test_limits(entries, monkeypatch):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.writestr("xl/worksheets/sheet1.xml", bytes(100_000))
    monkeypatch.setattr(read, "LARGEST_FILE", 1000)
    monkeypatch.setattr(read, "MOST_LINES", 100)
    monkeypatch.setattr(read, "LONGEST_LINE", 50)
    monkeypatch.setattr(workbooks, "LARGEST_UNPACKED_WORKBOOK", 10_000)
    for content, cause in (
        ("W1" * 501, "limit of 1.0 kB"),
        ("W1\n" * 101, "100 lines"),
        ("W1\r" * 101, "100 lines"),
        ("W1\n" * 30 + "W1," * 17, "line is longer than the limit of 50 B"),
        (packed.getvalue(), "unpacks"),
    ):
        with pytest.raises(LimitError, match=cause):
            entries(content)


def test_a_sheet_with_a_stray_cell_in_its_far_corner_is_refused_unread(entries):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["XFD1048576"] = "DOI", "x"
    book.save(content)
    with pytest.raises(LimitError, match="XFD1048576"):
        entries(content.getvalue())


@given(
    titles=st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0\r")), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t"),
)
def test_no_title_loses_or_adds_a_row(tmp_path_factory, titles, separator):
    dois = [f"10.1000/{number}" for number in range(len(titles))]
    path = tmp_path_factory.mktemp("table") / "references.csv"
    path.write_text(delimited([("Title", "DOI"), *zip(titles, dois, strict=True)], separator), "utf-8")
    assert [entry.doi for entry in read_references(path)] == dois


@pytest.mark.parametrize(
    "text",
    [
        "Keypapers\nTitle,DOI\nBees,10.1/a\n",
        "sep=;\nID;Article Title;Study DOI\n1;Bees;10.1/a\n",
        "Title,Book DOI,doi\nBees,10.1/book,10.1/a\nTitle,Book DOI,doi\n",
        ',,\n,"Title", "DOI"\n,,\n, Bees , 10.1/a \n',
    ],
)
def test_headers_as_people_write_them(entries, text):
    assert facts(entries(text)) == [("Bees", "10.1/a", None)]


def test_latex_in_a_title_becomes_text(entries):
    title = r"\emph{Apis mellifera} in Fran\c{c}ois' Stra{\ss}e: na{\"\i}ve $\alpha$ \& \{b\} \href \frac"
    assert entries(f"@misc{{a, title={{{title}}}}}")[0].title.startswith(
        "Apis mellifera in François' Straße: naïve α & {b}"
    )


@pytest.mark.parametrize(
    "footer", ["Total,2", "TOTAL:,579", "Grand total,", "Sum,1234567890", "Total (n = 2)"]
)
def test_a_total_under_the_table_is_no_entry(entries, footer):
    text = f"Title,PMID\nBees,123\nWasps,456\n\n{footer}\n"
    for content in (text, workbook(Studies=csv.reader(text.splitlines()))):
        assert [entry.pmid for entry in entries(content)] == ["123", "456"]


def test_a_row_that_may_be_a_total_is_neither_dropped_nor_searched(entries):
    found = entries("Kind,PMID,DOI\nTotal,,10.1/a\nPartial,123,\nTotal,456,\n")
    assert facts(found) == [(None, "10.1/a", None), (None, None, "123"), (None, None, None)]
    assert found[2].input == "Total, 456"
    assert [entry.pmid for entry in entries("PMID,Kind\n123,Total\n456,Total\n")] == ["123", "456"]


def test_a_second_table_is_read_by_its_own_header(entries):
    found = entries("Title,PMID,Year\nBees,123,2020\n\nTitle,Year,PMID,DOI\nWasps,2021,456,10.1/a\n")
    assert facts(found) == [("Bees", None, "123"), ("Wasps", "10.1/a", "456")]


def test_an_unquoted_comma_never_turns_a_year_into_a_pmid(tmp_path):
    (tmp_path / "a.csv").write_text("Title,Year,PMID\nBees,2019,31000001\nBees, wasps,2020,\n")
    with pytest.raises(InputError, match="row 3 has more cells"):
        read_references(tmp_path / "a.csv")


@pytest.mark.parametrize("saved", ["1.2345678E+7", "1.2345678E+07", "1,2345678e7", "1.234567800E+07"])
@pytest.mark.parametrize("form", ["Title;PMID\nBees;{}\n", "PMID\n{}\n", "{0}\n{0}\n"])
def test_a_pmid_with_an_exponent_counts_when_every_digit_is_there(entries, saved, form):
    assert entries(form.format(saved))[0].pmid == "12345678"


@pytest.mark.parametrize("saved", ["1.23E+07", "1,234567E+07", "1E+07"])
def test_a_pmid_that_a_spreadsheet_rounded_names_no_work(entries, saved):
    (entry,) = entries(f"Title;DOI;PMID\nBees;n/a;{saved}\n")
    assert (entry.input, entry.pmid, lost_digits(entry.input)) == (saved, None, True)
