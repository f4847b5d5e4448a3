"""Chooses which of a queue's runs start now, by the same limits as the command line's worker pool."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from snapshot_assets.mirror.profiles import Claim, Profile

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
