"""Answers of the API. Each is saved as it arrives, so that none is ever paid for twice."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import msgspec
import xxhash
from isal import isal_zlib

from snapshot_assets.convert.coerce_json import replace_surrogates
from snapshot_assets.core.errors import ServiceError, SnapshotError
from snapshot_assets.core.files import atomic_file
from snapshot_assets.core.identifiers import work_number
from snapshot_assets.core.progress import phase
from snapshot_assets.core.threads import in_threads
from snapshot_assets.snowball.api.client import Client, PartialAnswerError
from snapshot_assets.snowball.options import CorpusName

T = TypeVar("T")
R = TypeVar("R")

PAGE_SIZE = 100
DEFAULT_WORKERS = 4
PASSES = 3
LONGEST_URL = 4094
CURSOR_ROOM = 400
_GZIP = 31


class Work(msgspec.Struct):
    """The fields that a walk needs. They are taken as they come: the converter judges their types."""

    id: str
    doi: Any = None
    ids: Any = None
    publication_year: Any = None
    type: Any = None
    language: Any = None
    is_retracted: Any = None
    is_xpac: Any = None
    cited_by_count: Any = None
    referenced_works: Any = None

    def references(self) -> list[int]:
        listed = self.referenced_works if isinstance(self.referenced_works, list) else []
        numbers = (work_number(text) for text in listed if isinstance(text, str))
        return [number for number in numbers if number is not None]


class _Meta(msgspec.Struct):
    count: int
    next_cursor: str | None = None
    timed_out: bool | None = None


class _List(msgspec.Struct):
    meta: _Meta
    results: list[msgspec.Raw]


class Page(NamedTuple):
    name: str
    """Its file. A single look-up is saved as a list of one work, or of none."""
    meta: _Meta
    records: list[msgspec.Raw]

    def works(self) -> Iterator[tuple[int, Work]]:
        for record in self.records:
            work = msgspec.json.decode(record, type=Work)
            if (number := work_number(work.id)) is None:
                raise msgspec.ValidationError("a result is not a work")
            yield number, work


class Pages:
    def __init__(self, client: Client, folder: Path, corpus: CorpusName, workers: int | None) -> None:
        self.client = client
        self._folder = folder
        self._workers = workers or DEFAULT_WORKERS
        # Every server takes the older spelling, and some take no other.
        everything = {"corpus": "all"} if client.is_public else {"include_xpac": "true"}
        self._corpus = everything if corpus == "all" else {}

    def each(self, label: str, task: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """In order. After a failure no request starts, and those under way are saved before it is raised."""
        results: dict[int, R] = {}
        failures: list[Exception] = []

        def attempt(position: int) -> None:
            try:
                if not failures:
                    results[position] = task(items[position])
            except (SnapshotError, OSError) as error:
                failures.append(error)
                self.client.stopped.set()

        with phase(label, len(items)) as advance:
            for _ in in_threads(attempt, range(len(items)), self._workers):
                advance(1)
        if failures:
            raise failures[0]
        return [results[position] for position in range(len(items))]

    def filters(self, name: str, values: Sequence[str], most: int) -> list[str]:
        """Filters that cover the values, each with at most `most` of them and short enough for a URL."""
        room = self._room("/works", self._query(f"{name}:", "*")) - CURSOR_ROOM
        chunks: list[list[str]] = []
        used = room
        for value in values:
            size = len(quote(f"|{value}", safe=""))
            if used + size > room or len(chunks[-1]) == most:
                chunks.append([])
                used = 0
            chunks[-1].append(value)
            used += size
        return [f"{name}:{'|'.join(chunk)}" for chunk in chunks]

    def count(self, wanted: str) -> int:
        """It costs the first page, which `listing` then finds saved."""
        return self._page("/works", self._query(wanted, "*")).meta.count

    def listing(self, wanted: str) -> list[str]:
        """The pages that hold every work of a filter.

        Live updates can make a cursor skip works, so a pass that falls short of the count is made again.
        """
        names: list[str] = []
        seen: set[int] = set()
        fresh_passes = 0
        for turn in itertools.count():
            fresh_passes += not (self._folder / self._name("/works", self._query(wanted, "*"), turn)).exists()
            count = 0
            for page in self._pass(wanted, turn):
                names.append(page.name)
                seen.update(number for number, _ in page.works())
                count = max(count, page.meta.count)
                if page.meta.count == len(page.records) == len(seen):
                    break  # all in one page: spare the credit for an empty one
            if len(seen) >= count:
                return names
            if fresh_passes == PASSES:
                break
        raise ServiceError(
            f"{self.client.name} counts {count:,} works for {wanted[:60]}, and gave only {len(seen):,} "
            f"in {PASSES} passes. It may be in the middle of an update: try later."
        )

    def single(self, identifier: str) -> str | None:
        """The page of a free look-up, or None where no URL can hold the identifier."""
        # Dots after a slash would be read as a way up the path.
        path = "/works/" + quote(identifier, safe=":" if "/." in identifier else ":/", errors="replace")
        if len(path) > LONGEST_URL or self._room(path, self._corpus) <= 0:
            return None
        return self._page(path, self._corpus).name

    def read(self, name: str) -> Page:
        try:
            return _parsed(name, isal_zlib.decompress((self._folder / name).read_bytes(), _GZIP))
        except (isal_zlib.error, msgspec.DecodeError):  # type: ignore[misc]
            (self._folder / name).unlink()
            raise ServiceError(f"A saved page in {self._folder} was damaged, and is dropped.") from None

    def _pass(self, wanted: str, turn: int) -> Iterator[Page]:
        cursor: str | None = "*"
        cursors, rows = set(), 0
        while cursor:
            cursors.add(cursor)
            page = self._page("/works", self._query(wanted, cursor), turn)
            yield page
            cursor, rows = page.meta.next_cursor, rows + max(1, len(page.records))
            if cursor in cursors or rows > 2 * page.meta.count + PAGE_SIZE:
                return  # a cursor that leads nowhere; the count decides whether the pass was whole

    def _page(self, path: str, query: Mapping[str, str], turn: int = 0) -> Page:
        name = self._name(path, query, turn)
        if (self._folder / name).exists():
            return self.read(name)

        def checked(body: bytes | None) -> tuple[Page, bytes]:
            if path != "/works":
                body = b'{"meta":{"count":%d},"results":[%b]}' % (body is not None, body or b"")
            elif body is None:
                raise ServiceError(f"{self.client.name} has no /works (404). Give the API's base address.")
            body = replace_surrogates(body)[0]
            try:
                page = _parsed(name, body)
                works = list(page.works())
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise PartialAnswerError(f"the answer is not what the OpenAlex API sends ({error})") from None
            if page.meta.timed_out or (path != "/works" and len(works) != page.meta.count):
                raise PartialAnswerError("the server timed out, and sent part of a page")
            return page, body

        page, body = self.client.get(path, query, checked)
        with atomic_file(self._folder / name) as partial:
            partial.write_bytes(isal_zlib.compress(body, 1, _GZIP))
        return page

    def _query(self, wanted: str, cursor: str) -> dict[str, str]:
        return {"filter": wanted, "per_page": str(PAGE_SIZE), "cursor": cursor, **self._corpus}

    def _room(self, path: str, query: Mapping[str, str]) -> int:
        return LONGEST_URL - len(str(self.client.url(path, query)))

    @staticmethod
    def _name(path: str, query: Mapping[str, str], turn: int) -> str:
        return xxhash.xxh3_128_hexdigest(msgspec.json.encode([path, query, turn])) + ".json.gz"


def _parsed(name: str, body: bytes) -> Page:
    answer = msgspec.json.decode(body, type=_List)
    return Page(name, answer.meta, answer.results)
