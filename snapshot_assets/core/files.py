"""Files that appear whole or not at all, and the locks, hashes and disk checks around them."""

import errno
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
import xxhash

from snapshot_assets.core.errors import InputError, LimitError
from snapshot_assets.core.remedies import option
from snapshot_assets.core.text import human_bytes

T = TypeVar("T")


def partial_path(target: Path) -> Path:
    """A fresh hidden name beside `target`, which no `*.parquet` or `*.csv` pattern matches."""
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")


def remove_partials(folder: Path, prefix: str = "") -> None:
    """Remove what killed writers left of the names that start with `prefix`. Hold their lock."""
    for leftover in folder.glob(f".{glob.escape(prefix)}*.partial"):
        if leftover.is_dir():
            shutil.rmtree(leftover)
        else:
            leftover.unlink(missing_ok=True)


def publish(partial: Path, target: Path) -> None:
    """Give a finished file its name, once its bytes would survive a power cut."""
    sync_file(partial)
    partial.replace(target)
    sync_folder(target.parent)


def sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Make the renames in a folder survive a power cut. Windows and some file servers have no way to."""
    with suppress(PermissionError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise
        finally:
            os.close(descriptor)


@contextmanager
def atomic_file(target: Path) -> Iterator[Path]:
    """Yield a path to write, which becomes `target` if the block ends well."""
    partial = partial_path(target)
    try:
        yield partial
        publish(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def write_json(target: Path, value: object) -> None:
    with atomic_file(target) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(value, enc_hook=str), indent=1))


def read_json(path: Path, kind: type[T], remedy: str, newest_format: int | None = None) -> T | None:
    """The typed content of a JSON file, or None where there is no such file."""
    try:
        return decode_json(path, path.read_bytes(), kind, remedy, newest_format)
    except FileNotFoundError:
        return None


class _Header(msgspec.Struct):
    format: int = 0


def decode_json(path: object, content: bytes, kind: type[T], remedy: str, newest_format: int | None) -> T:
    try:
        if newest_format:
            require_json_format(path, content, newest_format)
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read: {error}. {remedy}") from None


def require_json_format(path: object, content: bytes, newest: int) -> None:
    """Call it before decoding the rest, which a later version may have given another shape."""
    require_format(path, msgspec.json.decode(content, type=_Header).format, newest)


def require_format(what: object, found: int, newest: int) -> None:
    """Refuse stored data that a later version wrote."""
    if found > newest:
        raise InputError(
            f"{what} has format {found}, and this version reads up to {newest}. Upgrade snapshot-assets."
        )


@contextmanager
def locked(path: Path, busy: str | None = None) -> Iterator[None]:
    """Hold a lock that dies with the process. Wait for it, or with `busy`, fail at once with that message."""
    import filelock  # it loads asyncio, which readers need not wait for

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path)
    try:
        lock.acquire(blocking=busy is None)
    except filelock.Timeout:
        raise InputError(busy) from None
    try:
        yield
    finally:
        lock.release()


def changed_ns(stat: os.stat_result) -> int:
    """When a file last changed. Copying tools restore `st_mtime`, and on Windows `st_ctime` is its birth."""
    return max(stat.st_ctime_ns, stat.st_mtime_ns)


def hash_file(path: Path, last_bytes: int | None = None) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb", buffering=0) as file:
        if last_bytes is not None:
            file.seek(max(0, os.fstat(file.fileno()).st_size - last_bytes))
        while block := file.read(last_bytes or 1 << 20):
            digest.update(block)
    return digest.hexdigest()


def free_bytes(folder: Path) -> int:
    """The room in a folder, which need not exist yet."""
    return shutil.disk_usage(next(p for p in (folder, *folder.absolute().parents) if p.exists())).free


def require_space(folder: Path, needed: int, job: str) -> None:
    """Refuse a job that plainly will not fit in `folder`."""
    if needed > (free := free_bytes(folder)):
        raise LimitError(
            f"{job} needs about {human_bytes(needed)} in {folder}, and {human_bytes(free)} is free. "
            f"Free some space, use a larger disk, or take fewer datasets with {option('datasets')}."
        )


def files_below(folder: Path, suffix: str) -> list[str]:
    """Sorted relative paths, with forward slashes, of the visible files that end in `suffix`."""
    found, prefixes = [], [""]
    while prefixes:
        prefix = prefixes.pop()
        try:
            with os.scandir(f"{folder}/{prefix}") as entries:
                for entry in entries:
                    if entry.name[0] == ".":
                        continue
                    if entry.is_dir():
                        prefixes.append(f"{prefix}{entry.name}/")
                    elif entry.name.endswith(suffix):
                        found.append(prefix + entry.name)
        except (FileNotFoundError, NotADirectoryError):
            continue
    return sorted(found)
