"""The check of the live services, against the stand-ins only."""

import json

import pytest

from snapshot_assets_tests.servers import s3_server  # noqa: F401
from snapshot_assets_tests.snowball.server import refusal
from snapshot_assets_tests.support import cli, part, work, write_dataset

FLAGS = {"is_retracted": False, "is_pulled": False, "is_xpac": False, "locations": []}
RECORDS = [work(1, **FLAGS), *(work(n, [1], **FLAGS) for n in range(1000, 1150))]


@pytest.fixture
def bucket(s3_server, tmp_path):  # noqa: F811
    write_dataset(tmp_path, {part(): RECORDS}, deleted=[7])
    bucket = s3_server.bucket()
    bucket.publish(tmp_path)
    bucket.put("data/parquet/works/manifest.json", b"{}")
    return bucket


def verdicts(api, bucket, exit_code):
    places = ["--endpoint", api.url, "--source", bucket.url, "--work", "W1"]
    report = json.loads(cli("check_services", *places, "--json", exit_code=exit_code).stdout)
    return [belief["verdict"] for belief in report["beliefs"]]


@pytest.mark.parametrize("key", ["", "a-key"])
def test_every_belief_holds_of_the_stand_ins_in_a_dozen_requests(api, bucket, monkeypatch, key):
    monkeypatch.setenv("OPENALEX_ENDPOINT_KEY", key)
    assert verdicts(api.serve(RECORDS), bucket, 0) == ["holds"] * 12
    assert len(api.requests) + len(bucket.requests) <= 12


def test_a_service_that_has_changed_fails_the_belief_and_leaves_the_rest_unchecked(api, bucket):
    api.serve(RECORDS).fault = lambda request, _: request.query.get("page") == "2" and refusal(401, "Key")
    bucket.put(f"data/jsonl/works/{part(2)}", b"not listed, and no gzip")
    bucket.put("data/jsonl/works/moved_ids.csv", b"")

    found = verdicts(api, bucket, 1)
    assert found[:8] == ["holds"] * 4 + ["fails"] + ["not checked"] * 3
    assert found[8:] == ["fails", "fails", "fails", "not checked"]
