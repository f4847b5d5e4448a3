"""Whether a dataset's index matches its files and is published, and if not, what mends it."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
import xxhash

from snapshot_assets.core import files
from snapshot_assets.core.errors import StaleIndexError
from snapshot_assets.core.remedies import command
from snapshot_assets.index.catalog import FORMAT, Catalog, Log, Places, read_catalog
from snapshot_assets.index.release import Release
from snapshot_assets.index.release_files import read_pointer, read_updates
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
    """It is fresh when it matches the files and the newest release has it."""
    found = assess(state)
    awaited = state.name in read_updates(state.root)
    if found.catalog and found.status.fresh and (awaited or not is_published(state, found.catalog)):
        reason = f"The index of {state.name} has not been published. Run `{index_command(state)}`."
        return msgspec.structs.replace(found.status, fresh=False, reason=reason)
    return found.status


def is_published(state: DatasetState, catalog: Catalog) -> bool:
    pointer = read_pointer(state.root)
    try:
        release = Release(
            state.root, state.root.releases / pointer.kept[-1] if pointer and pointer.kept else None
        )
        if state.name not in release.datasets:
            return False
        published = release.dataset(state.name)
        return (published.name_of_release, published.catalog.generation) == (
            state.release,
            catalog.generation,
        )
    except (FileNotFoundError, StaleIndexError):
        return False


def assess(state: DatasetState) -> Assessment:
    """Hold the index that was last built against the files, whether or not it is published."""
    places = Places.of(state.root, state.name)
    catalog = read_catalog(places)
    logs = _logs(state, catalog.logs if catalog else {})
    fingerprint = _fingerprint(state, logs)
    reason = ""
    if catalog is None or catalog.fingerprint != fingerprint:
        problem = "no longer matches its files" if catalog else "has not been built"
        remedy = incomplete(state) or f"Run `{index_command(state)}`."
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


def index_command(state: DatasetState) -> str:
    partial = bool(partial_notice(state))
    return command("build_indexes", root_dir=state.root, datasets=[state.name], allow_partial=partial)


def repair_advice(state: DatasetState) -> str:
    """For a Parquet file that was damaged after its verification."""
    check = command("verify_convert", root_dir=state.root, datasets=[state.name])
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


def _logs(state: DatasetState, known: dict[str, Log]) -> dict[str, Log]:
    """By name alone, so that a log and the root's copy of it count as one."""
    logs = {}
    for path in state.removal_logs():
        stat, log = path.stat(), known.get(path.name)
        if (
            log is None
            or (log.size, log.changed_ns) != (stat.st_size, stat.st_mtime_ns)
            or not path.is_relative_to(state.logs.copies)
        ):
            settled = stat.st_mtime_ns < time.time_ns() - QUIET_SECONDS * 1e9
            log = Log(stat.st_size, stat.st_mtime_ns if settled else 0, files.hash_file(path))
        logs[path.name] = log
    return logs


def _fingerprint(state: DatasetState, logs: dict[str, Log]) -> str:
    outputs = [
        (file.source.path, file.receipt.outputs if file.receipt and file.state is State.VERIFIED else None)
        for file in state.files
    ]
    hashes = {name: log.hash for name, log in logs.items()}
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode([FORMAT, outputs, hashes]))
