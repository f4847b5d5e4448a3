"""The logs of deleted and merged IDs, of which the root keeps a copy with its metadata.

A log arrives among the raw files, which may be removed at any time. Its copy is replaced only by a newer
version of the same log, so no record comes back because a log went missing.
"""

import filecmp
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import atomic_file, changed_ns, locked, remove_partials
from snapshot_assets.core.paths import Root
from snapshot_assets.source.layout import MERGED_IDS, Layout, is_deletion_log, is_log
from snapshot_assets.state.downloads import LOG_STAMPS, read_stamp
from snapshot_assets.state.shrink import RECORD_LOSSES, is_suspicious

# Rows can drop out of a merge log. A deletion log only grows.
_DELETION_LOSSES = ((0.5, 0), (0.1, 10_000))


@dataclass(frozen=True)
class RemovalLogs:
    """One dataset's logs. Each is named by its path below `snapshot/data/`."""

    root: Root
    dataset: str
    layout: Layout

    @property
    def copies(self) -> Path:
        return self.root.metadata / "logs"

    def below(self, top: Path) -> list[str]:
        folders = (self.layout.folder(self.dataset), f"{MERGED_IDS}/{self.dataset}")
        paths = (f"{folder}/{file.name}" for folder in folders for file in (top / folder).glob("*.csv*"))
        return [path for path in paths if is_log(path, self.dataset, self.layout)]

    def current(self) -> dict[str, Path]:
        """The file that counts for each log, oldest first. After `keep`, each is the root's own copy."""
        files = {path: self.copies / path for path in self.below(self.copies)}
        for path, lost in self.arrivals():
            if not lost:
                files.pop(self._renamed_from(path), None)
                files[path] = self.root.raw / path
        return dict(sorted(files.items(), key=lambda item: (not item[0].startswith(MERGED_IDS), item[0])))

    def arrivals(self) -> Iterator[tuple[str, str | None]]:
        """Each log among the raw files that differs from its copy, and what it has lost, if anything."""
        for path in self.below(self.root.raw):
            raw, stamp = self.root.raw / path, read_stamp(self.root, LOG_STAMPS, path)
            if not (stamp and stamp.damaged and stamp.describes(raw)) and not self.is_kept(path):
                stat = raw.stat()
                # Another tool may bring a newer merge log with fewer rows and a time of its own.
                written_ns = stat.st_mtime_ns if stamp or is_deletion_log(path) else None
                yield path, self.loss(path, stat.st_size, raw.absolute, written_ns)

    def loss(
        self, path: str, size: int, obtain: Callable[[], Path], written_ns: int | None = None
    ) -> str | None:
        """How another version of a log has collapsed. `obtain` gives its file, where the size cannot tell.

        One that was written before the copy arrived, as in a restored backup, may lose no row at all.
        """
        places = (top / name for top in (self.copies, self.root.raw) for name in (path, _twin(path)))
        old = next((file for file in places if file.is_file()), None)
        if old is None:
            return None
        is_older = written_ns is not None and written_ns < old.stat().st_mtime_ns
        if not is_older and old.suffix == Path(path).suffix and size >= old.stat().st_size:
            return None
        try:
            before = count_rows(old)
        except InputError:
            return None
        try:
            rows = count_rows(obtain())
        except InputError:
            return f"has a log that cannot be read ({path})"
        losses = _DELETION_LOSSES if is_deletion_log(path) else RECORD_LOSSES
        if (is_older and rows < before) or is_suspicious(before, rows, losses):
            return f"has a log of {rows:,} rows where the last had {before:,} ({path})"
        return None

    def keep(self, accept_shrink: bool = False) -> None:
        """Copy the logs that have arrived. One that has collapsed is left out, unless it is accepted."""
        with locked(self.root.locks / f"{self.dataset}.logs.lock"):
            for path in [path for path, lost in self.arrivals() if accept_shrink or not lost]:
                raw, copy = self.root.raw / path, self.copies / path
                arrived = changed_ns(raw.stat())
                remove_partials(copy.parent, f"{copy.name}.")
                with atomic_file(copy) as partial:
                    shutil.copyfile(raw, partial)
                    os.utime(partial, ns=(arrived, arrived))
                if (old := self._renamed_from(path)) != path:
                    (self.copies / old).unlink(missing_ok=True)

    def is_kept(self, path: str) -> bool:
        """Whether the copy is the same. It bears the time at which its original changed, which is enough."""
        raw, copy = self.root.raw / path, self.copies / path
        with suppress(FileNotFoundError):
            new, old = raw.stat(), copy.stat()
            return new.st_size == old.st_size and (
                changed_ns(new) == old.st_mtime_ns or filecmp.cmp(raw, copy, shallow=False)
            )
        return False

    def _renamed_from(self, path: str) -> str:
        return path if (self.root.raw / _twin(path)).exists() else _twin(path)


def _twin(path: str) -> str:
    """The same log's name with, or without, compression."""
    return path.removesuffix(".gz") if path.endswith(".gz") else f"{path}.gz"


def count_rows(log: Path) -> int:
    from isal import igzip, isal_zlib

    lines, last = 0, b"\n"
    try:
        with igzip.open(log, "rb") if log.suffix == ".gz" else log.open("rb") as file:
            while block := file.read(1 << 20):
                lines, last = lines + block.count(b"\n"), block[-1:]
    except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
        raise InputError(f"it is cut short or damaged ({error})") from None
    return max(0, lines - (last == b"\n"))
