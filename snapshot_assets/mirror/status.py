"""`status`: what state a root is in, and the next command to run. Nothing is written."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import ClassVar

import msgspec

from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.core.text import command_line, human_bytes
from snapshot_assets.index.freshness import IndexStatus, index_status
from snapshot_assets.mirror.convert_reports import ignored_files, other_sizes
from snapshot_assets.state.survey import (
    DatasetState,
    FileState,
    State,
    dataset_names,
    finish_command,
    refetch_command,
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
        next_command=_next_command(root, states, rows, names, source_format),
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
        reasons={file.source.path: file.reason for file in state.having(State.FAILED, State.STALE)},
        stray_parquet=tuple(state.strays()),
    )


def _warnings(row: DatasetStatus) -> Iterator[str]:
    for path, reason in row.reasons.items():
        yield f"{row.dataset}/{path}: {reason}"
    for path in row.stray_parquet:
        yield f"parquet/{row.dataset}/{path} has no receipt, so it is left out of the views and the indexes."
    if row.departed:
        yield f"{row.dataset}: {row.departed:,} converted files have left the release. `all` retires them."


def _next_command(
    root: Root,
    states: Sequence[DatasetState],
    rows: Sequence[DatasetStatus],
    names: list[str],
    source_format: str | None,
) -> str | None:
    if adopting := [state.name for state in states if any(file.awaits_rewrite for file in state.files)]:
        return command_line("schema", "--adopt", "--root-dir", root, "--dataset", adopting[0])
    if lacking := [state for state in states if any(_needs_source(state, file) for file in state.files)]:
        return refetch_command(lacking)
    if any(state.is_behind for state in states):
        return finish_command(states, names, *(["--source-format", source_format] if source_format else []))
    scope = ["--root-dir", root, *(word for name in names for word in ("--dataset", name))]
    return command_line("index", *scope) if any(row.index != "fresh" for row in rows) else None


def _needs_source(state: DatasetState, file: FileState) -> bool:
    if state.ledger and file.state is State.FAILED and file.receipt and not file.receipt.ids_hash:
        return True  # a download that could not be read to its end
    return file.state is State.MISSING or (not file.has_raw and file.state in (State.STALE, State.FAILED))
