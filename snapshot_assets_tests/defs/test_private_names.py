"""What defs/instance relies on in Dagster. Each test is named after the module to mend when it fails."""

import ast
import inspect
import re
from pathlib import Path
from types import SimpleNamespace

import dagster as dg

import snapshot_assets
from snapshot_assets.defs import recovery, runs, tags
from snapshot_assets.defs.instance import dev, sqlite
from snapshot_assets.defs.partitions import file_partitions
from snapshot_assets_tests.defs.support import REPOSITORY, add_backfill, parquet_of

PACKAGE = Path(snapshot_assets.__file__).parent


def private_imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names]
            if any(re.match(r"dagster_webserver|dagster.*\._", name) for name in names):
                yield node


def test_private_names_are_only_in_the_instance_folder_and_each_has_its_reason():
    found = [(path, node) for path in PACKAGE.rglob("*.py") for node in private_imports(path)]
    assert found
    for path, node in found:
        assert path.parent == PACKAGE / "defs" / "instance", path
        paragraph = "\n".join(path.read_text("utf-8").splitlines()[: node.lineno]).rpartition("\n\n")[2]
        assert "# " in paragraph, f"{path}:{node.lineno} gives no reason"


def parameters(function):
    return list(inspect.signature(function).parameters)


def test_tags_and_statuses():
    from dagster._core.events import RunFailureReason
    from dagster._core.storage import dagster_run
    from dagster._core.storage import tags as theirs

    assert tags.ONE_KEY == theirs.PARTITION_NAME_TAG
    assert tags.FIRST_KEY == theirs.ASSET_PARTITION_RANGE_START_TAG
    assert tags.LAST_KEY == theirs.ASSET_PARTITION_RANGE_END_TAG
    assert tags.BACKFILL == theirs.BACKFILL_ID_TAG
    assert tags.PRIORITY == theirs.PRIORITY_TAG
    assert tags.FAILURE_REASON == theirs.RUN_FAILURE_REASON_TAG
    assert tags.CODE_SERVER == theirs.GRPC_INFO_TAG
    assert set(recovery.OWN_FAULT) <= {reason.value for reason in RunFailureReason}
    assert set(runs._ACTIVE) == set(dagster_run.ACTIVE_RUN_STATUSES)


def test_launcher():
    from dagster._cli.api import _execute_run_command_body, capture_interrupts

    assert parameters(_execute_run_command_body)[:4] == [
        "run_id",
        "instance",
        "write_stream_fn",
        "set_exit_code_on_failure",
    ]
    assert parameters(capture_interrupts) == []


def test_coordinator():
    from dagster._daemon.run_coordinator.queued_run_coordinator_daemon import QueuedRunCoordinatorDaemon

    assert "tag_concurrency_limits" in dg.QueuedRunCoordinator().get_run_queue_config()._fields
    assert "get_concurrency_config()" in inspect.getsource(QueuedRunCoordinatorDaemon.run_iteration)


def test_sqlite(graph_on, tmp_path):
    from dagster._core.storage import sql

    for module in sqlite.STORAGES:
        assert "= create_engine(" in inspect.getsource(module)
    assert (
        inspect.getsource(sql).count("ScriptDirectory.")
        == inspect.getsource(sql).count("ScriptDirectory.from_config(")
        > 0
    )
    instance = graph_on(tmp_path).instance
    assert type(instance.event_log_storage).__module__.startswith("dagster.")


def test_dev_and_daemon():
    from dagster._daemon import backfill, controller, sensor

    started = inspect.getsource(dev.dev.dev_command_impl)
    assert started.count("open_ipc_subprocess(") == 2
    assert all(f'"{module}"' in started for module in dev.OURS)
    assert controller.DEFAULT_DAEMON_INTERVAL_SECONDS == 30
    loop = inspect.getsource(backfill.execute_backfill_iteration_loop)
    assert "from dagster._daemon.controller import DEFAULT_DAEMON_INTERVAL_SECONDS" in loop
    assert "MIN_INTERVAL_LOOP_TIME" in inspect.getsource(sensor.execute_sensor_iteration_loop)
    assert "is_under_min_interval(sensor_state, " in inspect.getsource(sensor.execute_sensor_iteration)
    assert "last_tick_start_timestamp=now" in inspect.getsource(sensor.mark_sensor_state_for_tick)


def test_webserver():
    from dagster_graphql.schema import create_schema
    from dagster_webserver import app

    assert "DagsterWebserver(" in inspect.getsource(app.create_app_from_workspace_process_context)
    schema = create_schema().graphql_schema
    launch = schema.mutation_type.fields["launchPartitionBackfill"].args["backfillParams"]
    preview = schema.query_type.fields["assetBackfillPreview"].args["params"]
    assert {"allPartitions", "assetSelection"} <= launch.type.of_type.fields.keys()
    assert {"partitionNames", "assetSelection"} == preview.type.of_type.fields.keys()


def test_history_counts_one_damaged_file_of_a_jobs_backfill_as_one(small_root, graph_on):
    from dagster._core.remote_origin import (
        RemotePartitionSetOrigin,
    )
    from dagster_graphql.schema.backfill import GraphenePartitionBackfill

    graph = graph_on(small_root)
    graph.build()
    keys = graph.keys()
    marks = add_backfill(
        graph,
        partition_set_origin=RemotePartitionSetOrigin(
            repository_origin=REPOSITORY, partition_set_name="verify_files"
        ),
        partition_names=keys,
    )
    parquet_of(small_root, keys[1]).write_bytes(b"PAR1")
    assert not graph.run("verify_files", keys, tags=marks).success

    page = GraphenePartitionBackfill(graph.instance.get_backfill(marks[tags.BACKFILL]))
    partitions = SimpleNamespace(get_partitions_definition=lambda: file_partitions)
    shown = page._get_partition_run_data_for_ranged_job_backfill(graph.instance, partitions)
    assert sorted((keys.index(one.partition), one.status.value) for one in shown) == [
        (0, "SUCCESS"),
        (1, "FAILURE"),
        (2, "SUCCESS"),
    ]
