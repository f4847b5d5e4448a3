"""The report in use: by keyboard, with a finger, on paper, and by someone who has nothing else."""

import io
import re
from xml.etree import ElementTree

import pytest
import rispy
from playwright.sync_api import expect
from pypdf import PdfReader

import snapshot_assets as sa
from snapshot_assets_tests.browser import PHONE, serious_faults
from snapshot_assets_tests.review.pages import ON_SCREEN, click_node, numbers
from snapshot_assets_tests.review.samples import BREAKS, FORMULA, abstract, by, csv_rows
from snapshot_assets_tests.snowball.worlds import mirror
from snapshot_assets_tests.support import work

KEYPAPERS = range(1, 25)
BOTH_WAYS, BACKWARD, FORWARD = range(100, 110), range(110, 120), range(2000, 2300)
TYPED = "Wild Bees in City Parks: A Ten-Year Survey of Species"
CONCLUSION = "In conclusion bees thrive."
IN_SIGHT = """selector => {
  const box = document.querySelector(selector).getBoundingClientRect();
  return Boolean(document.elementFromPoint(box.left + 20, box.top + 15)?.closest(selector));
}"""


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """24 keypapers of one author and year, and 321 candidates. W2012 is not from 2012."""
    folder = tmp_path_factory.mktemp("large")
    keypaper = {"authorships": by("Ada Key"), "publication_year": 2001}
    records = [
        work(1, [*BOTH_WAYS, *BACKWARD], title=TYPED.lower(), **keypaper),
        work(2, [404], is_pulled=True, **keypaper),
        *(work(n, [404] * (n != 3), **keypaper) for n in KEYPAPERS[2:]),
        work(
            100,
            KEYPAPERS,
            authorships=by(*(f"Given Family{letter}" for letter in "abcdefghijkl")),
            ids={"pmid": "https://pubmed.ncbi.nlm.nih.gov/7654321"},
            abstract_inverted_index=abstract(" ".join([*(f"word{n}" for n in range(500)), CONCLUSION])),
        ),
        *(work(n, [2] * (n in BOTH_WAYS)) for n in (*BOTH_WAYS[1:], *BACKWARD)),
        *(work(n, [1 + n % 24], publication_year=2005 + n % 11) for n in FORWARD),
        work(5000, [2000]),
    ]
    (folder / "typed.ris").write_text(f"TY  - JOUR\nTI  - {TYPED}\nAU  - Key, A.\nPY  - 2002\nER  - \n")
    entries = [folder / "typed.ris", *(f"W{n}" for n in KEYPAPERS[1:])]
    root = mirror(folder / "root", records)
    sa.snowball(entries, snapshot=root, output=folder / "search", rounds=2, to_year=2030)
    return folder / "search"


@pytest.fixture
def report(opened, large):
    return opened(large / "report.html")


def matches(page, text=None):
    if text is not None:
        page.get_by_label("Filter the works").fill(text)
    return page.evaluate("table.rows.map((work) => work.id)")


def downloaded(page, name, path):
    with page.expect_download() as download:
        page.get_by_text(name).click()
    download.value.save_as(path)
    return path


def test_the_top_of_the_page_and_the_keypapers(report):
    assert report.locator("body").inner_text().startswith("1 keypaper has been retracted or withdrawn")
    expect(report.get_by_role("alert")).to_contain_text("Work 2")
    expect(report.locator(".figures div", has_text="retracted")).to_have_text("1retracted")
    expect(report.locator("#filters")).to_contain_text("published after 2030")
    badges = report.locator("#entries .badge").all_text_contents()
    assert badges == ["retracted", "no references", *["found"] * 21, "found by title"]
    expect(report.locator("#title-matches td")).to_contain_text(["keypaper", f"{TYPED}Key", TYPED.lower()])
    assert serious_faults(report) == []


def test_the_keyboard(report):
    rows = report.locator("#works tbody tr")
    rows.first.focus()
    for key, place in (("Tab", 1), ("ArrowDown", 2), ("Shift+Tab", 1)):
        report.keyboard.press(key)
        expect(rows.nth(place)).to_be_focused()
    report.keyboard.press("Enter")
    expect(rows.nth(1)).to_have_class("selected")
    report.evaluate(
        "blocked = []; addEventListener('keydown', (e) => e.defaultPrevented && blocked.push(e.key))"
    )
    rows.nth(3).click()
    for key in ("Control+c", "Control+f", "F5"):
        report.keyboard.press(key)
    assert report.evaluate("blocked") == []
    report.get_by_role("button", name="Copy").press("Enter")
    expect(report.get_by_role("status")).to_have_text("Copied")
    report.get_by_label("Filter the works").press("Control+v")
    assert "[2] Hirt J" in report.get_by_label("Filter the works").input_value()


def test_from_node_to_row_and_back(report, large):
    wanted, last = (csv_rows(large / "candidates.csv")[place] for place in (179, 199))
    matches(report, "nothing has this")
    click_node(report, wanted["id"].rpartition("/")[2])
    expect(report.locator("#works .selected td").first).to_have_text("180")
    assert report.evaluate(IN_SIGHT, "#works .selected")

    for view in ("discs", "network"):
        report.get_by_label("What to draw").select_option(view)
        report.evaluate("void graph.canvas.centerAt(9000, 9000).zoom(4)")
        report.locator("#works tbody tr").last.click()
        report.wait_for_function(
            f"id => {{ const at = ({ON_SCREEN})(id); "
            "return at.x > 0 && at.x < graph.canvas.width() && at.y > 0 && at.y < graph.canvas.height(); }",
            arg=last["id"].rpartition("/")[2],
        )
        expect(report.locator("#graph")).to_be_in_viewport(ratio=0.99)
        assert report.evaluate(IN_SIGHT, "#works .selected")
        report.evaluate("select(works[0])")


def test_the_filters_agree_with_the_chart_and_the_counts(report):
    bars = report.locator("#years div").evaluate_all("all => all.map(({dataset: d}) => [+d.from, +d.total])")
    assert [[year, len(matches(report, str(year)))] for year, _ in bars] == bars
    in_range = sum(total for year, total in bars if 2010 <= year <= 2012)
    assert len(matches(report, "2010-2012")) == in_range
    assert matches(report, '"2012"') == matches(report, "W2012") == ["W2012"]
    assert (
        matches(report, "familyl")
        == matches(report, "7654321")
        == matches(report, "PMID: 7654321")
        == ["W100"]
    )
    report.locator("#years [data-from='2012']").click()
    assert len(matches(report)) == dict(bars)[2012]
    report.get_by_label("From year").fill("2010")
    assert len(matches(report)) == in_range

    report.evaluate("setFilter('', '', '', 'all')")
    for subset, way, expected in (("cited", "backward", 20), ("citing", "forward", 311)):
        report.get_by_label("Which works to show").select_option(subset)
        assert [len(matches(report))] == numbers(report, f"#{way}") == [expected]


def test_after_back_the_filter_that_is_shown_applies(page, large, tmp_path):
    page.goto((large / "report.html").as_uri())
    matches(page, "2012")
    page.get_by_label("Which works to show").select_option("candidates")
    filtered = page.locator("#matches").text_content()
    (tmp_path / "elsewhere.html").write_text("Elsewhere")
    with page.expect_navigation():
        page.evaluate("url => { location = url; }", (tmp_path / "elsewhere.html").as_uri())
    page.go_back()
    expect(page.get_by_label("Filter the works")).to_have_value("2012")
    expect(page.locator("#matches")).to_have_text(filtered)


def test_the_details_are_whole(report):
    details = report.locator("#details")
    matches(report, "7654321")
    report.locator("#works tbody tr").click()
    for words in (CONCLUSION, "both ways", "Found through 24 keypapers", "Cites 24 keypapers; cited by 1"):
        expect(details).to_contain_text(words)
    assert len(set(details.locator(".link b").all_text_contents())) == 24
    matches(report, "W5000")
    report.locator("#works tbody tr").click()
    expect(details).to_contain_text("Reached by way of 1 workW2000 Work 2000Found through 1 keypaper")


def test_the_wheel_scrolls_the_page_and_dragging_pans(report):
    box, before = report.locator("#graph").bounding_box(), report.evaluate(ON_SCREEN, "W1")
    report.mouse.move(box["x"] + 10, box["y"] + 200)
    report.mouse.down()
    report.mouse.move(box["x"] + 60, box["y"] + 220, steps=3)
    report.mouse.up()
    moved = pytest.approx({"x": before["x"] + 50, "y": before["y"] + 20}, abs=1)
    assert report.evaluate(ON_SCREEN, "W1") == moved
    report.mouse.wheel(0, 50)
    report.wait_for_function("() => scrollY > 0")
    assert report.evaluate(ON_SCREEN, "W1") == moved
    zoom = report.evaluate("graph.canvas.zoom()")
    report.keyboard.down("Control")
    report.mouse.wheel(0, -20)
    report.wait_for_function("zoom => graph.canvas.zoom() > zoom", arg=zoom)


def test_on_a_phone(browser, large):
    with browser.new_context(viewport=PHONE, has_touch=True, is_mobile=True) as context:
        page = context.new_page()
        page.goto((large / "report.html").as_uri())
        page.wait_for_selector("#graph[data-ready]")
        edges = page.locator("html, .stacked td, #diagram svg").evaluate_all(
            "all => all.map((e) => e.getBoundingClientRect().left + Math.max(e.scrollWidth, e.clientWidth))"
        )
        assert max(edges) <= PHONE["width"]
        page.locator("#graph").scroll_into_view_if_needed()
        box, top = page.locator("#graph").bounding_box(), page.evaluate("scrollY")
        node, touch = page.evaluate(ON_SCREEN, "W1"), context.new_cdp_session(page)
        for step, kind in enumerate(["touchStart", *["touchMove"] * 6]):
            points = [{"x": 200, "y": box["y"] + 250 - 25 * step}]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        page.wait_for_function("top => scrollY > top + 50", arg=top)
        assert page.evaluate(ON_SCREEN, "W1") == node


def test_on_paper(report):
    matches(report, "2005-2009")
    titles = report.evaluate("table.rows.map((work) => work.title)")
    pages = PdfReader(io.BytesIO(report.pdf(format="A4"))).pages
    text = " ".join(" ".join(page.extract_text() for page in pages).split())
    assert len(titles) > 100 and [title for title in titles if title not in text] == []
    for words in (
        "Filter: “2005-2009”",
        "Shared Citations",
        "read its reference list by hand.",
        "Records to screen",
    ):
        assert words in text
    assert text.count("Shared Citations") > 1, "the headings are repeated"
    assert re.search(r"W2\d{3}", pages[0].extract_text()), "a label of the graph"
    expect(report.locator("#works tbody tr")).to_have_count(100)

    report.set_viewport_size({"width": 700, "height": 1000})
    report.emulate_media(media="print")
    edges = report.locator("canvas, th, td").evaluate_all(
        "all => all.map((e) => e.getBoundingClientRect().right)"
    )
    assert max(edges) <= 700


def test_downloads_hold_the_rows_shown_as_the_exports_have_them(opened, searched, tmp_path):
    page = opened(searched / "report.html")
    page.get_by_label("Which works to show").select_option("candidates")
    rows = csv_rows(downloaded(page, "Download CSV", tmp_path / "shown.csv"))
    for row, exported in zip(rows, csv_rows(searched / "candidates.csv"), strict=True):
        assert row.items() <= exported.items()
    assert {f"'{FORMULA}", BREAKS} < {row["title"] for row in rows}
    records, screening = (
        rispy.load(path, encoding="utf-8", skip_unknown_tags=True)
        for path in (downloaded(page, "Download RIS", tmp_path / "shown.ris"), searched / "screening.ris")
    )
    for record, exported in zip(records, screening, strict=True):
        assert record.pop("notes")[0].startswith("RETRACTED") == (record["title"] == FORMULA)
        assert record == {name: exported[name] for name in record} and "title" in record
    matches(page, "wild")
    assert len(sa.read_references(downloaded(page, "Download RIS", tmp_path / "few.ris"))) == 2

    diagram = downloaded(page, "Download SVG", tmp_path / "shown.svg").read_bytes()
    sa.export(searched, tmp_path / "exported.svg")
    assert diagram == (tmp_path / "exported.svg").read_bytes()
    assert "Records to screen (n = 6)" in "".join(ElementTree.fromstring(diagram).itertext())
