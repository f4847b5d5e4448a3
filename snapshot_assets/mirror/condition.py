"""Whether a dataset is current, behind, stuck or failed, and how long its update has left."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from enum import StrEnum, auto

from snapshot_assets.core.text import human_duration
from snapshot_assets.index.freshness import IndexStatus
from snapshot_assets.index.kept import holds
from snapshot_assets.index.release import Release
from snapshot_assets.index.release_files import UpdateStage
from snapshot_assets.state.causes import Cause, State
from snapshot_assets.state.source_notes import Finding, SourceNote
from snapshot_assets.state.survey import DatasetState, FileState

STUCK_SECONDS = 3 * 3600
"""Longer than the largest file takes on a slow link, and than OpenAlex takes to publish a dataset."""
PACE_SECONDS = 1800
"""The time left is reckoned from the files that were verified within this long."""


class Condition(StrEnum):
    """From best to worst."""

    CURRENT = auto()
    BEHIND = auto()
    STUCK = auto()
    FAILED = auto()

    @classmethod
    def worst(cls, conditions: Sequence["Condition"]) -> "Condition":
        return max(conditions, key=list(cls).index, default=cls.CURRENT)


def troubles(
    state: DatasetState, note: SourceNote | None, index: IndexStatus, release: Release
) -> Iterator[tuple[Condition, str]]:
    """Each way in which a dataset is not current."""
    update, published = release.updates.get(state.name), release.contents.datasets.get(state.name)
    unpublished = "" if index.fresh else "its files are not indexed and published"
    if lost := state.lost_logs():
        yield Condition.FAILED, f"the log {lost[0]} is gone"
    if published and holds(release.folder, state.name) and release.dataset(state.name).damage_mark.exists():
        yield Condition.FAILED, "its published index has failed its verification"
    if published and index.fresh and published.release != state.release:
        yield Condition.BEHIND, f"readers were rolled back to {published.release}"
    if broken := [file for file in state.files if is_broken(file)]:
        example = f"{broken[0].source.path}: {broken[0].reason}"
        yield Condition.FAILED, f"{len(broken):,} of {len(state.files):,} files have failed ({example})"
    elif update and update.stage is UpdateStage.FAILED:
        yield Condition.FAILED, f"the update to {update.release} has failed"
    if note and note.finding is not Finding.SAME:
        lasted = time.time() - note.since
        if note.finding in (Finding.REFUSED, Finding.GONE):
            yield Condition.FAILED, note.finding.words
        elif lasted > STUCK_SECONDS and note.finding is not Finding.NEWER:
            yield Condition.STUCK, f"for {human_duration(lasted)}, {note.finding.words}"
        else:
            yield Condition.BEHIND, note.finding.words
    left = sum(file.cause is not None for file in state.files)
    if what := f"{left:,} of {len(state.files):,} files are not verified" if left else unpublished:
        if (idle := time.time() - _last_activity(state)) > STUCK_SECONDS:
            yield Condition.STUCK, f"{what}, and nothing has happened for {human_duration(idle)}"
        else:
            yield Condition.BEHIND, what


def is_broken(file: FileState) -> bool:
    return file.state is State.FAILED or file.cause in (Cause.OUTPUT_MISSING, Cause.OUTPUT_RESIZED)


def seconds_left(states: Sequence[DatasetState]) -> int | None:
    """For the files that are not verified, at the recent pace. None where nothing is under way."""
    files, now = [file for state in states for file in state.files], time.time()
    left = sum(file.source.size for file in files if file.cause and not is_broken(file))
    recent = sorted(
        (at, file.source.size) for file in files if (at := _verified_at(file)) > now - PACE_SECONDS
    )
    done = sum(size for _, size in recent[1:])
    return round(left * (now - recent[0][0]) / done) if left and done else None


def _verified_at(file: FileState) -> float:
    at = file.receipt.verified_at if file.receipt and not file.cause else None
    return datetime.fromisoformat(at).timestamp() if at else 0


def _last_activity(state: DatasetState) -> float:
    """When anything of the dataset was last downloaded, converted, verified or indexed."""
    root, name = state.root, state.name
    tops = (state.raw_folder, root.receipts / name, root.indexes / name)
    folders = [*tops, *(folder for top in tops for folder in top.glob("*/"))]
    return max((folder.stat().st_mtime for folder in folders if folder.exists()), default=0)
