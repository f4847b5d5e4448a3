"""From a snowball, or any folder of CSV files, to input that is new to OpenCitations Meta.

No config field takes the SPARQL endpoint or the Redis password, because Dagster stores run config.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from snapshot_assets.core.errors import InputError
from snapshot_assets.defs import tags
from snapshot_assets.defs.events import ROWS
from snapshot_assets.defs.metadata import library_call, report_metadata
from snapshot_assets.defs.partitions import EDGES, PREPROCESSED_FOLDER, search_partitions
from snapshot_assets.defs.resources import PREFIX, Environment, Mirror
from snapshot_assets.defs.snowballs import folder_of_run

GROUP = "opencitations"
CHECK = "rows_add_up"
META_CSV = dg.AssetKey("meta_csv")
PREPROCESSED = dg.AssetKey("meta_preprocessed")

SPARQL_ENDPOINT = dg.EnvVar(f"{PREFIX}SPARQL_ENDPOINT")
REDIS_PASSWORD = dg.EnvVar(f"{PREFIX}REDIS_PASSWORD")
NO_INPUT = "Give `input_dir`, a folder of Meta CSV files, in the run config of meta_preprocessed_folder."
NO_BACKEND = (
    f"No backend is set. Set {PREFIX}REDIS_PORT or {PREFIX}SPARQL_ENDPOINT in the environment, "
    "or `redis_port` or `no_lookup` in the run config."
)


class _Redis(Environment):
    redis_host: str | None = None
    redis_port: int | None = None
    redis_db: int | None = None


class PreprocessConfig(dg.Config):
    """The options of `snapshot-assets preprocess`. Relative paths start at the root."""

    input_dir: str | None = Field(default=None, description="Any folder of Meta CSV files.")
    output: str | None = Field(default=None, description="A folder, or a file that ends in .csv.")
    overwrite: bool = Field(default=False, description="Needed only with `input_dir` or `output`.")
    redis_host: str | None = Field(default=None, description=f"Default: {PREFIX}REDIS_HOST, or localhost.")
    redis_port: int | None = Field(
        default=None, description=f"Default: the endpoint in {PREFIX}SPARQL_ENDPOINT, or {PREFIX}REDIS_PORT."
    )
    redis_db: int | None = Field(default=None, description=f"Default: {PREFIX}REDIS_DB, or 10.")
    no_lookup: bool = Field(default=False, description="Only remove duplicates and split.")
    rows_per_file: int | None = Field(default=None, description="Default: 3000.")
    single_file: bool = False
    subfolders: bool = False
    workers: int | None = Field(default=None, description="Look-ups at once. Default: 4.")
    timeout: float | None = Field(default=None, description="Seconds to wait for an answer. Default: 30.")

    def options(self) -> dict[str, Any]:
        """Keywords for `preprocess`. The environment supplies a backend only where this config names none."""
        given = self.model_dump(exclude={"input_dir", "output", "overwrite"}, exclude_none=True)
        if self.no_lookup:
            return given
        found = {"redis_password": REDIS_PASSWORD.get_value(), **_Redis.values()}
        if self.redis_port is None:
            found["sparql_endpoint"] = SPARQL_ENDPOINT.get_value()
        return found | given


def _check(asset: dg.AssetKey, partitions: dg.DynamicPartitionsDefinition | None = None) -> dg.AssetCheckSpec:
    return dg.AssetCheckSpec(
        CHECK,
        asset=asset,
        partitions_def=partitions,
        blocking=True,
        description="The rows read equal those in the output files plus those in dropped.tsv.",
    )


@dg.asset(
    key=META_CSV,
    deps=[EDGES],
    partitions_def=search_partitions,
    group_name=GROUP,
    kinds={"csv"},
    description="A search as OpenCitations Meta CSV: one row for each work, and one for each citation.",
)
def meta_csv(context: dg.AssetExecutionContext, mirror: Mirror) -> dg.MaterializeResult[None]:
    from snapshot_assets.opencitations.export import export_meta

    with library_call(context.log):
        folder = folder_of_run(context, mirror)
        report = export_meta(folder, folder / "meta", overwrite=True)
    return dg.MaterializeResult(
        metadata={
            "dagster/uri": str(folder / "meta"),
            ROWS: report.works,
            **report_metadata(report),
        }
    )


@dg.asset(
    key=PREPROCESSED,
    deps=[META_CSV],
    partitions_def=search_partitions,
    check_specs=[_check(PREPROCESSED, search_partitions)],
    group_name=GROUP,
    kinds={"polars"},
    description="One row for each work of a search that is new to OpenCitations Meta.",
)
def meta_preprocessed(
    context: dg.AssetExecutionContext, config: PreprocessConfig, mirror: Mirror
) -> Iterator[dg.MaterializeResult[None]]:
    if config.input_dir:
        yield _preprocess_folder(context, config, mirror, config.input_dir)
    else:
        with library_call(context.log):
            folder = folder_of_run(context, mirror)
        yield _preprocess(context, config, mirror, folder / "meta", folder / "meta-preprocessed")


@dg.asset(
    key=PREPROCESSED_FOLDER,
    check_specs=[_check(PREPROCESSED_FOLDER)],
    group_name=GROUP,
    kinds={"polars"},
    description="The rows of any folder of CSV files that are new to OpenCitations Meta. "
    "Give `input_dir` as run config.",
)
def meta_preprocessed_folder(
    context: dg.AssetExecutionContext, config: PreprocessConfig, mirror: Mirror
) -> Iterator[dg.MaterializeResult[None]]:
    if config.input_dir:
        yield _preprocess_folder(context, config, mirror, config.input_dir)
    elif tags.BACKFILL in context.run.tags:
        yield _nothing_done(context, NO_INPUT)
    else:
        raise dg.Failure(NO_INPUT)


def _preprocess_folder(
    context: dg.AssetExecutionContext, config: PreprocessConfig, mirror: Mirror, input_dir: str
) -> dg.MaterializeResult[None]:
    root = mirror.paths().path
    source = (root / Path(input_dir).expanduser()).resolve()
    return _preprocess(context, config, mirror, source, root / "meta-preprocessed" / source.stem)


def _preprocess(
    context: dg.AssetExecutionContext, config: PreprocessConfig, mirror: Mirror, source: Path, output: Path
) -> dg.MaterializeResult[None]:
    from snapshot_assets.opencitations.preprocess import preprocess
    from snapshot_assets.opencitations.recount import recount

    chosen = bool(config.input_dir or config.output)
    with library_call(context.log):
        options = config.options()
        if not (config.no_lookup or options.get("sparql_endpoint") or "redis_port" in options):
            if chosen:
                raise InputError(NO_BACKEND)
            return _nothing_done(context, NO_BACKEND)
        if config.output:
            output = mirror.paths().path / Path(config.output).expanduser()
        report = preprocess(source, output, overwrite=config.overwrite or not chosen, **options)
        counted = recount(report)
    rows = {
        "Rows in": counted.rows_in,
        "Rows written": counted.rows_written,
        "Rows dropped": counted.rows_dropped,
    }
    return dg.MaterializeResult(
        metadata={
            "dagster/uri": str(report.output),
            ROWS if context.has_partition_key else "dagster/row_count": report.written_rows,
            "Backend": report.backend or "None: nothing was looked up",
            "Dropped rows": dg.MetadataValue.path(report.dropped_file),
            **report_metadata(report),
        },
        check_results=[dg.AssetCheckResult(check_name=CHECK, passed=counted.adds_up, metadata=rows)],
    )


def _nothing_done(context: dg.AssetExecutionContext, remedy: str) -> dg.MaterializeResult[None]:
    """Most mirrors never feed Meta, and "Materialize all" must end well for them."""
    outcome = f"Nothing was preprocessed. {remedy}"
    context.log.warning(outcome)
    return dg.MaterializeResult(
        metadata={"Outcome": outcome},
        check_results=[dg.AssetCheckResult(check_name=CHECK, passed=True, description="No rows were read.")],
    )


definitions = dg.Definitions(
    assets=[meta_csv, meta_preprocessed, meta_preprocessed_folder],
    jobs=[
        dg.define_asset_job(
            "snowball_to_meta", [META_CSV, PREPROCESSED], description="Prepare a finished search for Meta."
        ),
        dg.define_asset_job(
            "preprocess",
            [PREPROCESSED_FOLDER],
            description="Prepare any folder of CSV files for Meta.",
            config={"ops": {PREPROCESSED_FOLDER.to_python_identifier(): {"config": {"input_dir": ""}}}},
        ),
    ],
)
