"""The files of a snowball folder."""

from pathlib import Path
from typing import TYPE_CHECKING

from snapshot_assets.core.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

NODES = "nodes"
EDGES = "edges"
META = "snowball_meta.parquet"
KEYPAPERS = "keypapers.csv"
EXCLUSIONS = "exclusions.csv"
GAPS = "keypaper_gaps.csv"
SCREENED = "screened.parquet"
MENDED = "mended_references.parquet"
INDIRECT = "indirect_links.parquet"
HISTORY = "history.parquet"
EARLIER = "earlier_records.csv"
INTERMEDIATES = "intermediates"
STATE = ".snowball"
FROM_THE_NODES_STAGE = (
    NODES,
    META,
    KEYPAPERS,
    EXCLUSIONS,
    GAPS,
    SCREENED,
    MENDED,
    INDIRECT,
    HISTORY,
    EARLIER,
)

INDIRECT_RELATIONS = ("co_cited", "co_citing")
RELATIONS = ("keypaper", "citing", "cited", *INDIRECT_RELATIONS)
EDGE_TYPES = ("core", "extended", "outside")


def indirect_schema() -> "pa.Schema":
    import pyarrow as pa

    counts = dict.fromkeys(("co_citations", "shared_references"), pa.int64())
    return pa.schema({"id": pa.string(), "keypaper": pa.string(), **counts, "strength": pa.float64()})


def node_file(folder: Path, relation: str) -> Path:
    return folder / NODES / f"relation={relation}" / "data_0.parquet"


def edge_file(folder: Path, edge_type: str) -> Path:
    return folder / EDGES / f"edge_type={edge_type}" / "data_0.parquet"


def node_files(folder: Path) -> list[tuple[str, Path]]:
    """Each file of nodes with its `relation`, which is no column inside it. Keypapers come first."""
    return [(name, path) for name in RELATIONS for path in _beside(node_file(folder, name))]


def edge_files(folder: Path) -> list[tuple[str, Path]]:
    """Each file of edges with its `edge_type`, which is no column inside it."""
    return [(name, path) for name in EDGE_TYPES for path in _beside(edge_file(folder, name))]


def refuse_own_file(folder: Path, target: Path) -> None:
    """An export may lie in the folder, but not in place of what the search wrote."""
    parts = (*FROM_THE_NODES_STAGE, EDGES, STATE)
    if any(target.resolve().is_relative_to(folder.resolve() / part) for part in parts):
        raise InputError(f"{target} is part of the snowball itself. Choose another name.")


def _beside(file: Path) -> list[Path]:
    return sorted(file.parent.glob("[!.]*.parquet"))
