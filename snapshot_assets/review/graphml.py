"""GraphML, for Gephi, Cytoscape and NetworkX."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.review.cells import glued, present, short_ids, whole, write_texts, xml_text
from snapshot_assets.review.sheets import sheet_columns
from snapshot_assets.review.works import RankedWorks

ATTRIBUTES = {
    **dict.fromkeys(("label", "title", "authors", "venue", "doi", "pmid", "type", "language"), "string"),
    **dict.fromkeys(("relation", "found_by", "keypapers", "likely_duplicate_of", "oa_url", "mesh"), "string"),
    **dict.fromkeys(("year", "round", "rank", "cited_by_count"), "int"),
    **dict.fromkeys(("direct_links", "co_citations", "shared_references", "text_percentile"), "int"),
    "score": "double",
    "is_retracted": "boolean",
}
HEAD = """<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
{keys}
<key id="edge_type" for="edge" attr.name="edge_type" attr.type="string"/>
<graph edgedefault="directed">
"""


def write_graphml(works: RankedWorks, path: Path) -> None:
    """The works, and the edges that have both ends among them."""
    keys = (
        f'<key id="{n}" for="node" attr.name="{n}" attr.type="{kind}"/>' for n, kind in ATTRIBUTES.items()
    )
    ids = whole(works.ranking.nodes["id"].take(works.positions))
    keypapers = len(works) - len(works.candidates())
    with path.open("wb") as file:
        file.write(HEAD.format(keys="\n".join(keys)).encode())
        for page in works:
            columns = {**sheet_columns(page), "label": pc.coalesce(page["title"], short_ids(page["id"]))}
            values = (
                glued(f'<data key="{name}">', xml_text(columns[name].cast(pa.string())), "</data>")
                for name in ATTRIBUTES
            )
            write_texts(file, present('<node id="', page["id"], '">', *values, "</node>\n"))
        for citing, cited in works.citations():
            edge_type = pc.if_else(np.minimum(citing, cited) < keypapers, "core", "extended")
            edges = glued('<edge source="', ids.take(citing), '" target="', ids.take(cited), '">')
            write_texts(file, glued(edges, '<data key="edge_type">', edge_type, "</data></edge>\n"))
        file.write(b"</graph>\n</graphml>\n")
