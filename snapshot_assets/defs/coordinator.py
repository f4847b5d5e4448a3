"""The run queue, held to the same admission rule as the command line's worker pool."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple

import dagster as dg
from dagster._core.run_coordinator.queued_run_coordinator import QueuedRunCoordinator, RunQueueConfig

from snapshot_assets.core.errors import InputError
from snapshot_assets.defs import runs
from snapshot_assets.defs.partitions import FILES, keys_of, size_of
from snapshot_assets.defs.resources import Performance
from snapshot_assets.mirror.profiles import Claim, Profile

AHEAD_OF_FILES = 10**15
PATIENCE_SECONDS = 600


class Waiting(NamedTuple):
    claim: Claim
    priority: int
    seconds: float


def admit(profile: Profile, running: Sequence[Claim], queue: Sequence[Waiting]) -> list[Claim]:
    """The claims to start now, from a queue in order of arrival.

    The highest priority goes first, but a stratum that has long had no worker goes before it. A run that
    waits for memory or a core holds back all behind it, or smaller ones would take each gap for ever.
    """
    busy = {claim.stratum for claim in running}
    ranked = sorted(queue, key=lambda run: -run.priority)
    starved = {r.claim for r in queue if r.seconds > PATIENCE_SECONDS and r.claim.stratum not in busy}
    heads: dict[Claim, int] = {}
    for place, run in enumerate(ranked):
        heads.setdefault(run.claim, place)
    first = [place for claim, place in heads.items() if claim in starved]
    # The stratum that the priorities would serve last is the one that starves.
    places = [*reversed(first), *(place for place in range(len(ranked)) if place not in first)]

    workers = {stratum.name: stratum.workers for stratum in profile.strata}
    taken = list(running)
    for claim in (ranked[place].claim for place in places):
        is_full = sum(other.stratum == claim.stratum for other in taken) >= workers.get(claim.stratum, inf)
        if profile.admits(taken, claim):
            taken.append(claim)
        elif not is_full:
            break
    return taken[len(running) :]


def active_profile(instance: dg.DagsterInstance, performance: Performance) -> Profile:
    if performance.profile == "auto" and getattr(instance.run_launcher, "spans_machines", False):
        raise InputError(
            "The profile `auto` measures one machine, and runs go to a cluster. Choose a profile that states "
            "the workers of each stratum for the whole cluster, with --profile or SNAPSHOT_ASSETS_PROFILE."
        )
    return performance.load()


class StratifiedRunCoordinator(QueuedRunCoordinator[dg.DagsterInstance]):
    """Tags each run with its stratum and memory, and starts only those that the profile admits."""

    @cached_property
    def profile(self) -> Profile:
        return active_profile(self._instance, Performance.from_environment())

    def submit_run(self, context: dg.SubmitRunContext) -> dg.DagsterRun:
        self.tag(context.dagster_run)
        return super().submit_run(context)

    def tag(self, run: dg.DagsterRun) -> None:
        priority = AHEAD_OF_FILES
        if keys := keys_of(run, self._instance.get_dynamic_partitions(FILES)):
            priority = max(map(size_of, keys))
            claim = self.profile.claim_for(priority)
        elif runs.works_on_indexes(run):
            from snapshot_assets.index.budget import default_memory_mb

            claim = Claim(runs.INDEXING, min(default_memory_mb(), self.profile.budget_mb))
        else:
            claim = Claim(runs.OTHER, min(runs.OTHER_MEMORY_MB, self.profile.budget_mb))
        tags = {
            runs.STRATUM_TAG: claim.stratum,
            runs.MEMORY_TAG: str(claim.memory_mb),
            runs.PRIORITY_TAG: run.tags.get(runs.PRIORITY_TAG, str(priority)),
        }
        self._instance.add_run_tags(run.run_id, tags)

    def get_run_queue_config(self) -> RunQueueConfig:
        """Limits that let exactly the admitted runs start.

        Fixed limits for each stratum would add up beyond the memory budget. The daemon asks on every pass,
        and so do other processes, so this changes nothing.
        """
        running = [_claim(run) for run in runs.active(self._instance)]
        queued = dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED])
        queue = [_waiting(record) for record in self._instance.get_run_records(queued, ascending=True)]
        allowed = Counter(claim.stratum for claim in [*running, *admit(self.profile, running, queue)])
        strata = {runs.INDEXING, runs.OTHER, *(stratum.name for stratum in self.profile.strata)}
        strata.update(run.claim.stratum for run in queue)
        limits = [{"key": runs.STRATUM_TAG, "value": name, "limit": allowed[name]} for name in sorted(strata)]
        config = super().get_run_queue_config()
        return config._replace(tag_concurrency_limits=[*config.tag_concurrency_limits, *limits])


def _claim(run: dg.DagsterRun) -> Claim:
    return Claim(run.tags.get(runs.STRATUM_TAG, runs.OTHER), runs.memory_mb(run) or runs.OTHER_MEMORY_MB)


def _waiting(record: dg.RunRecord) -> Waiting:
    run = record.dagster_run
    priority = run.tags.get(runs.PRIORITY_TAG, "")
    number = int(priority) if priority.removeprefix("-").isdecimal() else 0
    return Waiting(_claim(run), number, time.time() - record.create_timestamp.timestamp())
