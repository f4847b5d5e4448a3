"""The methods paragraph: what TARCiS and PRISMA-S ask of a citation search, over all its iterations."""

from collections.abc import Iterator
from itertools import chain, pairwise
from urllib.parse import urlsplit

from snapshot_assets.review.counts import (
    count,
    exclusions,
    filtered,
    filters,
    has_decisions,
    has_exclusions,
    identified,
    listed,
)
from snapshot_assets.review.ranking import Ranking
from snapshot_assets.snowball.provenance import Iteration, Provenance

DIRECTIONS = {"both": "backward and forward", "cited": "backward", "citing": "forward"}
PUBLIC_API = "api.openalex.org"
TARCIS = (
    "Hirt J, Nordhausen T, Fuerst T, Ewald H, Appenzeller-Herzog C; TARCiS study group. Guidance on "
    "terminology, application, and reporting of citation searching: the TARCiS statement. "
    "BMJ 2024;385:e078384. doi:10.1136/bmj-2023-078384"
)
OPENALEX = (
    "Priem J, Piwowar H, Orr R. OpenAlex: A fully-open index of scholarly works, authors, venues, "
    "institutions, and concepts. arXiv 2022. doi:10.48550/arXiv.2205.01833"
)


def methods_paragraph(ranking: Ranking) -> str:
    review = ranking.provenance
    parts = (part(review) for part in (_search, _seeds, _iterations, _results, _removals))
    return " ".join(chain(*parts, _screening(ranking)))


def references(review: Provenance) -> list[str]:
    """What the paragraph cites, with its numbers. The tool's entry follows CITATION.cff."""
    tool = f"The snapshot-assets maintainers. snapshot-assets, version {_versions(review)} [software]."
    return [f"[{number}] {text}" for number, text in enumerate((tool, TARCIS, OPENALEX), 1)]


def index_name(search: Iteration) -> str:
    if search.mode == "snapshot":
        return f"the OpenAlex snapshot of {search.release}" if search.release else "an OpenAlex snapshot"
    own_server = urlsplit(search.endpoint or "").hostname not in (PUBLIC_API, None)
    return "a separately hosted OpenAlex API" if own_server else "the OpenAlex API"


def search_date(search: Iteration) -> str:
    return f"{search.created_at.day} {search.created_at:%B %Y}"


def changes(before: Iteration, search: Iteration) -> list[str]:
    """How an iteration's method differs from that of the one before, as clauses."""
    return [now for then, now in zip(_method(before), _method(search), strict=True) if now != then]


def _method(search: Iteration) -> list[str]:
    works = list(filters(search).values())
    return [
        f"the search was {DIRECTIONS[search.direction]}",
        f"the index was read through {_index(search)}",
        f"the filters changed, to remove records that were {listed(works, 'or')}"
        if works
        else "no filter was applied",
        f"citations were followed for {count(search.rounds, 'round')}",
        f"indirect searching added up to {search.indirect:,} records"
        if search.indirect
        else "there was no indirect searching",
    ]


def _index(search: Iteration) -> str:
    corpus = {
        "all": "all works, expansion works included",
        "core": "the core corpus, without expansion works",
    }
    return f"{index_name(search)} ({corpus[search.corpus]})"


def _versions(review: Provenance) -> str:
    return listed(list(dict.fromkeys(one.versions.get("snapshot-assets", "") for one in review.iterations)))


def _search(review: Provenance) -> Iterator[str]:
    first = review.iterations[0]
    start, end = search_date(first), search_date(review)
    when = f"On {start}" if start == end else f"Between {start} and {end}"
    yield (
        f"{when} we ran {DIRECTIONS[first.direction]} citation searching with snapshot-assets "
        f"{_versions(review)} [1], and report it as the TARCiS statement recommends [2]. "
        f"The citation index was OpenAlex [3], read through {_index(first)}."
    )
    if any(search.partial for search in review.iterations):
        yield "Our copy of the snapshot was incomplete, so records may have been missed."


def _seeds(review: Provenance) -> Iterator[str]:
    first = review.iterations[0]
    entries = first.entries
    by_title = f", or by title, year and first author (n = {entries.by_title:,})," if entries.by_title else ""
    yield (
        f"We started from {count(entries.total, 'seed reference')}, which we matched by OpenAlex ID, DOI or "
        f"PMID{by_title} to {count(len(first.keypapers), 'distinct record')}{_unmatched(first)}."
    )
    if entries.ambiguous:
        yield f"{count(entries.ambiguous, 'seed reference')} matched several records, all of which were used."
    if lacking := review.without_references:
        yield (
            f"OpenAlex held no reference list for {len(lacking):,} of the "
            f"{count(len(review.keypapers), 'seed record')}{' of the last iteration' * bool(review.earlier)}."
        )
    if retracted := review.retracted_keypapers:
        yield f"OpenAlex marked {count(len(retracted), 'seed record')} as retracted or withdrawn."


def _unmatched(search: Iteration) -> str:
    entries = search.entries
    gaps = {
        "could not be found in the index": entries.not_found,
        "had no usable identifier or title": entries.invalid,
    }
    lost = listed([f"{number:,} {why}" for why, number in gaps.items() if number])
    return f"; {entries.unmatched:,} matched nothing ({lost})" if lost else ""


def _iterations(review: Provenance) -> Iterator[str]:
    searches = review.iterations
    yield f"We ran {count(len(searches), 'iteration')}."
    if (first := searches[0]).rounds > 1:
        yield (
            f"Citations were followed for {count(len(first.per_round), 'round')}, each later one starting "
            "from all new records of the one before that passed the filters."
        )
        if len(first.per_round) < first.rounds:
            yield f"We had planned {first.rounds}, but no new records were left to follow."
    if review.earlier:
        yield f"Iteration 1 ({search_date(first)}) gave {count(first.candidates, 'record')} to screen."
    for number, (before, search) in enumerate(pairwise(searches), 2):
        seeds = "repeated the search from the same seed records"
        if added := len(set(search.keypapers) - set(before.keypapers)):
            seeds = f"added {count(added, 'seed record')}, making {len(search.keypapers):,},"
        changed = f"; here {listed(clauses)}" if (clauses := changes(before, search)) else ""
        found = count(search.candidates, "new record")
        yield f"Iteration {number} ({search_date(search)}) {seeds} and gave {found}{changed}."
        if search.entries.unmatched > before.entries.unmatched:
            yield f"It was given {count(search.entries.total, 'seed reference')}{_unmatched(search)}."
    for limit in sorted({search.max_results or 0 for search in searches if search.stopped}):
        works = {work.id for search in searches if search.max_results == limit for work in search.stopped}
        yield (
            f"Forward searching left out the citations of {count(len(works), 'record')} "
            f"cited more than {limit:,} times."
        )


def _results(review: Provenance) -> Iterator[str]:
    flow = review.total
    raw = {"Backward": flow.raw_cited, "Forward": flow.raw_citing}
    for way, found in identified(review, flow):
        if way in raw:
            distinct = "" if raw[way] is None else f" ({found:,} after deduplication)"
            summed = " over all iterations" if review.earlier else ""
            yield f"{way} searching retrieved {count(raw[way] or found, 'record')}{summed}{distinct}."
    if indirect := flow.co_cited + flow.co_citing:
        yield (
            f"Indirect citation searching added the {count(indirect, 'record')} most strongly linked to the "
            f"seed references ({flow.co_cited:,} co-cited and {flow.co_citing:,} co-citing)."
        )
    yield (
        f"Of the {count(flow.identified, 'record')} identified, deduplication by OpenAlex ID, among the "
        f"results and against the seed references, removed {flow.duplicates:,}."
    )


def _removals(review: Provenance) -> Iterator[str]:
    flow = review.total
    if applied := filtered(review, flow):
        removed = listed([f"{works} (n = {number:,})" for works, number in applied])
        yield f"Automatic filters removed records that were {removed}; those that lacked the field were kept."
    if has_exclusions(review):
        screened = count(flow.removed.screened, "record")
        yield f"We removed {screened} that had been screened in the database search."
    for when, given in exclusions(review):
        unusable = f" ({given.invalid:,} had no usable identifier or title)" if given.invalid else ""
        yield (
            f"Of the {count(given.total, 'screened record')} that we compared{when}, {given.by_title:,} "
            f"matched by title and {given.unmatched:,} matched nothing that the search found{unusable}."
        )
    if review.earlier or flow.earlier:
        yield f"We removed {count(flow.earlier, 'record')} seen in earlier iterations."


def _screening(ranking: Ranking) -> Iterator[str]:
    review, flow = ranking.provenance, ranking.provenance.total
    texts = listed([name for name in ("titles", "abstracts") if name not in ranking.lacking])
    by_text = f" and by the similarity of their {texts} (TF-IDF)" if texts else ""
    yield (
        f"This left {count(flow.candidates, 'record')} for screening, ordered by their citation links to the "
        f"seed references{by_text}."
    )
    if has_decisions(review):
        waiting = f"; {flow.undecided:,} had no decision yet" if flow.undecided else ""
        yield f"We included {flow.included:,} and excluded {flow.excluded:,}{waiting}."
    retracted, duplicates = ranking.flagged(ranking.candidates)
    flags = [
        f"{n:,} as {what}" for n, what in ((retracted, "retracted"), (duplicates, "likely duplicates")) if n
    ]
    if flags:
        among = "the last iteration's records" if review.earlier else "these"
        yield f"Of {among}, we flagged {listed(flags)}, and removed none for that reason."
    if retracted is None:
        yield "Retractions were not checked."
