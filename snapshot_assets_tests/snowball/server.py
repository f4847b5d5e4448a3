"""A local server that answers like the OpenAlex API, refuses what that refuses, and fails on request."""

import json
import re
import threading
import unicodedata
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

HANG, DROP, CUT = "hang", "drop", "cut"
PARAMETERS = {"filter", "per_page", "page", "cursor", "select", "corpus", "include_xpac", "token"}
NEWER_PARAMETERS = {"include_pulled", "include_parts"}


@dataclass
class Answer:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    url: str
    path: str
    query: dict
    authorization: str | None

    @property
    def filter(self):
        return self.query.get("filter", "")


def refusal(status, message, **headers):
    return Answer({"error": message}, status, {name.replace("_", "-"): str(v) for name, v in headers.items()})


class Api:
    """`fault(request, answer)` may return another answer, or HANG, DROP or CUT.

    A server that is `older` hides no pulled works or parts, and refuses the parameters that show them.
    """

    paged_results = 10_000

    def __init__(self, records=(), merged=None):
        self.serve(records, merged)
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.api = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def serve(self, records, merged=None):
        self.works = {record["id"].rpartition("/")[2]: record for record in records}
        self.merged = merged or {}
        self.fault, self.key, self.credits = None, None, 100_000
        self.older = False
        self.requests, self.answered = [], []
        self._by = {name: defaultdict(list) for name in ("cites", "doi", "any_doi", "pmid")}
        for name, record in self.works.items():
            ids = record.get("ids") or {}
            for url in record.get("referenced_works") or ():
                self._by["cites"][url.rpartition("/")[2].lower()].append(name)
            for kind, value in (
                ("doi", record.get("doi")),
                ("any_doi", record.get("doi")),
                ("any_doi", ids.get("doi")),
                *(("doi", place.get("doi")) for place in record.get("locations") or ()),
            ):
                if value:
                    self._by[kind][value.lower().removeprefix("https://doi.org/")].append(name)
            if ids.get("pmid"):
                self._by["pmid"][ids["pmid"].rpartition("/")[2]].append(name)
        return self

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            if len(request.url) + len(self.url) > 4094:
                return refusal(400, "Request Line is too large")
            if self.key and request.authorization != f"Bearer {self.key}":
                return refusal(401, f"Invalid key: {request.authorization}")
            answer = self._list(request) if request.path == "/works" else self._single(request.path)
            answer.headers["X-RateLimit-Remaining"] = str(self.credits)
            if self.fault and (faulty := self.fault(request, answer)):
                return faulty
            self.answered.append(request.url)
            return answer

    def _single(self, path):
        kind, _, value = path.removeprefix("/works/").partition(":")
        if kind in self.merged:
            return Answer("", 301, {"Location": f"/works/{self.merged[kind]}"})
        places = ("any_doi", "doi") if kind == "doi" else (kind,)
        names = (
            [name for place in places for name in self._by[place].get(value.lower(), ())] if value else [kind]
        )
        return (
            Answer(self.works[names[0]])
            if names and names[0] in self.works
            else Answer("<h1>Not Found</h1>", 404)
        )

    def _list(self, request):
        query = request.query
        kind, _, joined = query["filter"].partition(":")
        values, size, page = joined.split("|"), int(query.get("per_page", 25)), int(query.get("page", 1))
        cost = 10 if kind == "title.search" else 1
        if self.credits < cost:
            return refusal(429, "Insufficient budget", Retry_After=53578)
        if query.get("cursor", "*") != "*" and not request.authorization:
            return refusal(401, "Cursor paging needs an API key")
        if unknown := query.keys() - PARAMETERS - (set() if self.older else NEWER_PARAMETERS):
            return refusal(400, f"{min(unknown)} is not a valid parameter")
        clashes = ({"corpus", "include_xpac"}, {"page", "cursor"})
        if size > 100 or len(values) > 100 or any(pair <= query.keys() for pair in clashes):
            return refusal(400, "Beyond the limits")
        if page * size > self.paged_results:
            return refusal(400, "Maximum results size of 10,000 records is exceeded")
        by_id = kind in ("cites", "openalex")
        if re.search('[,"+]', joined) or (by_id and not all(re.fullmatch(r"W\d+", v) for v in values)):
            return refusal(400, "Malformed filter")
        names = sorted(n for n in self._matching(kind, values) if self._is_shown(n, kind, query))
        if cursor := query.get("cursor"):
            shown = [name for name in names if cursor == "*" or name > cursor][:size]
        else:
            shown = names[(page - 1) * size : page * size]
        self.credits -= cost
        meta = {"count": len(names), "next_cursor": shown[-1] if shown and cursor else None}
        results = [_as_listed(self.works[name]) for name in shown]
        if "select" in query:
            results = [{field: work.get(field) for field in query["select"].split(",")} for work in results]
        return Answer({"meta": meta, "results": results})

    def _matching(self, kind, values):
        if kind == "openalex":
            return {self.merged.get(value, value) for value in values} & self.works.keys()
        if kind == "title.search":
            wanted = _words(values[0])
            return {name for name, work in self.works.items() if wanted <= _words(work.get("title") or "")}
        return {name for value in values for name in self._by[kind].get(value.lower(), ())}

    def _is_shown(self, name, kind, query):
        work = self.works[name]
        if work.get("is_xpac") and query.get("corpus") != "all" and query.get("include_xpac") != "true":
            return False
        hidden = {"include_pulled": work.get("is_pulled"), "include_parts": work.get("parent_works")}
        asked_for = all(query.get(switch) == "true" for switch, applies in hidden.items() if applies)
        return asked_for or self.older or kind in ("openalex", "doi")


def _words(text):
    """As the search engine folds them: without case, accents or markup."""
    plain = unicodedata.normalize("NFKD", re.sub(r"<[^<>]*>", " ", text).lower())
    return set(re.findall(r"\w+", "".join(c for c in plain if not unicodedata.combining(c))))


def _as_listed(record):
    return {**record, "authorships": record["authorships"][:100]} if record.get("authorships") else record


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        parts = urlsplit(self.path)
        request = Request(
            self.path, unquote(parts.path), dict(parse_qsl(parts.query)), self.headers["Authorization"]
        )
        answer = self.server.api.answer(request)
        if answer == HANG:
            self.server.api.closing.wait(120)
        if answer == CUT:
            self.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n{"meta":')
        if answer in (HANG, DROP, CUT):
            self.close_connection = True
            return
        body = (answer.body if isinstance(answer.body, str) else json.dumps(answer.body)).encode()
        self.send_response(answer.status)
        for name, value in {**answer.headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
