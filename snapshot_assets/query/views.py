"""Attaches a release's views to a DuckDB connection."""

from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from weakref import finalize

from snapshot_assets.core import duck
from snapshot_assets.core.errors import InputError, SnapshotError, StaleIndexError
from snapshot_assets.core.files import partial_path
from snapshot_assets.core.paths import Root
from snapshot_assets.index.release import PublishedDataset, Release, labels_of
from snapshot_assets.index.view_queries import FLAT_VIEWS, MACROS, view_names, view_query

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class LooseFiles(NamedTuple):
    """Parquet that is in no release."""

    paths: list[Path]
    warning: str


Unpublished = Callable[[Root, str], LooseFiles | None]
"""Gives the files for `<dataset>_raw` of a dataset that has never been published."""


@dataclass
class Views:
    """What was attached. It keeps the release on disk for as long as it lives."""

    release: Release
    datasets: list[str] = field(default_factory=list)
    refused: dict[str, SnapshotError] = field(default_factory=dict)
    """By view, the error that querying it gives."""
    warnings: list[str] = field(default_factory=list)
    """What to tell with the results."""
    sources: dict[str, PublishedDataset] = field(default_factory=dict, repr=False)
    has_loose_files: bool = False

    def confirm(self) -> None:
        """Fail if an update that works in place has withdrawn a dataset. Call it before using a result."""
        for published in self.sources.values():
            published.confirm()

    @property
    def labels(self) -> dict[str, str]:
        """The metadata of a result."""
        named = {"release": self.release.name} if self.release.name and not self.has_loose_files else {}
        return labels_of(list(self.sources.values())) if self.sources else named


def attach(
    connection: "DuckDBPyConnection",
    release: Release,
    datasets: Iterable[str] = (),
    *,
    words: Collection[str] | None = None,
    unpublished: Unpublished | None = None,
    temporary: bool = True,
) -> Views:
    """Make the views, or with `words`, those that they name. One that cannot answer fails when queried."""
    import duckdb

    there = sorted({*release.datasets, *release.awaited})
    named = [datasets] if isinstance(datasets, str) else list(dict.fromkeys(datasets))
    views = Views(release, named if named and "all" not in named else there)
    for name in set(views.datasets) - set(there) if there else ["works"]:
        release.dataset(name)  # which says what there is
    create = f"CREATE OR REPLACE {'TEMP ' if temporary else ''}"
    connection.execute("".join(f"{create}MACRO {head} AS {body};" for head, body in MACROS.items()))
    for dataset in views.datasets:
        _, _, *flat = names = view_names(dataset, there)
        if words is not None:
            names = [n for n in names if n.lower() in words or (n == dataset and set(flat) & set(words))]
        for view in names:
            start = f"{create}VIEW {duck.identifier(view)} AS "
            try:
                if view in flat and dataset in views.refused:
                    raise copy(views.refused[dataset])
                connection.execute(start + _query(views, dataset, view, unpublished))
            except SnapshotError as error:
                views.refused[view] = copy(error)  # without the frames, which hold the release
            except duckdb.Error as error:
                advice = views.sources[view].repair_advice() if view in views.sources else ""
                views.refused[view] = StaleIndexError(f"{str(error).splitlines()[0]}. {advice}")
            if view in views.refused:
                _create_failing(connection, start, str(views.refused[view]))
    return views


def _query(views: Views, dataset: str, view: str, unpublished: Unpublished | None) -> str:
    release = views.release
    may_be_loose = view == f"{dataset}_raw" and dataset not in release.datasets
    if may_be_loose and unpublished and (loose := unpublished(release.root, dataset)):
        views.warnings.append(loose.warning)
        views.has_loose_files = True
        return f"FROM {duck.parquet_scan(loose.paths)}"
    published = release.dataset(dataset)
    if view == dataset:
        published.hidden_file()
    if (query := view_query(published, view)) is None:
        path = FLAT_VIEWS[view].lists[-1]
        raise InputError(f"The view {view} needs {path} of works. {published.widening_advice(path) or ''}")
    views.sources[view] = published
    views.warnings += [text for text in published.warnings if text not in views.warnings]
    return query


def _create_failing(connection: "DuckDBPyConnection", start: str, message: str) -> None:
    """Make a view that fails as a query is bound, so the message comes whichever columns the query names.

    Creating a view binds it too, so a variable holds the error back for that moment.
    """
    connection.execute(f"""
        SET VARIABLE creating_a_view = true;
        {start} SELECT * FROM query(
            CASE WHEN getvariable('creating_a_view') THEN 'SELECT NULL::VARCHAR AS id'
            ELSE error({duck.literal(message)}) END
        );
        RESET VARIABLE creating_a_view
    """)


def duckdb_config(root: Root, workers: int | None, max_memory_mb: int | None) -> duck.DuckDBConfig:
    """Limits for a query, which spills into the root if it may."""
    settings = {"threads": workers, "memory_limit": f"{max_memory_mb}MiB" if max_memory_mb else None}
    with suppress(OSError):  # by trying, since `os.access` calls every folder writable on Windows
        if root.metadata.exists():
            (probe := partial_path(root.spill / "probe")).touch()
            probe.unlink()
            settings["temp_directory"] = str(root.spill)
    return duck.DuckDBConfig.resolve(settings)


def connect(
    release: Release, workers: int | None, max_memory_mb: int | None, unpublished: Unpublished | None = None
) -> tuple["DuckDBPyConnection", Views]:
    """A connection with every view, which keeps the release and its spill folder until it is closed."""
    config = duckdb_config(release.root, workers, max_memory_mb)
    with ExitStack() as stack:
        connection = duck.open_connection(config, stack.enter_context(duck.spill_folder(config)))
        views = attach(connection, release, unpublished=unpublished, temporary=False)

        def release_name() -> str:
            return views.release.name

        # DuckDB drops a function when the last connection to its database closes.
        connection.create_function("release_name", release_name, [], connection.sqltype("VARCHAR"))
        finalize(release_name, stack.pop_all().close)
    return connection, views
