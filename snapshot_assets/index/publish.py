"""Publishes a release: links the indexed files into a new folder, and then switches the pointer to it."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, date, datetime
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from snapshot_assets.convert.schema import arrow_schema
from snapshot_assets.convert.shapes import declared_columns
from snapshot_assets.core.column_sets import ALL
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import atomic_file, hash_file, partial_path, sync_folder, write_json
from snapshot_assets.core.paths import Root
from snapshot_assets.index import kept
from snapshot_assets.index.catalog import Catalog, Places, Table, read_catalog
from snapshot_assets.index.freshness import assess, is_published, partial_notice
from snapshot_assets.index.keys import work_urls
from snapshot_assets.index.release import Release
from snapshot_assets.index.release_files import (
    CONTENTS,
    Contents,
    DatasetContents,
    Pointer,
    name_of,
    read_updates,
)
from snapshot_assets.index.tables import Tables
from snapshot_assets.index.view_queries import NO_ROWS, SURVIVORS, write_views_file
from snapshot_assets.parquet.rows import read_schema
from snapshot_assets.state.receipts import note_relinked
from snapshot_assets.state.settings import read_settings
from snapshot_assets.state.survey import DatasetState


class Indexed(NamedTuple):
    state: DatasetState
    catalog: Catalog


class Published(NamedTuple):
    release: str | None
    """The newest release afterwards."""
    datasets: list[str]
    """Those whose files are new in it."""
    overtaken: list[str]
    """Those that were left out, because another process changed their files meanwhile."""
    current: str | None


def publish(root: Root, indexed: Sequence[Indexed]) -> Published:
    """Make one release of these datasets and of the newest release's others, unless it has them already."""
    with kept.changing(root) as pointer:
        updates, there = read_updates(root), kept.publications(root)
        newest = there[pointer.kept[-1]] if pointer.kept else Contents()
        folder = root.releases / newest.folder_name
        changed = [one for one in indexed if not _is_in(folder, one)]
        added: dict[str, DatasetContents] = {}
        if changed:
            staging = partial_path(root.releases / "next")
            try:
                added = _link_changed(root, staging, changed)
                if added:
                    number = max((contents.number for contents in there.values()), default=0) + 1
                    contents = _complete(root, staging, newest, added, number)
                    staging.rename(root.releases / contents.folder_name)
                    sync_folder(root.releases)
                    pointer = _with(pointer, contents, newest)
                    _share_with_older(root, pointer.kept[:-1], [o for o in changed if o.state.name in added])
            finally:
                shutil.rmtree(staging, ignore_errors=True)
                note_relinked(root)
        wanted = [*pointer.kept[-read_settings(root).keep :], pointer.current]
        still_kept = [name for name in pointer.kept if name in wanted]
        kept.switch(root, Pointer(current=pointer.current, kept=still_kept, declined=pointer.declined))
        overtaken = [one.state.name for one in changed if one.state.name not in added]
        done = {one.state.name for one in indexed} - set(overtaken)
        kept.store_updates(root, {name: update for name, update in updates.items() if name not in done})
    names = (name_of(still_kept[-1]), name_of(pointer.current)) if still_kept else (None, None)
    return Published(names[0], list(added), overtaken, names[1])


def _links(folder: Path, one: Indexed) -> Iterator[tuple[str, str]]:
    """Each Parquet and index file, and its name in a release. As text, since there are thousands."""
    state, places = one.state, Places.of(one.state.root, one.state.name)
    parquet, index, _ = kept.dataset_folders(folder, state.name)
    source, start = state.root.parquet / state.name, len(str(places.folder))
    for file in one.catalog.files:
        yield f"{source}/{file.path}", f"{parquet}/{file.path}"
    for path in map(str, places.files(one.catalog)):
        yield path, f"{index}{path[start:]}"


def _is_in(folder: Path, one: Indexed) -> bool:
    """Whether a release has this dataset, whole.

    A repair writes the same bytes to a new file, which only its time tells from the damaged one.
    """
    if not is_published(one.state, one.catalog):
        return False
    if Release(one.state.root, folder).contents.datasets[one.state.name].in_place:
        return True
    try:
        pairs = ((os.stat(source), os.stat(link)) for source, link in _links(folder, one))  # noqa: PTH116
        return all((a.st_size, a.st_mtime_ns) == (b.st_size, b.st_mtime_ns) for a, b in pairs)
    except FileNotFoundError:
        return False


def _link_changed(root: Root, staging: Path, changed: Sequence[Indexed]) -> dict[str, DatasetContents]:
    in_place, added = not kept.has_hard_links(root), {}
    for one in changed:
        state = one.state
        try:
            contents = _link(staging, one, in_place)
        except (FileNotFoundError, InputError):
            if _still_holds(one):
                raise
        # A receipt is changed before its Parquet is, so this proves which files were linked.
        if _still_holds(one):
            added[state.name] = contents
        else:
            for below in kept.dataset_folders(staging, state.name):
                shutil.rmtree(below, ignore_errors=True)
    return added


def _still_holds(one: Indexed) -> bool:
    now = one.state.again()
    return now.release == one.state.release and assess(now).status.fingerprint == one.catalog.fingerprint


def _link(staging: Path, one: Indexed, in_place: bool) -> DatasetContents:
    state, catalog = one
    _, index, logs = kept.dataset_folders(staging, state.name)
    index.mkdir(parents=True)
    _link_or_copy(Places.of(state.root, state.name).catalog, Places(index).catalog)
    if not in_place:
        links = list(_links(staging, one))
        for folder in {os.path.dirname(link) for _, link in links}:  # noqa: PTH120
            Path(folder).mkdir(parents=True, exist_ok=True)
        for source, link in links:
            os.link(source, link)
    for log in state.removal_logs():
        logs.mkdir(parents=True, exist_ok=True)
        _link_or_copy(log, logs / log.name)
    _write_survivors(Tables(Places.of(state.root, state.name).folder, catalog), index / SURVIVORS)
    if catalog.files:
        schema = read_schema(state.root.parquet / state.name / catalog.files[0].path)
    else:
        schema = _write_no_rows(state, index / NO_ROWS)
    fields, column_set = _fields(schema), state.record.column_set if state.record else ALL
    declared = [] if column_set == ALL else _fields(arrow_schema(state.name, declared_columns(state.name)))
    return DatasetContents(
        release=state.release,
        generation=catalog.generation,
        records=catalog.counts.records,
        fields=fields,
        column_set=column_set,
        left_out=[path for path in declared if path not in fields],
        partial=partial_notice(state),
        in_place=in_place,
    )


def _link_or_copy(source: Path | str, target: Path | str) -> None:
    try:
        os.link(source, target)
    except OSError:
        with atomic_file(Path(target)) as path:
            shutil.copyfile(source, path)


def _write_survivors(tables: Tables, path: Path) -> None:
    """For the view of citations. Few merged works are cited, and with none there is no file."""
    schema = pa.schema({"id": pa.string(), "survivor": pa.string()})
    with ExitStack() as stack:
        writer = None
        for merged, survivors in tables.pairs(Table.SURVIVORS):
            if (cited := tables.count(Table.CITERS, merged) > 0).any():
                writer = writer or stack.enter_context(
                    pq.ParquetWriter(stack.enter_context(atomic_file(path)), schema, compression="zstd")
                )
                writer.write_table(pa.table([work_urls(merged[cited]), work_urls(survivors[cited])], schema))


def _write_no_rows(state: DatasetState, path: Path) -> pa.Schema:
    """For an empty manifest, since DuckDB refuses an empty list of files."""
    record = state.record
    schema = arrow_schema(
        state.name, *((record.columns, record.kept) if record else (declared_columns(state.name),))
    )
    with atomic_file(path) as partial:
        pq.write_table(schema.empty_table(), partial)
    return schema


def _fields(schema: pa.Schema) -> list[str]:
    return [path for field in schema for path in _leaves(field.name, field.type)]


def _leaves(path: str, kind: pa.DataType) -> Iterator[str]:
    if pa.types.is_list(kind):
        yield from _leaves(path, kind.value_type)
    elif pa.types.is_struct(kind):
        for field in kind:
            yield from _leaves(f"{path}.{field.name}", field.type)
    else:
        yield path


def _complete(
    root: Root, staging: Path, newest: Contents, added: dict[str, DatasetContents], number: int
) -> Contents:
    """Add the datasets that stay as they were, and the files that describe the release."""
    before = root.releases / newest.folder_name
    staying = {
        name: found
        for name, found in newest.datasets.items()
        if name not in added and kept.holds(before, name)
    }
    for name in staying:
        for source, target in zip(*(kept.dataset_folders(f, name) for f in (before, staging)), strict=True):
            if source.exists():
                shutil.copytree(source, target, copy_function=_link_or_copy)
    contents = Contents(
        name=_name(newest, added),
        number=number,
        published_at=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        datasets=dict(sorted((staying | added).items())),
    )
    write_json(staging / CONTENTS, contents)
    write_views_file(Release(root, staging))
    for folder, _, _ in os.walk(staging):
        sync_folder(Path(folder))
    return contents


def _share_with_older(root: Root, folders: list[str], indexed: list[Indexed]) -> None:
    """Give older releases the new copy of a file that was written again, which repairs them too."""
    for folder, (state, catalog) in product(folders, indexed):
        files, _, _ = kept.dataset_folders(root.releases / folder, state.name)
        older = read_catalog(Places.of(Root(root.releases / folder), state.name))
        for file in set(catalog.files) & set(older.files if older and files.exists() else ()):
            source, target = root.parquet / state.name / file.path, files / file.path
            with suppress(OSError):
                if not (target.exists() and source.samefile(target)) and hash_file(source) == file.hash:
                    os.link(source, link := partial_path(root.releases / "link"))
                    link.replace(target)


def _name(newest: Contents, added: dict[str, DatasetContents]) -> str:
    """The date that works moved to, or else the latest that any dataset moved ahead to."""
    before = {name: found.release for name, found in newest.datasets.items()}
    moved = {name: found.release for name, found in added.items() if found.release != before.get(name)}
    ahead = [release for name, release in moved.items() if not _catches_up(newest, name, release)]
    return _as_name(moved.get("works") or max([newest.name, *ahead]))


def _catches_up(newest: Contents, dataset: str, release: str) -> bool:
    """Whether a dataset joins the newest release, by coming nearer to its date or by being new to the root.

    The manifests of one quarter can be days apart, and must not use up the releases that are kept.
    """
    if dataset not in newest.datasets:
        return bool(newest.name)
    try:
        texts = (newest.name, newest.datasets[dataset].release, release)
        goal, old, new = (date.fromisoformat(text[:10]) for text in texts)
    except ValueError:
        return False
    return abs(new - goal) < abs(old - goal)


def _as_name(release: str) -> str:
    """A manifest's date is text from elsewhere, and becomes part of a folder's name."""
    return re.sub(r"[^0-9A-Za-z_-]", "-", release[:40])


def _with(pointer: Pointer, new: Contents, newest: Contents) -> Pointer:
    """A publication replaces an earlier one of its name, and one that only ran ahead of its works."""
    works = new.datasets.get("works")
    ran_ahead = works is not None and _catches_up(newest, "works", works.release)
    replaced = {new.name, newest.name} if ran_ahead else {new.name}
    folders = [*(name for name in pointer.kept if name_of(name) not in replaced), new.folder_name]
    if pointer.declined in (new.name, works.release if works else new.name) and pointer.current in folders:
        return Pointer(current=pointer.current, kept=folders, declined=pointer.declined)
    declined = pointer.declined if new.name == name_of(pointer.current) else None
    return Pointer(current=new.folder_name, kept=folders, declined=declined)
