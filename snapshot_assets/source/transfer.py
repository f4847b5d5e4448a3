"""Reading a file from the source: resumable, and of one version throughout."""

from collections.abc import Iterator
from pathlib import Path

import xxhash

from snapshot_assets.core.errors import DISK_FULL
from snapshot_assets.core.files import remove_partials
from snapshot_assets.core.progress import Advance
from snapshot_assets.source.store import (
    CHUNK_BYTES,
    DroppedError,
    FileVersion,
    MovedError,
    Store,
    UnansweredError,
)

CONNECTIONS = 8


FRUITLESS_ATTEMPTS = 3


def read_from(
    store: Store, key: str, entry: FileVersion, start: int = 0, end: int | None = None
) -> Iterator[bytes]:
    """A file from `start` up to `end` or its own. After a dropped connection, it goes on where it stopped."""
    fruitless, stop = 0, entry.size if end is None else end
    while start < stop:
        before = start
        try:
            for chunk in store.read(key, entry, start, end):
                start += len(chunk)
                if start > stop:
                    raise MovedError(store.address(key))
                yield chunk
            if start < stop:
                raise DroppedError(f"{store.address(key)} ended early")
        except DroppedError as error:
            fruitless = 0 if start - before >= CHUNK_BYTES else fruitless + 1
            if fruitless >= FRUITLESS_ATTEMPTS:
                raise UnansweredError(f"{error}. Try again to resume.") from None


def hash_from(store: Store, key: str, entry: FileVersion, start: int = 0) -> str | None:
    """The hash of the rest of a file, unless that version has gone."""
    digest = xxhash.xxh3_128()
    try:
        for chunk in read_from(store, key, entry, start):
            digest.update(chunk)
    except MovedError:
        return None
    return digest.hexdigest()


def unfinished_path(target: Path, entry: FileVersion) -> Path:
    """The name holds the version, so the start of one version is never continued with another."""
    return target.with_name(f".{target.name}.{xxhash.xxh3_64_hexdigest(entry.version.encode())}.partial")


def fetch(store: Store, key: str, entry: FileVersion, target: Path, advance: Advance | None = None) -> str:
    """Fill `unfinished_path(target, entry)`, keeping what an earlier attempt got. Returns its hash."""
    partial = unfinished_path(target, entry)
    partial.parent.mkdir(parents=True, exist_ok=True)
    if not partial.exists() or partial.stat().st_size > entry.size:
        remove_partials(target.parent, f"{target.name}.")
    digest = xxhash.xxh3_128()
    try:
        with partial.open("ab+") as file:
            file.seek(0)
            while chunk := file.read(CHUNK_BYTES):
                digest.update(chunk)
            if advance:
                advance(file.tell())
            for chunk in read_from(store, key, entry, file.tell()):
                file.write(chunk)
                digest.update(chunk)
                if advance:
                    advance(len(chunk))
    except MovedError:
        partial.unlink()
        raise
    except OSError as error:
        if error.errno in DISK_FULL:  # leave room for the other files and the report
            partial.unlink(missing_ok=True)
        raise
    return digest.hexdigest()
