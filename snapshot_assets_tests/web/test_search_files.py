import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from snapshot_assets.web.search_files import search_files
from snapshot_assets_tests.web.support import InProcess


@pytest.fixture
def client(tmp_path):
    search = tmp_path / "searches" / "first"
    (search / ".snowball").mkdir(parents=True)
    for name in ("report.html", "screening.ris", ".snowball/run.json", "../../private.txt"):
        (search / name).write_text(name)
    (search / "link.txt").symlink_to(tmp_path / "private.txt")
    app = Starlette(routes=[Mount("/searches", search_files(lambda name: search.parent / name))])
    return InProcess(app, "http://localhost:9999")


def test_the_report_is_shown_in_a_sandbox_and_other_files_are_saved(client):
    report, ris = client.get("/searches/first/report.html"), client.get("/searches/first/screening.ris")
    assert report.text == "report.html" and report.headers["content-security-policy"].startswith("sandbox")
    assert ris.headers["content-disposition"] == 'attachment; filename="screening.ris"'
    listing = client.get("/searches/first/").text
    assert "screening.ris" in listing and "link.txt" not in listing and "run.json" not in listing
    assert "/searches/_static/page.css" in listing and client.get("/searches/_static/page.css").is_success


@pytest.mark.parametrize(
    "path",
    [
        "first/link.txt",
        "first/.snowball/run.json",
        "first/..%2F..%2Fprivate.txt",
        "%2E%2E/private.txt",
        "a%00/",
    ],
)
def test_nothing_outside_the_search_is_served(client, path):
    assert client.get(f"/searches/{path}").status_code == 404


def test_a_foreign_host_is_refused(client):
    assert client.get("/searches/first/report.html", headers={"Host": "other.example"}).status_code == 400
