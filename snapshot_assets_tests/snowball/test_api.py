"""The API source against a local server, and key routing against a mock transport."""

import json
import logging
import shlex
import subprocess
from collections import Counter
from datetime import UTC, datetime, timedelta

import httpx
import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError, LimitError, ServiceError
from snapshot_assets.snowball.api import client, pages, records
from snapshot_assets.snowball.api.client import Client
from snapshot_assets.snowball.api.pages import Pages, Query
from snapshot_assets_tests.snowball.server import CUT, DROP, HANG, Answer, refusal
from snapshot_assets_tests.snowball.worlds import outcome
from snapshot_assets_tests.support import PROGRAM, cli, free_port, wait_for, work

CROWD = [work(1, [2]), work(2), *(work(n, [1]) for n in range(1000, 1350))]
KEY = "s3cret-key"


def once(fault):
    """Spoil the first answer to each URL."""
    seen = Counter()

    def spoil(request, answer):
        seen[request.url] += 1
        return fault(answer) if seen[request.url] == 1 else None

    return spoil


def timed_out(answer):
    return Answer({"meta": {"count": 0, "next_cursor": None, "timed_out": True}, "results": []})


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(lambda _: refusal(429, "Too many requests", Retry_After=0), id="burst"),
        pytest.param(lambda _: refusal(503, "Busy"), id="503"),
        pytest.param(lambda _: Answer("<html>Gateway", 504), id="504"),
        pytest.param(lambda _: Answer("<html>Log in"), id="not JSON"),
        pytest.param(timed_out, id="timed out"),
        pytest.param(lambda _: DROP, id="dropped"),
        pytest.param(lambda _: CUT, id="cut short"),
        pytest.param(lambda _: HANG, id="silent"),
    ],
)
def test_a_passing_fault_changes_nothing_and_a_lasting_one_is_an_error(
    api, search, tmp_path, monkeypatch, fault
):
    monkeypatch.setattr(client, "RATE_WITHOUT_KEY", 1000)
    clean = outcome(search(output=tmp_path / "clean"))
    monkeypatch.setattr(client, "SILENCE", 0.2)

    api.fault = lambda _, answer: fault(answer)
    with pytest.raises(ServiceError, match=r"(?s)no whole answer.*stage 'nodes'.*resume=True"):
        search()
    assert not (tmp_path / "out").exists()
    api.fault = once(fault)
    assert outcome(search()) == clean


def test_chunks_keep_within_the_limits_and_do_not_depend_on_the_order_given(api, search, tmp_path):
    dois = [f"10.1000/{'<long>' * 9}{n}" for n in range(1, 251)]
    api.serve(
        [
            *(work(n, [n + 1], doi=f"https://doi.org/{doi}") for n, doi in enumerate(dois, 1)),
            work(999, range(1, 251)),
        ]
    )

    report = search(dois, workers=1)
    first, api.requests = api.requests, []
    assert (report.provenance.nodes, report.provenance.edges.core) == (251, 499)
    assert [r.filter.count("|") + 1 for r in first if "cites" in r.filter][:3] == [100, 100, 50]
    search(dois[::-1], workers=1, output=tmp_path / "reversed")
    assert api.requests == first

    for options, chunks in (({"workers": 5}, 10), ({"chunk_limit": 60}, 5)):
        api.requests = []
        assert outcome(search(dois, overwrite=True, **options)) == outcome(tmp_path / "reversed")
        assert len({r.filter for r in api.requests if "cites" in r.filter}) == chunks


def test_rows_that_a_live_update_skips_or_repeats_are_made_good(api, search):
    def skip(request, answer):
        if request.query.get("page") == "2":
            answer.body["results"][0] = answer.body["results"][1]
            return answer
        return None

    api.serve(CROWD).fault = skip
    with pytest.raises(ServiceError, match="counts 350 works for cites:W1, and gave only 349"):
        search()
    api.fault = None
    assert search(resume=True).provenance.nodes == 352


def test_a_cursor_that_leads_nowhere_ends(api, search, monkeypatch):
    monkeypatch.setenv("OPENALEX_ENDPOINT_KEY", KEY)
    monkeypatch.setattr(pages, "PAGED_RESULTS", 200)

    def circle(request, answer):
        answer.body["meta"]["next_cursor"] = "W1099"
        return answer

    api.serve(CROWD).fault = circle
    with pytest.raises(ServiceError, match="gave only 200"):
        search()


def test_a_spent_budget_stops_at_once_and_the_printed_command_finishes(api, tmp_path):
    api.serve(CROWD).credits = 3
    output = tmp_path / "my out"
    arguments = ["W1", "--endpoint", f"{api.url}/", "--output", output, "--no-review", "--type", "a,b"]
    arguments += ["--exclude", "W1000"]
    stopped = cli("snowball", *arguments, "--duckdb-config", "threads=1", exit_code=1).output

    reset = datetime.now(UTC) + timedelta(seconds=53578)
    assert any(
        f"{reset - timedelta(minutes=late):%Y-%m-%d %H:%M} UTC, in 14 h 52 min" in stopped for late in (0, 1)
    )
    assert "pages fetched so far are kept" in stopped
    assert len(api.requests) == 4
    api.credits = 100
    cli(*shlex.split(next(line for line in stopped.splitlines() if "snapshot-assets snowball" in line))[1:])
    assert len(outcome(output)[0]) == 352
    assert len(api.answered) == len(set(api.answered)) + 1, "only the refused page is asked for again"


def test_a_mistyped_key_on_resuming_costs_no_page(api, search, monkeypatch):
    api.serve(CROWD).credits = 3
    with pytest.raises(ServiceError, match="budget"):
        search()
    api.credits = 4
    monkeypatch.setenv("OPENALEX_ENDPOINT_KEY", "\u201ckey\u201d")
    with pytest.raises(InputError, match="Copy the key again"):
        search(resume=True)
    monkeypatch.setenv("OPENALEX_ENDPOINT_KEY", "key")
    assert search(resume=True).provenance.nodes == 352


def test_a_plan_upgrade_is_never_retried(api, search):
    api.fault = lambda *_: refusal(429, "Plan upgrade required", Retry_After=1)
    with pytest.raises(ServiceError, match="needs a paid plan"):
        search()
    assert len(api.requests) == 1


def test_a_killed_run_resumes_without_asking_for_a_finished_page_again(api, search, tmp_path):
    api.serve(CROWD).fault = lambda request, _: HANG if request.query.get("page") == "3" else None
    command = [
        *PROGRAM,
        "snowball",
        "W1",
        "--endpoint",
        api.url,
        "--output",
        tmp_path / "out",
        "--workers",
        "3",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: len(api.requests) == 4)
        with pytest.raises(InputError, match="Another search is writing"):
            search()
        process.kill()
    api.fault = None

    with pytest.raises(InputError, match="holds no finished snowball"):
        sa.read_snowball(tmp_path / "out")
    for resume in (True, False):
        with pytest.raises(InputError, match=r"differs in: direction \(was 'both', now 'cited'\)"):
            search(direction="cited", resume=resume)
    assert search(resume=True, workers=1, chunk_limit=7).provenance.nodes == 352
    assert len(api.answered) == len(set(api.answered)) == 6


def test_credits_are_stated_before_they_are_spent(api, search, caplog):
    api.serve([work(1, [2], cited_by_count=350), *CROWD[1:]])
    stated_at = []
    api.fault = lambda request, _: stated_at.append((request.filter, caplog.messages[-1]))
    with caplog.at_level(logging.INFO, "snapshot_assets"):
        search()

    assert stated_at[0] == ("openalex:W1", "Finding the keypapers by ID needs about 1 API credit.")
    assert stated_at[1] == ("cites:W1", "Round 1 needs about 6 API credits. Left today: 99,999.")
    assert api.credits == 99_999 - 5


def test_a_large_round_is_refused_after_its_first_page(api, search):
    api.serve(CROWD)
    with pytest.raises(LimitError, match="Round 1 would add about 351 works"):
        search(max_nodes=200)
    assert [request.filter for request in api.requests] == ["openalex:W1", "cites:W1"]
    assert search(max_nodes=200, max_results=100).provenance.nodes == 2


def test_cut_author_lists_are_completed(api, search):
    authors = [{"author": {"display_name": f"Author {n}"}} for n in range(150)]
    api.serve([work(1, [2, 3]), work(2, authorships=authors), work(3, authorships=authors)])
    api.fault = lambda request, _: Answer("", 404) if request.path == "/works/W3" else None
    report = search()

    assert [len(listed or ()) for listed in sa.read_snowball(report).nodes["authorships"].to_pylist()] == [
        0,
        150,
        100,
    ]
    assert "Only the first 100 authors could be had for W3." in report.warnings


def test_a_redirected_keypaper_resolves_to_its_survivor(api, search):
    api.serve([work(1), work(2, [1])], merged={"W9": "W1"})
    assert outcome(search("W9"))[1] == {(2, 1): "core"}


@pytest.mark.parametrize("compiled_from", [0, records.WORTH_COMPILING])
def test_spaced_json_and_lone_surrogates_are_read(api, search, monkeypatch, compiled_from):
    monkeypatch.setattr(records, "WORTH_COMPILING", compiled_from)
    api.serve([work(1, title="a \ud83d b", novelty=1)]).fault = lambda _, answer: Answer(
        json.dumps(answer.body, indent=1)
    )
    node = sa.read_snowball(search()).nodes.to_pylist()[0]
    assert (node["title"], json.loads(node["_extra"])) == ("a \ufffd b", {"/novelty": 1})


def test_intermediates_are_kept_only_on_request(search, tmp_path):
    output = search(keep_intermediates=True).output
    assert len(list(output.glob("intermediates/pages/*.json.gz"))) == 4
    assert (output / "intermediates/walk.parquet").exists()
    search(overwrite=True)
    assert not list(output.rglob("*.gz"))
    assert not (output / "intermediates").exists()


def test_a_wrong_address_is_named(api, search):
    with pytest.raises(ServiceError, match=r"http://127\.0\.0\.1:\d+ gave no whole answer"):
        search(endpoint=f"http://127.0.0.1:{free_port()}")
    with pytest.raises(ServiceError, match="has no /works"):
        search(endpoint=f"{api.url}/v2")


def test_no_secret_reaches_a_message_a_log_or_a_file(api, search, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("OPENALEX_ENDPOINT_KEY", KEY)
    monkeypatch.setenv("OPENALEX_API_KEY", "s3cret-public")
    endpoint = api.url.replace("//", "//me:s3cret-word@") + "?token=s3cret-token"
    said = []
    with caplog.at_level(logging.INFO):
        for status in (401, 403, 503):
            api.fault = lambda request, _, status=status: refusal(
                status, f"{request.authorization} {request.url}"
            )
            with pytest.raises(ServiceError) as failure:
                search(endpoint=endpoint)
            said.append(str(failure.value))
        api.fault, api.key = None, KEY
        report = search(endpoint=endpoint, keep_intermediates=True, review=True)

    assert "refused the key in OPENALEX_ENDPOINT_KEY" in said[0]
    assert {request.query["token"] for request in api.requests} == {"s3cret-token"}
    assert report.provenance.endpoint == api.url
    assert "s3cret" not in f"{said} {caplog.text} {report}"
    assert not [
        path for path in report.output.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()
    ]


@pytest.mark.parametrize(
    ("endpoint", "key", "corpus"),
    [
        ("https://api.openalex.org", "public", "corpus"),
        ("https://API.openalex.org:443/", "public", "corpus"),
        ("http://api.openalex.org", "other", "include_xpac"),
        ("https://api.openalex.org:8443", "other", "include_xpac"),
        ("https://api.openalex.org.example.org", "other", "include_xpac"),
        ("https://api.openalex.org@example.org", "other", "include_xpac"),
    ],
)
def test_each_key_goes_only_to_its_own_endpoint(tmp_path, monkeypatch, endpoint, key, corpus):
    monkeypatch.setenv("OPENALEX_API_KEY", "public\n")
    monkeypatch.setenv("OPENALEX_ENDPOINT_KEY", "other")
    sent = []

    def answer(request):
        sent.append(request)
        if len(sent) == 1:
            return httpx.Response(302, headers={"Location": "https://elsewhere.example/works"})
        return httpx.Response(200, json={"meta": {"count": 7}, "results": []})

    with Client(endpoint, httpx.MockTransport(answer)) as mocked:
        assert Pages(mocked, tmp_path, "all", 1).counts(Query("cites", ("W1",))) == [7]
    assert [request.headers.get("Authorization") for request in sent] == [f"Bearer {key}", None]
    assert (sent[0].url.path, {"corpus", "include_xpac"} & set(sent[0].url.params)) == ("/works", {corpus})


def test_requests_to_openalex_keep_to_its_rate_and_wait_as_told(monkeypatch):
    clock, starts = [0.0], []
    monkeypatch.setattr(client.time, "monotonic", lambda: clock[0])

    def answer(_):
        starts.append(clock[0])
        return httpx.Response(429, headers={"Retry-After": "7"}) if len(starts) == 15 else httpx.Response(200)

    with Client("https://api.openalex.org", httpx.MockTransport(answer)) as mocked:
        monkeypatch.setattr(
            mocked.stopped, "wait", lambda seconds: clock.__setitem__(0, clock[0] + seconds + 1e-9)
        )
        for _ in range(20):
            mocked.get("/works", {}, bool)
    assert all(later - earlier > 1 for earlier, later in zip(starts, starts[10:], strict=False))
    assert starts[15] - starts[14] == pytest.approx(7)


@pytest.mark.parametrize("status", [400, 403])
def test_a_refused_list_of_ids_or_dois_is_looked_up_singly(api, search, tmp_path, status):
    api.serve([work(1, [3, 404]), work(2, [4], doi="https://doi.org/10.1/b"), work(3), work(4), work(5, [1])])
    clean = outcome(search(["W1", "10.1/b"], output=tmp_path / "clean"))

    api.fault = lambda request, _: request.filter.startswith(("openalex:", "doi:")) and refusal(status, "No")
    report = search(["W1", "10.1/b"])
    assert outcome(report) == clean
    assert "only one of the works that share a DOI" in report.warnings[0]

    api.fault = lambda request, _: request.filter and refusal(status, "No")
    with pytest.raises(ServiceError, match=f"status {status}"):
        search(output=tmp_path / "no citers")
