"""Downloading, discarding and removing one raw file, with its stamp and its receipt."""

import contextlib

import msgspec

from snapshot_assets.core.errors import ServiceError
from snapshot_assets.core.files import publish, remove_partials
from snapshot_assets.core.paths import Root
from snapshot_assets.core.progress import Advance
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.source.store import Entry, MovedError, Store
from snapshot_assets.source.transfer import fetch, unfinished_path
from snapshot_assets.state.downloads import Stamp, read_ledger, read_stamp, stamp_folder, write_stamp
from snapshot_assets.state.receipts import Fingerprint, file_lock, write_receipt
from snapshot_assets.state.survey import FileState, State, inspect


def lacks_raw(root: Root, file: FileState) -> bool:
    """Whether a download has work to do. A discarded file counts as present until it needs repair."""
    if file.state is State.MISSING:
        return True
    if not file.has_raw:
        return not (file.discarded and file.state in (State.CONVERTED, State.VERIFIED))
    stamp = read_stamp(root, file.source.dataset, file.source.path)
    return stamp is not None and (stamp.damaged or not file.is_stamped(stamp))


def download_file(
    root: Root, source: SourceFile, layout: Layout, store: Store, advance: Advance | None = None
) -> bool:
    """Fetch the version that the ledger names, unless it is here. Returns whether it was fetched."""
    dataset, path = source.dataset, source.path
    with file_lock(root, dataset, path):
        file = inspect(root, source, layout)
        if not lacks_raw(root, file):
            return False
        ledger = read_ledger(root, dataset)
        entry = ledger.files.get(path) if ledger else None
        try:
            if not ledger or ledger.switching or not entry or entry.size != source.size:
                flaw = ledger.flaws.get(path) if ledger else None
                raise ServiceError(flaw or "it is not part of the current update; run `download` again")
            whole_hash = fetch(store, ledger.key(source), entry, file.raw, advance)
        except MovedError as error:
            raise ServiceError(_after_move(root, file, error)) from None
        _retract_receipt(root, file, entry, whole_hash)
        publish(unfinished_path(file.raw, entry), file.raw)
        stamp = Stamp(version=entry.version, fingerprint=Fingerprint.of(file.raw), hash=whole_hash)
        write_stamp(root, dataset, path, stamp)
        return True


def _after_move(root: Root, file: FileState, error: MovedError) -> str:
    if not (file.receipt and file.discarded and file.state in (State.STALE, State.FAILED)):
        return f"{error}, so the release has changed. Run the same command again once it is whole."
    problem = f"it needs repair, and {error}. Its Parquet is kept until a release replaces it"
    write_receipt(root, msgspec.structs.replace(file.receipt, result="failed", problem=problem))
    return problem


def _retract_receipt(root: Root, file: FileState, entry: Entry, whole_hash: str) -> None:
    """Before the raw file is replaced, stop its receipt from vouching for other content than it saw."""
    if file.receipt is None:
        return
    old = read_stamp(root, file.source.dataset, file.source.path)
    same = old is not None and (old.hash == whole_hash if old.hash else old.version == entry.version)
    # Only a gz has a checksum that would have stopped the conversion of a damaged copy.
    tainted = old is not None and old.damaged and file.layout is Layout.PARQUET
    receipt = msgspec.structs.replace(file.receipt, discarded=False)
    if not same or tainted:
        receipt = msgspec.structs.replace(receipt, result="replacing", source=Fingerprint(-1, "", 0))
    if receipt != file.receipt:
        write_receipt(root, receipt)


def discard_raw(root: Root, source: SourceFile, layout: Layout) -> bool:
    """Remove a raw file whose Parquet is verified, if it is known to be the source's own."""
    with file_lock(root, source.dataset, source.path):
        file = inspect(root, source, layout)
        if not (file.receipt and can_discard(root, file)):
            return False
        write_receipt(root, msgspec.structs.replace(file.receipt, discarded=True))
        file.raw.unlink(missing_ok=True)
        return True


def can_discard(root: Root, file: FileState) -> bool:
    if file.state is not State.VERIFIED or (file.discarded and not file.has_raw):
        return False
    stamp = read_stamp(root, file.source.dataset, file.source.path)
    return stamp is not None and bool(stamp.version) and file.is_stamped(stamp)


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
