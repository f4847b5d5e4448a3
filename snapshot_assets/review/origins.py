"""How the search came to each node: in which direction, from which keypapers, and through which works."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.arrays import Mask, distinct, ranges
from snapshot_assets.review.links import Links
from snapshot_assets.snowball.provenance import Provenance

MOST_NAMED_LATER = 20
"""From round 2 on, a node can descend from every keypaper. It names those with the lowest IDs."""
STEPS_AT_ONCE = 1 << 17


class Origins(NamedTuple):
    """For each node, how the round that added it found it. The lists hold positions."""

    forward: Mask
    backward: Mask
    keypapers: pa.ListArray
    """Those from which the search reached it in the fewest steps."""
    via: pa.ListArray
    """From round 2 on, the works of the round before that led to it."""


def trace_origins(nodes: pa.Table, links: Links, indirect: Links, provenance: Provenance) -> Origins:
    """`indirect` links each node that was added for its indirect links to its keypapers."""
    rounds = nodes["round"].to_numpy().astype(np.int32)
    walked = np.ones(len(nodes), bool)
    walked[indirect.source] = False
    expanded = walked & pc.equal(nodes["excluded_by"], "screened").fill_null(True).to_numpy()
    stopped = pa.array([work.id for work in provenance.stopped], pa.string())
    citers_followed = (
        expanded & ~pc.is_in(nodes["id"], stopped).to_numpy() & (provenance.direction != "cited")
    )
    references_followed = expanded & (provenance.direction != "citing")

    forward, backward = np.zeros((2, len(nodes)), bool)
    found, via = [_pairs(*indirect)], [np.empty(0, np.int64)]
    for number in range(1, rounds.max() + 1):
        steps, added = [np.empty(0, np.int64)], walked & (rounds == number)
        for source, target in links.between_two():
            for child, parent, followed, way in (
                (source, target, citers_followed, forward),
                (target, source, references_followed, backward),
            ):
                taken = added[child] & (rounds[parent] == number - 1) & followed[parent]
                way[child[taken]] = True
                steps.append(_pairs(child[taken], parent[taken]))
        ordered = distinct(np.concatenate(steps))
        if number > 1:
            via.append(_first_few(ordered))
        found.append(ordered if number == 1 else _inherited(ordered, _first_few(found[-1]), len(nodes)))
    return Origins(forward, backward, _lists(found, len(nodes)), _lists(via, len(nodes)))


def _lists(parts: list[np.ndarray], nodes: int) -> pa.ListArray:
    pairs = np.concatenate(parts)
    pairs.sort()
    return pa.ListArray.from_arrays(_offsets(pairs, nodes), pairs.astype(np.int32))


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
