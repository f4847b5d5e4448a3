"""Whether a dataset's index matches its files, and if it does not, what mends it."""

import os
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import xxhash

from snapshot_assets.core import files
from snapshot_assets.core.text import command_line
from snapshot_assets.index.catalog import FORMAT, Catalog, Log, Places, read_catalog
from snapshot_assets.source.manifest import MANIFEST_NAMES
from snapshot_assets.state.datasets import record_path
from snapshot_assets.state.downloads import stamp_folder
from snapshot_assets.state.steps import finishing_command, update_command
from snapshot_assets.state.survey import DatasetState, State

QUIET_SECONDS = 2.0
"""File times can be this coarse, so a change within this long of the one before may leave no trace."""


class IndexStatus(msgspec.Struct, frozen=True, kw_only=True):
    dataset: str
    fresh: bool
    built: bool
    reason: str
    """Why it is not fresh, and the command that mends that."""
    partial: str | None
    """What to tell with every result of an index that leaves files out."""
    fingerprint: str
    """Of the files as they are now."""
    records: int


@dataclass(frozen=True)
class Assessment:
    status: IndexStatus
    catalog: Catalog | None
    logs: dict[str, Log]


def index_status(state: DatasetState) -> IndexStatus:
    return assess(state).status


def assess(state: DatasetState) -> Assessment:
    places = Places.of(state.root, state.name)
    catalog = read_catalog(places)
    logs = _logs(state, catalog.logs if catalog else {})
    fingerprint = _fingerprint(state, logs)
    reason = ""
    if catalog is None or catalog.fingerprint != fingerprint:
        problem = "no longer matches its files" if catalog else "has not been built"
        remedy = incomplete(state) or f"Run `{index_command(state)}`.{_progress(places)}"
        reason = f"The index of {state.name} {problem}. {remedy}"
    elif places.damage(catalog.generation).exists() or not places.tables(catalog.generation).exists():
        reason = f"The index of {state.name} is damaged. Run `{index_command(state)}`."
    status = IndexStatus(
        dataset=state.name,
        fresh=not reason,
        built=catalog is not None,
        reason=reason,
        partial=None if reason else partial_notice(state),
        fingerprint=fingerprint,
        records=catalog.counts.records if catalog else 0,
    )
    return Assessment(status, catalog, logs)


def unindexed(datasets: Iterable[DatasetState]) -> dict[str, str]:
    """The fingerprint of each dataset whose files are all verified and whose index is not of them."""
    whole = [state for state in datasets if all(file.state == State.VERIFIED for file in state.files)]
    return {status.dataset: status.fingerprint for status in map(index_status, whole) if not status.fresh}


def index_command(state: DatasetState, *flags: str) -> str:
    partial = ["--allow-partial"] if partial_notice(state) else []
    return command_line("index", "--root-dir", state.root, "--dataset", state.name, *partial, *flags)


def repair_advice(state: DatasetState) -> str:
    """For a Parquet file that was damaged after its verification."""
    check = command_line("verify_convert", "--root-dir", state.root, "--dataset", state.name)
    return f"Run `{check}`, and then `{update_command(state.root, [state.name])}`."


def partial_notice(state: DatasetState) -> str | None:
    verified = len(state.having(State.VERIFIED))
    if verified == len(state.files):
        return None
    return (
        f"This is a partial mirror: the index of {state.name} covers {verified:,} of {len(state.files):,} "
        "files, so records and citations may be missing or out of date."
    )


def incomplete(state: DatasetState) -> str | None:
    """How far an update has come and how to finish it, unless every file is verified."""
    waiting = [file for file in state.files if file.state is not State.VERIFIED]
    if not waiting:
        return None
    counts = Counter(file.state for file in waiting)
    first = next((file for file in waiting if file.state is State.FAILED), waiting[0])
    finish, why = finishing_command(waiting), first.reason.rstrip(".")
    return (
        f"An update of {state.name} is under way or incomplete: {len(state.files) - len(waiting):,} of "
        f"{len(state.files):,} files are verified ({', '.join(f'{n:,} {s}' for s, n in counts.items())}; "
        f"{first.source.path}: {why}). Let it finish, or run `{finish}`. "
        f"To use only the verified files, run `{index_command(state)}`."
    )


def _progress(places: Places) -> str:
    try:
        return f" A build is under way or was interrupted: {places.progress.read_text()}."
    except FileNotFoundError:
        return ""


def _logs(state: DatasetState, known: dict[str, Log]) -> dict[str, Log]:
    logs = {}
    for path in state.removal_logs():
        name, size, changed_ns = (
            path.relative_to(
                state.root.raw if path.is_relative_to(state.root.raw) else state.logs.copies
            ).as_posix(),
            path.stat().st_size,
            _changed_ns(path),
        )
        log = known.get(name)
        if log is None or (log.size, log.changed_ns) != (size, changed_ns):
            log = Log(size, changed_ns if _long_ago(changed_ns, time.time_ns()) else 0, files.hash_file(path))
        logs[name] = log
    return logs


def _long_ago(changed_ns: int, now_ns: int) -> bool:
    return changed_ns < now_ns - QUIET_SECONDS * 1e9


def _fingerprint(state: DatasetState, logs: dict[str, Log]) -> str:
    outputs = [
        (file.source.path, file.receipt.outputs if file.receipt and file.state is State.VERIFIED else None)
        for file in state.files
    ]
    hashes = {name: log.hash for name, log in logs.items()}
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode([FORMAT, outputs, hashes]))


class Watch:
    """Tells from file times alone that a survey still holds, which is several times cheaper than another."""

    def __init__(self, state: DatasetState, surveyed_ns: int, tables: Path) -> None:
        self._state = state
        self._surveyed_ns = surveyed_ns
        self._tables = tables
        self._first_times: list[int] | None = None

    def unchanged(self) -> bool:
        """Nothing that the survey read, nor any folder above it, was touched since shortly before it."""
        times = [_changed_ns(path) for path in self._paths]
        self._first_times = self._first_times or times  # for a file server whose clock is behind ours
        quiet = times == self._first_times and _long_ago(max(times), self._surveyed_ns)
        return quiet and self._tables.exists()

    @cached_property
    def _paths(self) -> list[str]:
        state, root = self._state, self._state.root
        raw = root.raw / state.layout.folder(state.name)
        single = [
            *(raw / name for name in MANIFEST_NAMES),
            *state.removal_logs(),
            root.raw / "merged_ids" / state.name,
            stamp_folder(root, state.name),
            record_path(root, state.name),
            Places.of(root, state.name).catalog,
            self._tables,
        ]
        paths = {path.relative_to(root.path).as_posix() for path in single}
        raws, receipts, parquet = (
            folder.relative_to(root.path).as_posix()
            for folder in (raw, root.receipts / state.name, root.parquet / state.name)
        )
        if state.manifest is None and raw.is_dir():  # a file counts as soon as it is in any of these
            paths |= {f"{raws}/{folder.name}" for folder in raw.iterdir()}
        for file in state.files:
            paths.add(f"{raws}/{file.source.path}")
            # A receipt is only ever renamed into place, which its folder shows.
            paths.add(f"{receipts}/{file.source.path}".rpartition("/")[0])
            paths.update(f"{parquet}/{out.path}" for out in (file.receipt.outputs if file.receipt else ()))
        folders = paths
        while folders := {path.rpartition("/")[0] for path in folders if path}:
            paths |= folders
        base = str(root)
        return [f"{base}/{path}" for path in paths]


def _changed_ns(path: str | Path) -> int:
    """Zero where there is no such file, whose going has touched its folder."""
    try:
        stat = os.stat(path)  # noqa: PTH116 - pathlib would take three times as long
    except (FileNotFoundError, NotADirectoryError):
        return 0
    return files.changed_ns(stat)
