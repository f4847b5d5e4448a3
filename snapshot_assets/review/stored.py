"""The nodes of a snowball as bibliographic fields."""

from collections.abc import Collection, Iterator

import pyarrow as pa

from snapshot_assets.review.bibliography import bibliography, source_paths
from snapshot_assets.snowball.folder import SnowballFolder


def node_batches(
    snowball: SnowballFolder, fields: Collection[str], own: Collection[str] = ()
) -> Iterator[pa.Table]:
    """Bibliographic `fields`, the snowball's `own` columns and `relation`, always in the same order."""
    for stored in snowball.node_batches(source_paths(fields) | set(own)):
        table = bibliography(pa.table(stored), fields)
        for name in (*own, "relation"):
            table = table.append_column(name, stored[name])
        yield table
