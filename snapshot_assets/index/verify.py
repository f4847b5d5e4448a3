"""Verifies the indexes of a release, and marks those that fail."""

import time
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import ClassVar

import msgspec

from snapshot_assets.core.errors import InputError, SnapshotError, StaleIndexError, explain
from snapshot_assets.core.files import hash_file
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.progress import phase
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.core.threads import in_order
from snapshot_assets.index import kept
from snapshot_assets.index.budget import Budget
from snapshot_assets.index.build import converted_datasets, is_whole, migrate
from snapshot_assets.index.catalog import IndexedFile, Places
from snapshot_assets.index.check import MismatchError, check_index
from snapshot_assets.index.columns import DamagedFileError
from snapshot_assets.index.freshness import assess, index_command, index_status
from snapshot_assets.index.record_keys import UnreadableError
from snapshot_assets.index.release import PublishedDataset, open_release, root_of
from snapshot_assets.state.survey import DatasetState, dataset_names, survey


class DatasetChecked(msgspec.Struct, frozen=True, kw_only=True):
    dataset: str
    ok: bool
    files: int = 0
    records: int = 0
    references: int = 0
    seconds: float


class VerifyIndexReport(Report, frozen=True, kw_only=True):
    title: ClassVar[str] = "Index verification"

    release: str | None = None
    datasets: tuple[DatasetChecked, ...] = ()

    def notes(self) -> list[str]:
        return [f"Release {self.release}"] if self.release else []

    def rows(self) -> list[dict[str, Figure]]:
        return [
            {
                "Dataset": checked.dataset,
                "Result": "ok" if checked.ok else "failed",
                "Files": checked.files,
                "Records": checked.records,
                "References": checked.references,
                "Seconds": checked.seconds,
            }
            for checked in self.datasets
        ]


def verify_index(
    root_dir: StrPath,
    datasets: Iterable[str] = (),
    *,
    release: str | None = None,
    workers: int | None = None,
    max_memory_mb: int | None = None,
) -> VerifyIndexReport:
    """Check every entry of the current release, and that the root has nothing newer to publish.

    Of a named release or a copy of one, which `verify_convert` does not reach, the Parquet is hashed instead.
    An index that fails is marked, so that readers refuse it and `index` replaces it.
    """
    root, names, budget = root_of(root_dir), dataset_names(datasets), Budget.of(workers, max_memory_mb)
    migrate(root, budget)
    opened = open_release(root, release)
    on_its_own = bool(release) or opened.is_copy
    states, warnings = ([], []) if on_its_own else converted_datasets(survey(root, names), named=bool(names))
    behind = {state.name: reason for state in states if (reason := _why_behind(state))}
    checked, problems = [], []
    for name in [state.name for state in states] or names or opened.datasets:
        started, facts = time.perf_counter(), {}
        try:
            if name in opened.datasets or name not in behind:
                published = opened.dataset(name)
                _verify(published, budget, on_its_own)
                warnings += filter(None, [published.partial])
                files, counts = published.catalog.files, published.catalog.counts
                facts = {"files": len(files), "records": counts.records, "references": counts.references}
            if name in behind:
                sound = f" Readers keep release {published.name_of_release}, which is sound." if facts else ""
                raise StaleIndexError(behind[name] + sound)
        except SnapshotError as error:
            problems.append(explain(error))
        ok, seconds = bool(facts) and name not in behind, time.perf_counter() - started
        checked.append(DatasetChecked(dataset=name, ok=ok, seconds=seconds, **facts))
    return VerifyIndexReport(
        release=opened.name or None,
        datasets=tuple(checked),
        problems=tuple(problems),
        warnings=tuple(warnings),
    )


def _why_behind(state: DatasetState) -> str:
    catalog = assess(state).catalog
    if catalog and not is_whole(Places.of(state.root, state.name), catalog):
        return f"The index of {state.name} is damaged. Run `{index_command(state)}`."
    return index_status(state).reason


def _verify(published: PublishedDataset, budget: Budget, hash_parquet: bool) -> None:
    release, name, catalog = published.release, published.name, published.catalog
    *_, folder = kept.dataset_folders(release.folder, name)
    logs = [folder / log for log in catalog.logs]
    try:
        for path, log in zip(logs, catalog.logs.values(), strict=True):
            if hash_file(path) != log.hash:
                raise DamagedFileError(path)
        if hash_parquet:
            _check_hashes(published, budget.workers)
        check_index(name, published.parquet, published.places.folder, catalog, logs, budget)
    except UnreadableError as error:
        published.confirm()
        if not hash_parquet:
            with suppress(OSError):
                kept.note_update(release.root, name, published.name_of_release, failed=True)
        raise InputError(f"{error}. {published.repair_advice()}") from None
    except (MismatchError, DamagedFileError, FileNotFoundError) as error:
        published.confirm()
        if not release.is_copy:
            _mark(published, error.shard if isinstance(error, MismatchError) else None)
        changed = f"{getattr(error, 'filename', error)} is not as it was written"
        raise published.damaged(str(error) if isinstance(error, MismatchError) else changed) from None
    published.confirm()


def _check_hashes(published: PublishedDataset, workers: int) -> None:
    def check(file: IndexedFile) -> None:
        path = published.parquet / file.path
        if not path.exists() or hash_file(path) != file.hash:
            raise UnreadableError(f"{path} is missing, or not as it was written")

    files = published.catalog.files
    with (
        phase(f"Hashing {published.name}", len(files)) as advance,
        closing(in_order(check, files, workers)) as done,
    ):
        for _ in done:
            advance(1)


def _mark(published: PublishedDataset, wrong_shard: str | None) -> None:
    """Mark the release's index, and the root's own if that is the same build."""
    places = Places.of(published.release.root, published.name)
    with suppress(OSError):  # a read-only root still gets its verdict
        published.damage_mark.touch()
        places.damage(published.contents.generation).touch()
        if wrong_shard:
            (places.shards / wrong_shard).unlink()
