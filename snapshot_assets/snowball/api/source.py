"""A search's questions as requests.

A page costs one credit whatever it holds, so whole records are asked for at once and kept on disk. The walk
reads a few fields of them, and they are converted last.
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain

import msgspec
import pyarrow as pa

from snapshot_assets.convert.blocks import Converter
from snapshot_assets.convert.coerce_json import BadLineError
from snapshot_assets.convert.schema import declared_columns
from snapshot_assets.core.arrays import Ints, distinct, ints
from snapshot_assets.core.errors import ServiceError
from snapshot_assets.core.identifiers import PLACEHOLDER, doi_candidates
from snapshot_assets.core.progress import log, phase
from snapshot_assets.references.spreadsheet_numbers import some
from snapshot_assets.snowball.api.client import RefusedError
from snapshot_assets.snowball.api.fetched import Fetched
from snapshot_assets.snowball.api.pages import DEFAULT_WORKERS, PAGE_SIZE, Pages, Work
from snapshot_assets.snowball.options import MOST_FILTER_VALUES, Options
from snapshot_assets.snowball.source import Finder, Ids, Step

LISTED_AUTHORSHIPS = 100
BLOCK_BYTES = 16 << 20
FEWEST_IN_A_CHUNK = 10
CHEAP_TO_COUNT = 10_000
"""Up to this many works are fetched to learn a round's exact size, where the counts leave a doubt."""

_FITS_A_FILTER = re.compile(r"[\w./:;()<>\[\]-]{1,300}", re.ASCII)
_SINGLE_PREFIXES = {"openalex": "", "doi": "doi:"}
_SINGLE_DOIS = (
    "The server refused a list of DOIs, so they were looked up singly, "
    "which finds only one of the works that share a DOI."
)
_FACTS = pa.schema(
    {"publication_year": pa.int64(), "type": pa.string(), "language": pa.string(), "is_retracted": pa.bool_()}
)


class _Authors(msgspec.Struct):
    authorships: list[msgspec.Raw] | None = None


class ApiSource:
    def __init__(self, pages: Pages, options: Options) -> None:
        self._converter = Converter("works", declared_columns("works"))
        self.schema = self._converter.schema
        self.warnings: list[str] = []
        self._pages = pages
        self._options = options
        self._fetched = Fetched(pages, options.corpus)
        self._absent = {PLACEHOLDER}

    @property
    def local(self) -> Finder:
        return self._fetched

    def by_id(self, numbers: Sequence[int]) -> list[list[int]]:
        filters = self._id_filters(numbers)
        self._announce("Finding the keypapers by ID", len(filters))
        self._list("Finding keypapers", filters)
        # A list drops a merged ID without a word, and some servers redirect a single look-up.
        lost = sorted(set(numbers) - self._fetched.facts.keys() - {PLACEHOLDER})
        for number, found in zip(lost, self._look_up([f"W{number}" for number in lost]), strict=True):
            self._fetched.merged.update((number, survivor) for survivor in found)
        return self._fetched.by_id(numbers)

    def by_doi(self, typed: Sequence[str]) -> list[list[int]]:
        readings = [doi_candidates(text) for text in typed]
        answers: list[list[int]] = [[] for _ in typed]
        found: dict[str, list[int]] = {}
        for turn in range(max(map(len, readings), default=0)):
            asked = {
                at: dois[turn] for at, dois in enumerate(readings) if turn < len(dois) and not answers[at]
            }
            found |= self._find_dois(sorted(set(asked.values()) - found.keys()))
            for at, doi in asked.items():
                answers[at] = found[doi]
        return answers

    def by_pmid(self, numbers: Sequence[int]) -> list[list[int]]:
        asked = sorted(set(numbers))
        found = dict(zip(asked, self._look_up([f"pmid:{number}" for number in asked]), strict=True))
        return [found[number] for number in numbers]

    def survivors(self, numbers: Ints) -> Ints:
        merged = self._fetched.merged
        return ints([merged.get(number, number) for number in numbers.tolist()]) if merged else numbers

    def references(self, works: Ids) -> Ids:
        numbers: set[int] = set()
        for _, record in self._fetched.records(works.tolist()):
            numbers.update(msgspec.json.decode(record, type=Work).references())
        return distinct(self.survivors(ints(list(numbers))))

    def cited_more_than(self, works: Ids, limit: int) -> dict[int, int]:
        """`cited_by_count` lags behind, so the server counts. A chunk within the limit clears its works."""
        chunks = self._citer_filters(works)
        self._announce("Counting citers for --max-results", len(chunks))
        counts = self._pages.each("Counting citers", self._pages.count, chunks)
        crowded = (chunk for chunk, count in zip(chunks, counts, strict=True) if count > limit)
        suspects = [name for chunk in crowded for name in chunk.removeprefix("cites:").split("|")]
        self._announce("Counting the citers of single works", len(suspects))
        counts = self._pages.each(
            "Counting citers", self._pages.count, [f"cites:{name}" for name in suspects]
        )
        over = {int(name[1:]): count for name, count in zip(suspects, counts, strict=True) if count > limit}
        for number in over and over.keys() & self._cited_by_placeholder():
            over[number] -= 1
        return {number: count for number, count in over.items() if count > limit}

    def _cited_by_placeholder(self) -> set[int]:
        """The server counts "Deleted Work" among the citers of the many works that it lists."""
        name = self._pages.single(f"W{PLACEHOLDER}")
        works = self._pages.read(name).works() if name else ()
        return {n for _, work in works if self._fetched.in_corpus(work) for n in work.references()}

    def expand(self, step: Step) -> tuple[Ids, Ids]:
        known, listed = self._fetched.facts, step.references.tolist()
        unknown = [number for number in listed if number not in known and number not in self._absent]
        citer_filters, id_filters = self._citer_filters(step.citers_of), self._id_filters(unknown)
        expected = sum(known[number].cited_by_count for number in step.citers_of.tolist())
        self._announce(
            f"Round {step.number}", math.ceil(expected / PAGE_SIZE) + len(citer_filters) + len(id_filters)
        )

        counts = self._pages.each("Counting citers", self._pages.count, citer_filters)
        at_least, at_most = max(counts, default=0) - len(step.nodes), sum(counts) + len(unknown)
        if at_least > step.max_nodes or at_most - len(step.nodes) > max(step.max_nodes, CHEAP_TO_COUNT):
            raise step.refusal(f"about {at_most:,}")
        if sum(counts) > 2 * expected + PAGE_SIZE:
            pages = sum(count // PAGE_SIZE for count in counts) + len(id_filters)
            self._announce(f"The rest of round {step.number}", pages)

        citers = distinct(self._list("Fetching citers", citer_filters))
        self._list("Fetching references", self._id_filters([n for n in unknown if n not in known]))
        self._absent.update(number for number in unknown if number not in known)
        return citers, ints([number for number in listed if number in known])

    def facts(self, works: Ids) -> pa.Table:
        rows = [self._fetched.facts[number] for number in works.tolist()]
        return pa.table({name: [getattr(row, name) for row in rows] for name in _FACTS.names}, _FACTS)

    def records(self, works: Ids, columns: Sequence[str]) -> Iterator[pa.Table]:
        block: dict[int, bytes] = {}
        size = 0
        with phase("Converting records", len(works)) as advance:
            for number, record in self._fetched.records(works.tolist()):
                block[number] = bytes(record)
                size += len(record)
                if size >= BLOCK_BYTES:
                    yield self._converted(block, columns)
                    advance(len(block))
                    block, size = {}, 0
        if block:
            yield self._converted(block, columns)

    def _converted(self, block: dict[int, bytes], columns: Sequence[str]) -> pa.Table:
        if "authorships" in columns:
            self._complete_authors(block)
        # Inside JSON, a line break can only be spacing.
        lines = b"\n".join(record.replace(b"\n", b" ").replace(b"\r", b" ") for record in block.values())
        try:
            return self._converter.from_lines(lines).select(columns)
        except BadLineError as error:
            raise ServiceError(
                f"{self._pages.client.name} sent a record that cannot be read: {error}"
            ) from None

    def _complete_authors(self, block: dict[int, bytes]) -> None:
        """A list cuts the authors off without saying so. A single look-up is free and has them all."""
        cut = [number for number, record in block.items() if _may_be_cut(record)]
        names = self._pages.each("Completing author lists", self._pages.single, [f"W{n}" for n in cut])
        gone = []
        for number, name in zip(cut, names, strict=True):
            page = self._pages.read(name) if name else None
            if page and [found for found, _ in page.works()] == [number]:
                record = msgspec.json.decode(block[number], type=dict[str, msgspec.Raw])
                whole = msgspec.json.decode(page.records[0], type=dict[str, msgspec.Raw])
                record["authorships"] = whole.get("authorships", record["authorships"])
                block[number] = msgspec.json.encode(record)
            else:
                gone.append(f"W{number}")
        if gone:
            self.warnings.append(
                f"Only the first {LISTED_AUTHORSHIPS} authors could be had for {some(gone)}."
            )

    def _find_dois(self, dois: Sequence[str]) -> dict[str, list[int]]:
        """A filter finds every work with a DOI. A single look-up takes any character and `ids.doi`."""
        filters = self._pages.filters("doi", list(filter(_FITS_A_FILTER.fullmatch, dois)), self._most_values)
        self._announce("Finding the keypapers by DOI", len(filters))
        self._list("Finding keypapers", filters)
        found = {doi: self._fetched.with_doi(doi) for doi in dois}
        rest = [doi for doi in dois if not (found[doi] and _FITS_A_FILTER.fullmatch(doi))]
        for doi, works in zip(rest, self._look_up([f"doi:{doi}" for doi in rest]), strict=True):
            found[doi] = sorted({*found[doi], *works})
        return found

    def _list(self, label: str, filters: Sequence[str]) -> list[int]:
        return self._fetched.add(chain.from_iterable(self._pages.each(label, self._listing, filters)))

    def _listing(self, wanted: str) -> list[str]:
        """One odd value fails a whole filter, and not every server has each filter. Look-ups are free."""
        kind, _, values = wanted.partition(":")
        try:
            return self._pages.listing(wanted)
        except RefusedError:
            if kind not in _SINGLE_PREFIXES:
                raise
        if kind == "doi" and _SINGLE_DOIS not in self.warnings:
            self.warnings.append(_SINGLE_DOIS)
        names = (self._pages.single(_SINGLE_PREFIXES[kind] + value) for value in values.split("|"))
        return list(filter(None, names))

    def _look_up(self, identifiers: Sequence[str]) -> list[list[int]]:
        names = self._pages.each("Looking up keypapers", self._pages.single, identifiers)
        return [self._fetched.add([name] if name else []) for name in names]

    @property
    def _most_values(self) -> int:
        return self._options.chunk_limit or MOST_FILTER_VALUES

    def _id_filters(self, numbers: Sequence[int]) -> list[str]:
        names = [f"W{number}" for number in sorted(set(numbers) - {PLACEHOLDER})]
        return self._pages.filters("openalex", names, self._most_values)

    def _citer_filters(self, works: Ids) -> list[str]:
        """A chunk's pages come one after another, so there are about twice as many chunks as workers."""
        workers = self._options.workers or DEFAULT_WORKERS
        share = max(FEWEST_IN_A_CHUNK, math.ceil(len(works) / (2 * workers)))
        most = (
            self._most_values if self._options.chunk_limit or workers == 1 else min(share, MOST_FILTER_VALUES)
        )
        return self._pages.filters("cites", [f"W{number}" for number in works.tolist()], most)

    def _announce(self, job: str, credits: int) -> None:
        if not credits:
            return
        line = f"{job} needs about {credits:,} API credit{'s' * (credits != 1)}."
        if (left := self._pages.client.credits) is None:
            log.info(line)
        elif left >= credits:
            log.info(f"{line} Left today: {left:,}.")
        else:
            log.warning(f"{line} Left today: {left:,}. If they run out, the search stops and can be resumed.")


def _may_be_cut(record: bytes) -> bool:
    try:
        return len(msgspec.json.decode(record, type=_Authors).authorships or ()) == LISTED_AUTHORSHIPS
    except msgspec.ValidationError:
        return False
