import shutil

import pytest

import snapshot_assets as sa
from snapshot_assets_tests.review.samples import RECORDS
from snapshot_assets_tests.snowball.worlds import mirror


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """An indexed root of the sample records. Do not change it."""
    return mirror(tmp_path_factory.mktemp("library") / "root", RECORDS)


@pytest.fixture(scope="session")
def searched(library, tmp_path_factory):
    """A search from W1 and W2 that leaves out W9 by its year and W10 as screened. Do not change it."""
    folder = tmp_path_factory.mktemp("searched")
    (folder / "screened.txt").write_text("W10\n")
    entries = ["W1", "10.1000/w2", "10.1000/unknown", "=<b>?</b>"]
    sa.snowball(
        entries, snapshot=library, output=folder / "search", from_year=2000, exclude=[folder / "screened.txt"]
    )
    return folder / "search"


@pytest.fixture(scope="session")
def real_search(real_mirror, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real-search") / "search"
    sa.snowball(["W3045921891", "W3046863325"], snapshot=real_mirror, output=folder)
    return folder


@pytest.fixture
def opened(page, tmp_path):
    """Opens a lone copy of a report. A console error or a request for anything else fails the test."""
    copy, faults = tmp_path / "lone" / "report.html", []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url != copy.as_uri() and faults.append(request.url))

    def open_report(path):
        copy.parent.mkdir(exist_ok=True)
        page.goto(shutil.copy(path, copy).as_uri())
        page.wait_for_selector("#graph[data-ready]")
        return page

    yield open_report
    assert faults == []
