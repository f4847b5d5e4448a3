"""`status`: whether a mirror is current, what state its files are in, and the next command to run."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import ClassVar

import msgspec

from snapshot_assets.core.errors import SnapshotError
from snapshot_assets.core.files import files_below
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.remedies import SHELL, command, worded_by
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.core.text import human_bytes, human_duration
from snapshot_assets.index.freshness import IndexStatus, index_status
from snapshot_assets.index.kept import holds
from snapshot_assets.index.release import Release, is_release_folder, open_release
from snapshot_assets.mirror.condition import Condition, seconds_left, troubles
from snapshot_assets.mirror.convert_reports import ignored_files, other_sizes
from snapshot_assets.mirror.update import look_at_source
from snapshot_assets.state.goal import Goal
from snapshot_assets.state.settings import RootSettings, read_settings
from snapshot_assets.state.source_notes import Finding, SourceNote, dated, read_notes
from snapshot_assets.state.steps import finishing_command, needs_source, update_command, with_remedy
from snapshot_assets.state.survey import (
    DatasetState,
    LostLogError,
    State,
    survey,
)


class DatasetStatus(msgspec.Struct, frozen=True, kw_only=True):
    dataset: str
    release: str
    """The one that is being prepared, or that readers have."""
    published: str | None
    """The release that readers have."""
    at_source: str | None
    """The release that the source had at the last look. None where it was not checked."""
    condition: Condition
    why: tuple[str, ...]
    """Each way in which it is not current."""
    layout: str
    files: int
    missing: int
    new: int
    stale: int
    failed: int
    converted: int
    """But not verified yet."""
    verified: int
    discarded: int
    departed: int
    """Converted files that have left the release, and are yet to be retired."""
    files_left: int
    bytes_left: int
    rows: int
    raw_bytes: int
    parquet_bytes: int
    index_bytes: int
    index: str
    """`fresh`, `partial`, `stale` or `none`."""
    records: int | None
    """In a usable index, which has one for each ID."""
    reasons: dict[str, str]
    """Why each failed or stale file is so."""
    stray_parquet: tuple[str, ...]


class StatusReport(Report, frozen=True, kw_only=True):
    title: ClassVar[str] = "Status"

    root: str
    release: str | None
    """The one that readers have."""
    condition: Condition = Condition.CURRENT
    """The worst of its datasets'."""
    datasets: tuple[DatasetStatus, ...] = ()
    """None for the copy of a release, which has no files to work on."""
    settings: RootSettings = RootSettings()
    seconds_left: int | None = None
    """Of an update that is under way, at its recent pace and without the indexing."""
    free_bytes: int = 0
    next_command: str | None = None

    def rows(self) -> list[dict[str, Figure]]:
        # So that the table fits a terminal, a state that no file is in has no column.
        optional = ("missing", "new", "stale", "failed", "converted")
        shown = [*(name for name in optional if any(getattr(row, name) for row in self.datasets)), "verified"]
        return [
            {
                "Dataset": row.dataset,
                "Release": row.release,
                "Files": row.files,
                **{name.capitalize(): getattr(row, name) for name in shown},
                "Rows": row.rows,
                "Index": row.index,
                "Published": row.published or "none",
                "Condition": row.condition,
            }
            for row in self.datasets
        ]

    def notes(self) -> list[str]:
        if not self.datasets:
            return [f"This is a copy of release {self.release}. It can be read, and never changes."]
        raw, parquet, indexes, discarded, files, left = (
            sum(getattr(row, name) for row in self.datasets)
            for name in ("raw_bytes", "parquet_bytes", "index_bytes", "discarded", "files_left", "bytes_left")
        )
        gone = f" ({discarded:,} files discarded)" if discarded else ""
        lines = [
            f"Raw files: {human_bytes(raw)}{gone}. Parquet: {human_bytes(parquet)}. "
            f"Indexes: {human_bytes(indexes)}. Free: {human_bytes(self.free_bytes)}."
        ]
        if self.settings.origin:
            seen = sorted({row.at_source for row in self.datasets if row.at_source})
            lines.append(
                f"Source: {self.settings.origin}. At the last look: {', '.join(seen) or 'not checked'}."
            )
        if files:
            time = f", about {human_duration(self.seconds_left)}" if self.seconds_left is not None else ""
            lines.append(f"Left to do: {files:,} files, {human_bytes(left)}{time}.")
        lines += [] if self.problems else _troubles(self.datasets)
        if self.next_command:
            return [*lines, f"Next: {self.next_command}"]
        return [*lines, "Everything is converted, verified and indexed."]


def status(
    root_dir: StrPath,
    datasets: Iterable[str] = (),
    *,
    check: bool = False,
    source: StrPath | None = None,
    endpoint_url: str | None = None,
    aws_profile: str | None = None,
    source_format: str | None = None,
) -> StatusReport:
    """Read from manifests and receipts. It works on a read-only root, and only `source` uses the network.

    With `check`, a dataset that is not current is one of `problems`, and a source folder is looked at.
    """
    root = Root.at(root_dir)
    if is_release_folder(root):
        return StatusReport(root=str(root), release=open_release(root).name)
    stored = read_settings(root)
    goal = Goal.of(
        root,
        datasets,
        source=source or (stored.origin.folder if check and stored.origin else None),
        endpoint_url=endpoint_url,
        aws_profile=aws_profile,
        source_format=source_format,
    )
    states = survey(root, goal.datasets, source_format)
    notes, remarks = _look(goal, states)
    release = open_release(root)
    rows = [_summarise(state, notes.get(state.name), release) for state in states]
    newer = [name for name, note in notes.items() if note.finding is Finding.NEWER]
    warnings = chain(remarks, *map(_warnings, rows), *map(ignored_files, states), *map(other_sizes, states))
    return StatusReport(
        root=str(root),
        release=release.name or None,
        condition=Condition.worst([row.condition for row in rows]),
        datasets=tuple(rows),
        settings=stored,
        seconds_left=seconds_left(states),
        free_bytes=shutil.disk_usage(root).free,
        next_command=_next_command(goal, states, rows, newer),
        problems=tuple(_troubles(rows)) if check else (),
        warnings=tuple(warnings),
    )


def _look(goal: Goal, states: Sequence[DatasetState]) -> tuple[dict[str, SourceNote], list[str]]:
    """What the source has, now or at the last look, and what was wrong with it."""
    if goal.origin is None:
        return read_notes(goal.root), []
    try:
        update = look_at_source(goal)
    except SnapshotError as error:
        found = {state.name: SourceNote(Finding.UNREADABLE) for state in states}
        return dated(goal.root, found), [str(error)]
    return dated(goal.root, update.notes), [*update.problems, *update.warnings]


def _troubles(rows: Sequence[DatasetStatus]) -> list[str]:
    return [f"{row.dataset} ({row.condition}): {'; '.join(row.why)}." for row in rows if row.why]


def _summarise(state: DatasetState, note: SourceNote | None, release: Release) -> DatasetStatus:
    counts = Counter(file.state for file in state.files)
    sound = [file.receipt for file in state.files if file.receipt and file.is_converted]
    found = list(troubles(state, note, index := _index_status(state), release))
    usable = "partial" if index.partial else "fresh"
    published = release.contents.datasets.get(state.name) if holds(release.folder, state.name) else None
    return DatasetStatus(
        dataset=state.name,
        release=state.release,
        published=published.release if published else None,
        at_source=note.release if note else None,
        condition=Condition.worst([condition for condition, _ in found]),
        why=tuple(why for _, why in found),
        layout=state.layout.value,
        files=len(state.files),
        **{str(name): counts[name] for name in State},
        discarded=sum(file.discarded and not file.has_raw for file in state.files),
        departed=len(state.departed),
        files_left=len(state.files) - counts[State.VERIFIED],
        bytes_left=sum(file.source.size for file in state.files if file.cause),
        rows=sum(receipt.rows for receipt in sound),
        raw_bytes=sum(file.source.size for file in state.files if file.has_raw),
        parquet_bytes=sum(receipt.size for receipt in sound),
        index_bytes=_bytes_below(state.root.indexes / state.name),
        index=usable if index.fresh else "stale" if index.built else "none",
        records=index.records if index.fresh else None,
        reasons={file.source.path: with_remedy(file) for file in state.having(State.FAILED, State.STALE)},
        stray_parquet=tuple(state.strays()),
    )


def _index_status(state: DatasetState) -> IndexStatus:
    try:
        return index_status(state)
    except LostLogError as error:
        return IndexStatus(
            dataset=state.name,
            fresh=False,
            built=True,
            reason=str(error),
            partial=None,
            fingerprint="",
            records=0,
        )


def _bytes_below(folder: Path) -> int:
    total = 0
    for path in files_below(folder, ""):
        with suppress(FileNotFoundError):  # a build may be tidying up
            total += (folder / path).stat().st_size
    return total


def _warnings(row: DatasetStatus) -> Iterator[str]:
    for path, reason in row.reasons.items():
        yield f"{row.dataset}/{path}: {reason}"
    for path in row.stray_parquet:
        yield f"parquet/{row.dataset}/{path} has no receipt, so it is left out of the views and the indexes."
    if row.departed:
        yield f"{row.dataset}: {row.departed:,} converted files have left the release, and are yet to go."


def _next_command(
    goal: Goal, states: Sequence[DatasetState], rows: Sequence[DatasetStatus], newer: Sequence[str]
) -> str | None:
    waiting = [file for state in states for file in state.files if file.cause]
    with worded_by(SHELL):
        if newer or any(state.lost_logs() for state in states):
            return update_command(goal.root, goal.datasets, with_source=True)
        if lacking := [file for file in waiting if needs_source(file)]:
            return finishing_command(lacking)
        if waiting or any(state.departed for state in states):
            named = {"datasets": list(goal.datasets), "source_format": goal.source_format}
            return command("run_all", root_dir=goal.root, **named)
        if any(row.index != "fresh" for row in rows):
            return command("build_indexes", root_dir=goal.root, datasets=list(goal.datasets))
    return None
