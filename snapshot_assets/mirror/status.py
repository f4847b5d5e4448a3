"""`status`: what state a root is in, and the next command to run. Nothing is written."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import ClassVar

import msgspec

from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.remedies import SHELL, command, worded_by
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.core.text import human_bytes
from snapshot_assets.index.freshness import IndexStatus, index_status
from snapshot_assets.mirror.convert_reports import ignored_files, other_sizes
from snapshot_assets.state.goal import Goal
from snapshot_assets.state.steps import finishing_command, needs_source, with_remedy
from snapshot_assets.state.survey import (
    DatasetState,
    State,
    dataset_names,
    survey,
)


class DatasetStatus(msgspec.Struct, frozen=True, kw_only=True):
    dataset: str
    release: str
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
    rows: int
    raw_bytes: int
    parquet_bytes: int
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
    datasets: tuple[DatasetStatus, ...]
    next_command: str | None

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
            }
            for row in self.datasets
        ]

    def notes(self) -> list[str]:
        raw, parquet, discarded = (
            sum(getattr(row, name) for row in self.datasets)
            for name in ("raw_bytes", "parquet_bytes", "discarded")
        )
        gone = f" ({discarded:,} files discarded)" if discarded else ""
        return [
            f"Raw files: {human_bytes(raw)}{gone}. Parquet: {human_bytes(parquet)}.",
            f"Next: {self.next_command}"
            if self.next_command
            else "Everything is converted, verified and indexed.",
        ]


def status(
    root_dir: StrPath, datasets: Iterable[str] = (), *, source_format: str | None = None
) -> StatusReport:
    """Read from manifests and receipts. It asks nothing of the network, and works on a read-only root."""
    root, names = Root.at(root_dir), dataset_names(datasets)
    states = survey(root, names, source_format)
    rows = [_summarise(state, index_status(state)) for state in states]
    return StatusReport(
        root=str(root),
        datasets=tuple(rows),
        next_command=_next_command(Goal.of(root, names, source_format=source_format), states, rows),
        warnings=tuple(chain(*map(_warnings, rows), *map(ignored_files, states), *map(other_sizes, states))),
    )


def _summarise(state: DatasetState, index: IndexStatus) -> DatasetStatus:
    counts = Counter(file.state for file in state.files)
    sound = [file.receipt for file in state.having(State.CONVERTED, State.VERIFIED) if file.receipt]
    usable = "partial" if index.partial else "fresh"
    return DatasetStatus(
        dataset=state.name,
        release=state.release,
        layout=state.layout.value,
        files=len(state.files),
        missing=counts[State.MISSING],
        new=counts[State.NEW],
        stale=counts[State.STALE],
        failed=counts[State.FAILED],
        converted=counts[State.CONVERTED],
        verified=counts[State.VERIFIED],
        discarded=sum(file.discarded and not file.has_raw for file in state.files),
        departed=len(state.departed),
        rows=sum(receipt.rows for receipt in sound),
        raw_bytes=sum(file.source.size for file in state.files if file.has_raw),
        parquet_bytes=sum(receipt.size for receipt in sound),
        index=usable if index.fresh else "stale" if index.built else "none",
        records=index.records if index.fresh else None,
        reasons={file.source.path: with_remedy(file) for file in state.having(State.FAILED, State.STALE)},
        stray_parquet=tuple(state.strays()),
    )


def _warnings(row: DatasetStatus) -> Iterator[str]:
    for path, reason in row.reasons.items():
        yield f"{row.dataset}/{path}: {reason}"
    for path in row.stray_parquet:
        yield f"parquet/{row.dataset}/{path} has no receipt, so it is left out of the views and the indexes."
    if row.departed:
        yield f"{row.dataset}: {row.departed:,} converted files have left the release. `all` retires them."


def _next_command(goal: Goal, states: Sequence[DatasetState], rows: Sequence[DatasetStatus]) -> str | None:
    waiting = [file for state in states for file in state.files if file.cause]
    with worded_by(SHELL):
        if lacking := [file for file in waiting if needs_source(file)]:
            return finishing_command(lacking)
        if waiting or any(state.departed for state in states):
            named = {"datasets": list(goal.datasets), "source_format": goal.source_format}
            return command("run_all", root_dir=goal.root, **named)
        if any(row.index != "fresh" for row in rows):
            return command("build_indexes", root_dir=goal.root, datasets=list(goal.datasets))
    return None
