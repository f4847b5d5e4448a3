"""Everything that Dagster loads."""

import dagster as dg

from snapshot_assets.defs import jobs, opencitations
from snapshot_assets.defs.disk import disk_sensor
from snapshot_assets.defs.files import files, release
from snapshot_assets.defs.indexes import indexes, indexes_match_parquet
from snapshot_assets.defs.recovery import recovery_sensor
from snapshot_assets.defs.resources import CorpusDuckDB, Mirror, Performance, Source
from snapshot_assets.defs.snowballs import snowball_edges, snowball_nodes
from snapshot_assets.defs.status import mirror_status, status_sensor
from snapshot_assets.defs.watch import release_sensor


def build_definitions(
    mirror: Mirror | None = None, source: Source | None = None, performance: Performance | None = None
) -> dg.Definitions:
    """A resource that is not given is read from the environment."""
    mirror = mirror or Mirror.from_environment(deferred=True)
    source = source or Source.from_environment(deferred=True)
    ours = dg.Definitions(
        assets=[release, files, indexes, mirror_status, snowball_nodes, snowball_edges],
        asset_checks=[indexes_match_parquet],
        jobs=[
            jobs.begin_release,
            jobs.process_files,
            jobs.verify_files,
            jobs.repair_failed,
            jobs.build_indexes,
            jobs.verify_indexes,
            jobs.snowball,
        ],
        sensors=[release_sensor(source.watch), recovery_sensor, disk_sensor, status_sensor],
        schedules=[jobs.weekly_verification],
        resources={
            "mirror": mirror,
            "source": source,
            "performance": performance or Performance.from_environment(deferred=True),
            "duckdb": CorpusDuckDB(mirror=mirror),
        },
        # A run is one worker to the coordinator, and a process for each step would double its start-up.
        executor=dg.in_process_executor,
    )
    return dg.Definitions.merge(ours, opencitations.definitions)
