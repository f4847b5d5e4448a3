"""Verifies the indexes of a root, and marks those that fail."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import ClassVar

import msgspec

from snapshot_assets.core.errors import InputError, SnapshotError, StaleIndexError, explain
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.index.budget import Budget
from snapshot_assets.index.build import converted_datasets
from snapshot_assets.index.catalog import Catalog, Places
from snapshot_assets.index.check import MismatchError, check_index
from snapshot_assets.index.columns import DamagedFileError
from snapshot_assets.index.freshness import assess, index_command, partial_notice, repair_advice
from snapshot_assets.index.record_keys import UnreadableError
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

    datasets: tuple[DatasetChecked, ...] = ()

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
    workers: int | None = None,
    max_memory_mb: int | None = None,
) -> VerifyIndexReport:
    """Check every entry. An index that fails is marked, so that readers refuse it and `index` replaces it."""
    names = dataset_names(datasets)
    budget = Budget.of(workers, max_memory_mb)
    states, warnings = converted_datasets(survey(Root.at(root_dir), names), named=bool(names))
    checked, problems = [], []
    for state in states:
        started, facts = time.perf_counter(), {}
        try:
            catalog = _fresh_catalog(state)
            _verify(state, catalog, budget)
        except SnapshotError as error:
            problems.append(explain(error))
        else:
            counts = catalog.counts
            facts = {
                "files": len(catalog.files),
                "records": counts.records,
                "references": counts.references,
            }
            warnings += filter(None, [partial_notice(state)])
        seconds = time.perf_counter() - started
        checked.append(DatasetChecked(dataset=state.name, ok=bool(facts), seconds=seconds, **facts))
    return VerifyIndexReport(datasets=tuple(checked), problems=tuple(problems), warnings=tuple(warnings))


def _fresh_catalog(state: DatasetState) -> Catalog:
    found = assess(state)
    if not found.status.fresh or found.catalog is None:
        raise StaleIndexError(found.status.reason)
    return found.catalog


def _confirm(state: DatasetState, catalog: Catalog, same_build: bool = False) -> None:
    """Fail unless the files are still those that were checked."""
    now = _fresh_catalog(survey(state.root, [state.name])[0])
    if now.fingerprint != catalog.fingerprint or (same_build and now.generation != catalog.generation):
        raise StaleIndexError(f"{state.name} was updated while it was being read. Run this again.")


def _verify(state: DatasetState, catalog: Catalog, budget: Budget) -> None:
    places, parquet = Places.of(state.root, state.name), state.root.parquet / state.name
    try:
        check_index(state.name, parquet, places.folder, catalog, state.removal_logs(), budget)
    except UnreadableError as error:
        _confirm(state, catalog)
        raise InputError(f"{error}. {repair_advice(state)}") from None
    except (MismatchError, DamagedFileError, FileNotFoundError) as error:
        _confirm(state, catalog, same_build=True)
        with suppress(OSError):  # a read-only root still gets its verdict
            places.damage(catalog.generation).touch()
            if isinstance(error, MismatchError) and error.shard:
                (places.shards / error.shard).unlink()
        cause = (
            error
            if isinstance(error, MismatchError)
            else f"{getattr(error, 'filename', error)} is not as it was written"
        )
        raise StaleIndexError(
            f"The index of {state.name} is damaged: {cause}. Run `{index_command(state)}`."
        ) from None
    _confirm(state, catalog)
