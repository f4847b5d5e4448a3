"""Launches runs on this machine, quickly, and knows when a worker is gone."""

import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from typing import Any

import dagster as dg
import psutil

# The arguments and answers of a launcher's methods.
from dagster._core.launcher import CheckRunHealthResult, LaunchRunContext, WorkerStatus

from snapshot_assets.defs import runs, tags
from snapshot_assets.defs.instance.sqlite import close_databases
from snapshot_assets.mirror.worker import TUNING

CLOCK_SLACK_SECONDS = 5
PRELOAD = "snapshot_assets.defs.instance.preload"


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
        arguments = (dg.serialize_value(self._instance.get_ref()), context.dagster_run.run_id)
        forks.Process(target=_execute, args=arguments).start()

    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        if run is None or run.is_finished or tags.CODE_SERVER in run.tags:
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

    def end_dead_runs(self) -> None:
        """End the runs whose process has gone, without waiting for the daemon to find them."""
        for run in runs.active(self._instance):
            if self._worker(run):
                continue
            if run.status == dg.DagsterRunStatus.CANCELING:
                self._instance.report_run_canceled(run)
            else:
                self._instance.report_run_failed(run, "The run's process did not outlive the last `ui`.")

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
    # `dagster api execute_run` in this process. The public `execute_job` cannot take up a queued run.
    from dagster._cli.api import _execute_run_command_body, capture_interrupts  # type: ignore[attr-defined]

    reference: Any = dg.deserialize_value(instance_ref)
    with capture_interrupts(), dg.DagsterInstance.from_ref(reference) as instance:
        _execute_run_command_body(run_id, instance, lambda _: None, set_exit_code_on_failure=False)
    close_databases()  # a forked process ends without running `atexit`
