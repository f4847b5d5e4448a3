"""A citation network in VOSviewer's JSON format. VOSviewer lays it out and finds its clusters."""

import html
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from snapshot_assets.core.arrays import distinct_pairs, joined
from snapshot_assets.core.identifiers import short_id
from snapshot_assets.review.cells import glued, write_texts
from snapshot_assets.review.links import Links
from snapshot_assets.review.works import RankedWorks

SHOWN = ("id", "title", "authors", "year", "venue", "found_by", "cited_by_count", "direct_links", "score")


def write_vosviewer(works: RankedWorks, path: Path) -> None:
    """An item's ID is its place, from 1. Links have no direction, so each pair has one."""
    ends = [(np.minimum(*pair), np.maximum(*pair)) for pair in works.citations()]
    pairs = Links(*distinct_pairs(*(joined(pair[side] + 1 for pair in ends) for side in (0, 1))))
    with path.open("wb") as file:
        file.write(b'{"network": {"items": [')
        rows = (row for page in works for row in page.select([*SHOWN, "is_retracted"]).to_pylist())
        for place, work in enumerate(rows, 1):
            file.write(b",\n"[place == 1 :] + msgspec.json.encode(_item(place, work)))
        file.write(b'\n], "links": [')
        first = True
        for one, other in pairs.between_two():
            if len(one):
                commas = pa.array(np.where((np.arange(len(one)) == 0) & first, "\n", ",\n"))
                source, target = pa.array(one), pa.array(other)
                write_texts(
                    file, glued(commas, '{"source_id":', source, ',"target_id":', target, ',"strength":1}')
                )
                first = False
        file.write(b"\n]}}\n")


def _item(place: int, work: dict[str, Any]) -> dict[str, Any]:
    family = next((name.partition(",")[0] for name in work["authors"] if name), short_id(work["id"]))
    facts = [
        work["is_retracted"] and "RETRACTED",
        work["title"],
        work["venue"],
        work["found_by"] or "keypaper",
    ]
    scores = {"Year": work["year"], "Score": work["score"], "Keypaper": int(not work["found_by"])}
    return {
        "id": place,
        "label": f"{family} ({work['year'] or 'n.d.'})",
        "description": "<br>".join(html.escape(fact) for fact in facts if fact),
        "url": work["id"],
        "weights": {
            "Citations": work["cited_by_count"] or 0,
            "Links to keypapers": work["direct_links"] or 0,
        },
        "scores": {name: value for name, value in scores.items() if value is not None},
    }
