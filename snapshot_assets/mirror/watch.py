"""Keeps a mirror current through a queue: looks at the source, starts a cycle, and says how things stand."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
import xxhash

from snapshot_assets.core.remedies import command
from snapshot_assets.core.text import human_bytes, human_duration
from snapshot_assets.index import freshness
from snapshot_assets.mirror.condition import is_broken, seconds_left
from snapshot_assets.mirror.cycle import Cycle, Position, Request
from snapshot_assets.mirror.retries import wait_after
from snapshot_assets.mirror.update import Update, look_at_source
from snapshot_assets.state.causes import State
from snapshot_assets.state.settings import read_settings
from snapshot_assets.state.source_notes import Finding
from snapshot_assets.state.steps import with_remedy
from snapshot_assets.state.survey import EmptyRootError, FileState


class Memory(msgspec.Struct, omit_defaults=True):
    """What one tick leaves for the next."""

    says: str = ""
    """How things stand, for people."""
    found: str = ""
    """What the look that began this cycle found."""
    at: Position = msgspec.field(default_factory=Position)
    look_at: float = 0
    last_run: str = ""
    """A newer run than this may have changed the disk, which ends the rest."""
    undone: str = ""
    """A digest of what the last cycle left undone. That waits for `retry_at`, and other work does not."""
    retry_at: float = 0
    failures: int = 0


@dataclass
class Watcher:
    cycle: Cycle
    poll_seconds: int
    memory: Memory

    def tick(self) -> list[Request]:
        """The runs to request now. It updates the memory."""
        memory, queue = self.memory, self.cycle.queue
        after_cycle = memory.at.stage != "ended"
        requests = self.cycle.advance(memory.at)
        if memory.at.stage == "ended" and not queue.is_busy:
            if not after_cycle and time.time() < memory.look_at and memory.last_run == queue.last_run():
                return []
            if not self._look(after_cycle):
                return []
            requests = self.cycle.advance(memory.at)
        memory.says = f"{memory.found} {self._progress()}".strip()
        return requests

    def _look(self, after_cycle: bool) -> bool:
        """Begin a cycle if there is work that is due, and otherwise rest."""
        memory, update = self.memory, look_at_source(self.cycle.goal)
        unindexed = freshness.unindexed(update.datasets)
        switches = update.switches or update.goal.settings != read_settings(update.goal.root)
        if not (switches or update.problems or update.todo or unindexed):
            memory.undone, memory.failures = "", 0
            return self._rest(_at_rest(update), self.poll_seconds)

        versions = [(file.source.key, update.version(file)) for file in update.todo]
        work = xxhash.xxh3_64_hexdigest(
            msgspec.json.encode([switches and update.changes, versions, unindexed])
        )
        if after_cycle:
            memory.failures = memory.failures + 1 if work == memory.undone else 0
            memory.undone, memory.retry_at = work, time.time() + wait_after(memory.failures)
        if work == memory.undone and time.time() < memory.retry_at:
            reason = f"{_left_undone(update)} The next attempt is at {_clock(memory.retry_at)}."
            return self._rest(reason, min(self.poll_seconds, memory.retry_at - time.time()))
        memory.at = Position("start")
        memory.found = _found(update)
        return True

    def _rest(self, reason: str, seconds: float) -> bool:
        memory = self.memory
        memory.found, memory.last_run, memory.look_at = "", self.cycle.queue.last_run(), time.time() + seconds
        memory.says = f"{reason} The next look is at {_clock(memory.look_at)}."
        return False

    def _progress(self) -> str:
        stage = self.memory.at.stage
        if stage not in ("files", "ended"):
            return "Building the indexes, and publishing." if stage == "indexes" else "Taking the manifests."
        opening = "Other runs are at work. " if stage == "ended" else ""
        try:
            files = [f for state in self.cycle.datasets for f in state.files]
        except EmptyRootError:
            return opening
        left = [file for file in files if file.state is not State.VERIFIED]
        size = human_bytes(sum(file.source.size for file in left))
        seconds = seconds_left(self.cycle.datasets)
        duration = "" if seconds is None else f", about {human_duration(seconds)}"
        return (
            f"{opening}{len(left):,} of {len(files):,} files are left ({size}{duration}). {_failures(left)}"
        )


def _found(update: Update) -> str:
    if not update.changes:
        return "Finishing what was left undone."
    added, changed, removed = (
        sum(len(getattr(change, name)) for change in update.changes)
        for name in ("added", "changed", "removed")
    )
    release = max(change.release for change in update.changes)
    return f"Found release {release}: {added:,} new files, {changed:,} changed and {removed:,} removed."


def _troubles(update: Update) -> list[str]:
    """What is wrong at the source."""
    noted = [
        f"{name}: {note.finding.words}."
        for name, note in update.notes.items()
        if note.finding not in (Finding.SAME, Finding.NEWER)
    ]
    return [*update.problems, *(update.warnings if noted else ())] or noted


def _at_rest(update: Update) -> str:
    if troubles := _troubles(update):
        return " ".join(["Stopped:", *troubles])
    return f"Nothing new: release {max(state.release for state in update.datasets)} is verified and indexed."


def _left_undone(update: Update) -> str:
    failures = _failures(update.todo)
    if troubles := _troubles(update):
        return " ".join(["Stopped:", *troubles, failures]).strip()
    if update.switches:
        return f"Stopped: the release was not taken. See {command('begin_update')}."
    if not update.todo:
        return f"Stopped: the indexes were not built. See {command('build_indexes')}."
    first = update.todo[0]
    return f"Files not done: {len(update.todo):,}, such as {first.source.name} ({with_remedy(first)})."


def _failures(files: list[FileState]) -> str:
    if broken := [file for file in files if is_broken(file)]:
        return f"Failed: {len(broken):,}, such as {broken[0].source.name} ({broken[0].reason})."
    return ""


def _clock(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M:%S} UTC"
