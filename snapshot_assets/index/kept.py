"""Which releases a root keeps and which is current, and what its readers are told of an update."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from snapshot_assets.core.errors import DISK_FULL, InputError, LimitError
from snapshot_assets.core.files import locked, partial_path, remove_partials, write_json
from snapshot_assets.core.paths import Root
from snapshot_assets.core.remedies import option
from snapshot_assets.index.catalog import Places
from snapshot_assets.index.release import is_release_folder
from snapshot_assets.index.release_files import (
    CONTENTS,
    POINTER,
    UPDATES,
    Contents,
    PendingUpdate,
    Pointer,
    UpdateStage,
    lock,
    read_contents,
    read_pointer,
    read_updates,
)
from snapshot_assets.state.receipts import note_relinked
from snapshot_assets.state.settings import read_settings


class KeptRelease(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    current: bool
    path: str
    published_at: str
    datasets: dict[str, str]
    """The release of each dataset, which is an earlier one where its update failed."""
    records: int
    partial: bool
    bytes: int
    own_bytes: int
    """In files that nothing else shares, which dropping it would free."""


def publications(root: Root) -> dict[str, Contents]:
    """By folder and oldest first, every release on disk, even one that only a running reader still holds."""
    found = [(path.parent.name, read_contents(path.parent)) for path in root.releases.glob(f"*/{CONTENTS}")]
    ours = [contents for name, contents in found if contents and name == contents.folder_name]
    return {contents.folder_name: contents for contents in sorted(ours, key=lambda c: c.number)}


def kept_pointer(root: Root) -> Pointer:
    """The pointer without folders that have gone. One that was lost is made again from the folders."""
    there = publications(root)
    pointer = read_pointer(root) or Pointer(kept=list({c.name: name for name, c in there.items()}.values()))
    kept = [name for name in there if name in pointer.kept]
    if pointer.current in kept:
        return msgspec.structs.replace(pointer, kept=kept)
    return Pointer(current=kept[-1] if kept else "", kept=kept)


@contextmanager
def changing(root: Root) -> Iterator[Pointer]:
    """Hold this to change anything in `releases/`. It is not re-entrant."""
    with locked(root.locks / "releases.lock"):
        remove_partials(root.releases)
        yield kept_pointer(root)


def switch(root: Root, pointer: Pointer) -> None:
    """Store the pointer, and remove the releases that it does not keep and no reader holds."""
    if pointer != read_pointer(root):
        write_json(root.releases / POINTER, pointer)
    for name in publications(root).keys() - set(pointer.kept):
        remove_unless_held(root, name)


def sweep(root: Root) -> None:
    """Free the space of releases whose last reader has ended."""
    with changing(root) as pointer:
        switch(root, pointer)


def remove_unless_held(root: Root, name: str) -> bool:
    folder = root.releases / name
    trash = partial_path(folder)
    try:
        if os.name == "nt":
            folder.rename(trash)
        else:
            with (folder / CONTENTS).open("rb+") as file:  # NFS locks only what is open for writing
                lock(file.fileno(), exclusive=True)
                folder.rename(trash)
    except (BlockingIOError, PermissionError):
        return False
    shutil.rmtree(trash)
    note_relinked(root)
    return True


def list_releases(root: Root) -> list[KeptRelease]:
    """The kept releases, oldest first. Nothing is written."""
    if is_release_folder(root):
        folders, current = [root.path], root.path.name
    else:
        pointer = kept_pointer(root)
        folders, current = [root.releases / name for name in pointer.kept], pointer.current
    return [
        _described(folder, contents, folder.name == current)
        for folder in folders
        if (contents := read_contents(folder))
    ]


def _described(folder: Path, contents: Contents, current: bool) -> KeptRelease:
    stats = []
    for below, _, names in os.walk(folder):
        with suppress(FileNotFoundError):
            stats += [os.stat(f"{below}/{name}") for name in names]  # noqa: PTH116 - there are thousands
    datasets = {name: found for name, found in contents.datasets.items() if holds(folder, name)}
    return KeptRelease(
        name=contents.name,
        current=current,
        path=str(folder),
        published_at=contents.published_at,
        datasets={name: found.release for name, found in datasets.items()},
        records=sum(found.records for found in datasets.values()),
        partial=any(found.partial for found in datasets.values()),
        bytes=sum(stat.st_size for stat in stats),
        own_bytes=sum(stat.st_size for stat in stats if stat.st_nlink == 1),
    )


def holds(folder: Path, dataset: str) -> bool:
    """False for a dataset that was withdrawn."""
    return Places.of(Root(folder), dataset).catalog.exists()


def refuse_release_folder(root: Root) -> None:
    if is_release_folder(root):
        raise InputError(
            f"{root} is one published release, which can be read and never changes. "
            f"To keep a mirror up to date, give {option('root_dir')} another folder."
        )


def has_hard_links(root: Root) -> bool:
    """Whether Parquet and indexes can be linked into `releases/`. It tries, so it writes."""
    for folder in (root.parquet, root.indexes):
        source, link = partial_path(folder / "probe"), partial_path(root.releases / "probe")
        source.touch()
        try:
            os.link(source, link)
        except OSError as error:
            if error.errno in DISK_FULL:
                raise
            return False
        finally:
            source.unlink()
            link.unlink(missing_ok=True)
    return True


def note_update(root: Root, dataset: str, release: str, failed: bool = False) -> None:
    """Tell readers of an update. Call it before any Parquet changes: it withdraws a release in place."""
    with changing(root) as pointer:
        if not failed:
            switch(root, pointer)
            for name, contents in publications(root).items():
                if dataset in contents.datasets and contents.datasets[dataset].in_place:
                    _withdraw_from(root.releases / name, dataset)
        update = PendingUpdate(release, UpdateStage.FAILED if failed else UpdateStage.UNDER_WAY)
        store_updates(root, read_updates(root) | {dataset: update})


def store_updates(root: Root, updates: dict[str, PendingUpdate]) -> None:
    if updates != read_updates(root):
        with suppress(OSError):  # on a full disk, the update's own error says more
            write_json(root.releases / UPDATES, updates)


def may_withdraw(root: Root, keep: int | None = None) -> bool:
    """False when more than one release is asked for, by `keep` or else by the root's settings."""
    return (keep or read_settings(root).keep) == 1


def withdraw(root: Root, dataset: str, release: str) -> None:
    """Take a dataset from readers until `release` is published, so that replacing a file frees its space."""
    if not may_withdraw(root):
        raise LimitError(
            f"Working in place would drop a release that {option('keep')} asks for. "
            f"Free some space, or give {option('keep', 1)}."
        )
    note_update(root, dataset, release)
    with changing(root):
        for name in publications(root):
            _withdraw_from(root.releases / name, dataset)
        note_relinked(root)


def _withdraw_from(folder: Path, dataset: str) -> None:
    """The catalog goes first, which is how a running reader learns of it."""
    Places.of(Root(folder), dataset).catalog.unlink(missing_ok=True)
    for below in dataset_folders(folder, dataset):
        shutil.rmtree(below, ignore_errors=True)


def dataset_folders(folder: Path, dataset: str) -> tuple[Path, Path, Path]:
    """Where a release has a dataset's Parquet, index and removal logs."""
    return Root(folder).parquet / dataset, Root(folder).indexes / dataset, folder / "logs" / dataset
