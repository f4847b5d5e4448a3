"""Orders the candidates of a snowball so that the likeliest are read first.

Nodes are handled by position: keypapers first, then the rest, each in order of ID.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.identifiers import PLACEHOLDER
from snapshot_assets.core.paths import StrPath
from snapshot_assets.index.keys import flags, work_numbers
from snapshot_assets.review.duplicates import likely_duplicates
from snapshot_assets.review.origins import Links, keypapers_behind
from snapshot_assets.review.stored import node_batches
from snapshot_assets.snowball.folder import SnowballFolder
from snapshot_assets.snowball.provenance import Provenance

HALF_A_LINK = 10
"""This many co-citations and shared references score half a direct link. No number scores a whole one."""
NODE_FIELDS = ("id", "doi", "title", "first_author", "year", "is_retracted")


@dataclass(frozen=True)
class Ranking:
    snowball: SnowballFolder
    provenance: Provenance
    nodes: pa.Table
    """By position. `keypapers` and `likely_duplicate_of` hold positions."""
    links: Links
    order: np.ndarray
    """The positions of the keypapers, then of the candidates by rank. Excluded nodes are left out."""
    stored_at: np.ndarray
    """For each position, its row among the node files."""

    @property
    def keypaper_count(self) -> int:
        return len(self.provenance.keypapers)

    def evidence(self, positions: np.ndarray) -> pa.Table:
        """The ranking's columns for these nodes, with IDs in place of positions."""
        table = self.nodes.take(positions).drop_columns(["year", "is_retracted"])
        ids, behind = self.nodes["id"].combine_chunks(), table["keypapers"].combine_chunks()
        named = {
            "keypapers": pa.ListArray.from_arrays(behind.offsets, ids.take(behind.values)),
            "likely_duplicate_of": ids.take(table["likely_duplicate_of"].combine_chunks()),
        }
        return pa.table({name: named.get(name, table[name]) for name in table.column_names})


def rank(folder: StrPath) -> pa.Table:
    """A snowball's candidates, best first, with the evidence for each: no keypapers, no excluded nodes."""
    ranking = read_ranking(Path(folder))
    candidates = ranking.order[ranking.keypaper_count :]
    table = ranking.evidence(candidates).drop_columns("excluded_by")
    return table.append_column("is_retracted", ranking.nodes["is_retracted"].take(candidates))


def read_ranking(folder: Path) -> Ranking:
    snowball = SnowballFolder.open(folder)
    with snowball.unchanged():
        return _ranking(snowball, snowball.provenance)


def _ranking(snowball: SnowballFolder, provenance: Provenance) -> Ranking:
    keypapers = len(provenance.keypapers)
    nodes, stored_at = _nodes(snowball, provenance)
    ids = nodes["id"].combine_chunks()
    numbers = pa.array(work_numbers(ids))
    with ThreadPoolExecutor(1) as beside:
        shared_outside = beside.submit(_shared_outside, snowball, numbers, keypapers)
        links = _links(snowball, numbers, provenance)
        direct, co_cited, shared = _counts(links, len(ids), keypapers)
        behind = keypapers_behind(nodes, links, provenance)
    shared += shared_outside.result()
    rounds = nodes["round"].to_numpy()

    by_merit = keypapers + np.lexsort(
        (rounds[keypapers:], -(co_cited + shared)[keypapers:], -direct[keypapers:])
    )
    included = pc.is_null(nodes["excluded_by"]).to_numpy()
    candidates = by_merit[included[by_merit]]
    ranks = np.zeros(len(ids), np.int64)
    ranks[candidates] = np.arange(1, len(candidates) + 1)

    everyone = np.concatenate([np.arange(keypapers), by_merit])
    partners = likely_duplicates(nodes.select(["doi", "title", "first_author", "year"]).take(everyone))
    duplicate_of = np.full(len(ids), -1)
    duplicate_of[everyone] = np.where(partners < 0, -1, everyone[partners])

    is_keypaper = np.arange(len(ids)) < keypapers
    score = direct + np.floor(1000 * (co_cited + shared) / (co_cited + shared + HALF_A_LINK)) / 1000
    columns = {
        "rank": pa.array(ranks, mask=ranks == 0),
        "id": ids,
        **{name: nodes[name] for name in ("relation", "round", "excluded_by", "year", "is_retracted")},
        "score": pa.array(score.round(3), mask=is_keypaper),
        "direct_links": pa.array(direct, mask=is_keypaper),
        "co_citations": pa.array(co_cited, mask=is_keypaper),
        "shared_references": pa.array(shared, mask=is_keypaper),
        "keypapers": behind,
        "likely_duplicate_of": pa.array(duplicate_of, mask=duplicate_of < 0),
    }
    order = np.concatenate([np.arange(keypapers), candidates])
    return Ranking(snowball, provenance, pa.table(columns).combine_chunks(), links, order, stored_at)


def _nodes(snowball: SnowballFolder, provenance: Provenance) -> tuple[pa.Table, np.ndarray]:
    nodes = pa.concat_tables(node_batches(snowball, NODE_FIELDS, own=("round", "excluded_by")))
    stored_at = np.lexsort((work_numbers(nodes["id"]), nodes["round"].to_numpy() > 0))
    return nodes.take(stored_at), stored_at


def _links(snowball: SnowballFolder, numbers: pa.Array, provenance: Provenance) -> Links:
    if provenance.edges is None:
        raise snowball.damaged("its edges have not been made")
    ends, start = np.empty((2, provenance.edges.core + provenance.edges.extended), np.int32), 0
    for batch in snowball.edge_batches("core", "extended"):
        for end, column in zip(ends, batch, strict=True):
            positions = pc.index_in(column, numbers)
            if positions.null_count:
                raise snowball.damaged("its edges do not belong to its nodes")
            end[start : start + len(column)] = positions.to_numpy()
        start += len(batch[0])
    return Links(*ends)


def _counts(links: Links, nodes: int, keypapers: int) -> np.ndarray:
    """Direct links, co-citations, and shared references that are nodes. Citing oneself does not count."""
    counts = np.zeros((3, nodes), np.int64)
    direct, co_cited, shared = counts
    for source, target in links.between_two():
        direct += np.bincount(source[target < keypapers], minlength=nodes)
    cites_a_keypaper = direct > 0
    cited_by_a_keypaper = np.zeros(nodes, bool)
    for source, target in links.between_two():
        direct += np.bincount(target[source < keypapers], minlength=nodes)
        cited_by_a_keypaper[target[source < keypapers]] = True
    for source, target in links.between_two():
        co_cited += np.bincount(target[cites_a_keypaper[source]], minlength=nodes)
        shared += np.bincount(source[cited_by_a_keypaper[target]], minlength=nodes)
    return counts


def _shared_outside(snowball: SnowballFolder, numbers: pa.Array, keypapers: int) -> np.ndarray:
    """The shared references that are no nodes. Most edges are of this kind, so they are never held."""
    theirs = snowball.references_outside(numbers[:keypapers].to_numpy())
    theirs = pa.array(theirs[theirs != PLACEHOLDER])
    counts = np.zeros(len(numbers), np.int64)
    for citing, cited in snowball.edge_batches("outside") if len(theirs) else ():
        sharing = pc.index_in(citing[flags(pc.is_in(cited, theirs))], numbers)
        counts += np.bincount(sharing.drop_null().to_numpy(), minlength=len(numbers))
    return counts
