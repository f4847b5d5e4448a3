"""Launches runs on Celery workers, on any machine that mounts the root. Needs the extra `cluster`."""

import time
from functools import cached_property

import dagster as dg

# The answers of a launcher's health check.
from dagster._core.launcher import CheckRunHealthResult, WorkerStatus
from dagster_celery.launcher import CeleryRunLauncher
from dagster_celery.tags import DAGSTER_CELERY_TASK_ID_TAG

REPLY_SECONDS = 2
SILENCE_SECONDS = 15


class ClusterRunLauncher(CeleryRunLauncher):
    """Celery keeps a task "started" for ever once its whole worker is lost, so this asks the worker."""

    spans_machines = True

    @cached_property
    def _silent_since(self) -> dict[str, float]:
        return {}

    def terminate(self, run_id: str) -> bool:
        """Unless it is marked first, the run counts as killed and is retried."""
        run = self._instance.get_run_by_id(run_id)
        if run is None or run.is_finished:
            return False
        self._instance.report_run_canceling(run)
        return super().terminate(run_id)

    def check_run_worker_health(self, run: dg.DagsterRun) -> CheckRunHealthResult:
        health = super().check_run_worker_health(run)
        if health.status == WorkerStatus.FAILED:
            return health
        task = run.tags[DAGSTER_CELERY_TASK_ID_TAG]
        if self._held_by_a_worker(task):
            self._silent_since.pop(task, None)
        elif time.monotonic() - self._silent_since.setdefault(task, time.monotonic()) > SILENCE_SECONDS:
            del self._silent_since[task]
            return CheckRunHealthResult(WorkerStatus.NOT_FOUND, "No Celery worker holds the run.")
        return CheckRunHealthResult(WorkerStatus.RUNNING)

    def _held_by_a_worker(self, task: str) -> bool:
        started = self.celery.AsyncResult(task).info
        workers = [started["hostname"]] if isinstance(started, dict) and "hostname" in started else None
        replies = self.celery.control.inspect(workers, timeout=REPLY_SECONDS).query_task(task) or {}
        return any(task in held for held in replies.values())
