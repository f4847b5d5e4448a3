"""Orders the candidates of a snowball so that the likeliest are read first."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.arrays import among, distinct
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.remedies import option
from snapshot_assets.index.keys import work_numbers
from snapshot_assets.review.bibliography import bibliography, source_paths
from snapshot_assets.review.cells import present, whole
from snapshot_assets.review.counts import listed
from snapshot_assets.review.duplicates import likely_duplicates
from snapshot_assets.review.links import Links, Ties, count_ties, positions, read_links, shared_outside
from snapshot_assets.review.origins import trace_origins
from snapshot_assets.review.score import reasons, score
from snapshot_assets.review.similarity import Texts, sample
from snapshot_assets.snowball.folder import SnowballFolder
from snapshot_assets.snowball.provenance import Provenance

BACKWARD, FORWARD, BOTH_WAYS, CO_CITED, CO_CITING = WAYS = (
    *("backward", "forward", "both ways", "co-cited", "co-citing"),
)
DIRECTIONS = {
    **dict.fromkeys(("cited", "backward"), (BACKWARD, BOTH_WAYS)),
    **dict.fromkeys(("citing", "forward"), (FORWARD, BOTH_WAYS)),
    "both": (BACKWARD, FORWARD, BOTH_WAYS),
    "indirect": (CO_CITED, CO_CITING),
}
"""The values of `found_by` that an export of each direction holds."""
EVIDENCE = (
    *("rank", "id", "title", "year", "doi", "relation", "found_by", "round", "score", "direct_links"),
    *("co_citations", "shared_references", "text_percentile", "keypapers", "via", "likely_duplicate_of"),
    "is_retracted",
)
NEEDED_COLUMNS = {"title": "titles", "abstract": "abstracts", "authorships": "authors"}
_NODE_FIELDS = ("id", "doi", "title", "first_author", "year", "is_retracted", "abstract")
_TEXTS_IN_MEMORY = 16 << 20


@dataclass(frozen=True)
class Ranking:
    snowball: SnowballFolder
    nodes: pa.Table
    """By position. `keypapers`, `via` and `likely_duplicate_of` hold positions."""
    links: Links
    order: np.ndarray
    """The positions of the keypapers, then of the candidates by rank. Excluded nodes are left out."""
    stored_at: np.ndarray
    """For each position, its row among the node files."""
    lacking: tuple[str, ...]
    """Which of titles, abstracts and authors the nodes have no column for."""

    @property
    def provenance(self) -> Provenance:
        return self.snowball.provenance

    @property
    def keypaper_count(self) -> int:
        return len(self.provenance.keypapers)

    @property
    def candidates(self) -> np.ndarray:
        return self.order[self.keypaper_count :]

    @property
    def caveats(self) -> tuple[str, ...]:
        """What every export must warn of."""
        lack = (
            f"This search holds no {listed(self.lacking, 'or')}: its mirror or its nodes keep fewer columns."
        )
        return self.provenance.caveats + (lack,) * bool(self.lacking)

    def chosen(self, keypapers: bool, direction: str | None = None, top: int | None = None) -> np.ndarray:
        """The part of `order` that an export asks for."""
        if direction is not None and direction not in DIRECTIONS:
            raise InputError(f"{option('direction')} is one of {', '.join(DIRECTIONS)}, not {direction!r}.")
        if top is not None and top < 1:
            raise InputError(f"{option('top')} is a number of candidates, from 1.")
        ways = pa.array(DIRECTIONS[direction] if direction else WAYS)
        wanted = pc.is_in(self.nodes["found_by"], ways).to_numpy()[self.candidates]
        return np.concatenate([self.order[: self.keypaper_count * keypapers], self.candidates[wanted][:top]])

    def flagged(self, works: np.ndarray) -> tuple[int | None, int]:
        """How many of these are retracted (None where that was not checked), and likely duplicates."""
        retracted, twins = (self.nodes[name].take(works) for name in ("is_retracted", "likely_duplicate_of"))
        checked = self.nodes["is_retracted"].null_count < len(self.nodes)
        return whole(retracted).true_count if checked else None, len(twins) - twins.null_count

    def evidence(self, works: np.ndarray) -> pa.Table:
        """The ranking's columns for these nodes, with IDs in place of positions."""
        table, ids = self.nodes.take(works), whole(self.nodes["id"])
        columns = {name: whole(table[name]) for name in EVIDENCE}
        for name in ("keypapers", "via"):
            columns[name] = pa.ListArray.from_arrays(columns[name].offsets, ids.take(columns[name].values))
        columns["likely_duplicate_of"] = ids.take(columns["likely_duplicate_of"])
        return pa.table({**columns, "reason": reasons(table)})


def rank(folder: StrPath) -> pa.Table:
    """A snowball's candidates, best first, with the evidence for each: no keypapers, no excluded nodes."""
    ranking = read_ranking(folder)
    return ranking.evidence(ranking.candidates)


def read_ranking(folder: StrPath, scratch: Path | None = None) -> Ranking:
    """The terms of many texts wait in a nameless file in `scratch`, or in the system's temporary folder."""
    snowball = SnowballFolder.open(folder)
    with (
        snowball.unchanged(),
        tempfile.SpooledTemporaryFile(_TEXTS_IN_MEMORY, dir=str(scratch) if scratch else None) as file,
        ThreadPoolExecutor(1) as beside,
    ):
        return _ranking(snowball, Texts(file), beside)


def _ranking(snowball: SnowballFolder, texts: Texts, beside: ThreadPoolExecutor) -> Ranking:
    provenance, keypapers = snowball.provenance, len(snowball.provenance.keypapers)
    stored = pa.concat_tables(map(pa.table, snowball.node_batches({"id", "round", "excluded_by"})))
    stored_at = np.lexsort((work_numbers(stored["id"]), stored["round"].to_numpy() > 0))
    nodes = stored.take(stored_at)
    ids, rounds = whole(nodes["id"]), nodes["round"].to_numpy()
    numbers = pa.array(work_numbers(ids))
    is_keypaper = np.arange(len(ids)) < keypapers
    is_candidate = pc.is_null(nodes["excluded_by"]).to_numpy() & ~is_keypaper
    rejected = distinct([work for work, decision in snowball.decisions().items() if decision == "exclude"])
    groups = np.empty((3, len(ids)), bool)
    groups[:, stored_at] = (
        is_keypaper,
        sample(is_candidate),
        among(numbers.to_numpy(), rejected) & ~is_keypaper,
    )

    def read_texts() -> tuple[pa.Table, tuple[str, ...], np.ndarray]:
        fields, lacking = _fields(snowball, texts)
        return fields.take(stored_at), lacking, texts.similarity(*groups)[stored_at]

    reading = beside.submit(read_texts)
    links = read_links(snowball, numbers)
    ties = count_ties(links, len(ids), keypapers)
    np.add(ties.shared_references, shared_outside(snowball, numbers, keypapers), ties.shared_references)
    to_keypapers, indirect = _indirect(snowball, numbers, ties)
    origins = trace_origins(nodes, links, to_keypapers, provenance)
    fields, lacking, similarity = reading.result()
    direct = ties.cites + ties.cited_by
    scores = score(similarity, direct, indirect, links, is_candidate)

    by_merit = np.lexsort((rounds, -indirect, -direct, -scores.total * ~is_keypaper, ~is_candidate))
    everyone = np.concatenate([np.arange(keypapers), by_merit[by_merit >= keypapers]])
    order = everyone[: keypapers + is_candidate.sum()]
    ranks = np.zeros(len(ids), np.int64)
    ranks[order] = np.arange(len(order)) + 1 - keypapers
    partners = likely_duplicates(fields.select(["doi", "title", "first_author", "year"]).take(everyone))
    duplicate_of = np.full(len(ids), -1)
    duplicate_of[everyone] = np.where(partners < 0, -1, everyone[partners])

    relation = nodes["relation"].to_numpy()
    ways = [relation == "co_cited", relation == "co_citing", origins.forward & origins.backward]
    way = np.select(
        [*ways, relation == "citing"], list(map(WAYS.index, (CO_CITED, CO_CITING, BOTH_WAYS, FORWARD)))
    )
    has_text = fields["has_abstract"].to_numpy() | pc.is_valid(fields["title"]).to_numpy()
    retracted = fields["is_retracted"]
    if provenance.retracted is not None:
        retracted = pc.or_(
            retracted.fill_null(False), pc.is_in(ids, pa.array(provenance.retracted, pa.string()))
        )
    of_candidates = {
        "rank": ranks,
        "score": scores.total,
        "direct_links": direct,
        "cites_keypapers": ties.cites,
        "cited_by_keypapers": ties.cited_by,
        "co_citations": ties.co_citations,
        "shared_references": ties.shared_references,
        "in_good_company": scores.in_good_company,
    }
    columns = {
        **{name: nodes[name] for name in ("id", "relation", "round")},
        **{name: fields[name] for name in ("title", "year", "doi", "has_abstract", "bytes")},
        **{name: pa.array(values, mask=~is_candidate) for name, values in of_candidates.items()},
        "found_by": pa.array(WAYS).take(pa.array(way, mask=is_keypaper)),
        "text_percentile": pa.array(scores.text_percentile, mask=~(is_candidate & has_text)),
        "is_retracted": retracted,
        "keypapers": origins.keypapers,
        "via": origins.via,
        "likely_duplicate_of": pa.array(duplicate_of, mask=duplicate_of < 0),
    }
    return Ranking(snowball, pa.table(columns).combine_chunks(), links, order, stored_at, lacking)


def _fields(snowball: SnowballFolder, texts: Texts) -> tuple[pa.Table, tuple[str, ...]]:
    """What is kept of each node, as they are stored, with its size. Its text goes to `texts`."""
    parts = []
    for stored in snowball.node_batches(source_paths(_NODE_FIELDS)):
        part = bibliography(pa.table(stored), _NODE_FIELDS)
        texts.add(text := present(part["title"], " ", part["abstract"]))
        size = pc.binary_length(text).to_numpy().astype(np.int64)
        if "authorships" in stored.schema.names:
            authors = pc.list_value_length(stored["authorships"]).fill_null(0).to_numpy()
            size += authors.astype(np.int64) * stored["authorships"].nbytes // max(1, authors.sum())
        has_abstract = pc.is_valid(part["abstract"])
        parts.append(
            part.drop_columns("abstract")
            .append_column("has_abstract", has_abstract)
            .append_column("bytes", [size])
        )
    lacking = tuple(name for column, name in NEEDED_COLUMNS.items() if column not in stored.schema.names)
    return pa.concat_tables(parts), lacking


def _indirect(snowball: SnowballFolder, numbers: pa.Array, ties: Ties) -> tuple[Links, np.ndarray]:
    """The keypapers of the indirect nodes, and for every node, how much its indirect links count.

    The search saw links that the folder lacks, so `ties` gains those. It also knew which references
    everyone cites, so among the indirect nodes its strength counts, on the scale of the plain counts.
    """
    seen = snowball.indirect_links()
    works, keypapers = (positions(snowball, work_numbers(seen[name]), numbers) for name in ("id", "keypaper"))
    np.maximum.at(ties.co_citations, works, seen["co_citations"].to_numpy())
    np.maximum.at(ties.shared_references, works, seen["shared_references"].to_numpy())
    weight = (ties.co_citations + ties.shared_references).astype(float)
    strength = np.bincount(works, seen["strength"].to_numpy(), len(weight))
    if (chosen := strength > 0).any():
        weight[chosen] = strength[chosen] * weight[chosen].sum() / strength.sum()
    return Links(works, keypapers), weight
