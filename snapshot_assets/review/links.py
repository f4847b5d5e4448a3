"""The citations between a snowball's nodes, and how they tie each node to the keypapers.

Nodes are handled by position: keypapers first, then the rest, each in order of ID.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.identifiers import PLACEHOLDER
from snapshot_assets.index.keys import flags
from snapshot_assets.snowball.folder import SnowballFolder

LINKS_AT_ONCE = 1 << 18


class Links(NamedTuple):
    """Pairs of positions: `source` cites `target`."""

    source: np.ndarray
    target: np.ndarray

    def slices(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(0, len(self.source), LINKS_AT_ONCE):
            source, target = (end[start : start + LINKS_AT_ONCE].astype(np.intp) for end in self)
            yield source, target

    def between_two(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """In bounded slices, without the works that cite themselves."""
        for source, target in self.slices():
            yield source[source != target], target[source != target]


class Ties(NamedTuple):
    """For each node. Citing oneself does not count."""

    cites: np.ndarray
    """The keypapers that it cites."""
    cited_by: np.ndarray
    co_citations: np.ndarray
    shared_references: np.ndarray


def read_links(snowball: SnowballFolder, numbers: pa.Array) -> Links:
    """Sorted, since the order in which edges are stored differs from run to run."""
    snowball.require_edges()
    if (edges := snowball.provenance.edges) is None:
        raise snowball.damaged("its edges have not been made")
    pairs, start = np.empty((edges.core + edges.extended, 2), "<i4"), 0
    for citing, cited in snowball.edge_batches("core", "extended"):
        rows = slice(start, start := start + len(citing))
        pairs[rows, 1], pairs[rows, 0] = (positions(snowball, end, numbers) for end in (citing, cited))
    pairs.view("<i8").sort(axis=0)
    return Links(pairs[:, 1], pairs[:, 0])


def positions(snowball: SnowballFolder, works: np.ndarray, numbers: pa.Array) -> np.ndarray:
    found = pc.index_in(works, numbers)
    if found.null_count:
        raise snowball.damaged("its edges do not belong to its nodes")
    return np.asarray(found)


def count_ties(links: Links, nodes: int, keypapers: int) -> Ties:
    """Of the shared references, only those that are nodes."""
    cites, cited_by, co_cited, shared = np.zeros((4, nodes), np.int64)
    for source, target in links.between_two():
        np.add.at(cites, source[target < keypapers], 1)
        np.add.at(cited_by, target[source < keypapers], 1)
    for source, target in links.between_two():
        np.add.at(co_cited, target[cites[source] > 0], 1)
        np.add.at(shared, source[cited_by[target] > 0], 1)
    return Ties(cites, cited_by, co_cited, shared)


def shared_outside(snowball: SnowballFolder, numbers: pa.Array, keypapers: int) -> np.ndarray:
    """The shared references that are no nodes. Most edges are of this kind, so they are never held."""
    theirs = snowball.references_outside(numbers[:keypapers].to_numpy())
    theirs = pa.array(theirs[theirs != PLACEHOLDER])
    counts = np.zeros(len(numbers), np.int64)
    for citing, cited in snowball.edge_batches("outside") if len(theirs) else ():
        sharing = pc.index_in(citing[flags(pc.is_in(cited, theirs))], numbers)
        counts += np.bincount(sharing.drop_null().to_numpy(), minlength=len(numbers))
    return counts
