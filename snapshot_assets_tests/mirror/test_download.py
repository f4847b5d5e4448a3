import shutil
import socket
import threading
from types import SimpleNamespace

import botocore.session
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import snapshot_assets as sa
from snapshot_assets.core.text import human_bytes
from snapshot_assets.source import s3
from snapshot_assets_tests.mirror.releases import (
    GONE,
    KEPT,
    SHRUNK,
    answers,
    converted,
    edit_manifest,
    files_of,
    flip_bit,
    identity,
    raw,
    refusal,
    report,
    uncompress,
)
from snapshot_assets_tests.support import cli, free_port, part, work, write_dataset


def test_the_default_source_is_read_anonymously_and_no_credentials_are_looked_for(
    root, s3_server, a, monkeypatch
):
    bucket = s3_server.bucket("openalex")
    bucket.publish(a)
    monkeypatch.setenv("AWS_PROFILE", "no-such-profile")
    monkeypatch.setattr(botocore.session.Session, "get_credentials", lambda _: pytest.fail("looked"))
    shown = cli("download", "--root-dir", root).stdout
    assert shown.startswith(f"[download] source=s3://openalex at {s3_server.endpoint} files=5 size=")
    assert files_of(root / "snapshot") == files_of(a / "snapshot")
    assert [request for request in bucket.requests if "authorization" in request.headers] == []


def test_a_paid_copy_is_read_with_the_named_profile(root, bucket, a, tmp_path, monkeypatch):
    bucket.publish(a, prefix="full/2026-02-01/")
    (tmp_path / "aws-credentials").write_text(
        "[paid]\naws_access_key_id=PAID\naws_secret_access_key=hush-hush\n"
    )
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    source = ["--source", f"s3://{bucket.name}/full/2026-02-01/", "--endpoint-url", bucket.endpoint]
    assert "--aws-profile" in refusal("download", root, *source, "--aws-profile", "unknown")
    report("download", root, *source, "--aws-profile", "paid")
    assert files_of(root / "snapshot") == files_of(a / "snapshot")
    assert all("Credential=PAID/" in request.headers["authorization"] for request in bucket.requests)
    assert not any(b"hush-hush" in content for content in files_of(root).values())


def test_secrets_in_a_url_are_neither_shown_nor_stored(root, bucket, a):
    bucket.publish(a)
    url = bucket.url.replace("//", "//me:hush@") + "?token=hush"
    shown = cli("download", "--root-dir", root, "--source", url).output
    shown += refusal("download", root, "--source", url.replace("?", "-not?"))
    assert "There is no bucket" in shown
    assert "hush" not in shown
    assert not any(b"hush" in content for content in files_of(root).values())


@pytest.mark.parametrize("release", ["release-2023", "release-2026"])
def test_real_releases_arrive_byte_for_byte_with_their_logs(root, real_data, release):
    report("download", root, "--source", real_data / release / "snapshot")
    mirrored = {
        name: content
        for name, content in files_of(root / "snapshot").items()
        if not name.endswith("/manifest")
    }
    assert mirrored == files_of(real_data / release / "snapshot")
    assert report("verify_download", root, "--source", real_data / release / "snapshot")["files"] > 7


def test_parquet_is_fetched_on_request_and_the_root_then_stays_with_it(root, bucket, a):
    file = a / "snapshot/data/parquet/works/updated_date=2026-01-01/part_0000.parquet"
    file.parent.mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist([work(1, [2]), work(2, [1])]), file)
    meta = f'{{"content_length": {file.stat().st_size}, "record_count": 2}}'
    url = f"s3://openalex/{file.relative_to(a / 'snapshot').as_posix()}"
    (file.parents[1] / "manifest.json").write_text(f'{{"files": [{{"url": "{url}", "meta": {meta}}}]}}')
    bucket.publish(a)
    assert report("all", root, "--source", bucket.url, "--source-format", "parquet")["converted"] == 1
    assert report("all", root, "--source", bucket.url)["downloaded"] == 0
    assert "stays so" in refusal("download", root, "--source", bucket.url, "--source-format", "jsonl")
    assert (len(sa.Corpus(root).lookup(["W1", "W2"])), raw(root).exists()) == (2, False)
    flip_bit(root / file.relative_to(a), 20)
    assert report("verify_download", root, exit_code=1)["failed_files"] != []


@pytest.mark.parametrize("content", [{}, {"README.txt": b"hello"}, {"data/v3/works/2026/0.zst": b"x"}])
def test_an_empty_source_or_an_unknown_layout_is_an_error(root, bucket, tmp_path, content):
    (folder := tmp_path / "source").mkdir()
    for key, value in content.items():
        bucket.put(key, value)
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(value)
    for command in ("download", "all"):
        for source in (bucket.url, folder):
            assert "empty, or in an unknown layout" in refusal(command, root, "--source", source)
    assert "holds no OpenAlex release" in refusal("all", folder)
    assert not root.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--source", "ftp://example/data"], "is not a source"),
        (["--source", "s3://"], "names no bucket"),
        (["--source", "s3://not a bucket!"], "not the name of a bucket"),
        (["--source", "no/such/folder"], "is not a folder"),
        (["--endpoint-url", "localhost"], "must start with http"),
        (["--source", "A", "--dataset", "../wroks"], "It has: publishers, works"),
        (["--source", "A", "--source-format", "parquet"], "no dataset as parquet"),
    ],
)
def test_a_mistaken_argument_is_named(root, a, arguments, message):
    assert message in refusal("download", root, *(a if word == "A" else word for word in arguments))


@pytest.mark.parametrize(
    "path",
    [
        "../../../../../escaped.gz",
        "../../works/part_0000.gz",
        "/tmp/escaped.gz",
        "..\\..\\escaped.gz",
        "C:/escaped.gz",
        "a/./b.gz",
        "manifest.json",
        "deleted_ids.csv.gz",
        "x" * 300 + ".gz",
    ],
)
def test_a_manifest_cannot_name_anything_but_a_part_of_its_dataset(root, a, tmp_path, path):
    sa.download(root, source=a)
    edit_manifest(
        a, lambda manifest: manifest["files"][0].update(url=f"s3://openalex/data/jsonl/works/{path}")
    )
    before = files_of(tmp_path)
    assert "manifest.json lists" in refusal("download", root, "--source", a)
    assert {name for name, _ in files_of(tmp_path).items() ^ before.items()} == {
        "root/openalex-snapshot_metadata/source.json"
    }


@pytest.mark.parametrize(
    "text",
    [
        "<html>",
        "{}",
        '{"x":' + "[" * 100_000,
        '{"files": [{"url": "/works/a.gz", "meta": {"content_length": -1}}]}',
    ],
    ids=range(4),
)
def test_a_broken_manifest_is_named(root, a, text):
    raw(a, "manifest.json").write_text(text)
    assert "manifest.json is not a manifest" in refusal("download", root, "--source", a)


def test_a_manifest_s_urls_count_from_their_data_on(root, a):
    def elsewhere(manifest):
        for file in manifest["files"]:
            file["url"] = file["url"].replace("s3://openalex/", "s3://another-bucket/deep/")

    edit_manifest(a, elsewhere)
    assert report("download", root, "--source", a)["downloaded"] == 5


def test_a_file_that_is_cut_short_or_absent_at_the_source_fails_alone(root, bucket, a):
    raw(a, SHRUNK).write_bytes(raw(a, SHRUNK).read_bytes()[:-20])
    raw(a, GONE).unlink()
    bucket.publish(a)
    done = report("all", root, "--source", bucket.url, exit_code=1)
    assert (done["converted"], done["failed"], done["indexed"]) == (3, 2, ["publishers"])
    assert [problem.split(":")[0] for problem in done["problems"][:2]] == [f"works/{SHRUNK}", f"works/{GONE}"]


def test_a_download_that_will_not_fit_is_refused_with_the_numbers(root, a, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=500))
    message = refusal("download", root, "--source", a)
    assert f"needs about {human_bytes(sum(path.stat().st_size for path in a.rglob('*.gz')))}" in message
    assert "500 B is free" in message
    assert not (root / "snapshot").exists()


@pytest.fixture
def large(bucket, tmp_path):
    """One file of several chunks."""

    def publish(letter):
        folder = tmp_path / "large"
        write_dataset(folder, {KEPT: [b'{"id":"%s"}' % (letter * 3_500_000)]})
        uncompress(folder, KEPT)
        bucket.publish(folder)
        return raw(folder, KEPT).read_bytes()

    return publish


def drop_after(size):
    def alter(body):
        yield body[:size]
        if size < len(body):
            raise ConnectionAbortedError

    return alter


def starts(bucket):
    found = [request.headers.get("range") for request in bucket.requests if "/part_" in request.path]
    bucket.requests.clear()
    return [int(text[6:-1]) if text else 0 for text in found]


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(s3, "ATTEMPTS", 1)


def test_dropped_connections_are_resumed_where_they_stopped(root, bucket, large):
    content = large(b"a")
    bucket.fault = lambda request: drop_after(1 << 20) if "/part_" in request.path else None
    report("download", root, "--source", bucket.url)
    assert raw(root, KEPT).read_bytes() == content
    assert starts(bucket) == [0, 1 << 20, 2 << 20, 3 << 20]


@pytest.mark.parametrize("letter", [b"a", b"b"])
def test_the_next_run_resumes_a_large_file_only_if_it_is_still_the_same(root, bucket, large, letter):
    large(b"a")
    bucket.fault = lambda r: (
        drop_after(9 if "range" in r.headers else 2 << 20) if "/part_" in r.path else None
    )
    assert "again to resume" in refusal("download", root, "--source", bucket.url)
    assert not raw(root, KEPT).exists()
    bucket.fault, content = None, large(letter)
    starts(bucket)
    report("download", root, "--source", bucket.url)
    assert (starts(bucket)[0] >= 2 << 20) == (letter == b"a")
    assert files_of(raw(root, KEPT).parent) == {"part_0000.gz": content}
    report("verify_download", root, "--quick")


def test_a_server_that_is_down_or_silent_is_a_clear_error(root, monkeypatch):
    monkeypatch.setattr(s3, "SILENT_SECONDS", 0.2)
    assert "did not answer" in refusal("download", root, "--source", f"http://127.0.0.1:{free_port()}/bucket")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/bucket"
        assert "did not answer (ReadTimeoutError)" in refusal("download", root, "--source", url)


def test_once_the_source_is_down_the_other_files_are_not_tried(root, bucket, tmp_path):
    write_dataset(tmp_path / "many", {part(1, number): [work(number)] for number in range(40)})
    bucket.publish(tmp_path / "many")
    bucket.fault = lambda request: drop_after(1) if "/part_" in request.path else None
    done = report("download", root, "--source", bucket.url, "--workers", 1, exit_code=1)
    assert (done["failed"], done["missing"]) == (10, 40)


def test_two_downloads_into_one_root_fetch_each_file_once(root, bucket, a):
    bucket.publish(a)
    reports = []
    runs = [
        threading.Thread(target=lambda: reports.append(sa.download(root, source=bucket.url))) for _ in "12"
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        for run in runs:
            step(run)
    assert [done.problems for done in reports] == [(), ()]
    assert files_of(root / "snapshot") == files_of(a / "snapshot")


DAMAGE = {
    "flipped": flip_bit,
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-5]),
    "gone": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("path", [SHRUNK, "deleted_ids.csv"])
def test_verify_download_finds_damage_and_download_mends_only_that(root, bucket, a, fresh, damage, path):
    bucket.publish(a)
    sa.run_all(root, source=bucket.url)
    report("verify_download", root)
    others = (raw(root, KEPT), converted(root, KEPT), converted(root, SHRUNK))
    before = identity(*others)
    DAMAGE[damage](raw(root, path))
    (problem,) = report("verify_download", root, exit_code=1)["problems"]
    assert path in problem
    report("download", root, "--source", bucket.url)
    report("verify_download", root, "--source", bucket.url)
    assert files_of(root / "snapshot") == files_of(a / "snapshot")
    assert (identity(*others), answers(root)) == (before, fresh["a"])


def test_verify_download_checks_files_that_another_tool_fetched(a):
    flip_bit(raw(a, KEPT))
    edit_manifest(a, lambda manifest: manifest["files"][1]["meta"].update(record_count=3))
    damaged, miscounted = report("verify_download", a, "--quick", exit_code=1)["problems"]
    assert damaged.startswith(f"works/{KEPT}: it is cut short or damaged")
    assert miscounted == f"works/{SHRUNK}: it holds 2 records and the manifest lists 3"


def test_verify_download_notices_a_newer_release_at_the_source(root, a, b):
    sa.download(root, source=a)
    (problem,) = report("verify_download", root, "--source", b, exit_code=1)["problems"]
    assert "works differs" in problem


def test_the_folder_of_one_format_is_not_taken_for_the_old_layout(root, bucket, a):
    bucket.publish(a)
    for release in (f"{a}/snapshot/data", f"{bucket.url}/data"):
        assert "without its /jsonl" in refusal("download", root, "--source", f"{release}/jsonl/")
        assert not root.exists()
    report("download", root, "--source", release)
    assert files_of(root / "snapshot") == files_of(a / "snapshot")
