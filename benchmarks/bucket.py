"""A folder as a public S3 bucket on loopback, which counts bytes and can be slowed.

It knows ListObjectsV2 and GetObject, with ranges and If-Match. The tests' server is too slow to time.
"""

import re
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

SENT_AT_ONCE = 1 << 18
PAGE_KEYS = 1000


class Bucket(ThreadingHTTPServer):
    """All connections share one link of `mbit` a second, and each answer waits `latency` seconds first."""

    request_queue_size = 256

    def __init__(self, folder, mbit, latency):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.mbit, self.latency = Path(folder), mbit, latency
        self.url = f"http://127.0.0.1:{self.server_port}/openalex"
        self.sent = self.requests = 0
        self._link, self._free_at = threading.Lock(), 0.0

    def carry(self, size):
        """Wait until so many bytes have crossed the link."""
        with self._link:
            self.sent += size
            seconds = size * 8e-6 / self.mbit if self.mbit else 0
            until = self._free_at = max(self._free_at, time.monotonic()) + seconds
        time.sleep(max(0, until - time.monotonic()))


@contextmanager
def serving(folder, mbit=None, latency=0.0):
    """`folder` holds `data/`."""
    with Bucket(folder, mbit, latency) as bucket:
        threading.Thread(target=bucket.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield bucket
        finally:
            bucket.shutdown()


def _etag(path):
    return f'"{path.stat().st_mtime_ns:x}-{path.stat().st_size}"'


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.requests += 1
        time.sleep(self.server.latency)
        url = urlsplit(self.path)
        key = unquote(url.path).removeprefix("/openalex").lstrip("/")
        with suppress(ConnectionError):
            if not key:
                self._list(dict(parse_qsl(url.query)))
            elif ".." in key or not (path := self.server.folder / key).is_file():
                self._xml(404, "<Error><Code>NoSuchKey</Code></Error>")
            elif self.headers.get("If-Match", _etag(path)) != _etag(path):
                self._xml(412, "<Error><Code>PreconditionFailed</Code></Error>")
            else:
                self._object(path)

    def _list(self, query):
        folder, prefix, found = self.server.folder, query.get("prefix", ""), {}
        for path in (folder / prefix).glob("*" if "delimiter" in query else "**/*"):
            key = path.relative_to(folder).as_posix()
            if path.is_file():
                facts = f"<Size>{path.stat().st_size}</Size><ETag>{_etag(path)}</ETag>"
                found[key] = f"<Contents><Key>{escape(key)}</Key>{facts}</Contents>"
            elif "delimiter" in query:
                found[key] = f"<CommonPrefixes><Prefix>{escape(key)}/</Prefix></CommonPrefixes>"
        keys = sorted(key for key in found if key > query.get("continuation-token", ""))
        page = "".join(found[key] for key in keys[:PAGE_KEYS])
        if is_cut := len(keys) > PAGE_KEYS:
            page += f"<NextContinuationToken>{escape(keys[PAGE_KEYS - 1])}</NextContinuationToken>"
        page += f"<IsTruncated>{str(is_cut).lower()}</IsTruncated>"
        self._xml(200, f"<ListBucketResult>{page}</ListBucketResult>")

    def _object(self, path):
        size, headers = path.stat().st_size, {"ETag": _etag(path)}
        start, end = 0, size
        if asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            start, end = int(asked[1]), min(size, int(asked[2] or size) + 1)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        self._head(206 if asked else 200, end - start, headers)
        with path.open("rb") as file:
            for at in range(start, end, SENT_AT_ONCE):
                self.server.carry(count := min(SENT_AT_ONCE, end - at))
                self.connection.sendfile(file, at, count)

    def _xml(self, status, text):
        self._head(status, len(body := text.encode()), {"Content-Type": "application/xml"})
        self.server.carry(len(body))
        self.wfile.write(body)

    def _head(self, status, length, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": length}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *arguments):
        pass
