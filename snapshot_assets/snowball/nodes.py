"""Streams the wide records of a finished walk into `nodes/`, once each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from snapshot_assets.convert.works import WORKS
from snapshot_assets.core.arrays import Ints, among, distinct, distinct_pairs, ints, joined
from snapshot_assets.core.column_sets import SCREENING, set_holding
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.identifiers import WORK_PREFIX
from snapshot_assets.core.remedies import option
from snapshot_assets.index.keys import FIRST_TEXT_KEY, NO_KEY, numbers_after, work_numbers, work_urls
from snapshot_assets.snowball import layout
from snapshot_assets.snowball.gaps import LONGEST_LIST, KeypaperLinks
from snapshot_assets.snowball.outcomes import Identity
from snapshot_assets.snowball.source import Ids, WorkSource, references
from snapshot_assets.snowball.walk import KEYPAPER, REASONS, Walk

GROUP_BYTES = 32 << 20
ALWAYS = ("id", "referenced_works")
ROLES = pa.schema(
    [(name, pa.bool_()) for name in ("oa_input", "is_keypaper", "is_citing", "is_cited")]
    + [("round", pa.int64()), ("excluded_by", pa.string())]
)
_MENDED = pa.schema([("id", pa.string()), ("referenced_works", pa.list_(pa.string()))])


def node_columns(schema: pa.Schema, select: Sequence[str]) -> list[str]:
    """The record's columns that nodes keep, in the record's order."""
    if "screening" in select:
        shown = {path.partition(".")[0] for path in SCREENING} - {"locations"}  # those only find a work
        select = [name for name in select if name != "screening"] + [n for n in schema.names if n in shown]
    known = {name.lower(): name for name in schema.names if name not in (*ROLES.names, "relation")}
    if unknown := [name for name in select if name not in (*known, *ROLES.names, "relation")]:
        if unknown[0] in (*WORKS, *SCREENING):
            raise InputError(
                f"{option('select')}: this mirror does not keep the column {unknown[0]!r}. "
                f"A mirror made with {option('columns', set_holding(unknown[0]))} does."
            )
        raise InputError(
            f"{option('select')}: works have no column {unknown[0]!r}. They have {', '.join(known)}."
        )
    return [name for lower, name in known.items() if not select or lower in (*ALWAYS, *select)]


class _Links(NamedTuple):
    """The distinct references of one table of records."""

    rows: Ints
    targets: Ints
    mended: Ints
    """The rows whose list, as it stands, holds a repeat, a merged work or anything but a long-form ID."""


class Records(NamedTuple):
    """Where the nodes' records come from."""

    schema: pa.Schema
    of: Callable[[Ids, Sequence[str]], Iterator[pa.Table]]
    labels: dict[str, str]
    """The metadata of each file."""


class Written(NamedTuple):
    """What the records said as they went by."""

    keypapers: dict[int, KeypaperLinks]
    raw_links: list[list[int]]
    """For each round, the links that it followed forward and backward."""
    cut_lists: list[int]
    """The works whose references were followed, and whose list is as long as OpenAlex lets it be."""


def write_nodes(
    folder: Path, source: WorkSource, walk: Walk, columns: Sequence[str], records: Records
) -> Written:
    nodes = walk.nodes
    schema = pa.schema([*map(records.schema.field, columns), *ROLES], records.labels)
    fetched = list(dict.fromkeys([*columns, "title", "doi"]))
    cited = among(nodes.ids, references(source, walk.keypapers))
    citers = np.zeros(len(walk.keypapers), np.int64)
    keypapers: dict[int, KeypaperLinks] = {}
    mended, cut_lists = [], []
    raw_links = [[0, 0] for _ in walk.expansions]
    with ExitStack() as stack:
        sinks = {}
        for relation in distinct(nodes.relation).tolist():
            path = layout.node_file(folder, layout.RELATIONS[relation])
            sinks[relation] = stack.enter_context(_node_writer(path, schema))
        for table in records.of(nodes.ids, fetched):
            at = nodes.ids.searchsorted(work_numbers(table["id"]))
            links = _links(table, source)
            is_cut = pc.list_value_length(table["referenced_works"]).fill_null(0).to_numpy() == LONGEST_LIST
            for raw, step in zip(raw_links, walk.expansions, strict=True):
                followed = among(nodes.ids[at], step.references_of)
                cut_lists += nodes.ids[at[followed & is_cut]].tolist()
                backward = links.targets[followed[links.rows]]
                raw[0] += int(among(links.targets, step.citers_of).sum())
                raw[1] += int(among(backward, nodes.ids).sum())
            to_keypaper = among(links.targets, walk.keypapers)
            citers += np.bincount(
                walk.keypapers.searchsorted(links.targets[to_keypaper]), minlength=len(citers)
            )
            is_keypaper = nodes.relation[at] == KEYPAPER
            is_citing = np.bincount(links.rows[to_keypaper], minlength=table.num_rows) > 0
            excluded_by = pa.array(REASONS).take(nodes.reason[at])
            roles = [is_keypaper, is_keypaper, is_citing, cited[at], ints(nodes.round[at]), excluded_by]
            wide = pa.table([*table.select(columns).columns, *roles], schema=schema)
            for relation, sink in sinks.items():
                if (here := nodes.relation[at] == relation).any():
                    sink(wide if here.all() else wide.filter(here))
            for row in np.flatnonzero(is_keypaper).tolist():
                listed = _targets_of(row, links)
                identity = Identity(table["title"][row].as_py(), table["doi"][row].as_py())
                keypapers[int(nodes.ids[at[row]])] = KeypaperLinks(
                    identity, len(listed), int(among(listed, nodes.ids).sum())
                )
            for row in links.mended.tolist():
                survivors = work_urls(_targets_of(row, links)).to_pylist()
                mended.append({"id": table["id"][row].as_py(), "referenced_works": survivors})
    if mended:
        pq.write_table(pa.Table.from_pylist(mended, _MENDED), folder / layout.MENDED)
    for number, count in zip(walk.keypapers.tolist(), citers.tolist(), strict=True):
        keypapers[number].citers = count
    return Written(keypapers, raw_links, sorted(cut_lists))


@contextmanager
def _node_writer(path: Path, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Nodes are scanned and never fetched singly, so they skip the dearer layout of converted files."""
    waiting: list[pa.Table] = []
    size = 0

    def flush() -> None:
        if waiting:
            writer.write_table(pa.concat_tables(waiting))
            waiting.clear()

    def write(table: pa.Table) -> None:
        nonlocal size
        waiting.append(table)
        size += table.get_total_buffer_size()
        if size >= GROUP_BYTES:
            flush()
            size = 0

    path.parent.mkdir(parents=True)
    plain = {"use_dictionary": False, "write_statistics": ROLES.names}
    with pq.ParquetWriter(path, schema, compression="zstd", compression_level=1, **plain) as writer:
        yield write
        flush()


def _links(table: pa.Table, source: WorkSource) -> _Links:
    lists = table["referenced_works"].combine_chunks()
    rows = np.repeat(np.arange(len(lists)), pc.list_value_length(lists).fill_null(0).to_numpy())
    texts = lists.flatten()
    listed = numbers_after(WORK_PREFIX, texts)
    odd_rows = rows[listed == NO_KEY]
    if len(odd_rows):
        listed = work_numbers(texts)
        rows, listed = rows[listed < FIRST_TEXT_KEY], listed[listed < FIRST_TEXT_KEY]
    targets = source.survivors(listed)
    mended = [odd_rows, rows[targets != listed]]
    kept_rows, targets = distinct_pairs(rows, targets)
    repeats = np.bincount(rows, minlength=len(lists)) - np.bincount(kept_rows, minlength=len(lists))
    return _Links(kept_rows, targets, distinct(joined([*mended, np.flatnonzero(repeats)])))


def _targets_of(row: int, links: _Links) -> Ints:
    return links.targets[links.rows.searchsorted(row) : links.rows.searchsorted(row + 1)]
