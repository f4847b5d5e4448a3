"""Puts a result of one or more files in place, in a folder that may also hold files of the user's own.

Every result is first written in a hidden folder. `placing` then moves it in, and leaves nothing else behind.
An `OwnedFolder` also keeps a list of its files, so that a later result replaces exactly those.
"""

import filecmp
import glob
import itertools
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from snapshot_assets.core import files
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.remedies import option

FORMAT = 1


@contextmanager
def staging_for(target: Path) -> Iterator[Path]:
    """An empty hidden folder beside `target`. It goes afterwards, as do those that killed runs left."""
    files.remove_partials(target.parent, f"{target.name}.")
    staging = files.partial_path(target)
    try:
        staging.mkdir()
        yield staging
    except OSError as error:
        if staging.name in str(error.filename):
            error.filename = str(target)
        raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def placing(target: Path, overwrite: bool, earlier: Collection[Path] = ()) -> Iterator[Path]:
    """Yield the path to write `target` at. It, and any files written beside it, then take their places.

    They replace `earlier`, the files of an earlier result. Without `overwrite`, only files that are the same
    as the new ones may be there, which is what a kill between two renames leaves.
    """
    with staging_for(target) as staging:
        yield staging / target.name
        names = _synced(staging, "*", last=target.name)
        for path in () if overwrite else sorted({*earlier, *(target.with_name(name) for name in names)}):
            staged = staging / path.name
            if path.exists() and not (staged.exists() and filecmp.cmp(path, staged, shallow=False)):
                raise exists_already(path)
        # Files of two results must never pass for one, but a single file is replaced in one step.
        replaced = dict.fromkeys([*reversed(names), *(path.name for path in earlier)])
        _move_in(staging, target.parent, names, replaced if len(replaced) > 1 else ())


def exists_already(path: Path) -> InputError:
    return InputError(
        f"{path} exists already. Replace it with {option('overwrite', True)}, or choose another name."
    )


def _synced(staging: Path, pattern: str, last: str) -> list[str]:
    """The staged files, in the order in which they arrive, once they would survive a power cut."""
    staged = (path.relative_to(staging).as_posix() for path in staging.rglob(pattern) if path.is_file())
    names = sorted(staged, key=lambda n: (n == last, n))
    for name in names:
        files.sync_file(staging / name)
    return names


def _move_in(staging: Path, folder: Path, names: Sequence[str], replaced: Collection[str]) -> None:
    """Remove the files that are replaced, and rename the staged ones in order. It needs no space."""
    for name in replaced:
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            for emptied in Path(name).parents[:-1]:
                (folder / emptied).rmdir()
    for stage in (names[:-1], names[-1:]):  # the last says that the others are there
        for name in stage:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(folder / name)
        for below in {below for name in stage for below in Path(name).parents}:
            files.sync_folder(folder / below)


def swap_folder(staging: Path, finished: Path, target: Path) -> None:
    """Give the folder `finished`, which lies in a staging folder beside `target`, its place."""
    finished.rename(whole := staging / "whole")
    try:
        if target.exists():
            shutil.copymode(target, whole)
            target.rename(staging / "old")
    finally:
        if not target.exists():
            whole.rename(target)
    files.sync_folder(target.parent)


def finish_swap(beside: Path, target: Path) -> None:
    """Finish a swap in `staging_for(beside)` that a kill stopped between its two renames."""
    for whole in beside.parent.glob(f".{glob.escape(beside.name)}.*.partial/whole"):
        if not target.exists() and whole.with_name("old").exists():
            whole.rename(target)


class Listing(msgspec.Struct, frozen=True):
    format: int
    files: dict[str, str | None]
    """Relative paths, the one that marks the result as whole last. Editable files have a hash."""
    about: dict[str, Any]


@dataclass(frozen=True)
class OwnedFolder:
    """Write the result in `staging`, then `publish` it. Hold a lock throughout, and `recover` first."""

    path: Path
    state: Path
    """A hidden folder inside `path`."""

    @property
    def staging(self) -> Path:
        return self.state / "staging"

    @property
    def half_published(self) -> bool:
        return (self.state / "publishing.json").exists()

    def listing(self, name: str = "published.json") -> Listing | None:
        """The files that we wrote, or None where nothing was ever published."""
        listing = files.read_json(self.state / name, Listing, "Choose another output folder.", FORMAT)
        if listing and any(Path(file).anchor or ".." in Path(file).parts for file in listing.files):
            raise InputError(f"{self.state / name} names files elsewhere. Choose another output folder.")
        return listing

    def refuse_others(self, paths: Collection[Path]) -> None:
        """Fail if one of these files exists and is not ours to replace."""
        ours = self._ours()
        for path in paths:
            if path.is_file() and path.relative_to(self.path).as_posix() not in ours:
                raise InputError(
                    f"{path} is in the way, and snapshot-assets did not write it. "
                    "Move it, or choose another output folder."
                )

    def publish(self, *, last: str, about: dict[str, Any], editable: Collection[str] = ()) -> list[str]:
        """Replace our earlier files with those staged. `last` goes first and comes back last.

        A file with a suffix in `editable` that was changed since is kept under a new name, with a warning.
        """
        names = _synced(self.staging, "[!.]*", last)
        self.refuse_others([self.path / name for name in names])
        hashes = {n: files.hash_file(self.staging / n) if Path(n).suffix in editable else None for n in names}
        for folder in {(self.staging / name).parent for name in names}:
            files.sync_folder(folder)  # on disk before the listing names them
        warnings = [
            self._set_aside(path)
            for name, written in self._ours().items()
            if written
            and (path := self.path / name).is_file()
            and files.hash_file(path) not in (written, hashes.get(name))
        ]
        files.write_json(self.state / "publishing.json", Listing(FORMAT, hashes, about))
        self.recover()
        return warnings

    def recover(self) -> bool:
        """Finish a publication that has begun. It only renames and deletes, so it needs no space."""
        new = self.listing("publishing.json")
        if new is None:
            return False
        waiting = [name for name in new.files if (self.staging / name).exists()]
        replaced = [*waiting[-1:], *(self._ours().keys() - new.files.keys())]
        _move_in(self.staging, self.path, waiting, replaced)
        files.publish(self.state / "publishing.json", self.state / "published.json")
        return True

    def _ours(self) -> dict[str, str | None]:
        listing = self.listing()
        return listing.files if listing else {}

    def _set_aside(self, path: Path) -> str:
        names = (path.with_stem(f"{path.stem}.edited-{number}") for number in itertools.count(1))
        kept = path.rename(next(name for name in names if not name.exists()))
        return f"{path.name} was changed after it was written, so it is kept as {kept.name}."
