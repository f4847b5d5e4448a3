"""Receipts: for each raw file, what was made from it and whether that was verified.

Skipping, repair, status, index freshness and the sensors all decide from receipts alone.
"""

import io
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal

import msgspec

from snapshot_assets.core.column_sets import ALL
from snapshot_assets.core.files import (
    changed_ns,
    files_below,
    hash_file,
    locked,
    require_json_format,
    write_json,
)
from snapshot_assets.core.paths import Root
from snapshot_assets.source.store import TAIL_BYTES
from snapshot_assets.state.causes import Cause

FORMAT = 1
MOST_DRIFTS = 100
"""A receipt counts only the commonest pointers, since every survey reads every receipt."""


class Fingerprint(msgspec.Struct, frozen=True):
    """Tells versions of a raw file apart. The tail holds the CRC of a gz and the footer of a Parquet file."""

    size: int
    tail_hash: str
    changed_ns: int
    """While this time stands, the file was not touched and its tail need not be read."""
    etag: str | None = None

    @classmethod
    def of(cls, path: Path, etag: str | None = None) -> "Fingerprint":
        stat = path.stat()
        return cls(stat.st_size, hash_file(path, TAIL_BYTES), changed_ns(stat), etag)

    def matches(self, path: Path, trust_times: bool = True) -> bool:
        stat = path.stat()
        if stat.st_size != self.size:
            return False
        untouched = trust_times and changed_ns(stat) == self.changed_ns
        return untouched or hash_file(path, TAIL_BYTES) == self.tail_hash


class Output(msgspec.Struct, frozen=True):
    path: str
    """Below `parquet/<dataset>/`, with forward slashes."""
    rows: int
    size: int
    hash: str


class Receipt(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    dataset: str
    path: str
    source: Fingerprint
    listed_size: int
    """The size that the manifest gave at the time."""
    schema_version: str
    column_set: str = ALL
    result: Literal["replacing", "converted", "verified", "failed"]
    """`replacing` is written before outputs are renamed, and names both the old and the new ones."""
    cause: Cause | None = None
    problem: str | None = None
    outputs: tuple[Output, ...] = ()
    split_size: int = 0
    source_rows: int = 0
    ids_hash: str = ""
    drift: dict[str, int] = {}
    """How many values went to `_extra`, by JSON Pointer with `*` for list positions."""
    surrogates: int = 0
    seconds: float = 0.0
    peak_mb: int = 0
    verified_at: str | None = None
    discarded: bool = False
    fetched_bytes: int = 0
    """What was read of the source, where that was done by ranges and no raw file was kept."""

    @property
    def name(self) -> str:
        return f"{self.dataset}/{self.path}"

    @property
    def rows(self) -> int:
        return sum(output.rows for output in self.outputs)

    @property
    def size(self) -> int:
        return sum(output.size for output in self.outputs)


def receipt_path(root: Root, dataset: str, path: str) -> Path:
    return root.receipts / dataset / f"{path}.json"


def sample_path(root: Root, dataset: str, path: str) -> Path:
    """Where the raw lines that verification compares are kept."""
    return root.receipts / dataset / f"{path}.sample"


def file_lock(root: Root, dataset: str, path: str) -> AbstractContextManager[None]:
    """Hold this to change a raw file, its outputs or its receipt. It is not re-entrant."""
    return locked(root.locks / dataset / f"{path}.lock")


_RECEIPT = msgspec.json.Decoder(Receipt)


def read_receipt(root: Root, dataset: str, path: str) -> Receipt | None:
    return _read(receipt_path(root, dataset, path))


def read_receipts(root: Root, dataset: str) -> dict[str, Receipt]:
    folder = root.receipts / dataset
    # Text paths, since every reader of an index comes through here for thousands of files.
    receipts = (_read(f"{folder}/{name}") for name in files_below(folder, ".json"))
    return {receipt.path: receipt for receipt in receipts if receipt}


def _read(path: Path | str) -> Receipt | None:
    """A damaged receipt vouches for nothing, so its file is converted again."""
    try:
        with io.FileIO(path) as file:
            content = file.readall()
        require_json_format(path, content, FORMAT)
        return _RECEIPT.decode(content)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def write_receipt(root: Root, receipt: Receipt) -> Receipt:
    write_json(receipt_path(root, receipt.dataset, receipt.path), receipt)
    return receipt


def was_written_to(root: Root, receipt: Receipt | None) -> bool:
    """Whether a receipt's Parquet has changed since its verdict. No tool can set a time of change back."""
    if receipt is None:
        return False
    try:
        verdict = receipt_path(root, receipt.dataset, receipt.path).stat().st_mtime_ns
        outputs = [(root.parquet / receipt.dataset / output.path).stat() for output in receipt.outputs]
    except FileNotFoundError:
        return True
    changed = max(map(changed_ns, outputs), default=0)
    if changed <= verdict:
        return False
    marker = _relink_marker(root)
    relinked = marker.stat().st_mtime_ns if marker.exists() else 0
    return changed > relinked or any(stat.st_mtime_ns > verdict for stat in outputs)


def note_relinked(root: Root) -> None:
    """Call it after making or removing hard links to Parquet files, which moves their time of change."""
    _relink_marker(root).touch()


def _relink_marker(root: Root) -> Path:
    return root.metadata / "relinked"


def retire(root: Root, dataset: str, path: str) -> None:
    """Remove the outputs and the receipt of a file that has left the release."""
    with file_lock(root, dataset, path):
        if receipt := read_receipt(root, dataset, path):
            for output in receipt.outputs:
                (root.parquet / dataset / output.path).unlink(missing_ok=True)
        sample_path(root, dataset, path).unlink(missing_ok=True)
        receipt_path(root, dataset, path).unlink(missing_ok=True)
