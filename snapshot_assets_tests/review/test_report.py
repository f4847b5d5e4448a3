import csv
import re
import shutil

import pytest
from playwright.sync_api import expect

import snapshot_assets as sa
from snapshot_assets.review import report
from snapshot_assets.review.methods import methods_paragraph
from snapshot_assets.review.ranking import read_ranking
from snapshot_assets.snowball.provenance import Provenance
from snapshot_assets_tests.review.pages import click_node, numbers
from snapshot_assets_tests.review.samples import FORMULA, MARKUP, SCRIPT, STUDY, by, csv_rows
from snapshot_assets_tests.snowball.worlds import mirror
from snapshot_assets_tests.support import work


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
    assert page.locator("#entries td:nth-child(2)").first.text_content() == "=<b>no identifier</b>"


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
