"""Builds each dataset's index from its verified files, and publishes them as a release."""

import shutil
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import msgspec

from snapshot_assets.core import progress
from snapshot_assets.core.errors import EXPLAINED, READ_ONLY, InputError, StaleIndexError, explain
from snapshot_assets.core.files import hash_file, locked, remove_partials
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.remedies import command
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.core.text import human_bytes
from snapshot_assets.index import kept, old_catalogs
from snapshot_assets.index.budget import Budget
from snapshot_assets.index.builder import Builder, DamagedSourcesError
from snapshot_assets.index.catalog import Catalog, Counts, Places
from snapshot_assets.index.columns import ColumnFile, DamagedFileError
from snapshot_assets.index.freshness import (
    assess,
    incomplete,
    index_command,
    partial_notice,
    repair_advice,
)
from snapshot_assets.index.publish import Indexed, publish
from snapshot_assets.index.release import awaits_migration
from snapshot_assets.state.causes import Cause
from snapshot_assets.state.receipts import file_lock
from snapshot_assets.state.release_losses import accept_synced
from snapshot_assets.state.survey import DatasetState, State, dataset_names, inspect, survey


class DatasetIndexed(msgspec.Struct, frozen=True, kw_only=True):
    dataset: str
    release: str
    built: bool
    """False when the index was fresh already."""
    files: int
    files_read: int
    records: int
    superseded: int
    removed: int
    references: int
    bytes: int
    seconds: float
    partial: str | None


class IndexReport(Report, frozen=True, kw_only=True):
    title: ClassVar[str] = "Indexes"

    datasets: tuple[DatasetIndexed, ...] = ()
    release: str | None = None
    """The one that readers now get."""
    published: tuple[str, ...] = ()
    """The datasets that this run published."""

    def notes(self) -> list[str]:
        return [f"The current release is {self.release}."] if self.release else []

    def rows(self) -> list[dict[str, Figure]]:
        return [
            {
                "Dataset": done.dataset,
                "Index": ("built" if done.built else "fresh") + (", partial" if done.partial else ""),
                "Files": done.files,
                "Read": done.files_read,
                "Records": done.records,
                "Superseded": done.superseded,
                "Deleted or merged": done.removed,
                "References": done.references,
                "Size": human_bytes(done.bytes),
                "Seconds": done.seconds,
            }
            for done in self.datasets
        ]


def build_indexes(
    root_dir: StrPath,
    datasets: Iterable[str] = (),
    *,
    allow_partial: bool = False,
    rebuild: bool = False,
    workers: int | None = None,
    max_memory_mb: int | None = None,
) -> IndexReport:
    """Bring the indexes up to date, and publish them with their Parquet as one release.

    A dataset that is refused is one of `problems` and stays as it was published, and the others go on.
    `max_memory_mb` is for the whole build. A second build on the same root waits for the first.
    """
    root, budget = Root.at(root_dir), Budget.of(workers, max_memory_mb)
    names = dataset_names(datasets)
    kept.refuse_release_folder(root)
    if not root.metadata.exists():
        survey(root, names)  # refuses a folder that is no root, before a lock is left in it
    migrated = migrate(root, budget)
    with locked(root.locks / "indexes.lock"):
        kept.sweep(root)
        states, warnings = converted_datasets(survey(root, names), named=bool(names))
        report = _index_and_publish(states, budget, lambda _: allow_partial, rebuild, warnings)
    if migrated:  # what it did is part of this run
        earlier = {done.dataset: done for done in migrated.datasets if done.built}
        done = tuple(now if now.built else earlier.get(now.dataset, now) for now in report.datasets)
        published = tuple(sorted({*migrated.published, *report.published}))
        report = msgspec.structs.replace(report, datasets=done, published=published)
    if report.problems or report.published:
        report.save(root, "index")
    return report


def migrate(root: Root, budget: Budget | None = None) -> IndexReport | None:
    """Publish the first release of a root from before releases. Any other root is left as it is."""
    if not awaits_migration(root):
        return None
    try:
        with locked(root.locks / "indexes.lock"), progress.logged_unless_shown():
            if not awaits_migration(root):
                return None
            progress.log.warning(
                f"{root} was written by an earlier version. Its indexes are being built again, once. "
                "Nothing is downloaded or converted."
            )
            names = sorted(path.parent.name for path in root.indexes.glob("*/catalog.json"))
            states = [state for state in survey(root) if state.name in names]
            budget = budget or Budget.of(None, None)
            return _index_and_publish(states, budget, old_catalogs.was_indexed_as_it_is, False, [])
    except OSError as error:
        if error.errno not in READ_ONLY:
            raise
        raise StaleIndexError(
            f"{root} was written by an earlier version, and its indexes must be built again, once. "
            f"With permissions to write there, run `{command('build_indexes', root_dir=root)}`."
        ) from None


def _index_and_publish(
    states: list[DatasetState],
    budget: Budget,
    allows_partial: Callable[[DatasetState], bool],
    rebuild: bool,
    warnings: list[str],
) -> IndexReport:
    """One switch for all datasets, so that no query joins those of two releases needlessly."""
    done, indexed, problems, refused = [], [], [], []
    for state in states:
        try:
            if damaged := {file.source.path for file in state.files if file.cause is Cause.DAMAGED}:
                state = _verified_again(state, damaged)  # the damage may have passed
            result, one = _index(state, budget, allows_partial(state), rebuild)
        except EXPLAINED as error:
            if isinstance(error, OSError) and error.errno in READ_ONLY:
                raise
            problems.append(f"{state.name} was not indexed. {explain(error)}")
            refused.append(state)
        else:
            done.append(result)
            indexed.append(one)
            warnings += _warnings(result, one.catalog.counts)
    if not states or (not indexed and awaits_migration(states[0].root)):
        return IndexReport(problems=tuple(problems))
    root = states[0].root
    for state in refused:
        # Files that have only yet to be converted are no failure.
        if state.having(State.FAILED) or not incomplete(state):
            kept.note_update(root, state.name, state.release, failed=True)
    published = publish(root, indexed)
    for state, catalog in indexed:
        if state.name in published.overtaken:
            problems.append(f"{state.name} was not published: its files changed meanwhile. Run this again.")
        else:
            places = Places.of(root, state.name)
            _tidy(places, catalog, set(places.files(catalog)))
    if published.current != published.release:
        use = command("releases", root_dir=root, use=published.release)
        warnings.append(f"Readers stay on {published.current}, as was chosen. To go on, run `{use}`.")
    return IndexReport(
        datasets=tuple(done),
        release=published.current,
        published=tuple(published.datasets),
        problems=tuple(problems),
        warnings=tuple(warnings),
    )


def converted_datasets(states: list[DatasetState], named: bool) -> tuple[list[DatasetState], list[str]]:
    """Leave out, with a warning, datasets that nobody asked for or began to convert, unless that is all."""
    idle = [state.name for state in states if 0 < len(state.files) == len(state.having(State.NEW))]
    if named or len(idle) == len(states):
        return states, []
    warnings = [f"{name} has not been converted, so it has no index." for name in idle]
    return [state for state in states if state.name not in idle], warnings


def _warnings(result: DatasetIndexed, counts: Counts) -> list[str]:
    warnings = [result.partial] if result.partial else []
    if counts.without_id:
        warnings.append(f"{counts.without_id:,} rows have no ID. Only {result.dataset}_raw shows them.")
    if counts.unreadable_references:
        warnings.append(
            f"{counts.unreadable_references:,} references name no work, so they are no citations."
        )
    return warnings


def _index(
    state: DatasetState, budget: Budget, allow_partial: bool, rebuild: bool
) -> tuple[DatasetIndexed, Indexed]:
    started = time.perf_counter()
    accept_synced(state)
    state.logs.keep()
    if not rebuild:
        old_catalogs.refuse_lost_logs(state)
    if (waiting := incomplete(state)) and not (allow_partial and state.having(State.VERIFIED)):
        raise InputError(waiting)
    places, found = Places.of(state.root, state.name), assess(state)
    catalog, files_read, built = found.catalog, 0, False
    if rebuild or not (catalog and found.status.fresh and is_whole(places, catalog)):
        try:
            catalog, files_read = Builder(state, budget).run(found, reuse=not rebuild)
        except DamagedSourcesError as error:
            return _index(_after_checking(state, error.args[0]), budget, allow_partial, rebuild)
        except DamagedFileError as error:
            raise InputError(f"{error} changed while in use. Run `{index_command(state)}` again.") from None
        built = True
    sizes = places.files(catalog)
    counts = catalog.counts
    result = DatasetIndexed(
        dataset=state.name,
        release=state.release,
        built=built,
        files=len(catalog.files),
        files_read=files_read,
        records=counts.records,
        superseded=counts.superseded,
        removed=counts.removed,
        references=counts.references,
        bytes=sum(sizes.values()),
        seconds=time.perf_counter() - started,
        partial=partial_notice(state),
    )
    return result, Indexed(state, catalog)


def _verified_again(state: DatasetState, paths: Collection[str]) -> DatasetState:
    from snapshot_assets.convert.verify import verify_file

    for file in state.files:
        if file.source.path in paths:
            with file_lock(state.root, state.name, file.source.path), suppress(InputError):
                now = inspect(state.root, file.source, state.layout)
                if now.is_converted or now.cause is Cause.DAMAGED:
                    verify_file(now)
    return state.again()


def _after_checking(state: DatasetState, reasons: dict[str, str]) -> DatasetState:
    """Verify again the files that could not be read, so that their receipts say what is wrong."""
    after = _verified_again(state, reasons)
    if assess(after).status.fingerprint == assess(state).status.fingerprint:
        path, reason = next(iter(reasons.items()))
        raise InputError(f"The Parquet of {path} could not be read: {reason}. {repair_advice(state)}")
    return after


def is_whole(places: Places, catalog: Catalog) -> bool:
    """Every file is there at its size, and any that was written to after the catalog still checks."""
    published, hidden = places.catalog.stat().st_mtime_ns, places.hidden(catalog.generation)
    try:
        for path, size in places.files(catalog).items():
            stat = path.stat()
            if stat.st_size != size or (path == hidden and hash_file(path) != catalog.hidden_hash):
                return False
            if stat.st_mtime_ns >= published and path != hidden:
                ColumnFile(path).check()
    except (FileNotFoundError, DamagedFileError):
        return False
    return True


def _tidy(places: Places, catalog: Catalog, current: set[Path]) -> None:
    """Remove what earlier and interrupted builds left. Windows keeps a file that a reader has open."""
    for folder in places.folder.glob("tables-*"):
        if folder != places.tables(catalog.generation):
            shutil.rmtree(folder, ignore_errors=True)
    for path in set(places.shards.glob("*.shard")) - current:
        with suppress(FileNotFoundError, PermissionError):
            path.unlink()
    remove_partials(places.folder)
    remove_partials(places.shards)
