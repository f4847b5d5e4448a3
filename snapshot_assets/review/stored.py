"""The nodes and edges of a snowball folder, read in bounded batches."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from snapshot_assets.core.arrays import Ints, among, distinct, joined
from snapshot_assets.core.errors import InputError
from snapshot_assets.index.keys import work_numbers
from snapshot_assets.review.bibliography import bibliography, source_paths
from snapshot_assets.snowball.layout import edge_files, node_files
from snapshot_assets.snowball.provenance import Provenance
from snapshot_assets.snowball.read import replaced_meanwhile

NODE_BATCH = 8192
EDGE_BATCH = 1 << 18
LIST_STEP = re.compile(r"\.list\.\w+")


def node_batches(folder: Path, fields: Collection[str], own: Collection[str] = ()) -> Iterator[pa.Table]:
    """Bibliographic `fields`, the snowball's `own` columns and `relation`, always in the same order."""
    for stored in _filled(_stored_batches(folder, source_paths(fields) | set(own))):
        table = bibliography(pa.table(stored), fields)
        for name in (*own, "relation"):
            table = table.append_column(name, stored[name])
        yield table


def _stored_batches(folder: Path, paths: Collection[str]) -> Iterator[pa.RecordBatch]:
    leaves: list[str] = []
    for relation, path in node_files(folder):
        with _opened(path) as file:
            # Single leaves, since most of a work's bytes are in siblings that nobody exports.
            leaves = leaves or [leaf.path for leaf in file.schema if LIST_STEP.sub("", leaf.path) in paths]
            for batch in file.iter_batches(NODE_BATCH, columns=leaves):
                yield batch.append_column("relation", pa.repeat(relation, len(batch)))


def _filled(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Short batches joined, since each batch compiles the patterns for names and titles anew."""
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        if len(batch) >= NODE_BATCH // 2:
            yield pa.concat_batches([*waiting, batch]) if waiting else batch
            waiting = []
        else:
            waiting.append(batch)
    if waiting:
        yield pa.concat_batches(waiting)


def edge_batches(folder: Path, *edge_types: str) -> Iterator[tuple[Ints, Ints]]:
    """The numbers of the citing and of the cited works."""
    for edge_type, path in edge_files(folder):
        if edge_type in edge_types:
            with _opened(path) as file:
                for batch in file.iter_batches(EDGE_BATCH, columns=["from", "to"], use_threads=False):
                    yield work_numbers(batch["from"]), work_numbers(batch["to"])


def references_outside(folder: Path, works: Ints) -> Ints:
    """What these few works cite that is no node. Row groups without them are only half read."""
    found = []
    for path in (path for edge_type, path in edge_files(folder) if edge_type == "outside"):
        with _opened(path) as file:
            for group in range(file.num_row_groups):
                theirs = among(work_numbers(file.read_row_group(group, ["from"])["from"]), works)
                if theirs.any():
                    found.append(work_numbers(file.read_row_group(group, ["to"])["to"].filter(theirs)))
    return distinct(joined(found))


def require_edges(folder: Path, counts: dict[str, int]) -> None:
    """Fail unless the files hold this many edges of each type."""
    lacking = dict(counts)
    for edge_type, path in edge_files(folder):
        with _opened(path) as file:
            lacking[edge_type] -= file.metadata.num_rows
    if any(lacking.values()):
        raise damaged(folder, "it does not have the edges that the search wrote")


@contextmanager
def unchanged(folder: Path, provenance: Provenance) -> Iterator[None]:
    """Fail if another search has taken the folder. That also explains any other failure."""
    try:
        yield
    finally:
        if Provenance.read(folder) != provenance:
            raise replaced_meanwhile(folder)


def damaged(what: Path, cause: object) -> InputError:
    return InputError(f"{what} is damaged or incomplete ({cause}). Run the search again with --overwrite.")


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
            yield file
    except (pa.ArrowInvalid, KeyError, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise damaged(path, error) from None
