"""Whether an update fits beside the published release, or must work in its place."""

from collections.abc import Sequence

from snapshot_assets.core.errors import LimitError
from snapshot_assets.core.files import free_bytes, require_space
from snapshot_assets.core.remedies import option
from snapshot_assets.core.text import human_bytes
from snapshot_assets.index import kept
from snapshot_assets.mirror.workload import Workload
from snapshot_assets.state.goal import Goal
from snapshot_assets.state.survey import DatasetState


class Room:
    """Decides without writing. A job that fits in neither way raises `LimitError`."""

    def __init__(
        self, goal: Goal, changing: Sequence[DatasetState], load: Workload, is_retry: bool = False
    ) -> None:
        self.goal, self.changing, self.load, self.is_retry = goal, changing, load, is_retry
        held = [
            (name, found.in_place)
            for folder, contents in kept.publications(goal.root).items()
            for name, found in contents.datasets.items()
            if kept.holds(goal.root.releases / folder, name)
        ]
        names = {state.name for state in changing}
        self.unlinked = sorted(names & {name for name, in_place in held if in_place})
        self.linked = sorted(names & {name for name, in_place in held if not in_place})
        self.crowded: list[str] = []
        """The datasets whose published release has to make room."""

    @property
    def needed(self) -> int:
        return self.load.disk_bytes(beside=set(self.linked) - set(self.crowded))

    def require(self) -> str | None:
        """Find a way to fit. Returns what to say first, if readers will be refused meanwhile."""
        cause = self._make_room() or ("The file system has no hard links" if self.unlinked else None)
        if not cause:
            return None
        names, keep = sorted({*self.unlinked, *self.crowded}), self.goal.settings.keep
        if not kept.may_withdraw(self.goal.root, keep):
            raise LimitError(
                f"{cause}. Working in place would drop a release that {option('keep', keep)} asks for. "
                f"Nothing was replaced. Use a larger disk with hard links, or give {option('keep', 1)}."
            )
        if flawed := [s.name for s in self.changing if s.name in names and s.ledger and s.ledger.flaws]:
            raise LimitError(
                f"{cause}, and the new release of {flawed[0]} is not whole at the source. "
                "Nothing was replaced. Try again later."
            )
        refused = ", ".join(names)
        return f"{cause}. So this update works in place, and reads of {refused} are refused until it ends."

    def _make_room(self) -> str | None:
        """Choose as few releases to withdraw as will do, and say why."""
        root, beside = self.goal.root, self.needed
        free, spare = free_bytes(root.path), 0
        for name in sorted(self.linked, key=lambda name: -self.load.replaced[name]):
            # A disk that fills midway takes nothing from readers: working in place is announced first.
            if self.needed - spare > free and not self.is_retry:
                self.crowded.append(name)
                # An earlier attempt may have replaced files that only the published release still holds.
                spare = sum(release.own_bytes for release in kept.list_releases(root))
        require_space(root.path, self.needed - spare, "This update")
        sizes = f"that needs about {human_bytes(beside)}, and {human_bytes(free)} is free"
        return f"Two releases do not fit: {sizes}" if self.crowded else None

    def take(self) -> None:
        """Tell readers of the update, and withdraw what must make room, before any Parquet changes."""
        for state in self.changing:
            tell = kept.withdraw if state.name in self.crowded else kept.note_update
            tell(state.root, state.name, state.release)
