"""Works that are probably one study, such as a preprint and its article."""

import math
from collections.abc import Iterator
from itertools import combinations, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.titles import title_stems
from snapshot_assets.references.same_study import Description, Likeness, compare, name_words

FEW = 4
"""So many works with one stem are all compared with each other."""


def likely_duplicates(works: pa.Table) -> np.ndarray:
    """For each row, the first other row that is probably the same study, or -1.

    `works` has `doi`, `title`, `year` and `first_author`. A flag hides nothing, so a preprint may be any
    number of years older than its article.
    """
    partner = [len(works)] * len(works)
    for first, *rest in _groups(pc.utf8_lower(works["doi"]).combine_chunks()):
        partner[first] = rest[0]
        for row in rest:
            partner[row] = first
    groups = _groups(title_stems(works["title"]))
    rows = [row for group in groups for row in group]
    columns = works.select(["title", "year", "first_author"]).take(pa.array(rows, pa.int64())).to_pydict()
    described = dict(zip(rows, map(Description.of, *columns.values()), strict=True))
    for group in groups:
        for one, other in _pairs(group, described):
            closer = one < partner[other] or other < partner[one]
            if closer and isinstance(compare(described[one], described[other], math.inf), Likeness):
                partner[one], partner[other] = min(partner[one], other), min(partner[other], one)
    found = np.array(partner, np.int64)
    return np.where(found < len(works), found, -1)


def _pairs(rows: list[int], described: dict[int, Description]) -> Iterator[tuple[int, int]]:
    """Those worth comparing. Their number grows only as fast as that of the rows."""
    if len(rows) <= FEW:
        yield from combinations(rows, 2)
        return
    by_family: dict[tuple[str, ...], list[int]] = {}
    for row in rows:
        by_family.setdefault(name_words(described[row].author or "")[-1:], []).append(row)
    yield from ((rows[0], row) for row in by_family.get((), ()) if row != rows[0])
    for first, *rest in by_family.values():
        yield from ((first, row) for row in rest)
        yield from combinations(rest, 2) if len(rest) < FEW else pairwise(rest)


def _groups(keys: pa.Array) -> list[list[int]]:
    """The rows that share a key, ascending."""
    codes = pc.dictionary_encode(keys).indices.fill_null(0).to_numpy()
    rows = np.flatnonzero(pc.binary_length(keys).fill_null(0).to_numpy())
    rows = rows[np.bincount(codes[rows])[codes[rows]] > 1]
    groups: dict[int, list[int]] = {}
    for row, code in zip(rows.tolist(), codes[rows].tolist(), strict=True):
        groups.setdefault(code, []).append(row)
    return list(groups.values())
