"""What people mistype, paste or link to, which must not be misread in silence."""

import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError
from snapshot_assets.references.entry import entry_from_text
from snapshot_assets.references.id_file import read_id_file
from snapshot_assets.references.read import read_decisions, read_references
from snapshot_assets_tests.references.exports import delimited, workbook
from snapshot_assets_tests.snowball.worlds import mirror
from snapshot_assets_tests.support import work

MOSS = "Varga, I. (2019). Moss growth on slate roofs. Roof Biology, 12(3), 10-19."
PONDS = "Okoro B. Tidal ponds and their snails. Pond Notes. 2021;4(1):1-9."
ARXIV = "10.48550/arXiv.2205.01833"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (path := tmp_path / "mine.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize("reader", [read_decisions, read_references])
@pytest.mark.parametrize("form", [delimited, lambda rows: workbook(Screened=rows)], ids=["csv", "xlsx"])
@pytest.mark.parametrize(
    ("column", "value"),
    [("decision", "inlcude"), ("Final decision", "keep"), ("Reviewer 2", "Exlcuded"), ("Included", "includ")],
)
def test_an_unknown_decision_is_named_with_its_row(saved, reader, form, column, value):
    rows = [[], ["DOI", column], ["10.1/a", "include"], [], ["10.1/b", value]]
    with pytest.raises(InputError, match=f"mine.txt .*“{value}” in row 5.*Write include or exclude"):
        reader(saved(form(rows)))


def test_an_unknown_decision_outside_a_table_is_named_with_its_entry(saved):
    with pytest.raises(InputError, match=r"“inlcude” for 10\.1/b"):
        read_decisions(saved('[{"DOI": "10.1/b", "decision": "inlcude"}]'))


@pytest.mark.parametrize(
    "value",
    [
        "Maybe",
        "maybe (ask Ben)",
        "undecided",
        "Unsure",
        "Conflict",
        "NA",
        "n/a",
        "-1",
        "-1.0",
        "?",
        "include?",
    ],
)
def test_what_people_and_tools_write_for_undecided_stays_undecided(saved, value):
    found = read_decisions(saved(f"DOI,decision\n10.1/a,include\n10.1/b,{value}\n"))
    assert [entry.decision for entry in found] == ["include", "undecided"]


def test_other_words_in_a_column_that_only_may_hold_decisions_are_no_slips(saved):
    text = "DOI,Status,Inclusion criteria\n10.1/a,Concluded,Included adults\n10.1/b,Inconclusive,Exclusion\n"
    assert [entry.decision for entry in read_references(saved(text))] == [None, None]


def test_a_slip_stops_a_search_from_that_file_but_not_an_exclusion_or_an_extract(saved, tmp_path):
    root, path = mirror(tmp_path / "root", [work(1), work(2, [1])]), saved("id,decision\nW2,inlcude\n")
    with pytest.raises(InputError, match="inlcude"):
        sa.snowball([str(path)], snapshot=root, output=tmp_path / "from")
    made = sa.snowball(["W1"], snapshot=root, exclude=[path], output=tmp_path / "without").provenance
    assert made.total.removed.screened == 1
    assert sa.extract(root, [], tmp_path / "out.csv", ids_file=path).records == 1


@pytest.mark.parametrize("numbers", [("", ""), ("1. ", "2. ")])
@pytest.mark.parametrize("first", [MOSS, MOSS.replace(" 12(3)", "\n12(3)")])
@pytest.mark.parametrize(
    "line",
    [
        "https://doi.org/10.5555/{}",
        "doi: 10.5555/{}",
        "10.5555/{}",
        "Available from: https://doi.org/10.5555/{}",
    ],
)
def test_a_doi_just_below_its_reference_belongs_to_it(saved, numbers, first, line):
    text = (
        f"{numbers[0]}{first}\n{line.format('a')}\n{numbers[1]}{PONDS}\n{line.format('b')}\nPMID: 31234567\n"
    )
    assert [(e.year, e.doi.partition("10.5555/")[2], e.pmid) for e in read_references(saved(text))] == [
        (2019, "a", None),
        (2021, "b", "31234567"),
    ]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (f"{MOSS}\n\n10.5555/a", 2),
        (f"{MOSS}\ndoi:10.5555/a\ndoi:10.5555/b", 3),
        (f"{MOSS} doi:10.5555/a\ndoi:10.5555/b", 2),
        (f"{MOSS}\nW12", 2),
        (f"{MOSS}\n10.5555/a\n{PONDS}", 3),
        (f"1. {MOSS}\n2. 10.5555/a", 2),
    ],
)
def test_an_identifier_that_may_be_another_study_stays_an_entry(saved, text, count):
    assert len(read_references(saved(text))) == count


@pytest.mark.parametrize(
    ("text", "doi"),
    [
        *((text, ARXIV) for text in ("arXiv:2205.01833", "arxiv: 2205.01833v2", "arXiv:2205.01833 [cs.DL]")),
        *((f"https://arxiv.org/{path}", ARXIV) for path in ("abs/2205.01833", "pdf/2205.01833v2.pdf")),
        ("2205.01833", ARXIV),
        ("http://arxiv.org/abs/hep-th/9901001v3", "10.48550/arXiv.hep-th/9901001"),
        ("arXiv:math.GT/0309136", "10.48550/arXiv.math/0309136"),
        ("Priem, J. (2022). OpenAlex: an open index. arXiv preprint arXiv:2205.01833.", ARXIV),
        (f"{MOSS} arXiv:2205.01833. doi:10.5555/a", "10.5555/a"),
        ("2205.0183", None),  # a spreadsheet dropped a 0
        ("2213.01833", None),
        ("https://notarxiv.org/abs/2205.01833", None),
        ("A comment on arXiv:2205.01833 and its many flaws", None),
        ("Varga, I. (2023). A comment on arXiv:2205.01833. Roof Biology, 12, 1-9.", None),
    ],
)
def test_an_arxiv_id_gives_its_doi(text, doi):
    assert entry_from_text(text).doi == doi


@pytest.mark.parametrize(
    ("text", "doi"),
    [
        ("@misc{a, title={Index}, eprint={2205.01833}, archivePrefix={arXiv}}", ARXIV),
        ("@article{a, title={Index}, journal={arXiv preprint arXiv:2205.01833}}", ARXIV),
        ("TY  - JOUR\nTI  - Index\nUR  - http://arxiv.org/abs/2205.01833\nER  - \n", ARXIV),
        ("Title,arXiv ID\nIndex,2205.01833\n", ARXIV),
        ("Title,Extra\nIndex,arXiv:2205.01833 [cs]\n", ARXIV),
        ("arXiv\n2205.01833\n", ARXIV),
        ("Title,URL,DOI\nIndex,http://arxiv.org/abs/2205.01833,10.5555/a\n", "10.5555/a"),
        ("Title,URL,PMID\nIndex,http://arxiv.org/abs/2205.01833,31234567\n", None),
    ],
)
def test_a_record_takes_its_arxiv_id_where_it_has_no_other_identifier(saved, text, doi):
    assert [entry.doi for entry in read_references(saved(text))] == [doi]


def test_extract_reads_arxiv_ids_among_plain_ones(saved):
    found = read_id_file(saved("W1\nW2\nW3\narxiv.org/abs/2205.01833\narXiv:2205.01833\n"))
    assert [entry.doi for entry in found.entries] == [ARXIV, ARXIV]


def test_a_pmid_typed_in_full_width_digits(saved):
    digits = "".join(chr(0xFF10 + int(digit)) for digit in "31234567")
    assert read_references(saved(f"Title,PMID\nMoss,{digits}\n"))[0].pmid == "31234567"
    assert read_references(saved(f"{digits}\n"))[0].pmid == "31234567"
