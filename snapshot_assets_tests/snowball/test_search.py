"""What a search finds. Each test that takes `searcher` runs offline and through the API."""

import gzip
import json

import duckdb
import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError, LimitError
from snapshot_assets.snowball import snapshot
from snapshot_assets_tests.review.samples import RECORDS as DESCRIBED
from snapshot_assets_tests.snowball.conftest import SMALL
from snapshot_assets_tests.snowball.worlds import PLACEHOLDER, index, mirror, outcome, table
from snapshot_assets_tests.support import cli, work

ODD_DOIS = [
    "10.1001/jama.251.7.878,883",
    "10.1577/1548-8659(1981)110<446:EOTOFR>2.0.CO;2",
    '10.1000/a|b"c+d',
    "10.1000/50%25#1?x",
    "10.1000/a/../b",
    "10.1000/ends.",
    "10.1000/ends",
]


def test_a_keypaper_without_links_gives_one_node_and_typed_empty_edges(searcher):
    report = searcher([work(1), work(2)])("W1", review=True)

    snowball = sa.read_snowball(report)
    assert len(snowball.nodes) == 1
    assert (len(snowball.edges), snowball.edges.column_names) == (0, ["from", "to", "edge_type"])
    assert duckdb.sql(f"FROM '{report.output}/edges/*/*.parquet'").columns == ["from", "to", "edge_type"]
    assert "holds no references" in table(report.output / "keypaper_gaps.csv")[0]["note"]
    assert any("holds no references (1): W1" in warning for warning in report.warnings)


def test_references_that_no_longer_exist_are_counted_for_each_keypaper(searcher):
    report = searcher([work(1, [3, 8, 9, 9]), work(2, [3]), work(3)])(["W1", "W2"])

    assert outcome(report)[1] == {(1, 3): "core", (2, 3): "core", (1, 8): "outside", (1, 9): "outside"}
    counts = [list(row.values())[2:5] for row in table(report.output / "keypaper_gaps.csv")]
    assert counts == [["3", "1", "2"], ["1", "1", "0"]]


def test_the_placeholder_is_never_a_node_and_never_expanded(searcher):
    search = searcher(
        [work(1, [PLACEHOLDER]), work(2), work(3, [PLACEHOLDER]), work(PLACEHOLDER, range(1, 44586))]
    )
    report = search(["W1", f"W{PLACEHOLDER}", f"10.1000/w{PLACEHOLDER}"], rounds=3)

    nodes, edges = outcome(report)
    assert (list(nodes), edges) == ([1], {(1, PLACEHOLDER): "outside"})
    assert [row["status"] for row in table(report.output / "keypapers.csv")] == [
        "resolved",
        "not_found",
        "not_found",
    ]


def test_keypapers_that_cite_each_other_or_themselves_are_one_node_with_every_role(searcher):
    search = searcher([work(1, [1]), work(2, [3]), work(3)])
    report = search(["W1", "https://openalex.org/W1", "10.1000/w1", "w2", "W3"])

    nodes, edges = outcome(report)
    assert {n: (node["is_citing"], node["is_cited"]) for n, node in nodes.items()} == {
        1: (True, True),
        2: (True, False),
        3: (False, True),
    }
    assert edges == {(1, 1): "core", (2, 3): "core"}
    assert len(table(report.output / "keypapers.csv")) == 5
    assert [path.name for path in (report.output / "nodes").iterdir()] == ["relation=keypaper"]


def test_odd_dois_resolve_whole_however_they_are_typed(searcher):
    search = searcher([work(n, doi=f"https://doi.org/{doi.lower()}") for n, doi in enumerate(ODD_DOIS, 1)])
    spellings = ["{}", "doi:{}", "http://dx.doi.org/{}"]
    typed = [form.format(doi.upper()) for doi in ODD_DOIS for form in spellings]

    rows = table(search([*typed, "(10.1000/ends),"]).output / "keypapers.csv")
    wanted = [
        (f"https://openalex.org/W{n}", doi.lower()) for n, doi in enumerate(ODD_DOIS, 1) for _ in spellings
    ]
    assert [(row["id"], row["doi"]) for row in rows] == [*wanted, wanted[-1]]


def test_a_doi_on_two_works_takes_both_and_either_doi_of_a_work_finds_it(searcher):
    shared, other = "https://doi.org/10.1000/shared", {"doi": "https://doi.org/10.1000/other"}
    report = searcher([work(1, doi=shared), work(2, doi=shared), work(3, ids=other)])(
        [shared, other["doi"], "10.1000/w3"]
    )

    assert [(row["status"], row["id"]) for row in table(report.output / "keypapers.csv")] == [
        ("ambiguous", "https://openalex.org/W1 https://openalex.org/W2"),
        ("resolved", "https://openalex.org/W3"),
        ("resolved", "https://openalex.org/W3"),
    ]
    assert len(report.provenance.keypapers) == 3


def test_an_unknown_doi_is_a_warning_until_none_is_found(searcher, tmp_path):
    search = searcher([work(1, [2])])
    report = search(["10.1000/w1", "10.1000/Unknown"])

    assert report.warnings == ("Entries that were not found (1): 10.1000/Unknown. See keypapers.csv.",)
    assert list(table(report.output / "keypapers.csv")[1].values())[:4] == [
        "10.1000/Unknown",
        "not_found",
        "10.1000/unknown",
        "",
    ]
    with pytest.raises(
        InputError, match=r"No keypaper was found in (.*root|http://127.*): 10\.1000/unknown, W9"
    ):
        search(["10.1000/unknown", "W9"], output=tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_every_entry_of_a_file_has_its_row_in_order(searcher, tmp_path):
    records = [work(1), work(2, ids={"pmid": "https://pubmed.ncbi.nlm.nih.gov/22"}), work(3, title="@three")]
    (tmp_path / "refs.csv").write_text(
        "Title,DOI,PMID\nFirst,10.1000/W1,22\n\nSecond,10.1000/gone,22\n=1+1,,\nLost,,23\n"
    )
    report = searcher(records)([" ", "W3", "-1", "A5", tmp_path / "refs.csv"])

    assert [
        (r["input"], r["status"], r["id"][21:], r["title"]) for r in table(report.output / "keypapers.csv")
    ] == [
        ("W3", "resolved", "W3", "'@three"),
        ("'-1", "invalid", "", ""),
        ("A5", "invalid", "", ""),
        ("10.1000/W1", "resolved", "W1", "First"),
        ("10.1000/gone", "resolved", "W2", "Second"),
        ("'=1+1", "invalid", "", "'=1+1"),
        ("23", "not_found", "", "Lost"),
    ]


def test_entries_that_were_read_already_are_keypapers_too(small, tmp_path):
    (tmp_path / "refs.csv").write_text("title,doi\nOne,10.1000/w1\nTwo,10.1000/w2\n")
    entries = sa.read_references(tmp_path / "refs.csv")
    assert (
        sa.snowball(entries[1:], snapshot=small, output=tmp_path / "out", review=False).provenance.nodes == 2
    )


def test_max_results_stops_the_citers_and_keeps_the_references(searcher):
    records = [work(1, [9]), work(2), work(9), work(5, [2]), *(work(n, [1]) for n in (6, 7, 8))]
    report = searcher(records)(["W1", "W2"], max_results=2)

    assert set(outcome(report)[0]) == {1, 2, 5, 9}
    assert sa.read_snowball(report, meta=True).meta["stopped"] == [
        {"id": "https://openalex.org/W1", "citers": 3, "round": 0}
    ]
    assert any("W1 (3 citers)" in warning for warning in report.warnings)


def test_a_round_above_max_nodes_is_refused_with_its_size(searcher, tmp_path):
    search = searcher([work(1, [2]), work(2, [404]), *(work(n, [2]) for n in range(10, 15))])

    with pytest.raises(LimitError, match="Round 2 would add 5 works, and `max_nodes` is 4"):
        search("W1", rounds=2, max_nodes=4, output=tmp_path / "out")
    assert not list(tmp_path.glob("out/[!.]*"))
    assert search("W1", rounds=3, max_nodes=5, output=tmp_path / "out").provenance.nodes == 7


def test_a_round_is_the_same_in_batches_and_is_not_counted_without_end(small, tmp_path, monkeypatch):
    keypapers, options = ["W1", "W4", "W6"], {"snapshot": small, "corpus": "core", "review": False}
    whole = outcome(sa.snowball(keypapers, output=tmp_path / "whole", **options))
    for name in ("BATCH_LINKS", "BATCH_WORKS", "MOST_COUNTED"):
        monkeypatch.setattr(snapshot, name, 1)
    assert outcome(sa.snowball(keypapers, output=tmp_path / "batched", **options)) == whole

    root = mirror(tmp_path / "root", [work(1), work(2), work(9, [2]), *(work(n, [1]) for n in range(10, 20))])
    with pytest.raises(LimitError, match="at least 8 works"):
        sa.snowball(["W1", "W2"], snapshot=root, output=tmp_path / "large", max_nodes=1)


def test_select_keeps_those_columns_and_the_schema_ignores_the_keypapers(searcher):
    search = searcher(SMALL)
    one, many = (
        search("W6", select="DOI, publication_year", review=True),
        search(["W1", "W2"], select=["publication_year", "doi"]),
    )

    assert sa.read_snowball(one).nodes.schema == sa.read_snowball(many).nodes.schema
    assert sa.read_snowball(one).nodes.column_names == [
        *(
            "id",
            "doi",
            "publication_year",
            "referenced_works",
            "oa_input",
            "is_keypaper",
            "is_citing",
            "is_cited",
        ),
        *("round", "excluded_by", "relation"),
    ]
    with pytest.raises(InputError, match=r"no column 'titel'.*title"):
        search("W1", select="titel")


def test_the_screening_columns_give_the_same_review_files(searcher):
    search = searcher(DESCRIBED)
    whole, narrow = (search("W1", review=True, select=select).output for select in (None, "screening"))

    assert "topics" not in sa.read_snowball(narrow).nodes.column_names
    for name in ("candidates.csv", "screening.ris"):
        assert (narrow / name).read_bytes() == (whole / name).read_bytes()


def test_a_type_that_no_node_has_is_called_out(searcher):
    report = searcher([work(1, [2]), work(2, type="article")])("W1", types="paper")

    assert report.provenance.removed.type == 1
    assert report.warnings == ("No node has the type paper. They have: article.",)


def test_exclusions_match_by_doi_or_pmid_and_say_what_they_cannot_match(searcher, tmp_path):
    search = searcher(
        [work(1, [2, 3, 4]), work(2), work(3, ids={"pmid": "https://pubmed.ncbi.nlm.nih.gov/33"}), work(4)]
    )
    (tmp_path / "seen.csv").write_text(
        "title,doi,pmid\nKey,10.1000/w1,\nTwo,10.1000/W2.,\nThree,,33\nFour,,\n"
    )
    (tmp_path / "titles.csv").write_text("title,doi\nFour,\n")
    report = search("W1", exclude=tmp_path / "seen.csv")

    assert [node["excluded_by"] for node in outcome(report)[0].values()] == [
        None,
        "screened",
        "screened",
        None,
    ]
    assert "exclude nothing, for want of an identifier or a distinctive title (1): Four" in report.warnings[0]
    assert search("W1", exclude=tmp_path / "titles.csv").provenance.exclusions.unmatched == 1
    with pytest.raises(InputError, match="holds no finished snowball"):
        search("W1", exclude=report.output / "nodes")


def test_merged_and_oddly_spelt_references_point_at_the_work(tmp_path):
    odd = work(5, referenced_works=["W1", None, "not an ID"])
    records = [work(1, [20, 2, 30]), work(2), work(20), work(3), work(4, [10]), odd]
    data = tmp_path / "root/snapshot/data"
    for name, text in {
        "works/updated_date=2023-01-01/part_000.gz": "\n".join(map(json.dumps, records)),
        "merged_ids/works/2023-02-01.csv.gz": "merge_date,id,merge_into_id\n"
        + "".join(f"2023-02-01,W{n}0,W{n}\n" for n in (1, 2, 3)),
    }.items():
        (data / name).parent.mkdir(parents=True)
        (data / name).write_bytes(gzip.compress(text.encode()))

    nodes, edges = outcome(sa.snowball("W10", snapshot=index(tmp_path / "root"), output=tmp_path / "out"))
    assert edges == dict.fromkeys([(1, 2), (1, 3), (4, 1), (5, 1)], "core")
    assert [n for n, node in nodes.items() if node["is_citing"]] == [4, 5]


def test_the_provenance_says_where_the_result_is_frozen(small, tmp_path):
    result = cli(
        "snowball",
        "W2",
        "W1",
        "--root-dir",
        small,
        "--output",
        tmp_path,
        "--rounds",
        2,
        "--type",
        "Article,review",
        "--json",
    )

    meta = sa.read_snowball(tmp_path, meta=True).meta
    assert (meta["mode"], meta["snapshot"], meta["release"]) == ("snapshot", str(small), "2026-02-01")
    assert meta["keypapers"] == ["https://openalex.org/W1", "https://openalex.org/W2"]
    assert meta["types"] == ["article", "review"]
    assert meta["versions"].keys() == {"snapshot-assets", "pyarrow", "duckdb"}
    assert [(step["expanded"], step["citing"], step["cited"]) for step in meta["per_round"]] == [
        (2, 1, 2),
        (3, 1, 1),
    ]
    assert json.loads(result.stdout)["provenance"]["edges"] == meta["edges"]


def test_reading_picks_edge_types_and_columns(small, tmp_path):
    sa.snowball("W5", snapshot=small, output=tmp_path, review=False)

    snowball = sa.read_snowball(tmp_path, edge_type="extended", shorten_ids=True, columns=["title"])
    assert snowball.edges.to_pylist() == [{"from": "W1", "to": "W3", "edge_type": "extended"}]
    assert snowball.nodes["id"].to_pylist() == ["W5", "W1", "W3", "W6", "W7"]
    assert (snowball.nodes.column_names, snowball.meta) == (["id", "title", "oa_input", "relation"], None)
    with pytest.raises(InputError, match="no edge type"):
        sa.read_snowball(tmp_path, edge_type=["core", "inner"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keypapers": []}, "No keypapers were given"),
        ({"keypapers": "included.ris"}, "There is no file .*included.ris"),
        ({"direction": "up"}, "direction"),
        ({"round": 2}, "no option `round`.*rounds"),
        ({"rounds": 101}, "<= 100"),
        ({"from_year": 2020, "to_year": 2010}, "is after"),
        ({"from_year": 10**30}, "from_year"),
        ({"languages": "English"}, "ISO 639"),
        ({"endpoint": "localhost:80"}, "http or https"),
        ({"duckdb_config": {"memory": "1GB"}}, "unknown field `memory`.*memory_limit"),
    ],
)
def test_bad_options_are_named(small, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        sa.snowball(**{"keypapers": "W1", "snapshot": small, "output": tmp_path / "out", **options})
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        ({"types": "review,artcle"}, "Did you mean article"),
        ({"types": "Book chapter"}, "Did you mean book-chapter"),
        ({"languages": "eng"}, "Did you mean en"),
        ({"from_year": 15}, "four digits"),
    ],
)
def test_a_mistyped_filter_is_refused_before_the_search(api, tmp_path, mistake, remedy):
    with pytest.raises(InputError, match=remedy):
        sa.snowball("W1", endpoint=api.url, output=tmp_path / "out", **mistake)
    assert not api.requests


def test_rounded_pmids_are_blamed_on_the_spreadsheet(small, tmp_path):
    (path := tmp_path / "refs.csv").write_text("Title,DOI,PMID\nFound,10.1000/w1,1.23E+07\nLost,,2.34E+07\n")
    report = sa.snowball(path, snapshot=small, output=tmp_path / "out", exclude=path)
    assert sum("spreadsheet lost digits of 2.34E+07." in warning for warning in report.warnings) == 2
    assert "spreadsheet lost digits" in (tmp_path / "out/report.html").read_text("utf-8")

    path.write_text("PMID\n2.34E+07\n")
    with pytest.raises(InputError, match="spreadsheet lost digits"):
        sa.snowball(path, snapshot=small, output=tmp_path / "none")
