"""The run queue, which starts only the runs that the performance profile admits."""

import sys
import time
from collections import Counter
from functools import cached_property
from typing import Any

import dagster as dg

from snapshot_assets.core.errors import InputError
from snapshot_assets.defs import runs, tags
from snapshot_assets.defs.partitions import FILES
from snapshot_assets.defs.resources import Performance
from snapshot_assets.mirror.admission import Waiting, admit
from snapshot_assets.mirror.batches import size_of
from snapshot_assets.mirror.profiles import Claim, Profile

AHEAD_OF_FILES = 10**15


def active_profile(instance: dg.DagsterInstance, performance: Performance) -> Profile:
    if performance.profile == "auto" and getattr(instance.run_launcher, "spans_machines", False):
        raise InputError(
            "The profile `auto` measures one machine, and runs go to a cluster. Choose a profile that states "
            "the workers of each stratum for the whole cluster, with --profile or SNAPSHOT_ASSETS_PROFILE."
        )
    return performance.load()


class StratifiedRunCoordinator(dg.QueuedRunCoordinator[dg.DagsterInstance]):
    """Tags each run with its stratum and memory, and sets the queue's limits from what is running."""

    @cached_property
    def profile(self) -> Profile:
        return active_profile(self._instance, Performance.from_environment())

    def submit_run(self, context: dg.SubmitRunContext) -> dg.DagsterRun:
        self.tag(context.dagster_run)
        return super().submit_run(context)

    def tag(self, run: dg.DagsterRun) -> None:
        priority = AHEAD_OF_FILES
        if keys := runs.files_of(run, self._instance.get_dynamic_partitions(FILES)):
            priority = max(map(size_of, keys))
            claim = self.profile.claim_for(priority)
        elif runs.works_on_indexes(run):
            from snapshot_assets.index.budget import default_memory_mb

            claim = Claim(runs.INDEXING, min(default_memory_mb(), self.profile.budget_mb))
        else:
            claim = Claim(runs.OTHER, min(runs.OTHER_MEMORY_MB, self.profile.budget_mb))
        added = {
            tags.STRATUM: claim.stratum,
            tags.MEMORY: str(claim.memory_mb),
            tags.PRIORITY: run.tags.get(tags.PRIORITY, str(priority)),
        }
        self._instance.add_run_tags(run.run_id, added)

    def get_run_queue_config(self) -> Any:
        """Limits that let exactly the admitted runs start. The daemon asks on every pass.

        Fixed limits for each stratum would add up beyond the memory budget. Other processes ask too, so this
        changes nothing.
        """
        running = [_claim(run) for run in runs.active(self._instance)]
        queued = dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED])
        queue = [_waiting(record) for record in self._instance.get_run_records(queued, ascending=True)]
        allowed = Counter(claim.stratum for claim in [*running, *admit(self.profile, running, queue)])
        workers = dict.fromkeys((runs.INDEXING, runs.OTHER), self.profile.max_workers)
        workers |= {stratum.name: stratum.workers for stratum in self.profile.strata}
        # An idle stratum is shut for this pass, or a run that arrives in the middle of it would slip through.
        # People are shown what it is allowed.
        limits = workers if _is_the_web_server() else {name: allowed[name] for name in workers}
        limits |= {run.claim.stratum: allowed[run.claim.stratum] for run in queue}
        ours = [{"key": tags.STRATUM, "value": name, "limit": limit} for name, limit in limits.items()]
        config = super().get_run_queue_config()  # not public, and the only limits that can change
        return config._replace(tag_concurrency_limits=[*config.tag_concurrency_limits, *ours])


def _is_the_web_server() -> bool:
    return "dagster_webserver.webserver" in sys.modules


def _claim(run: dg.DagsterRun) -> Claim:
    return Claim(run.tags.get(tags.STRATUM, runs.OTHER), runs.memory_mb(run) or runs.OTHER_MEMORY_MB)


def _waiting(record: dg.RunRecord) -> Waiting:
    run = record.dagster_run
    priority = run.tags.get(tags.PRIORITY, "")
    number = int(priority) if priority.removeprefix("-").isdecimal() else 0
    return Waiting(_claim(run), number, time.time() - record.create_timestamp.timestamp())
