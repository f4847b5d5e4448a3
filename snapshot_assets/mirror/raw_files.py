"""Downloading, discarding and removing one raw file, with its stamp and its receipt."""

import contextlib

from msgspec.structs import replace

from snapshot_assets.core.errors import ServiceError
from snapshot_assets.core.files import publish, remove_partials
from snapshot_assets.core.paths import Root
from snapshot_assets.core.progress import Advance
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.ranges import RangeFile
from snapshot_assets.source.store import FileVersion, MovedError, Store
from snapshot_assets.source.transfer import fetch, unfinished_path
from snapshot_assets.state.causes import Cause, State
from snapshot_assets.state.downloads import Ledger, Stamp, read_ledger, read_stamp, stamp_folder, write_stamp
from snapshot_assets.state.receipts import Fingerprint, file_lock, write_receipt
from snapshot_assets.state.settings import read_settings
from snapshot_assets.state.survey import FileState

TRY_LATER = "It is damaged at the source, or a release is being published: try again later."


def _wanted(file: FileState, ledger: Ledger | None) -> tuple[str, FileVersion]:
    """The file's key at the source, and the version that the ledger names."""
    source = file.source
    entry = ledger.files.get(source.path) if ledger else None
    if not ledger or ledger.switching or not entry or entry.size != source.size:
        flaw = ledger.flaws.get(source.path) if ledger else None
        raise ServiceError(
            f"{flaw}. {TRY_LATER}" if flaw else "it is not part of the update. Begin a new one."
        )
    return ledger.key(source), entry


def open_at_source(file: FileState, store: Store, ledger: Ledger | None) -> RangeFile:
    return RangeFile(store, *_wanted(file, ledger), file.root.spill)


def convert_by_ranges(file: FileState, store: Store, memory_mb: int, split_size: int) -> None:
    """Convert a file straight from the source, and stamp its version. Hold the file's lock."""
    from snapshot_assets.convert.file import convert_file

    root, source = file.root, file.source
    ledger = read_ledger(root, source.dataset)
    version, old = _wanted(file, ledger)[1].version, file.stamp()
    if old and old.version != version:  # a kill must not leave the old version's stamp on the new Parquet
        write_stamp(root, source.dataset, source.path, replace(old, version="", damaged=True))
    try:
        with open_at_source(file, store, ledger) as remote:
            receipt = convert_file(file, memory_mb, split_size, remote)
    except MovedError as error:
        raise ServiceError(_after_move(file, error)) from None
    file.raw.unlink(missing_ok=True)  # an older version, from when the root kept every column
    stamp = Stamp(version=version, fingerprint=receipt.source, by_ranges=True)
    write_stamp(root, source.dataset, source.path, stamp)


def download_file(file: FileState, store: Store, advance: Advance | None = None) -> None:
    """Fetch the version that the ledger names. Hold the file's lock."""
    root, source = file.root, file.source
    key, entry = _wanted(file, read_ledger(root, source.dataset))
    try:
        whole_hash = fetch(store, key, entry, file.raw, advance)
    except MovedError as error:
        raise ServiceError(_after_move(file, error)) from None
    _retract_receipt(file, entry, whole_hash)
    publish(unfinished_path(file.raw, entry), file.raw)
    stamp = Stamp(version=entry.version, fingerprint=Fingerprint.of(file.raw), hash=whole_hash)
    write_stamp(root, source.dataset, source.path, stamp)


def _after_move(file: FileState, error: MovedError) -> str:
    is_hurt = file.state in (State.STALE, State.FAILED) and file.cause is not Cause.OTHER_COLUMNS
    if not (file.receipt and file.discarded and is_hurt):
        return f"{error}, so the release has changed. Try again once it is whole."
    problem = f"it needs repair, and {error}. Its Parquet is kept until a release replaces it"
    if file.cause is not Cause.OUTPUT_MISSING:
        cause = file.cause if file.state is State.FAILED else Cause.DAMAGED
        write_receipt(file.root, replace(file.receipt, result="failed", cause=cause, problem=problem))
    return problem


def _retract_receipt(file: FileState, entry: FileVersion, whole_hash: str) -> None:
    """Before the raw file is replaced, stop its receipt from vouching for other content than it saw."""
    if file.receipt is None:
        return
    old = file.stamp()
    same = old is not None and (old.hash == whole_hash if old.hash else old.version == entry.version)
    # Only a gz has a checksum that would have stopped the conversion of a damaged copy.
    tainted = old is not None and old.damaged and file.layout is Layout.PARQUET
    receipt = replace(file.receipt, discarded=False)
    if not same or tainted:
        receipt = replace(receipt, result="replacing", source=Fingerprint(-1, "", 0))
    if receipt != file.receipt:
        write_receipt(file.root, receipt)


def discard_raw(file: FileState) -> None:
    """Remove a raw file whose Parquet is verified. Hold the file's lock."""
    # The setting is stored only by an update that has made sure that the source is a second copy.
    if file.receipt and file.state is State.VERIFIED and read_settings(file.root).discard_raw:
        write_receipt(file.root, replace(file.receipt, discarded=True))
        file.raw.unlink(missing_ok=True)


def remove_raw(root: Root, dataset: str, layout: Layout, path: str) -> None:
    """Remove a file that has left the release. One that no stamp describes is not ours to remove."""
    raw = root.raw / layout.folder(dataset) / path
    with file_lock(root, dataset, path):
        stamp = read_stamp(root, dataset, path)
        if stamp and stamp.version and (stamp.damaged or stamp.describes(raw)):
            raw.unlink(missing_ok=True)
        remove_partials(raw.parent, f"{raw.name}.")
        (stamp_folder(root, dataset) / f"{path}.json").unlink(missing_ok=True)
    if "/" in path:
        with contextlib.suppress(OSError):
            raw.parent.rmdir()
