import codecs
import contextlib
import csv
import json

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError, LimitError
from snapshot_assets.core.identifiers import bare_doi
from snapshot_assets.references.entry import entry_from_text
from snapshot_assets.references.read import read_decisions, read_references
from snapshot_assets_tests.references.exports import RECORDS, exports, rows, workbook
from snapshot_assets_tests.snowball.worlds import mirror
from snapshot_assets_tests.support import work

EXPORTS = exports()
WORKBOOK = workbook(Studies=rows())
MOSS = RECORDS[0][0]
seeded = settings(max_examples=25, derandomize=True, deadline=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("formats") / "export.txt"

    def of(content, reader=read_references):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return reader(path)

    return of


def facts(entries):
    return [(entry.title, entry.year, entry.author, entry.doi, entry.pmid) for entry in entries]


@pytest.mark.parametrize("name", EXPORTS)
@seeded
@given(
    flaw=st.lists(
        st.sampled_from([*'{}"\\%@<&=\0\x0b’', " ", "word", " 10.9999/x ", "TY  - JOUR"]), max_size=6
    ),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "windows-1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    margins=st.sampled_from(["", "\n\n"]),
)
def test_a_flaw_in_an_abstract_and_the_way_of_saving_cost_nothing(
    read, name, flaw, encoding, line_end, margins
):
    text = margins + exports(f"We saw {''.join(flaw)} it.")[name].rstrip("\n") + margins
    assert facts(read(text.replace("\n", line_end).encode(encoding))) == RECORDS


@pytest.mark.parametrize("name", [*EXPORTS, "xlsx"])
@seeded
@given(data=st.data())
def test_damage_anywhere_gives_a_refusal_or_harms_only_what_it_hit(read, name, data):
    content = WORKBOOK if name == "xlsx" else EXPORTS[name].replace("ü", "u").encode()
    whole = facts(read(content))
    start = data.draw(st.integers(0, len(content)))
    junk = data.draw(
        st.sampled_from([b"", b"\n", b'"', b"{", b"}", b",", b"<", b"\xff", codecs.BOM_UTF8, None])
    )
    damaged = content[:start] + (
        b"" if junk is None else junk + content[start + data.draw(st.integers(0, 3)) :]
    )
    try:
        found = facts(read(damaged))
    except (InputError, LimitError) as error:
        assert "export.txt" in str(error) and ". " in str(error)
        return
    assert not any("9999" in f"{doi} {pmid}" for *_, doi, pmid in found)
    if start < 100:  # among the names and signs that tell the format
        return
    if junk is None:
        assert found[:-1] == whole[: len(found) - 1]
    else:
        assert sum(record in found for record in whole) >= len(whole) - 2 and len(found) <= len(whole) + 2


@pytest.mark.parametrize(
    "piece", [*')({}["\\&<,; \n-%/', "@a{", "10.1/", "A. ", "Ab, ", ', "', "a = {", "[a] ", "<a "]
)
def test_a_long_run_of_anything_is_dealt_with_at_once(read, piece):
    run = piece * (50_000 // len(piece))
    for text in (
        f"10.1/a{run}",
        f"Title,DOI,URL\n{run},10.1/{run},http://a/{run}",
        f"@a{{k,\ntitle = {run}}}",
    ):
        with contextlib.suppress(InputError):
            assert read(text)


@pytest.mark.parametrize(
    "reference",
    [
        "Varga, I., & van der Berg, O. (2019). {}. Roof Biology, 12(3), 10–19.",
        "Varga I, O'Brien-Smith KL, et al. {}. Roof Biol. 2019;12(3):10-9.",
        "Varga I, Quill M; Roof Study Group. {}. Roof Biol. 2019 Mar;12:10.",
        "Varga, I. and Quill, M. (2019) ‘{}’, Roof Biology, 12(3), pp. 10–19.",
        "Varga, I., Quill, M., 2019. {}. Roof Biol. 12, 10–19.",
        'Varga, Ilse, and Mary Quill. "{}." Roof Biology 12.3 (2019): 10-19.',
        "Ilse Varga, Mary Quill, and Ben Okoro. 2019. {}. In Proceedings of Roofs.",
        "I. Varga and B. Okoro, “{},” Roof Biol., vol. 12, pp. 10–19, Mar. 2019.",
        "I. Varga, M.J. Quill, {}, Roof Biol. 12 (2019) 10–19.",
        "Varga, I. & Okoro, B. {}. Nature 12, 10–19 (2019).",
    ],
)
@pytest.mark.parametrize("title", [MOSS, "Moss vs. E. coli, and lichen: a 2.5 year survey of 2001"])
def test_styles_of_reference(reference, title):
    entry = entry_from_text(reference.format(title))
    assert (entry.title, entry.year, "Varga" in entry.author) == (title, 2019, True)


def test_a_pasted_mix_of_wrapped_references_identifiers_and_titles(read):
    text = f"""References
Varga, I., Quill, M. J., Okoro, B., Smith, J., Jones, K., Brown, L.,
Green, P., & White, Q. (2019). Moss growth on slate roofs in the north of
Norway. Roof Biology, 12(3), 10–19. https://doi.org/10.5555/
moss.1
Okoro, B. (2021). A reply to 10.5555/other about tidal ponds. Pond Notes,
4(1), 1–9. doi:10.5555/pond.2. Erratum in: Pond Notes. doi:10.5555/erratum.
Quill, M. (1999). Moths of the old mill. Moth Letters.
https://doi.org/10.5555/another
W123, 31000001; 10.5555/a,b
{MOSS}
"""
    assert [(e.title, e.openalex_id or e.doi or e.pmid) for e in read(text)] == [
        (f"{MOSS} in the north of Norway", "10.5555/moss.1"),
        ("A reply to 10.5555/other about tidal ponds", "10.5555/pond.2"),
        ("Moths of the old mill", None),
        (None, "https://doi.org/10.5555/another"),
        *((None, identifier) for identifier in ("W123", "31000001", "10.5555/a,b")),
        (MOSS, None),
    ]


@pytest.mark.parametrize(
    ("lines", "doi", "pmid"),
    [
        ("DO  - 10.5555/a     LK  - https://links.example/?id=doi:10.5555%2Fb", "10.5555/a", None),
        ("DO  - 10.5555/a{\\_}b{[}1]&lt;2&gt;", "10.5555/a_b[1]<2>", None),
        ("DO  - S0140 [pii] 10.5555/a [doi]", "10.5555/a", None),
        ("DO  - 10.5555/j.\n  roof.2019", "10.5555/j.roof.2019", None),
        ("UR  - https://pub.example/doi/10.5555/a%3Cb/full?x=1", "10.5555/a<b", None),
        ("UR  - https://pub.example/article?id=10.5555/a&type=print", "10.5555/a", None),
        ("UR  - https://www.cochranelibrary.com/central/doi/10.1002/central/CN-1/full", None, None),
        ("L2  - http://ovidsp.ovid.com/ovidweb.cgi?T=JS&D=med9&NEWS=N&AN=31000001", None, "31000001"),
        ("L2  - http://ovidsp.ovid.com/ovidweb.cgi?T=JS&D=emed9&NEWS=N&AN=31000001", None, None),
        ("DB  - Ovid MEDLINE(R)\nID  - 31000001", None, "31000001"),
        ("DB  - Ovid MEDLINE(R)\nID  - 17", None, None),
        ("DB  - Embase\nDB  - Medline\nAN  - 600000001\nC5  - 31000001", None, "31000001"),
        ("DB  - MEDLINE®\nAN  - 2200000001; 31000001", None, "31000001"),
        ("C3  - EMBASE 600000001,PUBMED 31000001", None, "31000001"),
        ("N1  - PMID: 31000001 DOI: 10.5555/a\nM1  - Roe (2001) https://doi.org/10.5555/b", None, None),
    ],
)
def test_where_identifiers_live(read, lines, doi, pmid):
    (entry,) = read(f"TY  - JOUR\nTI  - {MOSS}\n{lines}\nER  - \n")
    assert (entry.doi, entry.pmid) == (doi, pmid)


def test_eric_has_pubmeds_format_without_pmids(read):
    form = "OWN - ERIC\nTI  - {}\nAU  - Varga, Ilse\nDP  - 2019\nAID - http://dx.doi.org/10.1/{}\n\n"
    assert facts(read(form.format(MOSS, "a") + form.format("Ponds", "b"))) == [
        (MOSS, 2019, "Varga", "http://dx.doi.org/10.1/a", None),
        ("Ponds", 2019, "Varga", "http://dx.doi.org/10.1/b", None),
    ]


def test_our_own_accession_number_survives_a_tool_that_drops_links(read):
    assert read("TY  - JOUR\nAN  - W12\nER  - \n")[0].openalex_id == "W12"
    assert read("primary_title,accession_number\nMoss,W12\n")[0].openalex_id == "W12"


def test_a_shifted_row_never_turns_an_issn_into_a_pmid(read):
    text = f"Title,Year,DOI,Funding,ISSN,PubMed ID,EID\n{MOSS},2019,,A grant,and more,16066359,,2-s2\n"
    assert facts(read(text)) == [(MOSS, 2019, None, None, None)]


@pytest.mark.parametrize(
    ("form", "values"),
    [
        (
            "doi,Decision\n{}",
            ["10.1/a,INCLUDE\n", "10.1/a,exclude (animals)\n", "10.1/a,maybe\n", "10.1/a,\n"],
        ),
        ("doi,decision,asreview_label\n{}", [f"10.1/a,,{label}\n" for label in ("1.0", "0", "-1", "")]),
        (
            "{}",
            [
                f"TY  - JOUR\nN1  - Rank 1.\nN1  - {note}\nER  - \n"
                for note in ("ASReview_relevant", "ASReview_irrelevant", "ASReview_not_seen", "")
            ],
        ),
        (
            "doi\tnotes\n{}",
            [
                f'10.1/a\tCited by 3 | RAYYAN-INCLUSION: {{"A"=>"{one}", "B"=>"{two}"}} | RAYYAN-LABELS: x\n'
                for one, two in (["Included"] * 2, ["Excluded"] * 2, ["Included", "Excluded"], ["Maybe"] * 2)
            ],
        ),
    ],
)
def test_decisions(read, form, values):
    found = read(form.format("".join(values)), read_decisions)
    assert [entry.decision for entry in found] == ["include", "exclude", "undecided", "undecided"]


def test_an_empty_decision_column_or_another_kind_of_label_is_no_decision(read):
    assert read("doi,decision,label\n10.1/a,,mosses\n")[0].decision is None
    with pytest.raises(InputError, match="no screening decisions"):
        read("doi,decision\n10.1/a,\n", read_decisions)


def test_each_kind_of_real_export_is_right_in_python_snowball_and_extract(real_data, tmp_path):
    folder = real_data / "reference-cases"
    cases = json.loads((folder / "expected.json").read_text())
    ponds, bracketed = "Tidal ponds and their snails", "10.5555/0006-3568(2006)56[801:mgosr]2.0.co;2"
    numbers = {"10.5555/moss.1": 1, "90000001": 1, MOSS: 1, "10.5555/pond.2": 2, "90000002": 2, ponds: 2}
    numbers |= {"10.5555/moth.3": 3, bracketed: 4}
    records = [
        work(1, doi="10.5555/moss.1", ids={"pmid": "90000001"}, title=MOSS),
        work(2, doi="10.5555/pond.2", ids={"pmid": "90000002"}, title=ponds),
        work(3, doi="10.5555/moth.3"),
        work(4, doi=bracketed),
    ]
    root, wanted = mirror(tmp_path / "root", records), {}
    for name, case in cases.items():
        try:
            found = sa.read_references(folder / name)
        except InputError as error:
            assert case.get("may_refuse") and "text, a format that is not supported" in str(error)
            continue
        for entry, right in zip(found, case["entries"], strict=True):
            assert (entry.title, entry.doi and bare_doi(entry.doi)) == (right["title"], right["doi"]), name
            assert entry.pmid == right["pmid"] or "note" in case, name
        keys = (right["doi"] or right["pmid"] or right["title"] for right in case["entries"])
        wanted[name] = [f"https://openalex.org/W{numbers[key]}" for key in keys]
        sa.extract(
            root, output=tmp_path / "out.parquet", ids_file=folder / name, columns=["id"], overwrite=True
        )
        assert pq.read_table(tmp_path / "out.parquet")["id"].to_pylist() == sorted(set(wanted[name])), name

    sa.snowball([folder / name for name in wanted], snapshot=root, output=tmp_path / "out", review=False)
    with (tmp_path / "out" / "keypapers.csv").open(encoding="utf-8") as file:
        listed = [(row["file"], row["id"]) for row in csv.DictReader(file)]
    assert listed == [(name, url) for name, urls in wanted.items() for url in urls]


def test_scopus_heads_its_bibtex_as_it_heads_its_plain_text(read):
    head = "Scopus\nEXPORT DATE: 1 May 2024\n\n"
    assert [e.doi for e in read(head + "@ARTICLE{Varga2019,\n\tdoi = {10.1234/a}\n}\n")] == ["10.1234/a"]
    with pytest.raises(InputError, match="Scopus's plain text"):
        read(f"{head}Varga I.\n{MOSS}\n")


def test_one_stray_byte_or_a_pass_through_the_wrong_encoding_spoils_no_title_or_name(read):
    text = "Title,Authors\n“TNF-α” à Zürich,Černý\n"
    for content in (text.encode() + b"Caf\xe9,Ng\n", text.encode().decode("latin-1").encode()):
        assert facts(read(content))[0] == ("“TNF-α” à Zürich", None, "Černý", None, None)


@pytest.mark.parametrize(
    "below", ["Tidal ponds and their newts: a cohort study", "10.1234/other", "https://openalex.org/W12"]
)
@pytest.mark.parametrize(
    "reference",
    [
        f"Varga, I. (2019). {MOSS}. Roofs.",
        f"Varga I, Okoro B. {MOSS}. Roofs 2019;3:1-9",
        f"1. Varga I, Okoro B. {MOSS}. Roofs. 2019;3:1-9.",
    ],
)
def test_a_whole_reference_does_not_swallow_the_study_below_it(read, reference, below):
    first, second = read(f"{reference}\n{below}\n")
    assert (first.has_identifier, second.input) == (False, below)


@pytest.mark.parametrize(
    ("columns", "rows", "decisions"),
    [
        ("Decision (include/exclude)", ["Include", "exclude wrong design"], ["include", "exclude"]),
        ("Status", ["Included", "Not relevant", "Published"], ["include", "exclude", "undecided"]),
        ("Reviewer 1,Reviewer 2", ["incl.,include", "include,exclude"], ["include", "undecided"]),
        ("decision,decision", ["include,exclude", ",exclude"], ["undecided", "exclude"]),
        ("decision,Final decision", ["include,exclude", "include,"], ["exclude", "include"]),
        ("RAYYAN-INCLUSION", ['{"A"=>"Included"}', '{"A"=>"Excluded"}'], ["include", "exclude"]),
        ("Label,Screened", ["1,yes", "2,no"], [None, None]),
    ],
)
def test_decisions_are_found_under_the_headings_that_people_give_them(read, columns, rows, decisions):
    text = f"DOI,{columns}\n" + "".join(f"10.1234/{n},{row}\n" for n, row in enumerate(rows))
    assert [entry.decision for entry in read(text)] == decisions


def test_links_in_markdown_and_to_oxford_journals(read):
    links = "- [Moss](https://pubmed.ncbi.nlm.nih.gov/31234567/)\n"
    links += "https://academic.oup.com/roofs/article/doi/10.1093/roofs/abc001/3064012\n"
    assert [entry.pmid or entry.doi for entry in read(links)] == ["31234567", "10.1093/roofs/abc001"]


def test_a_list_of_bare_titles_is_read_unless_it_may_be_prose_or_fields(read):
    titles = [MOSS, "Tidal ponds: a study of their newts", "Can lichens predict the rain?"]
    assert [entry.title for entry in read("\n".join(titles))] == titles
    for line in ("{}.", "Name: {}", "{}\nVarga I, Okoro B, Lind C", "{} and so it\ngoes on in the next line"):
        with pytest.raises(InputError, match="write Title on a line above them"):
            read("\n".join(map(line.format, titles)))


def test_accents_that_are_stored_apart_from_their_letters_end_no_name():
    assert entry_from_text(f"Varga, I., & Mu\u0308ller, B. (2019). {MOSS}. Roofs, 3, 1-9.").title == MOSS


@pytest.mark.parametrize(
    "end", ["\ndoi:\n10.1234/a", " Online, doi:\n10.1234/a", "\n\nArticle\n\nPubMed\n\nGoogle Scholar\n"]
)
def test_a_word_in_a_bibliography_is_no_header(read, end):
    text = f"Varga I. {MOSS}. Roofs. 2019;3:1-9.\nOkoro B. Newts of tidal ponds. Ponds. 2020;1:2-3.{end}\n"
    entries = read(f"{text}Lind C. Lichens that predict the rain. Roofs. 2021;4:5-6.\n")
    assert [entry.year for entry in entries if entry.title] == [2019, 2020, 2021]
    assert all(entry.title or entry.doi for entry in entries)


@pytest.mark.parametrize(
    "reference",
    [
        f"Varga I. {MOSS} [published correction appears in Roofs. 2022;6. doi: 10.1234/fix]. Roofs. 2019;3",
        f"Varga I. {MOSS}. Roofs. 2019;3:1. Erratum in: Roofs. 2022;6:1. doi: 10.1234/fix. PMID: 31234567.",
    ],
)
def test_a_reference_does_not_take_the_doi_or_the_year_of_its_correction(reference):
    pmid = "31234567" if "PMID" in reference else None
    assert facts([entry_from_text(reference)]) == [(MOSS, 2019, "Varga I.", None, pmid)]


def test_the_doi_of_a_book_is_not_that_of_its_chapter(read):
    assert read(f"Title,Book DOI\n{MOSS},10.1234/book\n")[0].doi is None


def test_a_handle_or_an_escaped_control_character_in_an_abstract_costs_nothing(read):
    bibtex = (
        f"@article{{a,\n title = {{{MOSS}}},\n abstract = {{By\n  @roofs (n = 3).}},\n doi = {{10.1/a}}\n}}"
    )
    assert facts(read(bibtex)) == [(MOSS, None, None, "10.1/a", None)]
    xml = f"<xml><record><titles><title>{MOSS}</title></titles><abstract>&#x2;&#11;</abstract></record></xml>"
    assert read(xml)[0].title == MOSS
