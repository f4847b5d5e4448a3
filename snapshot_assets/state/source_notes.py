"""What the last look at the source found for each dataset, so that `status` can tell without the network."""

import time
from collections.abc import Mapping
from enum import StrEnum, auto
from pathlib import Path

import msgspec

from snapshot_assets.core.files import read_json, write_json
from snapshot_assets.core.paths import Root

FORMAT = 1


class Finding(StrEnum):
    SAME = auto()
    NEWER = auto()
    HALF_PUBLISHED = auto()
    REFUSED = auto()
    GONE = auto()
    UNREADABLE = auto()

    @property
    def words(self) -> str:
        return _WORDS[self]


_WORDS = {
    Finding.SAME: "the source has nothing newer",
    Finding.NEWER: "the source has changes that have not been taken",
    Finding.HALF_PUBLISHED: "the files at the source have no manifest, or do not match it",
    Finding.REFUSED: "the release at the source was refused: it is older, shrinks or will not fit",
    Finding.GONE: "the source does not have it any more",
    Finding.UNREADABLE: "the source could not be read",
}


class SourceNote(msgspec.Struct, frozen=True):
    finding: Finding
    release: str | None = None
    since: float = 0
    """When this was first found, in seconds since 1970."""


class _Stored(msgspec.Struct):
    format: int
    datasets: dict[str, SourceNote]


def read_notes(root: Root) -> dict[str, SourceNote]:
    stored = read_json(_path(root), _Stored, "Delete it.", FORMAT)
    return stored.datasets if stored else {}


def dated(root: Root, found: Mapping[str, SourceNote]) -> dict[str, SourceNote]:
    """The stored notes with these over them. A finding that still holds keeps its date."""
    notes = read_notes(root)
    for name, note in found.items():
        if name not in notes or msgspec.structs.replace(notes[name], since=0) != note:
            notes[name] = msgspec.structs.replace(note, since=round(time.time()))
    return notes


def store_notes(root: Root, found: Mapping[str, SourceNote]) -> None:
    if root.metadata.exists() and (notes := dated(root, found)) != read_notes(root):
        write_json(_path(root), _Stored(FORMAT, notes))


def _path(root: Root) -> Path:
    return root.metadata / "source.json"
