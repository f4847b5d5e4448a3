"""What a reviewer does less often, or does wrong, through HTTP alone."""

import csv
import io
import re
import zipfile
from unittest.mock import patch

import snapshot_assets as sa
from snapshot_assets.hosting import checking
from snapshot_assets.hosting.exports import ENDINGS
from snapshot_assets.hosting.service import Reviews
from snapshot_assets.hosting.source import SearchSource
from snapshot_assets.hosting.store import ReviewStore
from snapshot_assets.review.export import WRITERS
from snapshot_assets.web.server import Access
from snapshot_assets.web.wording import PAGE
from snapshot_assets_tests.snowball.worlds import mirror
from snapshot_assets_tests.support import part, write_dataset
from snapshot_assets_tests.web.samples import HOSTILE, RECORDS, study
from snapshot_assets_tests.web.support import InProcess, checked, press, refusal, searched, text_of

NOT_THE_PAGES_TERMS = re.compile(r"--[a-z]|\w=|`|sa\.|snapshot-assets|Traceback|/uploads/|pasted\.txt")


def entries(page):
    return re.findall(r'<li id="entry-([^"]+)"', page.text)


def figure(page, name):
    return int(re.search(rf'id="{name}">(\d+)', page.text)[1])


def titles(client, page):
    table = client.get(page.url.join("files/candidates.csv")).content.decode("utf-8-sig")
    return {row["title"] for row in csv.DictReader(io.StringIO(table))}


def test_every_refusal_stands_beside_its_field_and_the_form_is_kept(client):
    files = [
        ("keypapers_files", ("paper.pdf", b"%PDF-1.7\n\0")),
        ("keypapers_files", ("good.txt", b"W2\n")),
        ("exclude", ("empty.ris", b"")),
    ]
    typed = {
        "from_year": "2020",
        "to_year": "2010",
        "indirect": "-5",
        "max_results": "many",
        "other_languages": "German",
        "name": HOSTILE,
    }
    page = checked(
        client, files, pasted="<?xml version='1.0'?><a/>", types=["review"], direction="cited", **typed
    )
    said = {
        "keypapers_files": "paper.pdf",
        "exclude": "empty.ris",
        "pasted": "This text",
        "to_year": "“From year” 2020 is after “To year” 2010",
        "indirect": "whole number",
        "max_results": "whole number",
        "other_languages": "german",
    }
    for field, words in said.items():
        assert words in refusal(page, field) and not NOT_THE_PAGES_TERMS.search(refusal(page, field))
    kept = {name: text_of(re.search(rf'name="{name}" value="([^"]*)"', page.text)[1]) for name in typed}
    assert kept == typed and "<img" not in page.text
    assert 'value="review" checked' in page.text and 'value="cited" checked' in page.text

    refused = re.findall(r'name="remove" value="(\w+)" checked', page.text)
    assert len(refused) == 2
    assert figure(press(client, page, "change", remove=refused), "found") == 1


def test_an_empty_form_leaves_no_review(client, reviews):
    page = checked(client, name="Mine")
    assert page.status_code == 422 and refusal(page, "keypapers_files") == checking.NO_KEYPAPERS
    assert 'value="Mine"' in page.text and reviews.store.ids() == []


def test_corrections_can_be_refused_or_undone_and_outlast_a_change_of_the_form(client):
    page = checked(client, pasted="10.1000/unknown\nW1\nW2")
    unknown, first, second = entries(page)
    for text in ("", "10.1000/also-unknown", "W5, W6"):
        refused = press(client, page, "correct", entry=unknown, action="correct", text=text)
        assert refusal(refused, f"entry-{unknown}") and f'value="{text}" autofocus' in refused.text
    press(client, page, "correct", entry=unknown, action="correct", text="W5")
    assert figure(press(client, page, "correct", entry=second, action="drop"), "found") == 2
    assert figure(press(client, page, "correct", entry=second, action="undo"), "expected") == 1 + 48 + 2
    assert figure(press(client, page, "correct", entry=first, action="drop"), "expected") == 1 + 2

    page = press(client, page, "change", pasted="W6\n10.1000/unknown\nW1\nW2", direction="cited")
    results = press(client, page, "search")
    assert titles(client, results) == {f"Reference number {number}" for number in (12, 13, 16, 17)}
    assert press(client, page, "change", pasted="W1").status_code == 409

    copy = press(client, results, "copy")
    assert copy.url != results.url and "10.1000/unknown" in copy.text
    assert figure(press(client, copy, "change", pasted="10.1000/unknown\nW1"), "expected") == 1


def test_an_identifier_of_another_work_is_shown_before_the_sound_ones(client):
    table = b"title,doi\nMOWING AND FRUIT SET,10.1000/w1\nBeekeeping and wild pollinators,10.1000/w2\n"
    page = checked(client, {"keypapers_files": ("included.csv", table)})
    assert re.findall(r'<section id="(\w+)"|<b>(Road|Mowing)', page.text) == [
        ("other_title", ""),
        ("", "Road"),
        ("identifier", ""),
        ("", "Mowing"),
    ]


def test_exports_of_real_records_are_those_of_a_search_with_every_column(real_mirror, tmp_path):
    keypapers = ["W3045921891", "W3046863325"]
    whole = sa.snowball(keypapers, snapshot=real_mirror, output=tmp_path / "whole", indirect=5)
    reviews = Reviews(ReviewStore(tmp_path / "reviews"), SearchSource.of(real_mirror, None), PAGE)
    with reviews.running():
        client = InProcess(Access.of("localhost").protect(reviews))
        page = searched(client, " ".join(keypapers), indirect="5")
        for format in ("ris", "csv", "bibtex", "graphml"):
            sa.export(whole, tmp_path / format, format)
            saved = client.get(page.url.join(f"export?format={format}&keypapers=on")).content
            assert saved == (tmp_path / format).read_bytes()


def test_every_export_is_a_download(client, reviews):
    assert {*ENDINGS, "html"} == {*WRITERS, "meta"}
    page = searched(client)
    assert set(re.findall(r'<option value="(\w+)"', page.text)) >= set(ENDINGS)
    saved = {}
    for format in ENDINGS:
        answer = client.get(page.url.join("export"), params={"format": format})
        assert answer.headers["content-disposition"].startswith("attachment"), text_of(answer.text)
        saved[format] = answer.content
    assert saved["ris"] == client.get(page.url.join("files/screening.ris")).content
    assert any(name.endswith(".csv") for name in zipfile.ZipFile(io.BytesIO(saved["meta"])).namelist())
    best = client.get(page.url.join("export?format=ris&direction=cited&top=2"))
    assert best.text.count("TI  - ") == 2 and "Citing study" not in best.text
    assert "whole number" in refusal(client.get(page.url.join("export?format=ris&top=ten")), "top")
    assert refusal(client.get(page.url.join("export?format=../x")), "format")
    assert not [path for path in reviews.store.scratch.rglob("*") if path.is_file()]


def test_a_misspelt_decision_is_refused_among_the_studies_but_not_among_the_screened(client):
    file = ("mine.csv", b"id,decision\nW20,exlcude\n")
    assert "row 2" in refusal(checked(client, {"keypapers_files": file}), "keypapers_files")
    assert "Start the search" in checked(client, {"exclude": file}, pasted="W1").text


def test_uploaded_decisions_join_those_of_the_page_and_start_one_next_iteration(client, reviews):
    def upload(content):
        return client.post(page.url.join("decisions"), files={"decisions": ("mine.csv", content)})

    page = searched(client)
    assert "no new decisions" in refusal(press(client, page, "continue"), "continue")
    said = refusal(upload(b"doi\n10.1000/w20\n"), "decisions")
    assert "mine.csv" in said and not NOT_THE_PAGES_TERMS.search(said)
    said = refusal(upload(b"id,decision\nW22,include\nW20,exlcude\n"), "decisions")
    assert "“exlcude” in row 3" in said and not NOT_THE_PAGES_TERMS.search(said)
    upload(b"id,decision\nW20,exclude\n")
    merged = text_of(
        upload(b"DOI;Decision\n10.1000/W20;Include\n10.1000/w21;EXCLUDE\n10.1000/w6;include\n").text
    )
    assert "2 decisions saved. 1 of them replaces the opposite decision. 1 record is not among" in merged
    saved = client.get(page.url.join("decisions.csv"))
    assert "2 decisions saved." in text_of(upload(saved.content).text)

    second, again = (press(client, page, "continue") for _ in range(2))
    assert second.url == again.url and titles(client, second) == {"Found only later, number 120"}
    assert "no new decisions" in refusal(press(client, second, "continue"), "continue")
    upload(b"id,decision\nW22,include\n")  # a second thought about the first iteration
    third = press(client, second, "continue")
    assert titles(client, third) == {"Found only later, number 122"}

    assert press(client, second, "delete").status_code == 409
    assert "Iteration 3" not in press(client, third, "delete").text
    assert "no reviews" in press(client, page, "delete").text
    (review,) = (path for path in reviews.store.deleted.iterdir() if "iteration" not in path.name)
    review.rename(reviews.store.folder / review.name)
    assert "Iteration 2" in client.get("/reviews").text


def test_a_search_whose_end_cannot_be_stored_says_so_and_can_go_on(client, reviews):
    save = reviews.store.save_iteration

    def full_at_the_end(key, record):
        if record.status == "done":
            raise OSError(28, "No space left on device")
        save(key, record)

    page = checked(client, pasted="W2")
    with patch.object(ReviewStore, "save_iteration", staticmethod(full_at_the_end)):
        assert "No space left" in press(client, page, "search").text
    assert "2 works to screen" in press(client, page, "search").text


def test_the_page_goes_on_through_an_update_of_its_mirror(tmp_path):
    root = mirror(tmp_path / "root", RECORDS)
    reviews = Reviews(ReviewStore(tmp_path / "reviews"), SearchSource.of(root, None), PAGE)
    with reviews.running():
        client = InProcess(Access.of("localhost").protect(reviews))
        page = checked(client, pasted="W2")
        write_dataset(root, {part(): [*RECORDS, study(99, HOSTILE, [2])]}, date="2026-05-01")
        assert sa.convert(root).ok
        assert "release 2026-02-01" in client.get("/").text
        first = press(client, page, "search")
        assert "2 works to screen" in first.text and "release 2026-02-01" in first.text
        assert sa.run_all(root).ok
        assert "release 2026-05-01" in client.get("/").text
        update = press(client, first, "continue", update="1")
        assert "1 work to screen" in update.text and "release 2026-05-01" in update.text
        screen = client.get(update.url.join("screen")).text
        assert "=1+1" in screen and "<img" not in screen + update.text
