"""Launches runs on this machine, quickly, and knows when a worker is gone."""

import multiprocessing
import os
import signal
import sys
from contextlib import suppress

import dagster as dg
import psutil
from dagster._core.instance.ref import InstanceRef
from dagster._core.launcher import CheckRunHealthResult, LaunchRunContext, WorkerStatus
from dagster._core.storage.tags import GRPC_INFO_TAG
from dagster._serdes import deserialize_value, serialize_value
from dagster._utils.interrupts import capture_interrupts

from snapshot_assets.mirror.worker import TUNING

CLOCK_SLACK_SECONDS = 5
PRELOAD = "snapshot_assets.defs.preload"


class LocalRunLauncher(dg.DefaultRunLauncher):
    """Forks each run from a process that has the libraries loaded, which saves seconds of every run.

    Windows, and code in another Python environment, get a fresh interpreter from Dagster's own launcher.
    That one has no health check, so a run that died with the machine would block the queue for ever.
    """

    def launch_run(self, context: LaunchRunContext) -> None:
        origin = context.job_code_origin
        if sys.platform == "win32" or origin is None or origin.executable_path != sys.executable:
            super().launch_run(context)
            return
        forks = multiprocessing.get_context("forkserver")
        forks.set_forkserver_preload([PRELOAD])
        os.environ.update(TUNING)  # for the fork server, which the first run starts
        arguments = (serialize_value(self._instance.get_ref()), context.dagster_run.run_id)
        forks.Process(target=_execute, args=arguments).start()

    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        if run is None or run.is_finished or GRPC_INFO_TAG in run.tags:
            return bool(super().terminate(run_id))  # type: ignore[no-untyped-call]
        self._instance.report_run_canceling(run)
        if worker := self._worker(run):
            with suppress(psutil.NoSuchProcess):
                worker.send_signal(signal.SIGINT)
        else:
            self._instance.report_run_canceled(run)
        return True

    @property
    def supports_check_run_worker_health(self) -> bool:
        return True

    def check_run_worker_health(self, run: dg.DagsterRun) -> CheckRunHealthResult:
        if self._worker(run):
            return CheckRunHealthResult(WorkerStatus.RUNNING)
        return CheckRunHealthResult(WorkerStatus.NOT_FOUND, "The run's process is gone.")

    def _worker(self, run: dg.DagsterRun) -> psutil.Process | None:
        for event in self._instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ENGINE_EVENT):
            if pid := event.get_dagster_event().engine_event_data.metadata.get("pid"):
                with suppress(psutil.Error):
                    process = psutil.Process(int(str(pid.value)))
                    # A process that began after the run reported this number merely inherited it.
                    same = process.create_time() < event.timestamp + CLOCK_SLACK_SECONDS
                    if same and process.status() != psutil.STATUS_ZOMBIE:
                        return process
        return None


def _execute(instance_ref: str, run_id: str) -> None:
    from dagster._cli.api import _execute_run_command_body

    with (
        capture_interrupts(),
        dg.DagsterInstance.from_ref(deserialize_value(instance_ref, InstanceRef)) as instance,
    ):
        _execute_run_command_body(run_id, instance, lambda _: None, set_exit_code_on_failure=False)
