"""A result of several files, in a folder that may also hold files of the user's own."""

import itertools
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from snapshot_assets.core import files
from snapshot_assets.core.errors import InputError

FORMAT = 1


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
        staged = (path for path in self.staging.rglob("[!.]*") if path.is_file())
        names = sorted((p.relative_to(self.staging).as_posix() for p in staged), key=lambda n: (n == last, n))
        self.refuse_others([self.path / name for name in names])
        hashes: dict[str, str | None] = {}
        for name in names:
            files.publish(self.staging / name, self.staging / name)  # on disk before the listing names it
            hashes[name] = files.hash_file(self.staging / name) if Path(name).suffix in editable else None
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
        for name in [*waiting[-1:], *(self._ours().keys() - new.files.keys())]:
            (self.path / name).unlink(missing_ok=True)
            with suppress(OSError):
                for folder in Path(name).parents[:-1]:
                    (self.path / folder).rmdir()
        for name in waiting:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.staging / name).replace(self.path / name)
        (self.state / "publishing.json").replace(self.state / "published.json")
        return True

    def _ours(self) -> dict[str, str | None]:
        listing = self.listing()
        return listing.files if listing else {}

    def _set_aside(self, path: Path) -> str:
        names = (path.with_stem(f"{path.stem}.edited-{number}") for number in itertools.count(1))
        kept = path.rename(next(name for name in names if not name.exists()))
        return f"{path.name} was changed after it was written, so it is kept as {kept.name}."
