"""A file at the source as a seekable file, of which only the parts that are read are fetched."""

import io
import tempfile
import threading
from bisect import bisect_right
from collections.abc import Iterable
from concurrent.futures import Future
from contextvars import copy_context
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from snapshot_assets.source.store import TAIL_BYTES, FileVersion, Store
from snapshot_assets.source.transfer import CONNECTIONS, read_from

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

Span = tuple[int, int]

REQUEST_BYTES = 8 << 20
"""Longer spans are cut, so that several connections share them."""


def coalesced(spans: Iterable[Span], gap: int) -> list[Span]:
    """The spans in order, with those joined that are at most `gap` bytes apart."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start - joined[-1][1] <= gap:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        elif start < end:
            joined.append((start, end))
    return joined


class _Request(NamedTuple):
    start: int
    end: int
    place: int
    """Where its bytes are in the spool."""
    arrived: Future[None]


class RangeFile(io.RawIOBase):
    """One version of a file: every request names it, and `MovedError` is raised once it has gone.

    What `fetch_ahead` is told of arrives in order, on several connections, in a nameless file in `scratch`.
    So memory does not grow with a row group, and a kill leaves nothing behind.
    """

    def __init__(self, store: Store, key: str, entry: FileVersion, scratch: Path) -> None:
        self._store, self._key, self._entry, self._scratch = store, key, entry, scratch
        self.size, self.fetched_bytes, self._position = entry.size, 0, 0
        self.failure: Exception | None = None
        """The first error of a read, which the library that called it may wrap in one of its own."""
        self._requests: list[_Request] = []
        self._spool: io.BufferedRandom | None = None
        self._spooling = threading.Lock()
        self._tail: bytes | None = None

    @property
    def name(self) -> str:
        return self._key

    def tail(self) -> bytes:
        """The last bytes, which identify the file and begin the reading of Parquet. They are fetched once."""
        if self._tail is None:
            self._tail = self._fetch_now(max(0, self.size - TAIL_BYTES), self.size)
        return self._tail

    def fetch_ahead(self, spans: Iterable[Span]) -> None:
        """Start on spans that ascend and do not overlap. Call it once."""
        place = 0
        for first, last in spans:
            for start in range(first, min(last, self.size - TAIL_BYTES), REQUEST_BYTES):
                end = min(start + REQUEST_BYTES, last, self.size - TAIL_BYTES)
                self._requests.append(_Request(start, end, place, Future()))
                place += end - start
        self._scratch.mkdir(parents=True, exist_ok=True)
        self._spool = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
        waiting = iter(self._requests)
        for _ in self._requests[:CONNECTIONS]:
            # Daemons, so that Ctrl-C does not wait for a silent server.
            threading.Thread(target=copy_context().run, args=(self._fetch, waiting), daemon=True).start()

    def _fetch(self, requests: Iterable[_Request]) -> None:
        assert self._spool
        for start, end, place, arrived in requests:
            try:
                if self.failure or self.closed:
                    raise self.failure or ValueError("the file is closed")
                for chunk in read_from(self._store, self._key, self._entry, start, end):
                    with self._spooling:
                        self._spool.seek(place)
                        place += self._spool.write(chunk)
                        self.fetched_bytes += len(chunk)
                arrived.set_result(None)
            except Exception as error:
                self.failure = self.failure or error
                arrived.set_exception(self.failure)

    def read(self, size: int | None = -1) -> bytes:
        end = self.size if size is None or size < 0 else min(self.size, self._position + size)
        parts = []
        try:
            while self._position < end:
                parts.append(self._read_part(self._position, end))
                self._position += len(parts[-1])
        except Exception as error:
            self.failure = self.failure or error
            raise
        return b"".join(parts)

    def _read_part(self, start: int, end: int) -> bytes:
        if start >= self.size - TAIL_BYTES:
            return self.tail()[start - self.size :][: end - start]
        number = bisect_right(self._requests, start, key=lambda request: request.start)
        if not (self._spool and number and start < (request := self._requests[number - 1]).end):
            return self._fetch_now(start, min(end, self.size - TAIL_BYTES))
        request.arrived.result()
        with self._spooling:
            self._spool.seek(request.place + start - request.start)
            return self._spool.read(min(end, request.end) - start)

    def _fetch_now(self, start: int, end: int) -> bytes:
        content = b"".join(read_from(self._store, self._key, self._entry, start, end))
        with self._spooling:
            self.fetched_bytes += len(content)
        return content

    def readinto(self, buffer: "WriteableBuffer") -> int:
        content = self.read(len(view := memoryview(buffer)))
        view[: len(content)] = content
        return len(content)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        super().close()
        if self._spool:
            with self._spooling:
                self._spool.close()


Raw = Path | RangeFile
"""A raw file here, or at the source."""


def size_of(raw: Raw) -> int:
    return raw.stat().st_size if isinstance(raw, Path) else raw.size
