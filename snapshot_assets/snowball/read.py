"""Reads a snowball folder back."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec.structs import astuple

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import require_format
from snapshot_assets.core.identifiers import OPENALEX
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.publish import OwnedFolder
from snapshot_assets.snowball import layout
from snapshot_assets.snowball.options import listed
from snapshot_assets.snowball.provenance import FORMAT, Provenance


class Snowball(NamedTuple):
    nodes: pa.Table
    """One row for each work: the keypapers, then the others, each by `id`."""
    edges: pa.Table
    """`from` cites `to`. Sorted by both."""
    meta: dict[str, Any] | None = None


def read_snowball(
    folder: StrPath,
    edge_type: str | Iterable[str] | None = None,
    shorten_ids: bool = False,
    meta: bool = False,
    *,
    columns: Sequence[str] | None = None,
) -> Snowball:
    """The nodes and edges as Arrow tables, and with `meta`, the provenance.

    `edge_type` is one or more of `core`, `extended` and `outside` (default: all). `shorten_ids` gives `W12`
    in `id`, `from` and `to`. `columns` spares memory: `id`, `oa_input` and `relation` are always there.
    """
    folder = Path(folder).expanduser()
    wanted = layout.EDGE_TYPES if edge_type is None else listed(edge_type)
    if unknown := [name for name in wanted if name not in layout.EDGE_TYPES]:
        raise InputError(f"{unknown[0]!r} is no edge type. Choose from {', '.join(layout.EDGE_TYPES)}.")
    if columns is not None:
        columns = [c for c in dict.fromkeys(["id", *listed(columns), "oa_input"]) if c != "relation"]
    with reading(folder):
        if not layout.edge_files(folder):
            raise InputError(f"{folder} has no edges yet. Run the edges step, or the search with --resume.")
        nodes = pa.concat_tables(
            [_labelled(path, "relation", name, columns) for name, path in layout.node_files(folder)]
        )
        no_edges = pa.schema([(name, pa.string()) for name in ("from", "to", "edge_type")]).empty_table()
        parts = [
            _labelled(path, "edge_type", name) for name, path in layout.edge_files(folder) if name in wanted
        ]
        edges = pa.concat_tables([no_edges, *parts])
        provenance = _meta(folder)
    if unknown := [name for name in columns or () if name not in nodes.column_names]:
        raise InputError(f"The nodes in {folder} have no column {unknown[0]!r}.")
    nodes = _sorted(nodes, [("oa_input", "descending"), ("id", "ascending")])
    edges = edges.sort_by([("from", "ascending"), ("to", "ascending")])
    if shorten_ids:
        nodes, edges = _shortened(nodes, "id"), _shortened(_shortened(edges, "from"), "to")
    return Snowball(nodes, edges, provenance if meta else None)


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Refuse a folder that holds no whole snowball, or that is replaced while it is read."""
    owned = OwnedFolder(folder, folder / layout.STATE)
    before = owned.listing()
    if owned.half_published or not layout.node_files(folder):
        remedy = "Finish it with --resume." if owned.state.exists() else "Name the --output of a search."
        raise InputError(f"{folder} holds no finished snowball. {remedy}")
    try:
        _require_whole(folder)
        yield
    except (pa.ArrowInvalid, KeyError) as error:
        raise InputError(f"The snowball in {folder} is damaged ({error}). Run the search again.") from None
    if owned.half_published or owned.listing() != before:
        raise replaced_meanwhile(folder)


def replaced_meanwhile(folder: Path) -> InputError:
    return InputError(f"The snowball in {folder} was replaced while it was being read. Try again.")


def _require_whole(folder: Path) -> None:
    """A copy that lost a file would pass for a smaller search. openalexSnowball records no counts."""
    if "format" not in (_meta(folder) or {}):
        return
    made = Provenance.read(folder)
    whole = {
        "nodes": _rows(layout.node_files(folder)) == made.nodes,
        "edges": not made.edges or _rows(layout.edge_files(folder)) == sum(astuple(made.edges)),
        "exclusions": not made.exclude or (folder / layout.SCREENED).exists(),
    }
    if lacking := [part for part, is_whole in whole.items() if not is_whole]:
        raise InputError(
            f"The snowball in {folder} is incomplete: its {' and '.join(lacking)} are not those that the "
            "search wrote. Copy the whole folder again, or run the search again with --overwrite."
        )


def _rows(files: Iterable[tuple[str, Path]]) -> int:
    return sum(pq.read_metadata(path).num_rows for _, path in files)


def _labelled(path: Path, name: str, value: str, columns: Sequence[str] | None = None) -> pa.Table:
    with pq.ParquetFile(path) as file:
        table = file.read(columns)
    return table.append_column(name, pa.repeat(value, table.num_rows)).replace_schema_metadata()


def _meta(folder: Path) -> dict[str, Any] | None:
    if not (folder / layout.META).exists():
        return None
    with pq.ParquetFile(folder / layout.META) as file:
        row: dict[str, Any] = file.read().to_pylist(maps_as_pydicts="strict")[0]
    require_format(folder, row.get("format", FORMAT), FORMAT)
    return row


def _sorted(table: pa.Table, keys: list[tuple[str, str]]) -> pa.Table:
    return table.take(pc.sort_indices(table, keys))


def _shortened(table: pa.Table, name: str) -> pa.Table:
    short = pc.replace_substring(table[name], OPENALEX, "", max_replacements=1)
    return table.set_column(table.column_names.index(name), name, short)
