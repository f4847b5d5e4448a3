"""Outputs that appear whole, and never replace a file that this package did not write."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from snapshot_assets.core import files, progress
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.publish import OwnedFolder, finish_swap, staging_for, swap_folder
from snapshot_assets.core.remedies import option

STATE = ".snapshot-assets"


@dataclass(frozen=True)
class Destination:
    """A folder of our own, or a CSV file and its companions in a folder that others use too."""

    path: Path
    is_file: bool

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "Destination":
        path = Path(path).expanduser()
        return cls(path.resolve(), path.suffix.lower() == ".csv" and not path.is_dir())

    @property
    def folder(self) -> Path:
        return self.path.parent if self.is_file else self.path

    def companion(self, name: str) -> str:
        """`dropped.tsv` in a folder, and `out.dropped.tsv` beside `out.csv`."""
        return f"{self.path.stem}.{name}" if self.is_file else name

    def require_apart_from(self, source: Path) -> None:
        if source.resolve().is_relative_to(self.path):
            raise InputError(f"The output {self.path} holds the input {source}. Choose another place.")

    @contextmanager
    def staged(self, overwrite: bool, last: str, will_write: Callable[[str], object]) -> Iterator[Path]:
        """Yield an empty folder, whose files go to `folder` if the block ends well.

        Where they cannot all arrive in one step, the file named `last` is the last to do so.
        """
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file, and the output needs a folder there. Choose another.")
        place = self.path.parent if self.is_file or self._can_rename() else self.path
        name = self.path.name + STATE
        lock = place / f".{name}.lock"
        with files.locked(lock, busy=f"Another command is writing {self.path}. Wait for it to end."):
            try:
                finish_swap(place / name, self.path)
                # A run that was killed while its files were arriving is simply run again.
                interrupted = self._owned(self.folder).recover()
                self._require_room(overwrite or interrupted, will_write)
                with staging_for(place / name) as work:
                    (work / "new").mkdir()
                    yield work / "new"
                    with progress.phase("Putting the output in place"):
                        self._publish(work, last)
            finally:
                with suppress(OSError):
                    lock.unlink()

    def _owned(self, folder: Path) -> OwnedFolder:
        return OwnedFolder(folder, folder / (f".{self.path.name}{STATE}" if self.is_file else STATE))

    def _can_rename(self) -> bool:
        return not self.path.exists() or (
            not os.path.ismount(self.path)
            and not Path.cwd().is_relative_to(self.path)
            and os.access(self.path.parent, os.W_OK)
        )

    def _present(self) -> tuple[set[str], set[str]]:
        """The files that we wrote and those that we did not, by their paths from `folder`."""
        owned = self._owned(self.folder)
        listing = owned.listing()
        paths = self.folder.glob("*") if self.is_file else self.folder.rglob("*")
        names = {
            path.relative_to(self.folder).as_posix()
            for path in paths
            if not path.is_relative_to(owned.state) and (path.is_symlink() or not path.is_dir())
        }
        ours = {name for name in (listing.files if listing else ()) if (self.folder / name).exists()}
        return ours, names - ours

    def _require_room(self, overwrite: bool, will_write: Callable[[str], object]) -> None:
        ours, others = self._present()
        if in_the_way := [name for name in others if will_write(name)]:
            raise InputError(
                f"{self.folder / min(in_the_way)} already exists. snapshot-assets did not write it, so even "
                f"{option('overwrite', True)} leaves it alone. Move it away, or choose another output."
            )
        visible = not self.is_file and any(not name.startswith(".") for name in others)
        if (ours or visible) and not overwrite:
            raise InputError(
                f"{self.path} already exists. Choose another output, or add {option('overwrite', True)}."
            )

    def _publish(self, work: Path, last: str) -> None:
        """Swap the whole folder, unless it holds other people's files or is a mount point."""
        swap = not self.is_file and self._can_rename() and not self._present()[1]
        owned = self._owned(work / "next" if swap else self.folder)
        owned.state.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(owned.staging, ignore_errors=True)
        (work / "new").rename(owned.staging)
        owned.publish(last=last, about={})
        shutil.rmtree(owned.staging)
        if swap:
            swap_folder(work, owned.path, self.path)
