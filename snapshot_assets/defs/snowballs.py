"""Snowball searches. Each is a partition, with the folder `snowballs/<name>/` in the root."""

import re
from pathlib import Path
from typing import Literal

import dagster as dg
from pydantic import Field

from snapshot_assets.core.duck import DuckDBConfig
from snapshot_assets.defs import runs
from snapshot_assets.defs.metadata import library_call, preview, report_metadata, require_ok
from snapshot_assets.defs.partitions import EDGES, GROUP, INDEXES, NODES, search_partitions
from snapshot_assets.defs.resources import Mirror
from snapshot_assets.snowball import layout
from snapshot_assets.snowball.options import (
    OTHER_KEY_VARIABLE,
    PUBLIC_ENDPOINT,
    PUBLIC_KEY_VARIABLE,
    Options,
    duckdb_settings,
)

SEARCH_NAME = re.compile(r"\w([\w .+-]{0,98}\w)?")
# No resource holds these: its fields could be set in run config, which Dagster stores.
API_KEYS = (dg.EnvVar(PUBLIC_KEY_VARIABLE), dg.EnvVar(OTHER_KEY_VARIABLE))


class SearchConfig(dg.Config):
    """The options of `snapshot-assets snowball`. Relative paths start at the root."""

    keypapers: list[str] = Field(default=[], description="OpenAlex IDs, DOIs and PMIDs, in any mix.")
    keypapers_files: list[str] = Field(default=[], description="Reference files: RIS, BibTeX, CSV and more.")
    source: Literal["mirror", "api"] = Field(
        default="mirror", description="The API's key comes from OPENALEX_API_KEY in the environment."
    )
    endpoint: str = Field(default=PUBLIC_ENDPOINT, description="Another server gets OPENALEX_ENDPOINT_KEY.")
    direction: Literal["citing", "cited", "both"] = "both"
    corpus: Literal["all", "core"] = "all"
    rounds: int = 1
    from_year: int | None = None
    to_year: int | None = None
    types: list[str] = Field(default=[], description="Such as article and review.")
    languages: list[str] = Field(default=[], description="ISO 639 codes, such as en.")
    exclude_retracted: bool = False
    exclude: list[str] = Field(default=[], description="Reference files and snowballs screened already.")
    select: list[str] = Field(default=[], description="The columns of the nodes. Empty for all.")
    max_results: int | None = None
    max_nodes: int | None = None
    workers: int | None = None
    chunk_limit: int | None = None
    resume: bool = Field(default=False, description="Go on with an interrupted search.")
    overwrite: bool = Field(default=False, description="Replace an earlier search of this name.")


class EdgesConfig(dg.Config):
    review: bool = Field(default=True, description="Write report.html, screening.ris and candidates.csv.")


def search_folder(mirror: Mirror, name: str) -> Path:
    if not SEARCH_NAME.fullmatch(name):
        raise dg.Failure(f"{name!r} cannot name a folder. Name the search with letters, digits, - and _.")
    return mirror.paths().path / "snowballs" / name


def folder_of_run(context: dg.AssetExecutionContext, mirror: Mirror) -> Path:
    if not context.has_partition_key:
        raise dg.Failure("Name the search: add a partition above the run config, and choose it.")
    return search_folder(mirror, context.partition_key)


def _duckdb(context: dg.AssetExecutionContext, mirror: Mirror) -> DuckDBConfig:
    """The user's settings, and failing those, what the coordinator reserved."""
    limit = runs.memory_mb(context.run) or runs.OTHER_MEMORY_MB
    reserved = DuckDBConfig(memory_limit=f"{limit}MB", temp_directory=str(mirror.paths().spill))
    return DuckDBConfig.resolve(duckdb_settings(None), reserved)


@dg.asset(
    key=NODES,
    deps=[INDEXES],
    partitions_def=search_partitions,
    group_name=GROUP,
    kinds={"parquet"},
    description="One row for each keypaper, and each work that cites one or that one cites. "
    "Give the keypapers as run config.",
)
def snowball_nodes(
    context: dg.AssetExecutionContext, config: SearchConfig, mirror: Mirror
) -> dg.MaterializeResult[None]:
    from snapshot_assets.snowball.steps import nodes_step

    root, folder = mirror.paths().path, folder_of_run(context, mirror)
    if not (config.keypapers or config.keypapers_files):
        if not layout.node_files(folder):
            raise dg.Failure("Give `keypapers` or `keypapers_files` in the run config of snowball_nodes.")
        # A search is a dated record of a review, so "Materialize all" leaves it as it is.
        return dg.MaterializeResult(
            metadata={"dagster/uri": str(folder), "Outcome": "Kept: no keypapers given"}
        )
    given = config.model_dump(exclude={"source"}) | {
        "keypapers_files": [root / Path(path).expanduser() for path in config.keypapers_files],
        "exclude": [root / Path(path).expanduser() for path in config.exclude],
        "snapshot": root if config.source == "mirror" else None,
    }
    with library_call(context.log):
        options = Options.of(output=folder, duckdb_config=_duckdb(context, mirror), **given)
        report = nodes_step(options, {key.env_var_name: key.get_value() or "" for key in API_KEYS})
    require_ok(report)
    _, keypapers = layout.node_files(folder)[0]
    return dg.MaterializeResult(
        metadata={
            "dagster/uri": str(folder / layout.NODES),
            "dagster/row_count": report.provenance.nodes,
            **report_metadata(report),
            "Keypapers preview": preview(keypapers, ("id", "citation", "title")),
        }
    )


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

    folder = folder_of_run(context, mirror)
    with library_call(context.log):
        report = finish_snowball(folder, review=config.review, duckdb_config=_duckdb(context, mirror))
    require_ok(report)
    metadata = {"dagster/uri": str(folder / layout.EDGES), **report_metadata(report)}
    if files := layout.edge_files(folder):
        metadata["Preview"] = preview(files[0][1], ("from", "to"))
    if config.review:
        metadata["Report"] = dg.MetadataValue.path(folder / "report.html")
    return dg.MaterializeResult(metadata=metadata)
