"""The one reader of a snowball's folder."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec.structs import asdict

from snapshot_assets.core.arrays import Ints, Mask, among, distinct, joined
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.identifiers import OPENALEX
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.publish import OwnedFolder
from snapshot_assets.core.remedies import option
from snapshot_assets.index.keys import work_numbers
from snapshot_assets.references.entry import Entry
from snapshot_assets.snowball import layout
from snapshot_assets.snowball.options import listed
from snapshot_assets.snowball.provenance import Provenance, stored_row

NODE_BATCH, NODE_BATCH_BYTES = 8192, 16 << 20
EDGE_BATCH = 1 << 18
_LIST_STEP = re.compile(r"\.list\.\w+")


class SnowballFolder:
    """A whole snowball. One that openalexSnowball wrote has nodes and edges, and no `provenance`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.meta = stored_row(path)

    @classmethod
    def open(cls, path: StrPath) -> Self:
        """Refuse a folder that holds no finished search, or a copy that lost a file."""
        path = Path(path).expanduser()
        owned = OwnedFolder(path, path / layout.STATE)
        if owned.half_published or not layout.node_files(path):
            begun = owned.state.exists()
            remedy = f"Finish it with {option('resume', True)}." if begun else "Name the output of a search."
            raise InputError(f"{path} holds no finished snowball. {remedy}")
        folder = cls(path)
        if "format" in (folder.meta or {}):
            with folder.unchanged():
                folder._require_whole()
        return folder

    @cached_property
    def provenance(self) -> Provenance:
        return Provenance.of_row(self.path, self.meta)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Fail if another search has taken the folder. That also explains any other failure."""
        try:
            yield
        finally:
            owned = OwnedFolder(self.path, self.path / layout.STATE)
            if owned.half_published or stored_row(self.path) != self.meta:
                raise InputError(
                    f"The snowball in {self.path} was replaced while it was being read. Try again."
                )

    def damaged(self, cause: object) -> InputError:
        return InputError(
            f"The snowball in {self.path} is damaged or incomplete ({cause}). "
            f"Copy the whole folder again, or run the search again with {option('overwrite', True)}."
        )

    def require_edges(self) -> None:
        if not layout.edge_files(self.path):
            raise InputError(
                f"{self.path} has no edges yet. Run the edges step, or use {option('resume', True)}."
            )

    def node_batches(self, paths: Collection[str]) -> Iterator[pa.RecordBatch]:
        """These leaves, such as `authorships.author.id`, where the nodes have them, and `relation`.

        The order is always the same. Batches are bounded in bytes, and short ones are joined.
        """
        waiting: list[pa.RecordBatch] = []
        rows = size = 0
        for batch in self._stored_batches(paths):
            waiting.append(batch)
            rows, size = rows + len(batch), size + batch.get_total_buffer_size()
            if 2 * rows >= NODE_BATCH or 2 * size >= NODE_BATCH_BYTES:
                yield pa.concat_batches(waiting) if waiting[1:] else batch
                waiting, rows, size = [], 0, 0
        if waiting:
            yield pa.concat_batches(waiting)

    def _stored_batches(self, paths: Collection[str]) -> Iterator[pa.RecordBatch]:
        leaves: dict[int, str] = {}
        for relation, path in layout.node_files(self.path):
            with self._opened(path) as file:
                leaves = leaves or {
                    n: leaf.path
                    for n, leaf in enumerate(file.schema)
                    if _LIST_STEP.sub("", leaf.path) in paths
                }
                for number in range(file.num_row_groups):
                    group = file.metadata.row_group(number)
                    size = 1 + sum(group.column(n).total_uncompressed_size for n in leaves)
                    rows = max(1, min(NODE_BATCH, group.num_rows * NODE_BATCH_BYTES // size))
                    for batch in file.iter_batches(rows, [number], list(leaves.values())):
                        yield batch.append_column("relation", pa.repeat(relation, len(batch)))

    def edge_batches(self, *edge_types: str) -> Iterator[tuple[Ints, Ints]]:
        """The numbers of the citing and of the cited works."""
        for edge_type, path in layout.edge_files(self.path):
            if edge_type in edge_types:
                with self._opened(path) as file:
                    for batch in file.iter_batches(EDGE_BATCH, columns=["from", "to"], use_threads=False):
                        yield work_numbers(batch["from"]), work_numbers(batch["to"])

    def references_outside(self, works: Ints) -> Ints:
        """What these few works cite that is no node. Row groups without them are only half read."""
        found = []
        for path in (path for edge_type, path in layout.edge_files(self.path) if edge_type == "outside"):
            with self._opened(path) as file:
                for group in range(file.num_row_groups):
                    theirs = among(work_numbers(file.read_row_group(group, ["from"])["from"]), works)
                    if theirs.any():
                        found.append(work_numbers(file.read_row_group(group, ["to"])["to"].filter(theirs)))
        return distinct(joined(found))

    def table(self, name: str) -> pa.Table | None:
        """One of the small Parquet files that `layout` names, where the search wrote it."""
        return self._read(self.path / name) if (self.path / name).exists() else None

    def indirect_links(self) -> pa.Table:
        """For each indirect node and each keypaper that it is linked to, the evidence."""
        return self.table(layout.INDIRECT) or layout.indirect_schema().empty_table()

    def offered(self) -> Ints:
        """The works that this search or an earlier iteration put before the reviewer, or knew as screened."""
        works = []
        for batch in self.node_batches({"id", "excluded_by"}):
            if "excluded_by" in batch.schema.names:  # openalexSnowball writes none
                batch = batch.filter(pc.equal(batch["excluded_by"], "screened").fill_null(True))
            works.append(work_numbers(batch["id"]))
        if history := self.table(layout.HISTORY):
            works.append(history.filter(was_seen(history))["id"].to_numpy())
        return distinct(joined(works))

    def exclusions(self) -> list[Entry]:
        """All that the search was told to exclude."""
        handed_on = self.table(layout.SCREENED)
        return [Entry("", **row) for row in handed_on.to_pylist()] if handed_on else []

    def decisions(self) -> dict[int, str]:
        """`include` or `exclude` by work number, for the candidates of earlier iterations that have one."""
        if not (history := self.table(layout.HISTORY)):
            return {}
        decided = history.select(["id", "decision"]).drop_null()
        return dict(zip(*decided.to_pydict().values(), strict=True))

    def labelled(
        self, files: Iterable[tuple[str, Path]], label: str, columns: Sequence[str] | None = None
    ) -> Iterator[pa.Table]:
        """Whole files of nodes or edges, each with its folder's value as the column `label`."""
        for value, path in files:
            table = self._read(path, columns)
            yield table.append_column(label, pa.repeat(value, table.num_rows))

    def _read(self, path: Path, columns: Sequence[str] | None = None) -> pa.Table:
        with self._opened(path) as file:
            return file.read(columns).replace_schema_metadata()

    def _require_whole(self) -> None:
        made, edges = self.provenance, layout.edge_files(self.path)
        whole = {
            "nodes": self._rows(layout.node_files(self.path)) == made.nodes,
            "edges": not made.edges
            or asdict(made.edges) == {name: self._rows(edges, name) for name in layout.EDGE_TYPES},
            "exclusions": not any(one.exclude for one in made.iterations)
            or (self.path / layout.SCREENED).exists(),
            "earlier iterations": not made.earlier or (self.path / layout.HISTORY).exists(),
            "indirect links": not made.indirect_nodes or (self.path / layout.INDIRECT).exists(),
        }
        if lacking := [part for part, is_whole in whole.items() if not is_whole]:
            raise self.damaged(f"its {' and '.join(lacking)} are not those that the search wrote")

    def _rows(self, files: Iterable[tuple[str, Path]], only: str | None = None) -> int:
        rows = 0
        for path in (path for name, path in files if only in (None, name)):
            with self._opened(path) as file:
                rows += file.metadata.num_rows
        return rows

    @contextmanager
    def _opened(self, path: Path) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
                yield file
        except (pa.ArrowInvalid, KeyError, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise self.damaged(f"{path.relative_to(self.path)}: {error}") from None


def was_seen(history: pa.Table) -> Mask:
    """Which works of a review's history were keypapers, were offered, or have a decision."""
    return np.asarray(pc.or_(pc.is_null(history["excluded_by"]), pc.is_valid(history["decision"])), bool)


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
    wanted = layout.EDGE_TYPES if edge_type is None else listed(edge_type)
    if unknown := [name for name in wanted if name not in layout.EDGE_TYPES]:
        raise InputError(f"{unknown[0]!r} is no edge type. Choose from {', '.join(layout.EDGE_TYPES)}.")
    if columns is not None:
        columns = [c for c in dict.fromkeys(["id", *listed(columns), "oa_input"]) if c != "relation"]
    stored = SnowballFolder.open(folder)
    with stored.unchanged():
        stored.require_edges()
        nodes = pa.concat_tables(stored.labelled(layout.node_files(stored.path), "relation", columns))
        no_edges = pa.schema([(name, pa.string()) for name in ("from", "to", "edge_type")]).empty_table()
        files = [(name, path) for name, path in layout.edge_files(stored.path) if name in wanted]
        edges = pa.concat_tables([no_edges, *stored.labelled(files, "edge_type")])
    if unknown := [name for name in columns or () if name not in nodes.column_names]:
        raise InputError(f"The nodes in {stored.path} have no column {unknown[0]!r}.")
    nodes = nodes.take(pc.sort_indices(nodes, [("oa_input", "descending"), ("id", "ascending")]))
    edges = edges.sort_by([("from", "ascending"), ("to", "ascending")])
    if shorten_ids:
        nodes, edges = _shortened(nodes, "id"), _shortened(_shortened(edges, "from"), "to")
    return Snowball(nodes, edges, stored.meta if meta else None)


def _shortened(table: pa.Table, name: str) -> pa.Table:
    short = pc.replace_substring(table[name], OPENALEX, "", max_replacements=1)
    return table.set_column(table.column_names.index(name), name, short)
