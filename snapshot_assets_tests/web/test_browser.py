"""A reviewer's whole way through the page, in a real browser and against a real server."""

import csv
import signal

import pytest
from playwright.sync_api import expect

from snapshot_assets.snowball.provenance import Provenance
from snapshot_assets_tests.browser import PHONE, serious_faults
from snapshot_assets_tests.snowball.server import HANG, Api
from snapshot_assets_tests.support import cli, wait_for
from snapshot_assets_tests.web.samples import HOSTILE, MESSY_RIS, RECORDS, SCREENED, study
from snapshot_assets_tests.web.support import Served

DROP = """([zone, name, bytes, size]) => {
    const dataTransfer = new DataTransfer(), file = new File([new Uint8Array(bytes)], name);
    dataTransfer.items.add(file);
    if (size) Object.defineProperty(file, "size", {value: size});
    const drop = new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true});
    document.querySelector(zone).dispatchEvent(drop);
}"""
expect.set_options(timeout=60_000)


class Reviewer:
    """Uses the mouse. `look` is called on each new page."""

    def __init__(self, page):
        self.page = page

    def press(self, name, within=None):
        self.use((within or self.page).locator("button, a, summary").filter(has_text=name).first)

    def use(self, control):
        control.click()

    def type(self, field, text):
        field.fill(text)

    def give(self, label, path):
        self.page.evaluate(
            DROP,
            [f"#{self.page.get_by_label(label).get_attribute('id')}", path.name, [*path.read_bytes()], 0],
        )

    def look(self, heading):
        expect(self.page.locator("h1")).to_contain_text(heading)

    def download(self, name, within=None):
        with self.page.expect_download() as download:
            self.press(name, within)
        return download.value.path().read_bytes()

    def figures(self):
        return [int(number.lstrip("−")) for number in self.page.locator("#figures td").all_inner_texts()]


class ByKeyboardOnAPhone(Reviewer):
    def __init__(self, page):
        super().__init__(page)
        page.set_viewport_size(PHONE)

    def reach(self, control):
        handle = control.element_handle()
        self.page.wait_for_load_state()
        for _ in range(80):
            if handle.evaluate("control => control === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        pytest.fail(f"Tab does not reach {control}")

    def use(self, control):
        self.reach(control)
        self.page.keyboard.press("Enter")

    def type(self, field, text):
        self.reach(field)
        self.page.keyboard.press("Control+a")
        self.page.keyboard.type(text)

    def give(self, label, path):
        with self.page.expect_file_chooser() as chooser:
            self.use(self.page.get_by_label(label))
        chooser.value.set_files(path)

    def look(self, heading):
        super().look(heading)
        self.page.wait_for_load_state()
        assert serious_faults(self.page) == []
        assert self.page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def check_and_correct(reviewer, url, folder):
    """From the untidy file to the keypapers W1, W2, W4 and W5."""
    page = reviewer.page
    (folder / "included.ris").write_bytes(MESSY_RIS)
    (folder / "screened.csv").write_bytes(SCREENED)
    page.goto(url)
    reviewer.type(page.get_by_label("Name of the review"), HOSTILE)
    page.reload()
    page.evaluate(DROP, ["#exclude", "huge.ris", [], 200_000_001])
    expect(page.locator("#exclude-refusal")).to_contain_text("huge.ris is larger than the limit of 200 MB")
    reviewer.give("Files of your studies", folder / "included.ris")
    reviewer.give("Files of screened records", folder / "screened.csv")
    reviewer.type(page.get_by_label("From year"), "20o0")
    reviewer.press("Check my studies")
    expect(page.get_by_label("From year")).to_have_accessible_description(
        "“From year” takes a year with four digits, such as 2015, or nothing."
    )
    reviewer.look("Find what")
    reviewer.type(page.get_by_label("From year"), "2000")
    page.keyboard.press("Enter")

    reviewer.look("Check your studies")
    groups = page.locator("main h2").all_inner_texts()
    assert groups == ["Needs your help (2)", "Matched by title (1)", "Matched by identifier (3)"]
    twins, mistyped, _, _, mistaken, _ = page.locator(".entry").all()
    expect(mistyped).to_contain_text("10.1000/mistyped")
    reviewer.press("Use this one", twins.locator(".offer", has_text="10.1000/w4"))
    expect(twins).to_contain_text("You chose this work")
    reviewer.press("Correct", mistyped)
    reviewer.type(mistyped.get_by_role("textbox"), "10.1000/w5")
    page.keyboard.press("Enter")
    expect(mistyped).to_contain_text("Beekeeping")
    reviewer.press("Drop", mistaken)
    expect(mistaken).to_contain_text("dropped")
    expect(page.locator("#found")).to_have_text("4")


def same_as_the_command_line(reviewer, output, *arguments):
    """Returns the candidates, once the page's download and totals are found to be the command's."""
    reviewer.look("to screen")
    cli("snowball", *arguments, "--output", output)
    with (output / "candidates.csv").open(encoding="utf-8-sig", newline="") as file:
        candidates = [row["id"] for row in csv.DictReader(file)]
    flow, (backward, forward, *less, left) = Provenance.read(output).flow, reviewer.figures()
    assert (backward, forward, left) == (flow.found_cited, flow.found_citing, len(candidates))
    assert backward + forward - sum(less) == left
    assert reviewer.download("screening.ris") == (output / "screening.ris").read_bytes()
    return candidates


def screen_and_continue(reviewer, folder, source):
    page = reviewer.page
    first = ["W1", "W2", "W4", "W5", "--from-year", 2000, "--exclude", folder / "screened.csv"]
    candidates = same_as_the_command_line(reviewer, folder / "first", *first, *source)
    assert len(candidates) == 45 + 4

    reviewer.press("Screen here")
    reviewer.look("Screen the works")
    # The second work is changed on a second look, the third is cleared, and the keys run past the first page.
    page.keyboard.type("ieekkiuj" + "e" * 20 + "i")
    decided = ["include", "include", None, *["exclude"] * 20, "include"]
    expect(page.locator("[data-tally=undecided]")).to_have_text("26")
    page.reload()
    expect(page.locator(".current h2")).to_contain_text("3 ")
    page.keyboard.press("r")
    expect(page.locator("#tally")).to_have_text("3 included, 20 excluded, 26 undecided.")

    reviewer.press("Start the next iteration")
    expect(page.locator(".context")).to_contain_text("Iteration 2")
    rows = (f"{work},{decision}\n" for work, decision in zip(candidates, decided, strict=False) if decision)
    (folder / "decisions.csv").write_text("id,decision\n" + "".join(rows))
    later = ["--continue-from", folder / "first", "--decisions", folder / "decisions.csv"]
    assert same_as_the_command_line(reviewer, folder / "second", *later, *source)


def test_a_review_on_a_mirror_by_keyboard_on_a_phone(page, literature, tmp_path):
    reviewer, source, elsewhere = ByKeyboardOnAPhone(page), ["--root-dir", literature], []
    before = {path: path.stat().st_mtime_ns for path in literature.rglob("*")}
    with Served(tmp_path / "reviews", source) as server:
        page.on("request", lambda sent: sent.url.startswith(server.url) or elsewhere.append(sent.url))
        check_and_correct(reviewer, server.url, tmp_path)
        reviewer.press("Start the search")
        screen_and_continue(reviewer, tmp_path, source)
        reviewer.press("All reviews")
        reviewer.look("All reviews")
        assert page.locator("main h2").all_inner_texts() == [HOSTILE]
        reviewer.press("Iteration 2")
        reviewer.press("Open the report")
        expect(page.locator("#works tbody tr").first).to_be_visible()
        assert server.stop(signal.SIGINT) == 0
    assert elsewhere == [] and {path: path.stat().st_mtime_ns for path in literature.rglob("*")} == before


def test_a_review_through_the_api_outlives_a_killed_server_and_a_spent_budget(page, tmp_path):
    reviewer, key, answers = Reviewer(page), "a-secret-key", []
    with (
        Api(RECORDS) as api,
        Served(tmp_path / "reviews", source := ["--endpoint", api.url], OPENALEX_ENDPOINT_KEY=key) as server,
    ):
        check_and_correct(reviewer, server.url, tmp_path)
        assert int(page.locator("#cost").inner_text()) > 0

        def hanging():
            return [request for request in api.requests if "cites:" in request.filter]

        api.requests.clear()
        api.fault = lambda request, answer: HANG if "cites:" in request.filter else answer
        reviewer.press("Start the search")
        wait_for(hanging)
        reviewer.press("Cancel")
        reviewer.look("cancelled")
        api.requests.clear()
        reviewer.press("Continue")
        wait_for(hanging)
        assert serious_faults(page) == []
        server.stop(signal.SIGKILL)
        expect(page.locator("#phase")).to_contain_text("Nothing is lost")

        api.fault, api.credits = None, 0
        server.start()
        reviewer.look("budget is spent")
        expect(page.locator(".notice")).to_contain_text("Press Continue after")
        assert serious_faults(page) == []
        answers.append(page.content())
        api.credits = 100_000
        reviewer.press("Continue")
        reviewer.look("to screen")
        assert {request.authorization for request in api.requests} == {f"Bearer {key}"}
        screen_and_continue(reviewer, tmp_path, source)

        api.serve(
            [*RECORDS, study(99, "Published since", [2]), study(98, "Old, and new to OpenAlex", [2], 1995)]
        )
        reviewer.press("Run a living update")
        reviewer.look("1 work to screen")
        expect(page.locator(".likeliest")).to_contain_text("Published since")

        reviewer.press("Screen here")
        reviewer.look("Screen the works")
        server.stop()
        page.keyboard.press("i")
        expect(page.locator("#unsaved")).to_contain_text("Not saved: work 1")
        expect(page.get_by_role("button", name="Include")).to_have_attribute("aria-pressed", "false")
    stored = [path.read_bytes() for path in server.reviews.rglob("*") if path.is_file()]
    assert not any(key.encode() in content for content in (*stored, *map(str.encode, answers)))


def test_the_page_works_without_its_script_and_behind_its_password(browser, literature, tmp_path):
    with (
        Served(
            tmp_path / "reviews", ["--root-dir", literature], SNAPSHOT_ASSETS_PASSWORD="öpen up"
        ) as server,
        browser.new_context(java_script_enabled=False) as context,
    ):
        reviewer = Reviewer(page := context.new_page())
        page.goto(server.url)
        page.get_by_label("Password").fill("öpen up")
        reviewer.press("Sign in")
        page.get_by_label("Paste your studies").fill("10.1000/w2")
        reviewer.press("Check my studies")
        reviewer.press("Start the search")
        reviewer.press("Screen here")
        page.get_by_role("button", name="Include").first.click()
        expect(page.locator("[data-tally=include]")).to_have_text("1")
