"""What an update will do, or did."""

from typing import ClassVar

from snapshot_assets.core.report import Figure, Report
from snapshot_assets.core.text import human_bytes
from snapshot_assets.state.downloads import Change

MOST_PATHS = 20


class UpdateReport(Report, frozen=True, kw_only=True):
    title: ClassVar[str] = "Update"

    source: str | None = None
    changes: tuple[Change, ...] = ()
    moved: tuple[str, ...] = ()
    """Datasets of which the source has published another release since the update began."""
    missing: int = 0
    """Files that have yet to arrive."""
    retired: int = 0

    def figures(self) -> dict[str, Figure]:
        return {"Source": self.source} if self.source else {}

    def rows(self) -> list[dict[str, Figure]]:
        return [
            {
                "Dataset": change.dataset,
                "Release": _from_to(change.previous_release, change.release),
                "Records": _from_to(change.previous_records, change.records),
                "New files": len(change.added),
                "Changed": len(change.changed),
                "Removed": len(change.removed),
                "Unchanged": change.unchanged,
                "Logs": len(change.logs),
            }
            for change in self.changes
        ]


class PlanReport(UpdateReport, frozen=True, kw_only=True):
    title: ClassVar[str] = "Plan"

    dry_run: bool = True
    files_to_download: int = 0
    bytes_to_download: int = 0
    files_to_convert: int = 0
    bytes_to_store: int = 0
    bytes_of_disk: int = 0
    """While the update runs."""

    def figures(self) -> dict[str, Figure]:
        return super().figures() | {
            "Files to download": self.files_to_download,
            "Size to download": human_bytes(self.bytes_to_download),
            "Files to convert": self.files_to_convert,
            "Size to store, about": human_bytes(self.bytes_to_store),
            "More disk needed, about": human_bytes(self.bytes_of_disk),
        }

    def notes(self) -> list[str]:
        lines = []
        for kind, field in (("new", "added"), ("changed", "changed"), ("removed", "removed")):
            names = [f"{change.dataset}/{path}" for change in self.changes for path in getattr(change, field)]
            lines += [f"{kind:8}{name}" for name in names[:MOST_PATHS]]
            if len(names) > MOST_PATHS:
                lines.append(f"{kind:8}… and {len(names) - MOST_PATHS:,} more. --json lists them all.")
        return [*lines, "This was a dry run. Nothing was written."]


class MirrorReport(UpdateReport, frozen=True, kw_only=True):
    """Of `download` and `all`."""

    downloaded: int = 0
    bytes_downloaded: int = 0
    converted: int = 0
    discarded: int = 0
    failed: int = 0
    indexed: tuple[str, ...] = ()
    """Datasets whose index was built."""
    published: tuple[str, ...] = ()
    """Datasets that readers get anew, which an index that was fresh already can be too."""
    release: str | None = None
    """The one that readers now have."""
    seconds: float = 0.0
    next_command: str | None = None

    def figures(self) -> dict[str, Figure]:
        downloaded = f"{self.downloaded:,} ({human_bytes(self.bytes_downloaded)})" if self.downloaded else 0
        counts: dict[str, Figure] = {
            "Files downloaded": downloaded,
            "Files converted and verified": self.converted,
            "Raw files discarded": self.discarded,
            "Files retired": self.retired,
            "Files failed": self.failed,
            "Indexes built": ", ".join(self.indexed),
            "Published release": (self.published and self.release) or "",
        }
        done = {label: value for label, value in counts.items() if value}
        return super().figures() | done | {"Seconds": self.seconds} if done else {}

    def notes(self) -> list[str]:
        idle = self.ok and not self.changes and not self.figures()
        lines = ["Nothing to do: the mirror is up to date."] if idle else []
        return [*lines, f"Next: {self.next_command}"] if self.next_command else lines


def _from_to(old: str | int | None, new: str | int | None) -> str:
    values = dict.fromkeys(value for value in (old, new) if value is not None)
    return " to ".join(f"{value:,}" if isinstance(value, int) else value for value in values)
