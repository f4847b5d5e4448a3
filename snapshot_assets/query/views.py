"""DuckDB views of a root: `<dataset>` has one record per ID, and `<dataset>_raw` every converted row."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from snapshot_assets.core.duck import identifier, literal, parquet_scan
from snapshot_assets.core.errors import StaleIndexError
from snapshot_assets.core.files import hash_file
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.index.catalog import Places
from snapshot_assets.index.freshness import assess, index_command, repair_advice
from snapshot_assets.state.receipts import Output
from snapshot_assets.state.steps import update_command
from snapshot_assets.state.survey import DatasetState, State, survey

if TYPE_CHECKING:
    import duckdb


@dataclass
class Views:
    root: Root
    datasets: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    """By view, the error that querying it gives."""
    warnings: dict[str, str] = field(default_factory=dict)
    """By view, what to tell with its results."""
    sources: dict[str, tuple[str, object]] = field(default_factory=dict, repr=False)
    """By view, its dataset and the version of its files."""

    def confirm(self, view_names: Iterable[str] | None = None) -> None:
        """Fail if the files of these views, or of any, have changed. Call it before using a result."""
        names = self.sources.keys() if view_names is None else {name.lower() for name in view_names}
        used = {name: self.sources[name] for name in names if name in self.sources}
        datasets = sorted({dataset for dataset, _ in used.values()})
        for state in survey(self.root, datasets) if datasets else ():
            now = {state.name: assess(state).status.fingerprint, f"{state.name}_raw": _converted(state)}
            if any(name in used and used[name][1] != version for name, version in now.items()):
                raise StaleIndexError(f"{state.name} was updated while it was being read. Run this again.")


def attach_views(
    connection: "duckdb.DuckDBPyConnection", root_dir: StrPath, datasets: Iterable[str] = ()
) -> Views:
    """Make temporary views of the files as they are now. One that cannot answer fails when it is queried."""
    import duckdb

    views = Views(Root.at(root_dir))
    for state in survey(views.root, datasets):
        views.datasets.append(state.name)
        for name, define in ((state.name, _records), (f"{state.name}_raw", _rows)):
            try:
                query, version, warning = define(state)
                query = query if state.files else _no_rows(connection, state)
                connection.execute(f"CREATE OR REPLACE TEMP VIEW {identifier(name)} AS {query}")
            except StaleIndexError as error:
                views.refused[name] = str(error)
            except duckdb.Error as error:
                views.refused[name] = f"{str(error).splitlines()[0]}. {repair_advice(state)}"
            else:
                views.sources[name] = (state.name, version)
                views.warnings |= {name: warning} if warning else {}
            if name in views.refused:
                _create_failing(connection, name, views.refused[name])
    return views


def _rows(state: DatasetState) -> tuple[str, object, str | None]:
    """A view's query, the version of its files, and its warning."""
    outputs = _converted(state)
    mend = update_command(state.root, [state.name])
    if state.files and not outputs:
        raise StaleIndexError(f"{state.name} has no converted file. Run `{mend}`.")
    warning = None
    if left_out := len(state.files) - len(state.having(State.CONVERTED, State.VERIFIED)):
        warning = (
            f"{state.name}_raw is partial: {left_out:,} of {len(state.files):,} files are not converted. "
            f"Run `{mend}`."
        )
    return _scan(state, (output.path for output in outputs)), outputs, warning


def _records(state: DatasetState) -> tuple[str, object, str | None]:
    found = assess(state)
    catalog = found.catalog
    if not found.status.fresh or catalog is None:
        raise StaleIndexError(found.status.reason)
    query = _scan(state, (file.path for file in catalog.files))
    if catalog.counts.records < sum(file.rows for file in catalog.files):
        hidden = Places.of(state.root, state.name).hidden(catalog.generation)
        if not hidden.exists() or hash_file(hidden) != catalog.hidden_hash:
            raise StaleIndexError(f"The index of {state.name} is damaged. Run `{index_command(state)}`.")
        # NOT IN is a mark join, whose sides DuckDB never swaps. An anti join could hash the wide records.
        place = "(file_index::BIGINT << 32) + file_row_number"
        query += f" WHERE {place} NOT IN (SELECT place FROM {parquet_scan([hidden])})"
    return query, catalog.fingerprint, found.status.partial


def _no_rows(connection: "duckdb.DuckDBPyConnection", state: DatasetState) -> str:
    """For an empty manifest. DuckDB refuses an empty list of files."""
    from snapshot_assets.convert.schema import arrow_schema, declared_columns

    columns = state.record.columns if state.record else declared_columns(state.name)
    connection.register(name := f"no {state.name}", arrow_schema(state.name, columns).empty_table())
    return f"FROM {identifier(name)}"


def _converted(state: DatasetState) -> list[Output]:
    files = state.having(State.CONVERTED, State.VERIFIED)
    return [output for file in files if file.receipt for output in file.receipt.outputs]


def _scan(state: DatasetState, paths: Iterable[str]) -> str:
    folder = state.root.parquet / state.name
    return f"SELECT * FROM {parquet_scan(folder / path for path in paths)}"


def _create_failing(connection: "duckdb.DuckDBPyConnection", name: str, message: str) -> None:
    """The view fails as a query is bound, so the message comes whichever columns the query names.

    Creating a view binds it too, so a variable holds the error back for that moment.
    """
    connection.execute(f"""
        SET VARIABLE creating_a_view = true;
        CREATE OR REPLACE TEMP VIEW {identifier(name)} AS SELECT * FROM query(
            CASE WHEN getvariable('creating_a_view') THEN 'SELECT NULL::VARCHAR AS id'
            ELSE error({literal(message)}) END
        );
        RESET VARIABLE creating_a_view
    """)
