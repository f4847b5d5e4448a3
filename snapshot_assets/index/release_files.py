"""The files that describe a root's releases: each one's contents, the pointer, and news of updates."""

import sys
from enum import StrEnum
from pathlib import Path

import msgspec

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import read_json
from snapshot_assets.core.paths import Root
from snapshot_assets.core.remedies import command

FORMAT = 1
CONTENTS = "release.json"
POINTER = "published.json"
UPDATES = "updates.json"


class DatasetContents(msgspec.Struct, frozen=True, kw_only=True):
    release: str
    """The date of its own manifest. A dataset whose update failed stays at an earlier one."""
    generation: str
    records: int
    fields: list[str]
    """The path of each leaf, such as `authorships.author.id`."""
    column_set: str = "all"
    left_out: list[str] = []
    """The leaves that `column_set` leaves out."""
    partial: str | None = None
    in_place: bool = False
    """Its files are the root's own, because the file system has no hard links."""


class Contents(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str = ""
    number: int = 0
    """Counts a root's publications, since one name can be published again."""
    published_at: str = ""
    datasets: dict[str, DatasetContents] = {}

    @property
    def folder_name(self) -> str:
        return f"{self.name}.{self.number}"


class Pointer(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    current: str = ""
    kept: list[str] = []
    """Folders, the oldest first."""
    declined: str | None = None
    """The release that was rolled back from, which no update makes current again."""


class UpdateStage(StrEnum):
    UNDER_WAY = "under way"
    FAILED = "failed"


class PendingUpdate(msgspec.Struct, frozen=True):
    release: str
    stage: UpdateStage


def name_of(folder_name: str) -> str:
    return folder_name.rpartition(".")[0]


def read_pointer(root: Root) -> Pointer | None:
    return read_json(
        root.releases / POINTER,
        Pointer,
        f"Delete it, and run `{command('build_indexes', root_dir=root.path)}`.",
        FORMAT,
    )


def read_contents(folder: Path) -> Contents | None:
    remedy = f"Copy the release again, or delete its folder and run `{command('build_indexes')}`."
    return read_json(folder / CONTENTS, Contents, remedy, FORMAT)


def read_updates(root: Root) -> dict[str, PendingUpdate]:
    """By dataset, the update that has begun and is not published."""
    try:
        return read_json(root.releases / UPDATES, dict[str, PendingUpdate], "") or {}
    except InputError:  # damaged news must not keep a release from its readers
        return {}


def read_source(root: Root) -> dict[str, object]:
    """The arguments that name the root's source, if it has one. Only advice needs them."""
    try:
        stored = read_json(root.settings, dict[str, object], "") or {}
    except (InputError, OSError):
        return {}
    return {name: stored.get(name) for name in ("source", "endpoint_url", "aws_profile")}


def lock(descriptor: int, exclusive: bool = False) -> None:
    """Wait for a shared lock. An exclusive one that cannot be had at once raises `BlockingIOError`."""
    if sys.platform != "win32":  # there, a folder that holds an open file cannot be renamed
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
        except BlockingIOError:
            raise
        except OSError:
            pass  # a file system without locks, where `confirm` still notices a removal
