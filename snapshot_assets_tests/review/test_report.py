import csv
import re
import shutil
import tomllib

import msgspec
import pytest
import yaml
from playwright.sync_api import expect

import snapshot_assets as sa
from snapshot_assets.review import report
from snapshot_assets.review.methods import methods_paragraph, references
from snapshot_assets.review.ranking import read_ranking
from snapshot_assets.snowball.provenance import Provenance
from snapshot_assets_tests.review.pages import click_node, numbers
from snapshot_assets_tests.review.samples import FORMULA, MARKUP, SCRIPT, STUDY, by, csv_rows
from snapshot_assets_tests.snowball.worlds import mirror
from snapshot_assets_tests.support import CHECKOUT, work


def test_filter_sort_and_click(opened, real_search):
    page = opened(real_search / "report.html")
    rows, candidates = page.locator("#works tbody tr"), csv_rows(real_search / "candidates.csv")
    expect(rows).to_have_count(46)
    expect(rows.first).to_contain_text(candidates[0]["title"])

    page.get_by_label("Filter the works").fill("LARIVIERE peerj")
    expect(rows).to_have_count(1)
    page.get_by_label("Filter the works").fill("")
    page.get_by_label("Which works to show").select_option("citing")
    expect(rows).to_have_count(6)
    years = sorted(int(row["year"]) for row in candidates if row["relation"] == "citing")
    for expected in (years[::-1], years):
        page.get_by_role("button", name="Year").click()
        assert numbers(page, "#works tbody td:nth-child(3)") == expected

    wanted = candidates[1]
    click_node(page, wanted["id"].rpartition("/")[2])
    expect(page.locator("#details h3")).to_have_text(wanted["title"])
    expect(page.locator("#details")).to_contain_text(wanted["abstract"][:50])


def test_text_stays_text(opened, searched):
    page = opened(searched / "report.html")
    for title in (FORMULA, SCRIPT, MARKUP):
        expect(page.locator("#works tbody")).to_contain_text(title)
    click_node(page, "W5")
    expect(page.locator("#details h3")).to_have_text(SCRIPT)
    assert page.title().startswith("Citation search") and page.locator("img").count() == 0
    assert page.locator("#entries td:nth-child(2)").first.text_content() == "=<b>?</b>"


def test_flags_outcomes_and_gaps(opened, searched):
    page = opened(searched / "report.html")
    page.get_by_label("Which works to show").select_option("retracted")
    expect(page.locator("#works tbody tr")).to_contain_text([FORMULA])
    page.get_by_label("Which works to show").select_option("duplicates")
    page.locator("#works tbody tr").last.click()
    page.locator("#details").get_by_title(STUDY, exact=True).click()
    expect(page.locator("#details h3")).to_have_text(STUDY)
    assert page.locator("#entries .badge").all_text_contents() == [
        "no identifier",
        "not found",
        "found",
        "found",
    ]
    expect(page.locator("#entries")).to_contain_text("4 of 5 references found. 2 citing found.")


@pytest.mark.parametrize(
    "search",
    [
        {
            "keypapers": ["W1", "W2"],
            "rounds": 3,
            "from_year": 2000,
            "exclude_retracted": True,
            "max_results": 2,
        },
        {"keypapers": ["W3"], "direction": "citing", "select": ["id"]},
        {"keypapers": ["W11"]},
    ],
)
def test_the_counts_add_up(opened, library, tmp_path, search):
    (tmp_path / "screened.txt").write_text("W7")
    sa.snowball(snapshot=library, output=tmp_path / "search", exclude=[tmp_path / "screened.txt"], **search)
    page = opened(tmp_path / "search" / "report.html")
    to_screen = len(csv_rows(tmp_path / "search" / "candidates.csv"))
    assert numbers(page, "#to-screen") == [to_screen]
    assert numbers(page, "#identified") == [to_screen + sum(numbers(page, ".removed"))]
    assert numbers(page, "#identified") == [sum(numbers(page, ".found"))]
    assert numbers(page, "#counts .sum td:last-child") == [*numbers(page, "#identified"), to_screen]
    assert sum(numbers(page, "#rounds td:last-child")) == (to_screen if "rounds" in search else 0)
    assert (
        page.locator("[data-total]").evaluate_all("all => all.reduce((n, e) => n + +e.dataset.total, 0)")
        == to_screen
    )
    expect(page.locator("#works tbody tr")).to_have_count(to_screen + len(search["keypapers"]))


def test_a_large_search_says_what_it_leaves_out(opened, tmp_path, monkeypatch):
    wide = {"authorships": by("A Bee"), "abstract_inverted_index": {"bees": [0]}}
    records = [
        work(1),
        work(2),
        *(work(n, [1 + n % 2, n + 1], publication_year=1500 + n, **wide) for n in range(3, 700)),
    ]
    for name, value in (
        ("MOST_CANDIDATES", 500),
        ("MOST_LINKS", 600),
        ("MOST_BYTES", {"abstract": 40, "authors": 60}),
        ("MOST_ENTRIES", 1),
    ):
        monkeypatch.setattr(report, name, value)
    sa.snowball(["W1", "W2"], snapshot=mirror(tmp_path / "root", records), output=tmp_path / "search")
    page = opened(tmp_path / "search" / "report.html")
    for words in (
        "best 500 of 697 candidates",
        "600 of the",
        "abstracts of the best 10",
        "After the best 10, only the first 10 authors",
        "first 1 of 2",
    ):
        expect(page.locator("main")).to_contain_text(words)
    assert sum(page.evaluate("keypapers.map((work) => work.citers.length)")) == 500
    assert page.locator("#years div").count() == report.MOST_YEAR_BARS

    page.get_by_role("button", name="Next").click()
    expect(page.locator("#matches")).to_contain_text("101–200 of 502")
    page.get_by_label("What to draw").select_option("network")
    expect(page.locator("#drawn")).to_contain_text("152 of 502 works")


def test_no_local_path(searched, library, tmp_path_factory):
    page = (searched / "report.html").read_text("utf-8")
    assert Provenance.read(searched).snapshot == str(library)
    for local in (tmp_path_factory.getbasetemp(), searched.parent.name, library.parent.name, "file:/"):
        assert str(local) not in page


def test_the_methods_paragraph_has_what_tarcis_asks_for(searched):
    search = Provenance.read(searched)
    paragraph = methods_paragraph(read_ranking(searched))
    assert paragraph in (searched / "report.html").read_text("utf-8")
    for fact in (
        f"{search.created_at:%B %Y} we ran backward and forward citation searching",
        f"snapshot-assets {search.versions['snapshot-assets']}",
        "the OpenAlex snapshot of 2026-02-01",
        "4 seed references",
        "2 distinct records; 2 matched nothing (1 could not be found in the index and 1 had no usable",
        "1 iteration",
        "Backward searching retrieved 8 records (7 after deduplication)",
        "Forward searching retrieved 3 records (3 after deduplication)",
        "deduplication by OpenAlex ID, among the results and against the seed references, removed 2",
        "published before 2000 (n = 1)",
        "1 record that had been screened in the database search",
        "6 records for screening",
        "1 as retracted and 2 as likely duplicates",
    ):
        assert fact in paragraph


@pytest.mark.parametrize("separator", ";\t")
def test_keypaper_tables_that_a_spreadsheet_saved_again(searched, tmp_path, separator):
    folder = shutil.copytree(searched, tmp_path / "search")
    for path in folder.glob("keypaper*.csv"):
        rows = csv_rows(path)
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=separator)
            writer.writeheader()
            writer.writerows([*rows, {}])
    sa.export(folder, tmp_path / "again.html")
    assert (tmp_path / "again.html").read_bytes() == (searched / "report.html").read_bytes()


def test_control_characters_are_not_shown(opened, tmp_path):
    odd = "\x98The \x9cBee\x0bJournal\x01"
    fields = {"title": odd, "authorships": by(odd), "primary_location": {"source": {"display_name": odd}}}
    sa.snowball("W1", snapshot=mirror(tmp_path / "root", [work(1, **fields)]), output=tmp_path / "search")
    page = opened(tmp_path / "search/report.html")
    assert "· The Bee Journal" in page.locator("#works tbody").text_content()
    assert not re.search("[\x01\x0b\x98\x9c]", page.locator("main").text_content())


def decide(folder, path, **decisions):
    """Fill in the `decision` column of a search's own table, by work."""
    rows = csv_rows(folder / "candidates.csv")
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows({**row, "decision": decisions.get(row["id"].rpartition("/")[2])} for row in rows)
    return path


def test_one_account_of_three_iterations(opened, tmp_path):
    records = [
        work(1, [2, 3, 4, 5]),
        *(work(2, [6, 7]), work(3), work(4), work(5, publication_year=1990)),
        *(work(6, [8]), work(7), work(8), work(9, [1]), work(10, [3])),
    ]
    root, (one, two, three) = mirror(tmp_path / "root", records), (tmp_path / name for name in "123")
    sa.snowball("W1", snapshot=root, output=one, from_year=2000, exclude=["W9", "W404"])
    decisions = decide(one, tmp_path / "1.csv", W2="include", W3="exclude")
    sa.snowball(continue_from=one, decisions=[decisions], output=two)
    decisions = decide(two, tmp_path / "2.csv", W6="include", W7="exclude")
    last = sa.snowball(continue_from=two, decisions=[decisions], output=three, from_year=2010, indirect=5)
    page = opened(three / "report.html")

    cells = page.locator("#counts tbody tr").evaluate_all(
        "rows => rows.map((r) => [...r.cells].map((c) => c.textContent))"
    )
    counts = {label: list(map(int, row)) for label, *row in cells[3:]}
    assert all(sum(row[:3]) == row[3] for row in counts.values())
    for label, expected in {
        "To screen": [3, 2, 2, 7],
        "Included": [1, 1, 0, 2],
        "Excluded": [1, 1, 0, 2],
        "No decision yet": [1, 0, 2, 3],
        "Co-citing": [0, 0, 1, 1],
        "Screened in the database search": [1, 0, 0, 1],
        "Outside the limits on publication year": [1, 0, 0, 1],
    }.items():
        assert counts[label] == expected
    assert counts["Records identified"] == [row["Identified"] for row in last.rows()]
    assert (
        numbers(page, "#identified")
        == [7 + sum(numbers(page, ".removed"))]
        == counts["Records identified"][3:]
    )
    assert numbers(page, "#diagram :is(#to-screen, #screened, #excluded, #undecided, #included)") == [
        7,
        4,
        2,
        3,
        2,
    ]
    for words in (
        "We ran 3 iterations",
        "added 1 seed record, making 3, and gave 2 new records; here the filters changed",
        "(0 co-cited and 1 co-citing)",
        "1 matched nothing that the search found",
        "We included 2 and excluded 2; 3 had no decision yet",
    ):
        expect(page.locator("#methods")).to_contain_text(words)
    expect(page.locator("#changes")).to_contain_text("published before 2010")
    expect(page.locator("#left-undecided")).to_contain_text("1 record with no decision")
    (indirect,) = (row for row in csv_rows(three / "candidates.csv") if row["found_by"] == "co-citing")
    assert (indirect["keypapers"], indirect["reason"][:18]) == ("W1", "Shares 1 reference")


@pytest.mark.parametrize(("rejected", "first"), [("honey", "wasps"), ("wasps", "honey")])
def test_excluded_works_pull_their_like_down(tmp_path, rejected, first):
    earlier = {f"W{n}": topic for n, topic in enumerate(["honey", "wasps"] * 4, 10)}
    records = [
        *(work(1, title="bees"), work(2, [1], title="bees")),
        *(work(int(name[1:]), [1], title=f"bees {topic}") for name, topic in earlier.items()),
        *(work(n, [2], title=f"bees {topic}") for n, topic in ((30, "honey"), (31, "wasps"))),
    ]
    sa.snowball("W1", snapshot=mirror(tmp_path / "root", records), output=tmp_path / "1")
    excluded = {name: "exclude" for name, topic in earlier.items() if topic == rejected}
    decisions = decide(tmp_path / "1", tmp_path / "1.csv", W2="include", **excluded)
    second = sa.snowball(continue_from=tmp_path / "1", decisions=[decisions], output=tmp_path / "2")
    assert sa.rank(second)["title"].to_pylist() == [f"bees {first}", f"bees {rejected}"]


def test_retractions_are_known_whatever_columns_are_kept_or_else_not_checked(library, tmp_path):
    folder = tmp_path / "search"
    sa.snowball("W4", snapshot=library, output=folder, select=["title"])
    page = (folder / "report.html").read_text("utf-8")
    assert "1 keypaper has been retracted" in page and "holds no abstracts or authors" in page

    # As the first version stored such a search.
    msgspec.structs.replace(Provenance.read(folder), retracted=None, retracted_candidates=None).write(folder)
    exported = sa.export(folder, tmp_path / "again.html")
    assert exported.figures()["Flagged as retracted"] == "not checked"
    assert "holds no abstracts or authors" in exported.warnings[0]
    page = (tmp_path / "again.html").read_text("utf-8")
    assert "<dd>not checked</dd><dt>retracted</dt>" in page and "Retractions were not checked." in page


def test_the_citation_file_names_the_tool_as_the_methods_do(searched):
    cited = yaml.safe_load((CHECKOUT / "CITATION.cff").read_text("utf-8"))
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]
    assert cited["version"] == project["version"]
    assert f"{cited['authors'][0]['name']}. {cited['title']}," in references(Provenance.read(searched))[0]
