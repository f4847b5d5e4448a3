"""Which keypapers led the search to each node."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.arrays import distinct, ranges
from snapshot_assets.snowball.provenance import Provenance

MOST_NAMED_LATER = 20
"""From round 2 on, a node can descend from every keypaper. It names those with the lowest IDs."""
LINKS_AT_ONCE = 1 << 20
STEPS_AT_ONCE = 1 << 17


class Links(NamedTuple):
    """The edges between nodes, by position: `source` cites `target`."""

    source: np.ndarray
    target: np.ndarray

    def between_two(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """In bounded slices, without the works that cite themselves."""
        for start in range(0, len(self.source), LINKS_AT_ONCE):
            source, target = (end[start : start + LINKS_AT_ONCE] for end in self)
            yield source[source != target], target[source != target]


def keypapers_behind(nodes: pa.Table, links: Links, provenance: Provenance) -> pa.ListArray:
    """For each node, the keypapers from which the search reached it in the fewest steps, by position."""
    rounds = nodes["round"].to_numpy().astype(np.int32)
    expanded = pc.equal(nodes["excluded_by"], "screened").fill_null(True).to_numpy()
    stopped = pa.array([work.id for work in provenance.stopped], pa.string())
    citers_followed = (
        expanded & ~pc.is_in(nodes["id"], stopped).to_numpy() & (provenance.direction != "cited")
    )
    references_followed = expanded & (provenance.direction != "citing")

    found = [np.empty(0, np.int64)]
    for number in range(1, rounds.max() + 1):
        steps = [np.empty(0, np.int64)]
        for source, target in links.between_two():
            for child, parent, followed in (
                (source, target, citers_followed),
                (target, source, references_followed),
            ):
                taken = (rounds[child] == number) & (rounds[parent] == number - 1) & followed[parent]
                steps.append(_pairs(child[taken], parent[taken]))
        ordered = distinct(np.concatenate(steps))
        found.append(ordered if number == 1 else _inherited(ordered, _first_few(found[-1]), len(nodes)))
    pairs = np.concatenate(found)
    pairs.sort()
    return pa.ListArray.from_arrays(_offsets(pairs, len(nodes)), pairs.astype(np.int32))


def _inherited(steps: np.ndarray, known: np.ndarray, nodes: int) -> np.ndarray:
    """(child, keypaper) from (child, parent) and (parent, keypaper), in bounded slices."""
    offsets, inherited = _offsets(known, nodes), [np.empty(0, np.int64)]
    cuts = np.searchsorted(steps, steps[STEPS_AT_ONCE::STEPS_AT_ONCE] >> 32 << 32)
    for part in np.split(steps, cuts):
        parents = part.astype(np.int32)
        starts, counts = offsets[parents], offsets[parents + 1] - offsets[parents]
        pairs = _pairs(np.repeat(part >> 32, counts), known[ranges(starts, counts)].astype(np.int32))
        inherited.append(_first_few(distinct(pairs)))
    return np.concatenate(inherited)


def _pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Two positions in one int64, which sorts by both. Casting it to int32 gives the second back."""
    return np.asarray(first.astype(np.int64) << 32 | second)


def _first_few(pairs: np.ndarray) -> np.ndarray:
    firsts, kept = pairs >> 32, np.ones(len(pairs), bool)
    kept[MOST_NAMED_LATER:] = firsts[MOST_NAMED_LATER:] != firsts[:-MOST_NAMED_LATER]
    return pairs[kept]


def _offsets(pairs: np.ndarray, nodes: int) -> np.ndarray:
    return np.searchsorted(pairs, np.arange(nodes + 1) << 32).astype(np.int32)
