"""Chooses the works that are co-cited with the keypapers or share references with them.

Both are paths of two steps: from a keypaper, by way of a citer or a reference of it, to a candidate.
A path weighs one over the square root of the number of works that it could have led to.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from snapshot_assets.core.arrays import Ints, Mask, among, distinct, firsts, ints, joined, ranges, sort_pairs
from snapshot_assets.core.identifiers import PLACEHOLDER
from snapshot_assets.index.keys import work_urls
from snapshot_assets.snowball.account import Indirect
from snapshot_assets.snowball.layout import indirect_schema
from snapshot_assets.snowball.source import NO_IDS, Ids, WorkSource, references, union, without

MOST_SHARERS = 250
"""A reference with more citers says too little about a topic to be worth following."""
MUCH_CITED = 1000
"""A co-cited work with more citers is cited beside anything, so its links weigh less in proportion."""
UNIT = 1 << 20
"""Weights are whole multiples of one over this, so that sums do not depend on their order."""
KEPT_BYTES = 64 << 20
"""Paths that take more are walked again for the evidence."""
CO_CITED, CO_CITING = range(2)


class Chosen(NamedTuple):
    works: Ids
    is_co_cited: Mask
    """Its co-citations weigh at least as much as its shared references."""
    links: pa.Table
    counts: Indirect


class _Paths(NamedTuple):
    """Both steps of some paths of one kind, each sorted by the work that they go by way of."""

    kind: int
    via: Ints
    works: Ints
    weights: Ints
    keypaper_via: Ints
    keypapers: Ints

    def keypaper_rows(self) -> tuple[Ints, Ints]:
        """For each second step, where its first steps start, and how many there are."""
        starts = self.keypaper_via.searchsorted(self.via)
        return starts, self.keypaper_via.searchsorted(self.via, "right") - starts


class Neighbourhood:
    """What lies two steps from the keypapers. `citers` cite those of them that are `followed`."""

    def __init__(self, source: WorkSource, keypapers: Ids, followed: Ids, citers: Ids) -> None:
        self.source, self._keypapers, self._followed, self._citers = source, keypapers, followed, citers
        listed = without(references(source, keypapers), ints([PLACEHOLDER]))
        self.common = distinct(list(source.much_cited(listed, MOST_SHARERS)))
        self._shared = without(listed, self.common)
        self._walked: list[_Paths] = []
        """The paths behind the latest `strengths`, unless they were too many to keep."""

    def paths(self) -> Iterator[_Paths]:
        for via, works in self.source.links_from(self._citers):
            first = among(works, self._followed)
            yield _Paths(CO_CITED, via, works, _weights(_group_sizes(via)), via[first], works[first])
        for works, via in self.source.links_to(self._shared):
            via, works = sort_pairs(via, works)
            few = (sizes := _group_sizes(via)) <= MOST_SHARERS
            self.common = union(self.common, distinct(via[~few]))
            via, works, first = via[few], works[few], among(works[few], self._keypapers)
            yield _Paths(CO_CITING, via, works, _weights(sizes[few]), via[first], works[first])

    def strengths(self, known: Ids) -> tuple[Ids, Ints]:
        """Every work at the end of a path, and the sum of its paths' weights, in a row for each kind."""
        works, sums = NO_IDS, np.zeros((2, 0), np.int64)
        self._walked, size = [], 0
        for paths in self.paths():
            size += sum(array.nbytes for array in paths[1:])
            self._walked = [*self._walked, paths] if size <= KEPT_BYTES else []
            weights = paths.weights * paths.keypaper_rows()[1]
            kept = (weights > 0) & (paths.works != PLACEHOLDER) & ~among(paths.works, known)
            earlier, earlier_sums, works = works, sums, union(works, paths.works[kept])
            sums = np.zeros((2, len(works)), np.int64)
            sums[:, works.searchsorted(earlier)] = earlier_sums
            np.add.at(sums[paths.kind], works.searchsorted(paths.works[kept]), weights[kept])
        return works, sums

    def evidence(self, chosen: Ids, shares: np.ndarray) -> pa.Table:
        """A row for each chosen work and each keypaper that it is linked to."""
        width, parts = len(self._keypapers), [np.zeros((4, 0), np.int64)]
        for paths in (self._walked or self.paths()) if len(chosen) else ():
            kept = among(paths.works, chosen)
            starts, counts = (part[kept] for part in paths.keypaper_rows())
            at = chosen.searchsorted(paths.works[kept]).repeat(counts)
            pairs = at * width + self._keypapers.searchsorted(paths.keypapers[ranges(starts, counts)])
            weights = paths.weights[kept].repeat(counts)
            values = np.zeros((3, len(pairs)), np.int64)
            values[paths.kind], values[2] = 1, weights * (shares[at] if paths.kind == CO_CITED else 1)
            parts.append(_summed_by(pairs, values))
        pairs, *sums = _summed_by((every := np.hstack(parts))[0], every[1:])
        ends = work_urls(chosen[pairs // width]), work_urls(self._keypapers[pairs % width])
        return pa.table([*ends, *sums[:2], sums[2] / UNIT], schema=indirect_schema())


def choose(around: Neighbourhood, most: int, known: Ids, wanted: Callable[[Ids], Ids], held: Ids) -> Chosen:
    """The best `most` works that are not `known` and that `wanted` keeps.

    Those in `held` take up their places among the best, and are left out.
    """
    source = around.source
    while True:
        works, sums = around.strengths(known)
        best, shares = _best(source, works, sums, most, wanted)
        if np.array_equal(source.survivors(works), works):
            break  # else the API has only now told of a merge, which joins the paths to two IDs
    new = ~among(works[best], held)
    best, shares = best[new], shares[new]
    is_co_cited = np.asarray(sums[CO_CITED, best] * shares >= sums[CO_CITING, best])
    links, co_cited = around.evidence(works[best], shares), int(is_co_cited.sum())
    counts = Indirect(co_cited, len(best) - co_cited, len(works), len(around.common))
    return Chosen(works[best], is_co_cited, links, counts)


def _best(
    source: WorkSource, works: Ids, sums: Ints, most: int, wanted: Callable[[Ids], Ids]
) -> tuple[Ints, np.ndarray]:
    """Ascending places in `works`, and the share of its co-citations that counts for each.

    Works are looked at best first, and only while one could still displace another: looking can cost credits.
    """
    strength, shares = sums.sum(axis=0).astype(float), np.ones(len(works))
    waiting, best, size = np.argsort(-strength, kind="stable"), ints([]), most
    while len(waiting):
        asked, waiting = works[np.sort(waiting[:size])], waiting[size:]
        found = source.existing(asked)
        kept = works.searchsorted(wanted(found[among(found, asked)]))
        for number, count in source.much_cited(works[kept[sums[CO_CITED, kept] > 0]], MUCH_CITED).items():
            at = works.searchsorted(number)
            shares[at] = MUCH_CITED / count
            strength[at] = sums[CO_CITED, at] * shares[at] + sums[CO_CITING, at]
        best = joined([best, kept])
        best = best[np.lexsort((best, -strength[best]))[:most]]
        if len(best) == most:
            last = best[-1]
            lead = strength[waiting] - strength[last]
            waiting = waiting[(lead > 0) | ((lead == 0) & (waiting < last))]
        size = max(100, 2 * size if 2 * len(kept) < size else size // 2)
    return np.sort(best), shares[np.sort(best)]


def _group_sizes(ordered: Ints) -> Ints:
    sizes = np.diff(np.flatnonzero(firsts(ordered)), append=len(ordered))
    return ints(sizes.repeat(sizes))


def _weights(sizes: Ints) -> Ints:
    return ints(UNIT / np.sqrt(sizes))


def _summed_by(keys: Ints, values: Ints) -> Ints:
    """The distinct keys as the first row, and below them the sums of each row of `values`."""
    keys, order = sort_pairs(keys, np.arange(len(keys)))
    starts = np.flatnonzero(firsts(keys))
    return np.vstack([keys[starts], np.add.reduceat(values[:, order], starts, axis=1)])
