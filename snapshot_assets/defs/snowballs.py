"""Snowball searches. Each is a partition, and once finished it is replaced only when that is asked for."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import dagster as dg
import pydantic
from pydantic import Field

from snapshot_assets.core.duck import DuckDBConfig
from snapshot_assets.core.errors import InputError
from snapshot_assets.defs import runs, tags
from snapshot_assets.defs.metadata import library_call, require_ok
from snapshot_assets.defs.partitions import EDGES, GROUP, INDEXES, NODES, search_partitions
from snapshot_assets.defs.resources import Mirror
from snapshot_assets.defs.searches import (
    REVIEW_FILES,
    as_stored,
    search_folder,
    search_metadata,
    searches_folder,
    stored_report,
)
from snapshot_assets.snowball import layout
from snapshot_assets.snowball.options import (
    OTHER_KEY_VARIABLE,
    PUBLIC_ENDPOINT,
    PUBLIC_KEY_VARIABLE,
    Option,
    Options,
    described,
    duckdb_settings,
)

# No resource holds these: its fields could be set in run config, which Dagster stores.
API_KEYS = (dg.EnvVar(PUBLIC_KEY_VARIABLE), dg.EnvVar(OTHER_KEY_VARIABLE))
DECIDED_HERE = ("output", "snapshot", "review", "duckdb_config", "keep_intermediates")
OPTIONS = [option for option in described() if option.name not in DECIDED_HERE]
STARTING_POINTS = ("keypapers", "keypapers_files", "continue_from")
KEPT = {"Outcome": "Kept as it was"}


def _field(option: Option) -> tuple[Any, Any]:
    """An option that is left out stays unset, so that a later iteration can inherit it."""
    kind: Any = option.kind
    if option.many:  # YAML reads a bare PMID as a number
        return list[Any] if option.name == "keypapers" else list[kind], Field([], description=option.help)
    default = "" if option.default in (None, False) else f" Default: {option.default}."
    choices = f" One of: {', '.join(option.choices)}." if option.choices else ""
    return kind | None, Field(None, description=option.help + choices + default)


class _SearchConfig(dg.Config):
    """The options of `snapshot-assets snowball`. Relative paths start at the root."""

    source: Literal["auto", "mirror", "api"] = Field(
        default="auto",
        description="auto is the mirror, or with `continue_from` that search's source. The API's key comes "
        "from OPENALEX_API_KEY in the environment.",
    )


_FIELDS: dict[str, Any] = {option.name: _field(option) for option in OPTIONS}
SearchConfig = pydantic.create_model("SearchConfig", __base__=_SearchConfig, **_FIELDS)


class EdgesConfig(dg.Config):
    review: bool = Field(default=True, description="Write report.html, screening.ris and candidates.csv.")
    overwrite: bool = Field(default=False, description="Write a finished search's edges and files again.")


def folder_of_run(context: dg.AssetExecutionContext, mirror: Mirror) -> Path:
    if not context.has_partition_key:
        raise InputError("Name the search: add a partition above the run config, and choose it.")
    return search_folder(mirror, context.partition_key)


def _duckdb(context: dg.AssetExecutionContext, mirror: Mirror) -> DuckDBConfig:
    """The user's settings, and failing those, what the coordinator reserved."""
    limit = runs.memory_mb(context.run) or runs.OTHER_MEMORY_MB
    reserved = DuckDBConfig(memory_limit=f"{limit}MB", temp_directory=str(mirror.paths().spill))
    return DuckDBConfig.resolve(duckdb_settings(None), reserved)


def _keywords(given: dict[str, Any], mirror: Mirror) -> dict[str, Any]:
    """The config as `Options.of` takes it. A path starts at the root, or is the name of another search."""
    root = mirror.paths().path

    def place(text: str) -> Path:
        path, search = root / Path(text).expanduser(), searches_folder(mirror) / text
        return search if search.is_dir() and not path.exists() else path

    for option in (option for option in OPTIONS if option.path and given[option.name]):
        value = given[option.name]
        given[option.name] = [*map(place, value)] if option.many else place(value)
    source = given.pop("source")
    if source == "api":
        return given | {"endpoint": given["endpoint"] or PUBLIC_ENDPOINT}
    return given if source == "auto" and given["continue_from"] else given | {"snapshot": root}


@dg.asset(
    key=NODES,
    deps=[INDEXES],
    partitions_def=search_partitions,
    group_name=GROUP,
    kinds={"parquet"},
    output_required=False,
    description="One row for each keypaper, and each work that cites one or that one cites. "
    "Give the keypapers as run config.",
)
def snowball_nodes(
    context: dg.AssetExecutionContext,
    config: SearchConfig,  # type: ignore[valid-type]
    mirror: Mirror,
) -> Iterator[dg.MaterializeResult[None]]:
    from snapshot_assets.snowball.steps import nodes_step

    given: dict[str, Any] = dict(config)
    with library_call(context.log):
        folder = folder_of_run(context, mirror)
        if any(map(given.get, STARTING_POINTS)):
            try:
                keywords = _keywords(given, mirror)
                options = Options.of(output=folder, duckdb_config=_duckdb(context, mirror), **keywords)
                report = nodes_step(options, {key.env_var_name: key.get_value() or "" for key in API_KEYS})
            except Exception:
                for intact in as_stored(folder):  # or the failed run would turn the earlier search red
                    context.log_event(intact)
                raise
            require_ok(report)
            yield dg.MaterializeResult(metadata=search_metadata(NODES, report))
        elif layout.node_files(folder):
            yield dg.MaterializeResult(metadata=search_metadata(NODES, stored_report(folder)) | KEPT)
        elif tags.BACKFILL in context.run.tags:
            context.log.warning(f"There is no search {folder.name!r}. Launch it alone, with its keypapers.")
        else:
            raise InputError("Give `keypapers` or `keypapers_files` in the run config of snowball_nodes.")


@dg.asset(
    key=EDGES,
    deps=[NODES],
    partitions_def=search_partitions,
    group_name=GROUP,
    kinds={"duckdb"},
    description="One row for each reference of a node: core, extended or outside. "
    "The report and the screening files are written with them.",
)
def snowball_edges(
    context: dg.AssetExecutionContext, config: EdgesConfig, mirror: Mirror
) -> dg.MaterializeResult[None]:
    from snapshot_assets.review.search import finish_snowball

    with library_call(context.log):
        folder = folder_of_run(context, mirror)
        has_review = any((folder / name).exists() for name in REVIEW_FILES.values())
        adds_review = config.review and not has_review and tags.BACKFILL not in context.run.tags
        if layout.edge_files(folder) and not (config.overwrite or adds_review):
            return dg.MaterializeResult(metadata=search_metadata(EDGES, stored_report(folder)) | KEPT)
        report = finish_snowball(folder, review=config.review, duckdb_config=_duckdb(context, mirror))
    require_ok(report)
    return dg.MaterializeResult(metadata=search_metadata(EDGES, report))
