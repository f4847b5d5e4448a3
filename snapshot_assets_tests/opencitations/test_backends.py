import base64
import gzip
import re
import shlex
import traceback
from urllib.parse import urlsplit

import pytest
import redis

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError, ServiceError
from snapshot_assets_tests.opencitations.faults import http, relay
from snapshot_assets_tests.opencitations.servers import load_redis, oxigraph, quads, redis_server, virtuoso
from snapshot_assets_tests.opencitations.tables import read_rows, row, write_files, written
from snapshot_assets_tests.support import CHECKOUT, cli, free_port

AWKWARD = ['doi:10.1/a"b', "doi:10.1/a\\", "doi:10.1/<a>#{b}'", "doi:10.1/doi:10.2/é€", "url:" + "é" * 1500]
NEVER_STORED = ["no-colon", 'doi:10.1/x"}', "a>b:c", "pmid:10.1/a\\", "doi:10.1/\\u0022", "omid:br/0601"]
ROWS = [row(f"doi:10.1/{number}") for number in range(200)]
STORED = [one["id"] for one in ROWS[::2]]
NOTHING = '{"results": {"bindings": []}}'
TOKEN = "hunter2"


@pytest.fixture
def source(tmp_path):
    return write_files(tmp_path / "in", a=ROWS)


@pytest.fixture(scope="module")
def sparql_port(tmp_path_factory):
    with oxigraph(tmp_path_factory.mktemp("oxigraph"), quads(STORED)) as endpoint:
        yield urlsplit(endpoint).port


@pytest.fixture
def backends(redis_port, sparql_port):
    """For each kind: its port, what marks a look-up, and the options that reach it through another port."""
    load_redis(redis_port, STORED)
    return {
        "redis": (redis_port, b"EXISTS", lambda port: {"redis_port": port, "redis_host": "127.0.0.1"}),
        "sparql": (sparql_port, b"VALUES", lambda port: {"sparql_endpoint": secret_url(port)}),
    }


def secret_url(port):
    return f"http://me:{TOKEN}@127.0.0.1:{port}/query?access-token={TOKEN}"


@pytest.mark.parametrize("server", ["redis", "oxigraph", "virtuoso"])
def test_every_backend_gives_the_same_rows(tmp_path, real_data, redis_port, server):
    statements = gzip.decompress((real_data / "meta-identifiers.nq.gz").read_bytes()).decode()
    values = dict(re.findall(r'(?m)^(\S+) \S+hasLiteralValue> "(.*)" ', statements))
    schemes = re.findall(r"(?m)^(\S+) \S+usesIdentifierScheme> <\S+/(\w+)> ", statements)
    real = [f"{scheme}:{values[subject]}" for subject, scheme in schemes]
    assert len(real) == 1061
    new = read_rows(real_data / "meta-csv/1.csv") + [row(id) for id in NEVER_STORED]
    new += [row(f"{real[0]} pmid:1"), row("")]
    known = [row(id.upper()) for id in real] + [row(id) for id in AWKWARD]
    source = write_files(tmp_path / "in", a=known[::2], b=new, c=known[1::2])

    if server == "redis":
        load_redis(redis_port, real + AWKWARD)
        report = sa.preprocess(source, tmp_path / "out", redis_port=redis_port)
    else:
        # The real literals are plain and ours are typed. Virtuoso also cuts every answer at 25 rows.
        statements += quads(AWKWARD)
        serving = (
            virtuoso(tmp_path, statements, 25) if server == "virtuoso" else oxigraph(tmp_path, statements)
        )
        with serving as endpoint:
            report = sa.preprocess(source, tmp_path / "out", sparql_endpoint=endpoint, redis_port=redis_port)
    assert written(tmp_path / "out") == new
    assert report.existing_rows == len(known)


def test_an_empty_backend_is_an_error(tmp_path, source, redis_port):
    with oxigraph(tmp_path, "") as endpoint:
        for flags in (["--sparql-endpoint", endpoint], ["--redis-port", redis_port, "--redis-db", 9]):
            assert (
                "holds no identifiers"
                in cli("preprocess", source, tmp_path / "out", *flags, exit_code=1).output
            )
    assert not (tmp_path / "out").exists()


def test_a_database_that_is_emptied_during_the_run_is_an_error(tmp_path, source, redis_port):
    load_redis(redis_port, STORED)
    with (
        relay(redis_port, lambda request: load_redis(redis_port, []) if b"EXISTS" in request else None) as (
            port,
            _,
        ),
        pytest.raises(ServiceError, match="emptied"),
    ):
        sa.preprocess(source, tmp_path / "out", redis_port=port)


@pytest.mark.parametrize(
    ("kind", "fault", "message"),
    [
        ("redis", "hang", "timed out"),
        ("redis", "drop", "closed the connection"),
        ("redis", "cut", "closed the connection"),
        ("redis", b":1\r\n-LOADING the data\r\n", "LOADING the data"),
        ("redis", http(400), "it answered"),
        ("sparql", "hang", "timed out"),
        ("sparql", "drop", "failed 5 times"),
        ("sparql", "cut", "failed 5 times"),
        ("sparql", http(500, TOKEN), "HTTP 500"),
        ("sparql", http(400, TOKEN), "answered HTTP 400"),
        ("sparql", http(403, TOKEN), "Check the access token"),
        ("sparql", http(200, f"<html>{TOKEN}</html>"), "not SPARQL results"),
        ("sparql", http(200, '{"status": "ERROR"}'), "not SPARQL results"),
        ("sparql", http(200, NOTHING, "X-SQL-State: S1TAT"), "only a part"),
        ("sparql", http(200, NOTHING, "X-SPARQL-MaxRows: 0"), "cuts its answers short"),
    ],
    ids=lambda value: "answer" if isinstance(value, bytes) else value,
)
def test_an_unanswered_identifier_never_counts_as_new(tmp_path, source, backends, kind, fault, message):
    server, mark, options = backends[kind]
    with (
        relay(server, lambda request: fault if mark in request else None) as (port, _),
        pytest.raises(ServiceError, match=message) as error,
    ):
        sa.preprocess(source, tmp_path / "out", timeout=1 if fault == "hang" else 30, **options(port))
    assert TOKEN not in "".join(traceback.format_exception(error.value))
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize("kind", ["redis", "sparql"])
def test_a_backend_that_is_down_fails_the_run(tmp_path, source, backends, kind):
    with pytest.raises(ServiceError, match="refused"):
        sa.preprocess(source, tmp_path / "out", **backends[kind][2](free_port()))


@pytest.mark.parametrize("kind", ["redis", "sparql"])
def test_passing_faults_do_not_change_the_result(tmp_path, source, backends, kind):
    server, mark, options = backends[kind]
    faults = iter(["cut", "drop", http(503) if kind == "sparql" else b"-BUSY\r\n"])
    with relay(server, lambda request: next(faults, None) if mark in request else None) as (port, _):
        sa.preprocess(source, tmp_path / "out", **options(port))
    assert next(faults, None) is None
    assert written(tmp_path / "out") == ROWS[1::2]


def test_the_token_goes_with_every_request_and_nowhere_else(tmp_path, source, sparql_port):
    write_files(source, b=[one | {"title": "Again"} for one in ROWS])
    with relay(sparql_port) as (port, requests):
        shown = cli(
            "preprocess", source, tmp_path / "out", "--sparql-endpoint", secret_url(port), "--json"
        ).output
    assert f"127.0.0.1:{port}/query" in shown
    assert all(f"access-token={TOKEN}".encode() in request.partition(b"\r\n")[0] for request in requests)
    assert all(base64.b64encode(f"me:{TOKEN}".encode()) in request for request in requests)
    assert b"".join(requests).count(b"%2210.1/7%22") == 2, "once as each kind of literal"
    assert TOKEN not in shown + "".join(path.read_text() for path in tmp_path.rglob("*.*") if path.is_file())


@pytest.mark.parametrize(
    "url", [f"127.0.0.1?access-token={TOKEN}", f"http://127.0.0.1:x/?access-token={TOKEN}"]
)
def test_a_malformed_endpoint_is_not_repeated(tmp_path, source, url):
    with pytest.raises(InputError, match="must be a URL") as error:
        sa.preprocess(source, tmp_path / "out", sparql_endpoint=url)
    assert TOKEN not in str(error.value)


def test_the_redis_password_comes_from_the_environment(tmp_path, source, monkeypatch):
    with redis_server(tmp_path) as port:
        load_redis(port, STORED)
        with redis.Redis(port=port) as client:
            client.config_set("requirepass", TOKEN)
        command = ["preprocess", source, tmp_path / "out", "--redis-port", port]
        assert "Check SNAPSHOT_ASSETS_REDIS_PASSWORD" in cli(*command, exit_code=1).output
        monkeypatch.setenv("SNAPSHOT_ASSETS_REDIS_PASSWORD", f"not {TOKEN}")
        assert "refused the login" in cli(*command, exit_code=1).output
        monkeypatch.setenv("SNAPSHOT_ASSETS_REDIS_PASSWORD", TOKEN)
        assert "out of range" in cli(*command, "--redis-db", 99, exit_code=1).output
        assert TOKEN not in cli(*command, "--json").output
    assert written(tmp_path / "out") == ROWS[1::2]


def test_the_commands_in_the_docs_work(tmp_path, redis_port, sparql_port, monkeypatch):
    load_redis(redis_port, STORED)
    monkeypatch.chdir(write_files(tmp_path / "input", a=ROWS).parent)
    page = (CHECKOUT / "docs/opencitations.md").read_text(encoding="utf-8")
    page = page.replace("6379", str(redis_port)).replace("localhost:8805", f"127.0.0.1:{sparql_port}/query")
    for line in re.findall("(?m)^snapshot-assets (preprocess input/ .*)", page):
        cli(*shlex.split(line))
    assert written(tmp_path / "output") == read_rows(tmp_path / "new.csv") == ROWS[1::2]
