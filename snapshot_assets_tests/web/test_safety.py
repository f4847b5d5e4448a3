import asyncio

import httpx
import pytest

from snapshot_assets.core.errors import InputError
from snapshot_assets.web import forms, sign_in
from snapshot_assets.web.server import PASSWORD_VARIABLE, Access
from snapshot_assets_tests.web.support import InProcess, checked, press, refusal, searched


@pytest.mark.parametrize(
    ("host", "status"),
    {
        "localhost:1234": 200,
        "127.0.0.1": 200,
        "[::1]:8000": 200,
        "other.example": 400,
        "localhost.other.example": 400,
        "other.example@localhost": 400,
        "192.0.2.7:8000": 400,
        "[": 400,
    }.items(),
)
def test_only_loopback_names_are_answered(client, host, status):
    assert client.get("/reviews", headers={"Host": host}).status_code == status


def test_a_post_from_another_site_does_nothing(client, reviews):
    for foreign in (
        {"Origin": "https://other.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Referer": "https://other.example/localhost:8000"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": "http://localhost:8000"},
    ):
        assert client.post("/", data={"pasted": "W1"}, headers=foreign).status_code == 403
    assert reviews.store.ids() == []
    assert client.post("/", data={"pasted": "W1"}, headers={"Origin": "http://localhost:8000"}).is_success


@pytest.mark.parametrize(
    ("host", "names"), [("0.0.0.0", []), ("::", []), ("", []), ("192.0.2.7", []), ("::1", ["search.example"])]
)
def test_any_way_in_for_other_computers_needs_a_password(host, names, monkeypatch):
    """Nothing listens here: the rule is applied before any socket is made."""
    monkeypatch.setenv(PASSWORD_VARIABLE, " ")
    with pytest.raises(InputError, match=PASSWORD_VARIABLE):
        Access.of(host, names)


def test_the_password_guards_every_page_and_a_new_one_signs_everybody_out(reviews, client, monkeypatch):
    def protected(password):
        monkeypatch.setenv(PASSWORD_VARIABLE, password)
        return InProcess(Access.of("0.0.0.0", ["Search.Example"]).protect(reviews), "https://search.example")

    monkeypatch.setattr(sign_in, "SECONDS_AFTER_A_WRONG_PASSWORD", 0)
    here, visitor = searched(client).url.path, protected("first")
    for path in ("/", "/reviews", here, f"{here}files/screening.ris", f"{here}progress"):
        assert visitor.get(path).status_code == 401
    assert visitor.post(f"{here}delete").status_code == 401
    assert "not the password" in refusal(visitor.post("/sign-in", data={"password": "wrong"}), "password")
    answer = visitor.post("/sign-in", data={"password": "first", "then": "//other.example"})
    assert answer.url == "https://search.example/"
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(answer.history[0].headers["set-cookie"].split("; "))
    assert visitor.get(here, headers={"Host": "192.0.2.7"}).is_success
    assert visitor.get(here, headers={"Host": "other.example"}).status_code == 400
    for password, status in (("first", 200), ("second", 401)):
        (restarted := protected(password)).cookies = visitor.cookies
        assert restarted.get(here).status_code == status


def test_a_visitor_names_no_file_and_no_source(client, reviews, tmp_path):
    (private := tmp_path / "private.txt").write_text("W2\n")
    fields = dict.fromkeys(("keypapers_files", "exclude", "output", "snapshot", "endpoint"), str(private))
    files = {"keypapers_files": ("../../../../escaped.txt", b"W1\n")}
    page = checked(client, files, pasted=f"{private}\nW5", name="../..", **fields)
    assert "Road traffic" not in page.text
    page = press(client, page, "search")
    assert "from 2 studies" in page.text and str(reviews.store.folder.name) not in page.text
    assert set(tmp_path.iterdir()) == {private, reviews.store.folder}
    for path in (
        "files/..%2Fiteration.json",
        "files/snowball_meta.parquet",
        "../../..%2F/1/",
        "../9" + "9" * 400 + "/",
    ):
        assert client.get(page.url.join(path)).status_code == 404


def test_a_file_past_the_limit_is_refused_beside_its_field_and_the_rest_is_kept(client, reviews, monkeypatch):
    monkeypatch.setattr(forms, "LARGEST_FILE", 1000)
    files = [("keypapers_files", ("huge.ris", b"x" * 1001)), ("keypapers_files", ("fine.txt", b"W1\n"))]
    page = checked(client, files, name="Kept")
    assert refusal(page, "keypapers_files").startswith("huge.ris is larger than the limit")
    assert 'value="Kept"' in page.text and "<b>fine.txt</b> is kept" in page.text
    assert not list(reviews.store.folder.rglob("huge.ris"))


def test_an_endless_upload_is_cut_off_and_never_stored_past_the_limit(reviews, monkeypatch):
    monkeypatch.setattr(forms, "LARGEST_FILE", 100_000)
    monkeypatch.setattr(forms, "LARGEST_FORM", 1_000_000)
    on_disk = []

    async def endless():
        yield b'--b\r\nContent-Disposition: form-data; name="exclude"; filename="a.ris"\r\n\r\n'
        while True:
            yield b"x" * 50_000
            on_disk.append(sum(path.stat().st_size for path in reviews.store.folder.rglob("a.ris")))

    async def send():
        transport = httpx.ASGITransport(Access.of("localhost").protect(reviews))
        headers = {"Content-Type": "multipart/form-data; boundary=b"}
        return await httpx.AsyncClient(transport=transport).post(
            "http://localhost/", content=endless(), headers=headers
        )

    assert asyncio.run(send()).status_code == 413
    assert len(on_disk) < 21 and max(on_disk) == 100_000 and not list(reviews.store.scratch.iterdir())


def test_a_form_that_is_cut_short_starts_nothing(client, reviews):
    body = b'--b\r\nContent-Disposition: form-data; name="keypapers_files"; filename="a.txt"\r\n\r\nW1\nW2'
    answer = client.post("/", content=body, headers={"Content-Type": "multipart/form-data; boundary=b"})
    assert answer.status_code == 400 and reviews.store.ids() == []
