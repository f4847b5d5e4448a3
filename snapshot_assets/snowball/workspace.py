"""An output folder while a search runs in it: its lock, its unfinished work, and the swap at the end."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from snapshot_assets.core import files
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.publish import OwnedFolder
from snapshot_assets.core.remedies import option
from snapshot_assets.snowball import layout
from snapshot_assets.snowball.options import SearchSettings

FORMAT = 1
CHECKED_PAGES_SECONDS = 86_400
EDITABLE = (".csv", ".ris")
"""People keep their screening decisions in such files."""


class SearchRun(msgspec.Struct, frozen=True, kw_only=True):
    """The manifest of a search."""

    format: int = FORMAT
    started_at: datetime
    search: dict[str, Any]
    """The settings that decide which snowball this is."""
    entries: str
    """A digest of the keypapers as they were given, which `keypapers.csv` repeats."""
    workers: int | None
    chunk_limit: int | None
    """These two cut the requests. A resumed run cuts them as at first, or no saved page would fit."""
    refused: bool = False
    """It ended on a limit, so another search may take its place unasked."""

    def differences(self, other: "SearchRun") -> list[str]:
        theirs = SearchSettings().settings | other.search  # an older version knew fewer settings
        return [name for name, value in self.search.items() if theirs.get(name) != value]


class PublishedSearch(msgspec.Struct, frozen=True):
    run: SearchRun
    stages: list[str]


class Workspace:
    def __init__(self, output: Path) -> None:
        self.output = output
        self._owned = OwnedFolder(output, output / layout.STATE)
        self._manifest = self._owned.state / "run.json"
        self.staging = self._owned.staging
        self.pages = self._owned.state / "pages"

    @classmethod
    @contextmanager
    def claim(cls, output: Path) -> Iterator["Workspace"]:
        """Lock the folder. A search that leaves nothing worth keeping leaves no trace."""
        if output.exists() and not output.is_dir():
            raise InputError(
                f"{output} is a file, and a snowball is a folder. Choose another {option('output')}."
            )
        space, existed = cls(output), output.exists()
        lock = space._owned.state / "lock"
        held = False
        try:
            with files.locked(lock, busy=f"Another search is writing to {output}. Wait for it to end."):
                held = True
                space._owned.recover()
                files.remove_partials(space._owned.state)
                yield space
        finally:
            with suppress(OSError):
                if held and all(path == lock for path in lock.parent.iterdir()):
                    lock.unlink(missing_ok=True)
                    lock.parent.rmdir()
                    if not existed:
                        output.rmdir()

    @property
    def occupied(self) -> bool:
        return any(self.output.glob("[!.]*"))

    @property
    def has_pages(self) -> bool:
        return any(self.pages.glob("[!.]*"))

    def unfinished(self) -> SearchRun | None:
        return files.read_json(self._manifest, SearchRun, "Delete it, and run the search again.", FORMAT)

    def published(self) -> PublishedSearch | None:
        listing = self._owned.listing()
        return msgspec.convert(listing.about, PublishedSearch) if listing else None

    @property
    def published_files(self) -> list[str]:
        listing = self._owned.listing()
        return list(listing.files) if listing else []

    @property
    def is_whole(self) -> bool:
        """Nobody has deleted a file of the published search."""
        return all((self.output / name).exists() for name in self.published_files)

    def refuse_others(self) -> None:
        """Say before the search, rather than after it, that the folder holds another tool's snowball."""
        parts = layout.node_files(self.output) + layout.edge_files(self.output)
        named = [self.output / name for name in layout.FROM_THE_NODES_STAGE]
        self._owned.refuse_others([*named, *(path for _, path in parts)])

    def note(self, run: SearchRun) -> None:
        files.write_json(self._manifest, run)

    def is_done(self, stage: str) -> bool:
        return (self.staging / f".{stage}.done").exists()

    def mark_done(self, stage: str) -> None:
        """The marker lists the files so far, to tell them from what a later stage leaves half done."""
        staged = [path for path in self.staging.rglob("[!.]*") if path.is_file()]
        for path in set(staged) - self._finished_files():
            files.publish(path, path)
        files.write_json(self.staging / f".{stage}.done", [str(p.relative_to(self.staging)) for p in staged])

    def _finished_files(self) -> set[Path]:
        remedy = f"Start again with {option('overwrite', True)}."
        lists = (files.read_json(m, list[str], remedy) for m in self.staging.glob(".*.done"))
        return {self.staging / name for names in lists for name in names or ()}

    def drop_undone(self) -> None:
        """Remove what no finished stage wrote."""
        markers = set(self.staging.glob(".*.done"))
        kept = markers | self._finished_files()
        if not markers:
            self.clear_staging()
        for path in list(self.staging.rglob("*")):
            if path.is_file() and path not in kept:
                path.unlink()

    def clear_staging(self) -> None:
        for marker in self.staging.glob(".*.done"):
            marker.unlink()
        _remove(self.staging)

    def clear(self, spare_checked: bool = False) -> None:
        """`spare_checked` keeps the recent pages that a check of the keypapers left."""
        self.clear_staging()
        oldest = (
            min((page.stat().st_mtime for page in self.pages.glob("*")), default=0) if spare_checked else 0
        )
        if time.time() - oldest > CHECKED_PAGES_SECONDS:
            _remove(self.pages)
        self._manifest.unlink(missing_ok=True)

    def stage_published_nodes(self) -> None:
        """Start again from what the nodes stage wrote."""
        self.clear_staging()
        wanted = (*layout.FROM_THE_NODES_STAGE, layout.INTERMEDIATES)
        names = (name for name in self.published_files if name.partition("/")[0] in wanted)
        _link((self.output / name, self.staging / name) for name in names)

    def stage_pages(self) -> None:
        kept = self.staging / layout.INTERMEDIATES / self.pages.name
        _link((page, kept / page.name) for page in self.pages.glob("[!.]*"))

    def publish(self, run: SearchRun, stages: list[str]) -> list[str]:
        about = msgspec.to_builtins(PublishedSearch(run, stages))
        warnings = self._owned.publish(last=layout.META, about=about, editable=EDITABLE)
        self.clear_staging()
        return warnings


def _remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def _link(pairs: Iterable[tuple[Path, Path]]) -> None:
    for source, target in pairs:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(source, target)
        except OSError:  # some file systems have no hard links
            shutil.copyfile(source, target)
