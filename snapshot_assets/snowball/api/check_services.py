"""Tests what this package assumes about OpenAlex's API and bucket, in a dozen requests."""

import re
import zlib
from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import msgspec

from snapshot_assets.convert.works import WORKS
from snapshot_assets.core.errors import InputError, SnapshotError
from snapshot_assets.core.identifiers import bare_doi, work_number, work_url
from snapshot_assets.core.remedies import option
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.core.text import printable
from snapshot_assets.snowball.api.client import Client, KeyWantedError
from snapshot_assets.snowball.api.pages import PAGE_SIZE
from snapshot_assets.snowball.options import PUBLIC_ENDPOINT, Options
from snapshot_assets.source.layout import Layout, is_log, is_part
from snapshot_assets.source.offers import read_offer
from snapshot_assets.source.origin import OPENALEX_BUCKET, Origin
from snapshot_assets.source.store import Store

WELL_CITED = "W2741809807"
NEEDED_FIELDS = {
    "id",
    "doi",
    "title",
    "referenced_works",
    "is_retracted",
    "is_pulled",
    "is_xpac",
    "locations",
}
FIRST_RECORD_BYTES = 16 << 20

Findings = Iterator[tuple[bool | None, str]]
"""For each belief in turn: whether it holds (None if that cannot be told), and what was seen."""

API_BELIEFS = (
    "A look-up by ID gives the work, with the fields that a search reads",
    "Answers say how many credits are left",
    "A filter by DOI finds the work, and passes over an unknown DOI",
    "cites: lists citers, and takes include_pulled and include_parts",
    "page=2 goes on from page 1, and select narrows the records",
    "Without those two switches, a list is no longer",
    "A cursor goes on only with a key",
    "A search by title finds the work",
)
BUCKET_BELIEFS = (
    "data/jsonl/works/ has a manifest that lists its parts, with their sizes",
    "Its other files are logs of deleted and merged works",
    "A part holds JSON Lines, with the fields that the indexes read",
    "data/parquet/works/ has a manifest too",
)


class Belief(msgspec.Struct, frozen=True):
    about: str
    belief: str
    verdict: Literal["holds", "fails", "not checked"]
    seen: str


class ServicesReport(Report, frozen=True, kw_only=True):
    title: ClassVar[str] = "Beliefs about OpenAlex"

    beliefs: tuple[Belief, ...]

    def rows(self) -> list[dict[str, Figure]]:
        return [
            {"About": b.about, "Belief": b.belief, "Verdict": b.verdict, "Seen": b.seen} for b in self.beliefs
        ]


def check_services(
    endpoint: str = PUBLIC_ENDPOINT, source: str = OPENALEX_BUCKET, work: str = WELL_CITED
) -> ServicesReport:
    """Ask the API and the bucket whether they behave as assumed. It writes nothing.

    It costs about 15 credits. `work` needs a DOI and over 100 citers.
    """
    Options.of(output=".", endpoint=endpoint)
    if (number := work_number(work)) is None:
        raise InputError(f"{option('work')} takes the OpenAlex ID of a work, such as {WELL_CITED}.")
    origin = Origin.parse(source)
    with Client(endpoint) as client:
        beliefs = [
            *_judged("API", API_BELIEFS, _ask_the_api(client, number)),
            *_judged("Bucket", BUCKET_BELIEFS, _ask_the_bucket(origin.store())),
        ]
    problems = [f"{b.about}: {b.belief}. Seen: {b.seen}" for b in beliefs if b.verdict == "fails"]
    return ServicesReport(beliefs=tuple(beliefs), problems=tuple(problems))


def _judged(about: str, beliefs: tuple[str, ...], findings: Findings) -> Iterator[Belief]:
    """An error fails its belief, and leaves the later ones unchecked."""
    for belief in beliefs:
        try:
            holds, seen = next(findings, (None, "an earlier request failed"))
        except SnapshotError as error:
            holds, seen = False, str(error)
        except (msgspec.DecodeError, zlib.error, LookupError, TypeError, AttributeError) as error:
            holds, seen = False, f"an answer of another shape ({type(error).__name__}: {error})"
        yield Belief(
            about, belief, "not checked" if holds is None else "holds" if holds else "fails", printable(seen)
        )


def _ask_the_api(client: Client, number: int) -> Findings:
    def get(path: str, **query: str) -> Any:
        return msgspec.json.decode(client.get(path, query, lambda body: body or b"{}"))

    def listed(wanted: str, **query: str) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
        answer = get("/works", filter=wanted, per_page=str(PAGE_SIZE), **client.all_works, **query)
        return answer["meta"], {result["id"]: result for result in answer["results"]}

    url, cites = work_url(number), f"cites:W{number}"
    work = get(f"/works/W{number}")
    yield _has_needed_fields(work)
    yield client.credits is not None, f"{client.credits} credits"
    _, found = listed(f"doi:{bare_doi(work['doi'])}|10.0000/none")
    yield url in found, f"{len(found)} found"

    shown = {"include_pulled": "true", "include_parts": "true"}
    meta, first = listed(cites, page="1", **shown)
    citing = sum(url in citer["referenced_works"] for citer in first.values())
    yield 2 * citing > len(first), f"{citing} of the first {len(first)} list it"
    _, second = listed(cites, page="2", select="id", **shown)
    new = [citer for name, citer in second.items() if name not in first and citer.keys() == {"id"}]
    yield 2 * len(new) > len(second) if meta["count"] > PAGE_SIZE else None, f"{len(new)} new and narrow"
    plain, _ = listed(cites, cursor="*")
    yield plain["count"] <= meta["count"], f"{plain['count']:,} against {meta['count']:,}"
    try:
        listed(cites, cursor=plain["next_cursor"])
        yield client.has_key, "it went on"
    except KeyWantedError:
        yield True, "401 without a key"

    _, found = listed("title.search:" + " ".join(re.findall(r"\w+", work["title"].lower())), page="1")
    yield url in found, f"{len(found)} found"


def _ask_the_bucket(store: Store) -> Findings:
    offer = read_offer(store, "data/", "works", Layout.JSONL, has_merges=False)
    sizes = {path: entry.size for path, entry in offer.entries.items() if is_part(path, offer.layout)}
    differing = {path for path, _ in sizes.items() ^ {f.path: f.size for f in offer.manifest.files}.items()}
    yield (
        offer.published and bool(sizes) and not differing,
        f"{len(sizes):,} parts, {len(differing):,} differ",
    )

    others = sorted(offer.entries.keys() - sizes.keys() - {offer.manifest_name})
    logs = (is_log(f"{offer.layout.folder('works')}/{name}", "works", offer.layout) for name in others)
    yield all(logs), ", ".join(others[:10]) or "none"

    newest = max(sizes, default="")
    start = next(iter(store.read(offer.key(newest), offer.entries[newest])), b"")
    line = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, FIRST_RECORD_BYTES).partition(b"\n")[0]
    yield _has_needed_fields(msgspec.json.decode(line))

    names = store.children(f"data/{Layout.PARQUET.folder('works')}/")
    yield "manifest.json" in names, f"{len(names):,} names"


def _has_needed_fields(work: dict[str, Any]) -> tuple[bool, str]:
    lacking, new = NEEDED_FIELDS - work.keys(), work.keys() - WORKS.keys()
    said = (
        f"{word}: {', '.join(sorted(names))}" for word, names in (("lacks", lacking), ("new", new)) if names
    )
    return not lacking, "; ".join(said) or "the known fields"
