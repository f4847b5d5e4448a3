"""The ID, DOI and citation indexes."""

from datetime import timedelta
from typing import Any

import dagster as dg
from pydantic import Field

from snapshot_assets.defs import events, runs
from snapshot_assets.defs.metadata import library_call, lines, plain, report_metadata, require_ok
from snapshot_assets.defs.partitions import GROUP, INDEX_CHECK, INDEXES, VERIFIED
from snapshot_assets.defs.resources import Mirror, Performance, Source, adopt_settings, goal_of
from snapshot_assets.mirror.finish import finish_update
from snapshot_assets.mirror.guard import guard


class IndexConfig(dg.Config):
    datasets: list[str] = Field(default=[], description="Empty for all datasets of the mirror.")
    allow_partial: bool = Field(
        default=False, description="Index the verified files although others lack. Every result then says so."
    )
    rebuild: bool = Field(default=False, description="Read every file again.")


@dg.asset(
    key=INDEXES,
    deps=[VERIFIED],
    group_name=GROUP,
    kinds={"numpy"},
    description="The published release: verified files, with their records by ID, DOI and PMID, and "
    "citations in both directions.",
    # OpenAlex publishes every quarter.
    freshness_policy=dg.FreshnessPolicy.time_window(timedelta(days=120), warn_window=timedelta(days=100)),
)
def indexes(
    context: dg.AssetExecutionContext,
    config: IndexConfig,
    mirror: Mirror,
    source: Source,
    performance: Performance,
) -> dg.MaterializeResult[None]:
    from snapshot_assets.index.build import build_indexes

    root, datasets = mirror.paths(), config.datasets or mirror.datasets
    with library_call(context.log):
        adopt_settings(mirror, performance)
        goal, states = goal_of(mirror, source, datasets=datasets), mirror.survey(datasets)
        guard(goal, states)
        update = finish_update(goal, states)
        if update.moved:
            require_ok(update)
        report = build_indexes(
            root,
            datasets,
            allow_partial=config.allow_partial,
            rebuild=config.rebuild,
            max_memory_mb=runs.memory_mb(context.run),
        )
        require_ok(report)
        current = events.index_metadata(mirror.survey())
    return dg.MaterializeResult(metadata=report_metadata(report) | current)


@dg.asset_check(
    asset=indexes,
    name=INDEX_CHECK.name,
    blocking=True,
    description="The indexes are whole, fresh, and lead to the records that they name.",
)
def indexes_match_parquet(context: dg.AssetCheckExecutionContext, mirror: Mirror) -> dg.AssetCheckResult:
    from snapshot_assets.index.verify import verify_index

    # After a build, only what it covered: another dataset may still be on its way.
    config: Any = context.run.run_config
    built = config.get("ops", {}).get(INDEXES.to_python_identifier(), {}).get("config", {})
    with library_call(context.log):
        report = verify_index(mirror.paths(), built.get("datasets") or mirror.datasets)
    return dg.AssetCheckResult(
        passed=report.ok, description=plain(lines(report.problems)) or None, metadata=report_metadata(report)
    )
