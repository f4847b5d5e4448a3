"""Opens a published release: an immutable folder that holds all that a reader needs.

`releases/published.json` names the current folder. A reader holds a shared lock on that folder's
`release.json`, which needs no right to write, and no folder is removed while one is held.
"""

import os
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from snapshot_assets.core.column_sets import ALL, ColumnSet, set_holding
from snapshot_assets.core.errors import InputError, StaleIndexError
from snapshot_assets.core.files import hash_file
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.remedies import command, option
from snapshot_assets.index.catalog import Catalog, Places, read_catalog
from snapshot_assets.index.release_files import (
    CONTENTS,
    POINTER,
    Contents,
    Pointer,
    UpdateStage,
    lock,
    read_contents,
    read_pointer,
    read_source,
    read_updates,
)


def is_release_folder(root: Root) -> bool:
    """Whether this is one release, such as a copy of one, in which nothing is ever written."""
    return (root.path / CONTENTS).exists() and not root.metadata.exists()


def root_of(folder: StrPath) -> Root:
    """Readers take a root, or its `parquet/` folder."""
    root = Root.at(folder)
    above = Root(root.path.parent)
    return above if root.path == above.parquet and not root.metadata.exists() else root


def awaits_migration(root: Root) -> bool:
    """Whether a root has indexes from before there were releases."""
    published = (root.releases / POINTER).exists()
    return not published and root.metadata.exists() and any(root.indexes.glob("*/catalog.json"))


class Release:
    """A release, whose folder stays on disk for as long as this object lives."""

    def __init__(self, root: Root, folder: Path | None, declined: str | None = None) -> None:
        """Without a folder, it stands for a root that has published nothing."""
        self.root, self.folder, self.declined = root, folder or root.releases, declined
        self.is_copy = self.folder == root.path
        self.contents = self._hold() if folder else Contents()
        self.name = self.contents.name
        self.updates = read_updates(root)

    def _hold(self) -> Contents:
        descriptor = os.open(self.folder / CONTENTS, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        lock(descriptor)
        if contents := read_contents(self.folder):  # by name: it may have gone while we waited
            return contents
        raise FileNotFoundError(self.folder)

    @property
    def datasets(self) -> list[str]:
        return sorted(self.contents.datasets)

    @cached_property
    def awaited(self) -> list[str]:
        """Datasets of the root that this release lacks."""
        begun = (path.name for path in self.root.parquet.glob("[!.]*") if path.is_dir())
        return sorted({*self.updates, *begun} - self.contents.datasets.keys())

    def dataset(self, name: str) -> "PublishedDataset":
        if name in self.contents.datasets:
            return PublishedDataset(self, name)
        if name in self.awaited:
            raise self.unpublished(name)
        if not self.datasets:
            raise StaleIndexError(
                f"{self.root} holds no OpenAlex release that is published. Check {option('root_dir')}, "
                f"or run `{command('run_all', root_dir=self.root.path)}`."
            )
        raise InputError(
            f"{self.root} does not have the dataset {name!r}. It has: {', '.join(self.datasets)}."
        )

    def update_command(self, **arguments: object) -> str:
        """`all` for this root. It names the root's source, since the raw files may not be here."""
        return command("run_all", root_dir=self.root.path, **read_source(self.root), **arguments)

    def unpublished(self, dataset: str) -> StaleIndexError:
        update, root = self.updates.get(dataset), self.root.path
        if self.is_copy:
            return StaleIndexError(f"{root} lacks files of {dataset}. Copy the release again, whole.")
        if update is None:
            return StaleIndexError(
                f"The index of {dataset} has not been built, so no release has it. "
                f"Run `{command('build_indexes', root_dir=root, datasets=[dataset])}`."
            )
        stage = "failed" if update.stage is UpdateStage.FAILED else "is under way or incomplete"
        return StaleIndexError(
            f"An update of {dataset} to {update.release} {stage}, and no earlier "
            f"release of it is published. `{command('status', root_dir=root)}` shows how far it has come. "
            f"Let it finish, or run `{self.update_command()}`. To use only the verified files, "
            f"run `{command('build_indexes', root_dir=root, datasets=[dataset], allow_partial=True)}`."
        )


class PublishedDataset:
    """One dataset of a release, which it keeps on disk."""

    def __init__(self, release: Release, name: str) -> None:
        self.release, self.name = release, name
        self.contents = release.contents.datasets[name]
        self.name_of_release, self.partial = self.contents.release, self.contents.partial
        self.own = Places.of(Root(release.folder), name)
        """Where the release has its catalog, even when the other files are in place."""
        files = Root(release.folder.parent.parent if self.contents.in_place else release.folder)
        self.parquet, self.places = files.parquet / name, Places.of(files, name)
        if not self.own.catalog.exists():
            raise release.unpublished(name)
        if self.contents.in_place and not self.places.folder.exists():
            raise release.unpublished(name)

    @property
    def damage_mark(self) -> Path:
        """Left by a failed verification."""
        return self.own.folder / "damaged"

    @cached_property
    def catalog(self) -> Catalog:
        if self.damage_mark.exists():
            raise self.damaged("it failed its verification")
        try:
            return _catalog(self.own.folder, self.contents.generation)
        except LookupError:
            self.confirm()
            raise self.damaged(f"{self.own.catalog} is not as it was written") from None

    def hidden_file(self) -> Path:
        """The Parquet that lists the rows that do not count. It has no checksums, so it is checked here."""
        path = self.places.hidden(self.catalog.generation)
        if not path.exists() or hash_file(path) != self.catalog.hidden_hash:
            self.confirm()
            raise self.damaged(f"{path} is not as it was written")
        return path

    @property
    def labels(self) -> dict[str, str]:
        """The metadata of a result."""
        return labels_of([self])

    @property
    def news(self) -> str | None:
        """Tells of a newer release that is waiting or has failed."""
        release, root = self.release, self.release.root.path
        this = f"This result is from release {self.name_of_release}."
        if release.declined:
            return (
                f"{this} The mirror was rolled back from {release.declined}; "
                f"`{command('releases', root_dir=root)}` lists what it keeps."
            )
        if (update := release.updates.get(self.name)) is None:
            return None
        newer = "" if update.release == self.name_of_release else f" to the newer release {update.release}"
        if update.stage is UpdateStage.FAILED:
            why = f"`{command('status', root_dir=root)}` says why"
            return f"{this} An update{'' if newer else ' or check'} of {self.name}{newer} has failed; {why}."
        return f"{this} An update of {self.name}{newer} is under way or waiting to be finished."

    @property
    def warnings(self) -> list[str]:
        return [text for text in (self.partial, self.news) if text]

    def widening_advice(self, field: str) -> str | None:
        """Names the set of columns that has a field that this mirror leaves out."""
        paths = [path for path in self.contents.left_out if f".{field.lower()}." in f".{path}."]
        if not paths:
            return None
        path = min(paths, key=lambda path: (not f"{path}.".startswith(f"{field}."), set_holding(path) == ALL))
        path = path[: f".{path}.".index(f".{field.lower()}.") + len(field)]
        kept = self.contents.column_set
        facts = f"This mirror keeps the columns `{kept}`, and the set `{set_holding(path)}` has {path}."
        columns = ColumnSet(kept).widened(path)
        if self.release.is_copy or self._is_superseded():
            return f"{facts} This release never changes. One made with {option('columns', columns)} has it."
        return f"{facts} To add it, run `{self.release.update_command(columns=columns)}`."

    def _is_superseded(self) -> bool:
        pointer = read_pointer(self.release.root)
        return pointer is not None and self.release.folder.name in pointer.kept[:-1]

    def confirm(self) -> None:
        """Fail if an update that works in place has withdrawn it. Call this before using what was read."""
        if not self.own.catalog.exists():
            raise StaleIndexError(f"{self.name} was updated while it was being read. Run this again.")

    def damaged(self, cause: str) -> StaleIndexError:
        rebuild = not self.damage_mark.exists()
        mend = command(
            "build_indexes", root_dir=self.release.root.path, datasets=[self.name], rebuild=rebuild
        )
        return StaleIndexError(f"The index of {self.name} is damaged: {cause}. {self._remedy(f'`{mend}`')}")

    def repair_advice(self) -> str:
        """For a Parquet file that was damaged after it was published."""
        check = command("verify_convert", root_dir=self.release.root.path, datasets=[self.name])
        return self._remedy(f"`{check}`, and then `{self.release.update_command(datasets=[self.name])}`")

    def _remedy(self, commands: str) -> str:
        if self.release.is_copy:
            return "Copy the release again."
        if self._is_superseded():
            return f"Only the newest release can be repaired. Restore {self.release.folder} from a copy."
        return f"Run {commands}."


def labels_of(datasets: Sequence[PublishedDataset]) -> dict[str, str]:
    """The release of a result and, if it is partial, what it lacks."""
    names = {dataset.name_of_release for dataset in datasets}
    partial = " ".join(sorted({dataset.partial for dataset in datasets if dataset.partial}))
    name = names.pop() if len(names) == 1 else datasets[0].release.name
    return {"release": name} | ({"partial": partial} if partial else {})


@lru_cache(maxsize=32)
def _catalog(folder: Path, generation: str) -> Catalog:
    catalog = read_catalog(Places(folder))
    if catalog is None or catalog.generation != generation:
        raise LookupError
    return catalog


def open_release(root_dir: StrPath, name: str | None = None) -> Release:
    """The current release of a root, or the kept one of this name. Nothing is written."""
    root = root_of(root_dir)
    if not root.path.is_dir():
        raise InputError(f"{root} is not a folder. Give the root folder of a mirror.")
    if is_release_folder(root):
        return Release(root, _named(root, [root.path], name) if name else root.path)
    tried = None
    while (pointer := read_pointer(root) or Pointer()) != tried:
        tried = pointer
        with suppress(FileNotFoundError):  # a newer one has just replaced it
            if not name:
                return Release(
                    root, root.releases / pointer.current if pointer.kept else None, pointer.declined
                )
            release = Release(root, _named(root, [root.releases / kept for kept in pointer.kept], name))
            release.updates = {}  # whoever names a release needs no word of newer ones
            return release
    raise StaleIndexError(
        f"{root.releases / pointer.current} is missing. Run `{command('build_indexes', root_dir=root.path)}`."
    )


def _named(root: Root, folders: list[Path], name: str) -> Path:
    """Find a release by its name, or else by that of its works, which is what a search records."""
    kept = {folder: contents for folder in reversed(folders) if (contents := read_contents(folder))}
    found = [folder for folder, contents in kept.items() if contents.name == name]
    works = {folder: contents.datasets.get("works") for folder, contents in kept.items()}
    found += [folder for folder, dataset in works.items() if dataset and dataset.release == name]
    if found:
        return found[0]
    if len(kept) < len(folders) and [f.name for f in folders] != (read_pointer(root) or Pointer()).kept:
        raise FileNotFoundError(name)  # a publication came between, so the caller looks again
    raise not_kept(root, name, (contents.name for contents in reversed(kept.values())))


def not_kept(root: Root, name: str, kept: Iterable[str]) -> InputError:
    return InputError(
        f"{root} does not keep the release {name!r}. It keeps: {', '.join(kept) or 'none'}. "
        f"With {option('keep', 2)}, an update keeps the release before it."
    )
