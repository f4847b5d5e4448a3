"""Takes an update through a queue of runs, a tick at a time: the manifests, the files, the indexes.

What is left to do is read from the disk at each tick. A position only says how far the cycle has come.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import msgspec

from snapshot_assets.index import freshness, kept
from snapshot_assets.mirror.batches import dataset_of, next_batches
from snapshot_assets.mirror.profiles import Profile
from snapshot_assets.mirror.retries import files_to_repair
from snapshot_assets.state.causes import Cause, State
from snapshot_assets.state.goal import Goal
from snapshot_assets.state.steps import next_steps
from snapshot_assets.state.survey import DatasetState, survey


class Scope(StrEnum):
    """How much a cycle does. Each includes those before it."""

    PUBLISH = auto()
    """Index and publish the datasets whose files are all verified."""
    REPAIR = auto()
    """Work on the files that are broken, or whose last run failed."""
    UPDATE = auto()
    """Take the newest release, and work on every file that needs it."""


class Position(msgspec.Struct, omit_defaults=True):
    stage: Literal["start", "release", "files", "indexes", "ended"] = "ended"
    scope: Scope = Scope.UPDATE
    reached: dict[str, str] = {}
    """For each stratum, the last key that this cycle has requested."""
    is_second_pass: bool = False


class Request(NamedTuple):
    stage: Literal["release", "files", "indexes"]
    names: Sequence[str] = ()
    """The keys of files, or the datasets to index."""


class Queue(Protocol):
    """What a cycle needs to know of the runs that change the mirror."""

    @property
    def is_busy(self) -> bool: ...

    def register(self, datasets: Sequence[DatasetState]) -> list[str]:
        """Make these files known, and return all keys in the order of which a run takes a range."""

    def held(self, order: Sequence[str]) -> set[str]:
        """The files of unfinished runs."""

    def failed(self, order: Sequence[str]) -> set[str]:
        """The files whose last run failed."""

    def queued(self) -> Mapping[str, int]:
        """How many runs wait in each stratum."""

    def took_release(self) -> bool:
        """Whether the latest run for the manifests succeeded."""

    def last_run(self) -> str: ...


@dataclass
class Cycle:
    goal: Goal
    profile: Profile
    queue: Queue

    @cached_property
    def datasets(self) -> list[DatasetState]:
        """A cycle lives for one tick, in which one survey will do."""
        return survey(self.goal.root, self.goal.datasets, self.goal.source_format)

    def advance(self, at: Position) -> list[Request]:
        """The runs to request now. It moves `at` on, in the end to `ended`."""
        if at.stage == "start":
            if self.queue.is_busy:
                return []
            at.stage = "release" if at.scope is Scope.UPDATE else "files"
            if at.stage == "release":
                return [Request("release")]
        if at.stage == "release" and not self.queue.is_busy:
            # A release that was refused must not be converted.
            at.stage = "files" if self.queue.took_release() else "ended"
        if at.stage == "files":
            datasets = self.datasets
            if (requests := self._more_files(at, datasets)) or self.queue.is_busy:
                return requests
            # New fields in the release change the schema, and with it files that this cycle has passed over.
            outdated = any(file.cause is Cause.OTHER_SCHEMA for state in datasets for file in state.files)
            if outdated and not at.is_second_pass:
                at.reached, at.is_second_pass = {}, True
                return self.advance(at)
            at.stage = "indexes"
            # A dataset is indexed once all its files are verified, whatever became of the others.
            if ready := freshness.unindexed(datasets):
                return [Request("indexes", list(ready))]
        if at.stage == "indexes" and not self.queue.is_busy:
            at.stage, at.reached = "ended", {}
        return []

    def _more_files(self, at: Position, datasets: Sequence[DatasetState]) -> list[Request]:
        order, files = self.queue.register(datasets), []
        if at.scope is Scope.UPDATE:
            files = [file for state in datasets for file in state.files if next_steps(file, self.goal)]
        elif at.scope is Scope.REPAIR:
            files = files_to_repair(datasets, self.queue.failed(order))
        todo, held = {file.source.key for file in files}, self.queue.held(order)
        chosen = next_batches(self.profile, order, todo, held, self.queue.queued(), at.reached)
        return [Request("files", batch) for batch in chosen]


@contextmanager
def readers_told(
    datasets: Sequence[DatasetState], changed: Collection[str], own: Collection[str], failed: Collection[str]
) -> Iterator[None]:
    """Around one run's work on its `own` files: tell readers which datasets change, and then which failed.

    `failed` is read at the end. Files that had failed in other runs count too.
    """
    for state in (state for state in datasets if state.name in changed):
        kept.note_update(state.root, state.name, state.release)
    yield
    for state in datasets:
        others = any(file.source.key not in own for file in state.having(State.FAILED))
        if others or state.name in map(dataset_of, failed):
            kept.note_update(state.root, state.name, state.release, failed=True)
