from dataclasses import dataclass
from pathlib import Path

import dagster as dg
import pytest

from snapshot_assets.core.paths import Root
from snapshot_assets.defs.graph import build_definitions
from snapshot_assets.defs.home import open_instance
from snapshot_assets.defs.partitions import FILE_CHECK, FILES, SEARCHES, file_partitions, keys_of, range_tags
from snapshot_assets.defs.resources import Mirror, Performance, Source
from snapshot_assets_tests.support import part, work, write_dataset


@dataclass
class Graph:
    """The definitions on one root, run in this process."""

    root: Path
    instance: dg.DagsterInstance
    mirror: Mirror
    definitions: dg.Definitions

    def run(self, job, keys=(), selection=None, tags=None, **ops):
        config = {
            "ops": {name: {"config": values} for name, values in ops.items()},
            "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
        }
        return self.definitions.resolve_job_def(job).execute_in_process(
            config,
            instance=self.instance,
            tags=(range_tags(keys) if keys else {}) | (tags or {}),
            asset_selection=selection,
            raise_on_error=False,
        )

    def build(self):
        assert self.run("begin_release").success
        assert self.run("process_files", self.keys()).success
        assert self.run("build_indexes").success

    def search(self, name, **config):
        self.instance.add_dynamic_partitions(SEARCHES, [name])
        return self.run("snowball", [name], snowball_nodes=config)

    def keys(self):
        return list(self.instance.get_dynamic_partitions(FILES))

    def key(self, path):
        return next(key for key in self.keys() if path in key)

    def statuses(self, asset):
        found = self.instance.get_status_by_partition(asset, self.keys(), file_partitions) or {}
        return {key: found.get(key) and found[key].value for key in self.keys()}

    def checks(self):
        """The check of each partition, as far as the UI would show it."""
        infos = self.instance.event_log_storage.get_asset_check_partition_info([FILE_CHECK])
        return {info.partition_key: info.latest_execution_status.value for info in infos if info.is_current}

    def shown(self, asset, partition=None):
        """The metadata of the latest materialization."""
        wanted = dg.AssetRecordsFilter(asset, asset_partitions=partition and [partition])
        [record] = self.instance.fetch_materializations(wanted, limit=1).records
        return {label: entry.value for label, entry in record.asset_materialization.metadata.items()}

    def finding(self, check):
        record = self.instance.event_log_storage.get_latest_asset_check_execution_by_key([check])[check]
        return record.evaluation

    def settle(self, sensor, cursor=None):
        """Tick a sensor and run what it requests until it skips. Returns the runs and every tick."""
        ran, ticks = [], []
        while True:
            ticks.append(self.tick(sensor, ticks[-1].cursor if ticks else cursor))
            if not ticks[-1].run_requests:
                return ran, ticks
            for request in ticks[-1].run_requests:
                keys, job = keys_of(request, self.keys()), request.job_name or "verify_files"
                self.run(
                    job,
                    keys,
                    **{name: op["config"] for name, op in request.run_config.get("ops", {}).items()},
                )
                ran.append((job, [key.partition("@")[0].partition("/")[2] for key in keys]))

    def tick(self, sensor, cursor=None):
        sensor = self.definitions.resolve_sensor_def(sensor)
        resources = {key: self.definitions.resources[key] for key in sensor.required_resource_keys}
        with dg.build_sensor_context(
            self.instance, cursor=cursor, definitions=self.definitions, resources=resources
        ) as context:
            return sensor.evaluate_tick(context)


@pytest.fixture
def graph_on():
    instances = []

    def make(root, source=None, performance=None, **settings):
        instances.append(open_instance(Root.at(root)))
        mirror = Mirror(root=str(root), **settings)
        definitions = build_definitions(mirror, source or Source(), performance or Performance())
        return Graph(Path(root), instances[-1], mirror, definitions)

    yield make
    for instance in instances:
        instance.dispose()


@pytest.fixture
def small_root(tmp_path):
    """Three files of works. Each work cites the one before it."""
    numbers = {1: range(1, 5), 2: range(5, 8), 3: range(8, 10)}
    files = {part(day): [work(n, [n - 1] if n > 1 else []) for n in numbers[day]] for day in numbers}
    write_dataset(tmp_path / "root", files)
    return tmp_path / "root"
