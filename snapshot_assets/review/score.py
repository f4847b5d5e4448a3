"""One score from a candidate's text, its citation links and its neighbours, and a line that explains it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.arrays import Mask
from snapshot_assets.review.cells import Text, glued, present
from snapshot_assets.review.links import Links

LINKS_WEIGHT, NEIGHBOURS_WEIGHT = 0.4, 0.2
"""Beside 1 for the text."""
INDIRECT_WEIGHT = 0.25
"""Of co-citations and shared references, beside 1 for direct links."""


class Scores(NamedTuple):
    total: np.ndarray
    text_percentile: np.ndarray
    """The share of the candidates, in percent, whose text is less like the keypapers'."""
    in_good_company: Mask
    """The candidates that it cites or is cited by read much like the keypapers."""


def score(
    similarity: np.ndarray, direct: np.ndarray, indirect: np.ndarray, links: Links, candidates: Mask
) -> Scores:
    def standardised(values: np.ndarray, least_spread: float) -> np.ndarray:
        """The least spread keeps a trifling difference among few candidates from counting as large."""
        among = values[candidates] if candidates.any() else values
        return np.asarray((values - among.mean()) / max(among.std(), least_spread))

    text = standardised(similarity, 0.001 + 0.5 / max(1, int(candidates.sum())))
    tied = standardised(np.log1p(direct) + INDIRECT_WEIGHT * np.log1p(indirect), 0.1)
    neighbours = standardised(_mean_of_neighbours(text, links, candidates), 0.25)
    total = text + LINKS_WEIGHT * tied + NEIGHBOURS_WEIGHT * neighbours
    below = np.sort(text[candidates].round(6)).searchsorted(text.round(6))
    return Scores(total.round(3) + 0.0, 100 * below // max(1, int(candidates.sum())), neighbours > 1)


def _mean_of_neighbours(values: np.ndarray, links: Links, candidates: Mask) -> np.ndarray:
    """As if each had two more neighbours that are average, so that a single one does not decide."""
    sums, counts = np.zeros(len(values)), np.full(len(values), 2)
    for source, target in links.between_two():
        both = candidates[source] & candidates[target]
        for one, other in ((source[both], target[both]), (target[both], source[both])):
            np.add.at(sums, one, values[other])
            np.add.at(counts, one, 1)
    return np.asarray(sums / counts)


def reasons(nodes: pa.Table) -> Text:
    """For example, "Cites 2 keypapers; shares 1 reference with them; text closer to them than 93% ..."."""

    def counted(before: str, column: str, noun: str, after: str = "") -> Text:
        plural = pc.if_else(pc.equal(nodes[column], 1), "", "s")
        clause = glued("; ", before, " ", nodes[column], " ", noun, plural, after)
        return pc.if_else(pc.greater(nodes[column], 0), clause, None)

    later = pc.greater(nodes["round"], 1)
    compared = pc.if_else(nodes["has_abstract"], "; title and abstract", "; title (no abstract)")
    clauses = present(
        counted("cites", "cites_keypapers", "keypaper"),
        counted("cited by", "cited_by_keypapers", "keypaper"),
        pc.if_else(later, glued("; ", nodes["round"], " citation steps from a keypaper"), None),
        counted("cited beside a keypaper by", "co_citations", "work"),
        counted("shares", "shared_references", "reference", " with the keypapers"),
        glued(compared, " closer to the keypapers than ", nodes["text_percentile"], "% of candidates"),
        pc.if_else(nodes["in_good_company"], "; linked to works that read like the keypapers", None),
    )
    line = glued(
        pc.utf8_upper(pc.utf8_slice_codeunits(clauses, 2, 3)), pc.binary_replace_slice(clauses, 0, 3, ""), "."
    )
    return pc.if_else(pc.is_valid(nodes["rank"]), line, None)
