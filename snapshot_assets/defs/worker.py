"""A Celery worker for the root in SNAPSHOT_ASSETS_ROOT: `celery -A snapshot_assets.defs.worker worker`.

It takes the broker, the database and all settings from what `ui` has left in that root.
"""

import os
import sys
from importlib import import_module

import dagster as dg
from celery.signals import task_prerun, worker_init  # type: ignore[import-untyped]
from dagster_celery.tasks import create_execute_job_task

from snapshot_assets.defs.cluster import ClusterRunLauncher
from snapshot_assets.defs.home import dagster_home, home_of, load_settings
from snapshot_assets.defs.instance.launcher import PRELOAD
from snapshot_assets.defs.resources import Mirror
from snapshot_assets.mirror.worker import TUNING


def _prepare(**_: object) -> None:
    """Make the process that runs are forked from like that of local runs."""
    if not TUNING.items() <= os.environ.items():  # they are read only as a process starts
        os.execve(sys.executable, sys.orig_argv, os.environ | TUNING)
    load_settings(_home)
    import_module(PRELOAD)


_root = Mirror.from_environment().paths()
_home = home_of(_root)
_launcher = None
if (_home / "dagster.yaml").exists():
    os.environ["DAGSTER_HOME"] = dagster_home(_root)
    _launcher = dg.DagsterInstance.get().run_launcher
if not isinstance(_launcher, ClusterRunLauncher):
    raise SystemExit(
        f"{_home} is not set up for a cluster. Check SNAPSHOT_ASSETS_ROOT, and start "
        "`snapshot-assets ui --instance-config …` on that root first."
    )

app = _launcher.celery
# A fresh process for each run gives its memory back. A run fetched in advance would be lost with the worker.
app.conf.update(worker_max_tasks_per_child=1, worker_disable_prefetch=True)
create_execute_job_task(app)
task_prerun.connect(lambda **_: load_settings(_home), weak=False)
worker_init.connect(_prepare, weak=False)
