"""What a download needs from the place that holds a release, and a folder as such a place."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import msgspec

from snapshot_assets.core.errors import InputError, ServiceError
from snapshot_assets.core.files import files_below
from snapshot_assets.core.text import SOURCE_FORMS

CHUNK_BYTES = 1 << 20
TAIL_BYTES = 64 << 10
"""The end of a file, which holds the CRC of a gz and the footer of Parquet."""


class FileVersion(msgspec.Struct, frozen=True, array_like=True):
    """One version of a file at the source."""

    size: int
    version: str
    """An ETag, in its quotes, or the time at which a folder's file last changed."""


def is_etag(version: str) -> bool:
    return version.startswith('"')


class MovedError(ServiceError):
    """The source no longer has the version that was asked for."""

    def __init__(self, address: str) -> None:
        super().__init__(f"the source no longer has this version of {address}")


class UnansweredError(ServiceError):
    """The source is down or silent, or fails by a fault of its own."""


class DroppedError(UnansweredError):
    """An answer stopped midway. Asking again for the rest may work."""


class Store(Protocol):
    """Keys have forward slashes, and the key of a folder ends with one."""

    name: str
    """The last part of its path."""

    def address(self, key: str) -> str:
        """The key as it is shown to people."""

    def children(self, folder: str) -> set[str]:
        """The names directly in a folder. Those of folders end with a slash."""

    def entries(self, folder: str) -> dict[str, FileVersion]:
        """Every file below a folder, by relative path."""

    def read(self, key: str, entry: FileVersion, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """The bytes of exactly this version, from `start` up to `end` or the last."""


class FolderStore:
    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise InputError(f"The source {path} is not a folder. Give {SOURCE_FORMS}")
        self.path, self.name = path, path.name

    def address(self, key: str) -> str:
        return str(self.path / key)

    def children(self, folder: str) -> set[str]:
        try:
            with os.scandir(self.path / folder) as found:
                return {f"{child.name}/" if child.is_dir() else child.name for child in found}
        except (FileNotFoundError, NotADirectoryError):
            return set()

    def entries(self, folder: str) -> dict[str, FileVersion]:
        top = self.path / folder
        found = {}
        for path in files_below(top, ""):
            try:
                found[path] = _entry(os.stat(f"{top}/{path}"))  # noqa: PTH116
            except FileNotFoundError:
                continue
        return found

    def read(self, key: str, entry: FileVersion, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        path = self.path / key
        try:
            with path.open("rb", buffering=0) as file:
                file.seek(start)
                while True:
                    chunk = file.read(CHUNK_BYTES if end is None else min(CHUNK_BYTES, end - file.tell()))
                    if _entry(os.fstat(file.fileno())) != entry:
                        raise MovedError(str(path))
                    if not chunk:
                        return
                    yield chunk
        except FileNotFoundError:
            raise MovedError(str(path)) from None


def _entry(stat: os.stat_result) -> FileVersion:
    # Copying tools restore the time of modification, but cannot set the time of change.
    return FileVersion(stat.st_size, f"{stat.st_mtime_ns}-{stat.st_ctime_ns}")
