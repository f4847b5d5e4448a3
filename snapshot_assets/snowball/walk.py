"""Which works a search reaches, round by round. No wide record is read here."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from snapshot_assets.core.arrays import Mask, among, distinct
from snapshot_assets.core.identifiers import work_url
from snapshot_assets.snowball.account import Removed, Round
from snapshot_assets.snowball.history import History
from snapshot_assets.snowball.indirect import Chosen, Neighbourhood, choose
from snapshot_assets.snowball.options import Options
from snapshot_assets.snowball.provenance import Stopped
from snapshot_assets.snowball.screened import Excluded, Screened
from snapshot_assets.snowball.source import NO_IDS, Ids, RoundRequest, WorkSource, references, union, without

KEYPAPER, CITING, CITED, CO_CITED, CO_CITING = range(5)
"""Positions in `layout.RELATIONS`."""
REASONS = (None, *Removed.__struct_fields__)
SCREENED = REASONS.index("screened")
_TYPES_OF_2023 = {
    "article": ("journal-article", "proceedings-article"),
    "book": ("monograph", "edited-book", "reference-book", "book-set"),
    "book-chapter": ("book-part", "book-section"),
    "paratext": ("journal", "journal-issue", "journal-volume", "proceedings", "book-series"),
    "preprint": ("posted-content",),
}
"""Older releases have Crossref's names, which a filter by today's name also keeps."""


class Nodes(NamedTuple):
    """Aligned arrays, in the order of `ids`."""

    ids: Ids
    relation: NDArray[np.int8]
    round: NDArray[np.int8]
    reason: NDArray[np.int8]
    """A position in `REASONS`."""

    @property
    def candidates(self) -> Mask:
        return np.asarray((self.reason == 0) & (self.relation != KEYPAPER))

    def plus(self, other: "Nodes") -> "Nodes":
        order = np.argsort(np.concatenate([self.ids, other.ids]), kind="stable")
        pairs = ((getattr(self, name), getattr(other, name)) for name in self._fields)
        return Nodes(*(np.concatenate(pair)[order] for pair in pairs))


class Expansion(NamedTuple):
    """What one round followed, and how many distinct works it found."""

    frontier: Ids
    citers_of: Ids
    references_of: Ids
    found_citing: int
    found_cited: int
    found_both: int


class Walk(NamedTuple):
    keypapers: Ids
    nodes: Nodes
    expansions: list[Expansion]
    stopped: tuple[Stopped, ...]
    excluded: Excluded
    met_before: Removed
    indirect: Chosen | None
    warnings: list[str]

    def rounds(self, raw: Sequence[Sequence[int]]) -> tuple[Round, ...]:
        """`raw` has each round's links forward and backward, which only the records tell."""
        return tuple(_tally(self.nodes, n + 1, one, *raw[n]) for n, one in enumerate(self.expansions))


def walk(source: WorkSource, keypapers: Ids, options: Options, screened: Screened, history: History) -> Walk:
    nodes = Nodes(keypapers, *np.zeros((3, len(keypapers)), np.int8))
    frontier = keypapers
    stopped: list[Stopped] = []
    expansions = []
    for number in range(1, options.rounds + 1):
        followed = NO_IDS if options.direction == "cited" else frontier
        if options.max_results is not None and len(followed):
            over = source.cited_more_than(followed, options.max_results)
            stopped += (Stopped(work_url(work), count, number - 1) for work, count in sorted(over.items()))
            followed = without(followed, distinct(list(over)))
        listing = NO_IDS if options.direction == "citing" else frontier
        step = RoundRequest(number, followed, references(source, listing), nodes.ids, options.max_nodes)
        citing, cited = source.expand(step)
        new = without(union(citing, cited), nodes.ids)
        if len(new) > options.max_nodes:
            raise step.refusal(f"{len(new):,}")
        relation = np.where(among(new, citing), CITING, CITED).astype(np.int8)
        reason = _filtered(source, new, options)
        nodes = nodes.plus(Nodes(new, relation, np.full(len(new), number, np.int8), reason))
        if number == 1:
            first = step, citing
        both = int(among(citing, cited).sum())
        expansions.append(Expansion(frontier, followed, listing, len(citing), len(cited), both))
        frontier = new[reason == 0]
        if not len(frontier):
            break
    # Screened works are expanded like any other, so they can be marked last.
    excluded = screened.among(nodes.ids, source)
    reached, seen = history.reached(source, nodes.ids)
    nodes.reason[among(nodes.ids, union(excluded.works, seen)) & nodes.candidates] = SCREENED
    met_before = _removed(nodes.reason[among(nodes.ids, reached)])
    warnings = [*excluded.warnings, *_unmatched_filters(source, nodes, options)]
    chosen = None
    if options.indirect:

        def wanted(works: Ids) -> Ids:
            works = works[_filtered(source, works, options) == 0]
            return without(works, screened.among(works, source).works)

        followed, citers = _citers_of_keypapers(source, *first, options)
        held = distinct(source.survivors(history.indirect_of_the_same(keypapers)))
        known = union(nodes.ids, without(seen, held))
        around = Neighbourhood(source, keypapers, followed, citers)
        chosen = choose(around, options.indirect, known, wanted, held)
        relation = np.where(chosen.is_co_cited, CO_CITED, CO_CITING).astype(np.int8)
        nodes = nodes.plus(Nodes(chosen.works, relation, np.ones_like(relation), np.zeros_like(relation)))
    return Walk(keypapers, nodes, expansions, tuple(stopped), excluded, met_before, chosen, warnings)


def _citers_of_keypapers(
    source: WorkSource, step: RoundRequest, citers: Ids, options: Options
) -> tuple[Ids, Ids]:
    """The keypapers whose citers count, and those citers. Indirect links need both sides in any direction."""
    followed = step.citers_of
    if options.direction == "citing":
        source.existing(references(source, step.nodes))
    if options.direction == "cited":
        over = {} if options.max_results is None else source.cited_more_than(step.nodes, options.max_results)
        followed = without(step.nodes, distinct(list(over)))
        citers, _ = source.expand(step._replace(citers_of=followed, references=NO_IDS))
    return followed, citers


def _removed(reasons: NDArray[np.int8]) -> Removed:
    return Removed(*np.bincount(reasons, minlength=len(REASONS))[1:].tolist())


def _filtered(source: WorkSource, works: Ids, options: Options) -> NDArray[np.int8]:
    """The first filter that each work fails. A work without a value passes."""
    reason = np.zeros(len(works), np.int8)
    years = options.from_year is not None or options.to_year is not None
    if len(works) and (years or options.types or options.languages or options.exclude_retracted):
        for name, fails in _failures(source.facts(works), options):
            reason[fails.fill_null(False).to_numpy() & (reason == 0)] = REASONS.index(name)
    return reason


def _failures(facts: pa.Table, options: Options) -> Iterator[tuple[str, pa.ChunkedArray]]:
    if options.from_year is not None:
        yield "year", pc.less(facts["publication_year"], options.from_year)
    if options.to_year is not None:
        yield "year", pc.greater(facts["publication_year"], options.to_year)
    for name, allowed in (("type", options.types), ("language", options.languages)):
        if allowed:
            values, kept = pc.utf8_lower(facts[name].cast(pa.string())), pa.array(_with_old_names(allowed))
            yield name, pc.and_(pc.not_equal(values, ""), pc.invert(pc.is_in(values, kept)))
    if options.exclude_retracted:
        yield "retracted", facts["is_retracted"]


def _with_old_names(allowed: Sequence[str]) -> list[str]:
    return [*allowed, *(old for name in allowed for old in _TYPES_OF_2023.get(name, ()))]


def _unmatched_filters(source: WorkSource, nodes: Nodes, options: Options) -> list[str]:
    """A misspelt type or language would silently exclude the very works that it was meant to keep."""
    if not (options.types or options.languages):
        return []
    facts = source.facts(nodes.ids)
    warnings = []
    for name, allowed in (("type", options.types), ("language", options.languages)):
        seen = sorted({value.lower() for value in facts[name].unique().to_pylist() if value})
        if seen and (
            unseen := [value for value in allowed if set(_with_old_names([value])).isdisjoint(seen)]
        ):
            warnings.append(f"No node has the {name} {' or '.join(unseen)}. They have: {', '.join(seen)}.")
    return warnings


def _tally(nodes: Nodes, number: int, found: Expansion, raw_citing: int, raw_cited: int) -> Round:
    here = nodes.round == number
    relations = Counter(nodes.relation[here].tolist())
    return Round(
        round=number,
        expanded=len(found.frontier),
        raw_citing=raw_citing,
        raw_cited=raw_cited,
        found_citing=found.found_citing,
        found_cited=found.found_cited,
        found_both=found.found_both,
        citing=relations[CITING],
        cited=relations[CITED],
        removed=_removed(nodes.reason[here]),
    )
