"""What downloads keep on disk: a ledger for each dataset, and a stamp for each raw file.

A manifest has no checksums, so it cannot tell two versions of the same size apart. The ledger says
which version of each file the mirror should hold, and the stamp says which one it does hold.
"""

import functools
from pathlib import Path

import msgspec

from snapshot_assets.core.files import decode_json, require_format, write_json
from snapshot_assets.core.paths import Root
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.source.store import FileVersion
from snapshot_assets.state.receipts import Fingerprint

FORMAT = 2
LOG_STAMPS = "_logs"
"""The stamps of logs lie where those of a dataset of this name would, which no source can offer."""


class Change(msgspec.Struct, frozen=True, kw_only=True):
    """How a release of one dataset differs from the one that the mirror held."""

    dataset: str
    previous_release: str | None
    release: str
    previous_records: int | None
    records: int | None
    added: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    unchanged: int = 0
    logs: tuple[str, ...] = ()
    """The deletion and merge logs that came, changed or went."""

    @property
    def any(self) -> bool:
        return bool(self.added or self.changed or self.removed or self.logs)


class Ledger(msgspec.Struct, frozen=True, kw_only=True):
    """Which version of each of a dataset's files the mirror should hold."""

    format: int = FORMAT
    layout: Layout
    base: str
    """The source's folder that answers to `snapshot/data/`."""
    manifest_hash: str
    files: dict[str, FileVersion]
    flaws: dict[str, str] = {}
    """Why a listed file cannot be fetched."""
    logs: tuple[str, ...] = ()
    """Paths below `snapshot/data/`."""
    pending: frozenset[str] = frozenset()
    """Files that had not arrived when the ledger was written. Only their stamps need reading."""
    switching: bool = False
    """Set while the manifest and the logs are being replaced, and so may not belong together."""
    change: Change | None = None
    """Set until the update has finished and been reported."""

    @property
    def is_open(self) -> bool:
        """Whether an update has begun and not finished."""
        return bool(self.change or self.pending)

    def key(self, source: SourceFile) -> str:
        return f"{self.base}{self.layout.folder(source.dataset)}/{source.path}"


class Stamp(msgspec.Struct, frozen=True, kw_only=True):
    """Which version of a raw file or a log the mirror holds."""

    format: int = FORMAT
    version: str
    fingerprint: Fingerprint
    hash: str | None = None
    """Of the whole file. Unknown for one that another tool fetched."""
    damaged: bool = False
    by_ranges: bool = False
    """Only parts of it were read, so nothing but its version tells it from another."""

    def describes(self, raw: Path) -> bool:
        """Whether the raw file, if it is there, is still the one that was stamped."""
        try:
            return self.fingerprint.matches(raw)
        except FileNotFoundError:
            return True


def _folder(root: Root) -> Path:
    return root.metadata / "downloads"


def read_ledger(root: Root, dataset: str) -> Ledger | None:
    path = _folder(root) / f"{dataset}.json"
    try:
        return _decode_ledger(path, path.read_bytes())
    except FileNotFoundError:
        return None


@functools.lru_cache(maxsize=4)
def _decode_ledger(path: Path, content: bytes) -> Ledger:
    """Each step of each file reads the ledger, which names every file."""
    return decode_json(path, content, Ledger, "Delete it and run download again.", FORMAT)


def write_ledger(root: Root, dataset: str, ledger: Ledger) -> None:
    write_json(_folder(root) / f"{dataset}.json", ledger)


def stamp_folder(root: Root, dataset: str) -> Path:
    return _folder(root) / dataset


def read_stamp(root: Root, dataset: str, path: str) -> Stamp | None:
    """A damaged stamp vouches for nothing, so its file is compared with the source again."""
    file = f"{root.path}/{_STAMPS}/{dataset}/{path}.json"
    try:
        with open(file, "rb", buffering=0) as content:  # noqa: PTH123
            stamp = _decode_stamp(content.read())
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return None
    require_format(file, stamp.format, FORMAT)
    return stamp


# Plans read thousands of stamps, and joining paths with pathlib would be most of that time.
_STAMPS = _folder(Root(Path()))
_decode_stamp = msgspec.json.Decoder(Stamp).decode


def write_stamp(root: Root, dataset: str, path: str, stamp: Stamp) -> None:
    write_json(stamp_folder(root, dataset) / f"{path}.json", stamp)


def is_awaited(root: Root, dataset: str, path: str, ledger: Ledger | None) -> bool:
    """Whether an update has yet to bring this file. A raw file of that name is then an older version."""
    if ledger is None or path not in ledger.pending:
        return False
    stamp, wanted = read_stamp(root, dataset, path), ledger.files.get(path)
    return not (stamp and wanted and stamp.version == wanted.version)
