"""Answers of the API. Each is saved as it arrives, so that none is ever paid for twice."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import msgspec
import xxhash
from isal import isal_zlib

from snapshot_assets.convert.coerce_json import replace_surrogates
from snapshot_assets.core.errors import LimitError, ServiceError, SnapshotError
from snapshot_assets.core.files import atomic_file
from snapshot_assets.core.progress import log, phase
from snapshot_assets.core.remedies import option
from snapshot_assets.core.threads import in_threads
from snapshot_assets.snowball.api.answers import Page, Query
from snapshot_assets.snowball.api.client import (
    Client,
    KeyWantedError,
    PartialAnswerError,
    RefusedError,
    TooBroadError,
)
from snapshot_assets.snowball.options import CorpusName

T = TypeVar("T")
R = TypeVar("R")

PAGE_SIZE = 100
PAGED_RESULTS = 10_000
"""Page numbers reach this far. Beyond it only a cursor does, and a cursor needs a key."""
DEFAULT_WORKERS = 4
PASSES = 3
LONGEST_URL = 4094
CURSOR_ROOM = 400
_GZIP = 31
_SWITCHES = (("include_pulled", "include_parts"), ("include_pulled",), ("include_parts",), ())
"""Without these a list hides works. An older server hides none, and refuses the switches that it lacks."""


class KeyNeededError(LimitError):
    """One work has more citers than the API lists to a caller without a key."""


class Pages:
    def __init__(self, client: Client, folder: Path, corpus: CorpusName, workers: int | None) -> None:
        self.client = client
        self.folder = folder
        self._paid: set[str] = set()
        """The pages that this run has fetched."""
        self._workers = workers or DEFAULT_WORKERS
        self._corpus = client.all_works if corpus == "all" else {}
        self._switches: Sequence[tuple[str, ...]] = _SWITCHES[:1] if client.is_public else _SWITCHES

    def announce(self, job: str, credits: int) -> None:
        if not credits:
            return
        line = f"{job} needs about {credits:,} API credit{'s' * (credits != 1)}."
        if (left := self.client.credits) is None:
            log.info(line)
        elif left >= credits:
            log.info(f"{line} Left today: {left:,}.")
        else:
            log.warning(f"{line} Left today: {left:,}. If they run out, the search stops and can be resumed.")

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

    def queries(self, kind: str, values: Sequence[str], most: int, select: str = "") -> list[Query]:
        """Queries that cover the values, each with at most `most` of them and short enough for a URL."""
        empty = self._parameters(Query(kind, (), select), cursor="*") | dict.fromkeys(_SWITCHES[0], "true")
        room = self._room("/works", empty) - CURSOR_ROOM
        chunks: list[list[str]] = []
        used = room
        for value in values:
            size = len(quote(f"|{value}", safe=""))
            if used + size > room or len(chunks[-1]) == most:
                chunks.append([])
                used = 0
            chunks[-1].append(value)
            used += size
        return [Query(kind, tuple(chunk), select) for chunk in chunks]

    def first(self, query: Query) -> Page:
        return self._listed(query, 0, page="1")

    def counts(self, query: Query) -> list[int]:
        """The size of the query, or of its parts. It costs first pages, which `listing` then finds saved."""
        return self._narrowed(query, lambda part: [self.first(part).meta.count])

    def require_reach(self, query: Query) -> None:
        """Fail now, before the rest is paid for, if the query holds a list that needs a key."""

        def probe(part: Query) -> list[Page]:
            return list(itertools.islice(self._pass(part, 0), 2 if self._needs_cursor(part) else 0))

        self._narrowed(query, probe)

    def listing(self, query: Query) -> list[str]:
        """The pages that hold every work of a query."""
        return self._narrowed(query, self._whole)

    def _narrowed(self, query: Query, task: Callable[[Query], list[R]]) -> list[R]:
        """Halve a query that is too slow or too long, and note that, so that a resumed search does too."""
        note = self.folder / f".{xxhash.xxh3_128_hexdigest(msgspec.json.encode(query))}.halved"
        if not note.exists():
            try:
                return task(query)
            except TooBroadError:
                note.parent.mkdir(parents=True, exist_ok=True)
                note.touch()
        return [result for half in query.halves() for result in self._narrowed(half, task)]

    def _needs_cursor(self, query: Query) -> bool:
        too_long = self.first(query).meta.count > PAGED_RESULTS
        if too_long and query.values[1:]:
            raise TooBroadError
        return too_long

    def _whole(self, query: Query) -> list[str]:
        """Live updates can make paging skip works, so a pass that falls short of the count is made again."""
        names: list[str] = []
        seen: set[int] = set()
        fresh_passes = 0
        for turn in itertools.count():
            count, fresh = 0, False
            for page in self._pass(query, turn):
                names.append(page.name)
                seen.update(number for number, _ in page.works())
                count, fresh = max(count, page.meta.count), fresh or page.name in self._paid
            if len(seen) >= count:
                return names
            if (fresh_passes := fresh_passes + fresh) == PASSES:
                break
        raise ServiceError(
            f"{self.client.name} counts {count:,} works for {str(query)[:60]}, and gave only {len(seen):,} "
            f"in {PASSES} passes. It may be in the middle of an update: try later."
        )

    def single(self, identifier: str) -> str | None:
        """The page of a free look-up, or None where no URL can hold the identifier."""
        # Dots after a slash would be read as a way up the path.
        path = "/works/" + quote(identifier, safe=":" if "/." in identifier else ":/", errors="replace")
        if len(path) > LONGEST_URL or self._room(path, self._corpus) <= 0:
            return None
        if not (self.folder / (name := self._name(path, self._corpus, 0))).exists():
            self._fetch(name, path, self._corpus)
        return name

    def read(self, name: str) -> Page:
        try:
            return Page.of(name, isal_zlib.decompress((self.folder / name).read_bytes(), _GZIP))
        except (isal_zlib.error, msgspec.DecodeError):  # type: ignore[misc]
            (self.folder / name).unlink()
            raise ServiceError(f"A saved page in {self.folder} was damaged, and is dropped.") from None

    def _pass(self, query: Query, turn: int) -> Iterator[Page]:
        if self._needs_cursor(query):
            yield from self._by_cursor(query, turn)
            return
        number = last = 1
        while number <= last:
            yield (page := self._listed(query, turn, page=str(number)))
            number, last = number + 1, math.ceil(min(page.meta.count, PAGED_RESULTS) / PAGE_SIZE)

    def _by_cursor(self, query: Query, turn: int) -> Iterator[Page]:
        cursor: str | None = "*"
        cursors, rows = set(), 0
        while cursor:
            cursors.add(cursor)
            try:
                page = self._listed(query, turn, cursor=cursor)
            except KeyWantedError:
                raise KeyNeededError(
                    f"{query.values[0]} has {self.first(query).meta.count:,} citers, and without a key "
                    f"{self.client.name} lists only {PAGED_RESULTS:,}. Put a key, which is free, in "
                    f"{self.client.key_variable} and run the same search, which keeps its pages. "
                    f"Or leave those citers out with {option('max_results', PAGED_RESULTS)}."
                ) from None
            yield page
            cursor, rows = page.meta.next_cursor, rows + max(1, len(page.records))
            if cursor in cursors or rows > 2 * page.meta.count + PAGE_SIZE:
                return  # a cursor that leads nowhere; the count decides whether the pass was whole

    def _listed(self, query: Query, turn: int, **position: str) -> Page:
        """One page of a list, asked for with as many switches as the server takes."""
        parameters = self._parameters(query, **position)
        if (self.folder / (name := self._name("/works", parameters, turn))).exists():
            return self.read(name)
        for switches in (choices := self._switches):
            try:
                asked = parameters | dict.fromkeys(switches, "true")
                page = self._fetch(name, "/works", asked, can_narrow=len(query.values) > 1)
                break
            except RefusedError:
                if switches == choices[-1]:
                    raise
        self._switches = (switches,)
        return page

    def _fetch(self, name: str, path: str, query: Mapping[str, str], can_narrow: bool = False) -> Page:
        def checked(body: bytes | None) -> tuple[Page, bytes]:
            if path != "/works":
                body = b'{"meta":{"count":%d},"results":[%b]}' % (body is not None, body or b"")
            elif body is None:
                raise ServiceError(f"{self.client.name} has no /works (404). Give the API's base address.")
            body = replace_surrogates(body)[0]
            try:
                page = Page.of(name, body)
                works = list(page.works())
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise PartialAnswerError(f"the answer is not what the OpenAlex API sends ({error})") from None
            if page.meta.timed_out or (path != "/works" and len(works) != page.meta.count):
                raise PartialAnswerError("the server timed out, and sent part of a page")
            return page, body

        page, body = self.client.get(path, query, checked, can_narrow)
        self._paid.add(name)
        with atomic_file(self.folder / name) as partial:
            partial.write_bytes(isal_zlib.compress(body, 1, _GZIP))
        return page

    def _parameters(self, query: Query, **position: str) -> dict[str, str]:
        fields = {"select": query.select} if query.select else {}
        return {"filter": str(query), "per_page": str(PAGE_SIZE), **position, **fields, **self._corpus}

    def _room(self, path: str, query: Mapping[str, str]) -> int:
        return LONGEST_URL - len(str(self.client.url(path, query)))

    @staticmethod
    def _name(path: str, query: Mapping[str, str], turn: int) -> str:
        return xxhash.xxh3_128_hexdigest(msgspec.json.encode([path, query, turn])) + ".json.gz"
