"""Refuses a release that is older than the last, has lost most of its records, or has lost a log."""

from collections.abc import Sequence

from snapshot_assets.mirror.plan import Plan
from snapshot_assets.source.manifest import refuse_shared_outputs
from snapshot_assets.state.goal import Goal
from snapshot_assets.state.release_losses import release_losses
from snapshot_assets.state.shrink import ShrinkError
from snapshot_assets.state.survey import DatasetState


def guard(goal: Goal, local: Sequence[DatasetState], plans: Sequence[Plan] = ()) -> None:
    """Check what another tool has put in the root, and what the source offers. Nothing is written."""
    listed = [*([file.source for file in s.files] for s in local), *(p.offer.manifest.files for p in plans)]
    for sources in listed:
        refuse_shared_outputs(sources, goal.settings.split_size)
    if goal.accept_shrink:
        return
    losses = {
        state.name: [
            *release_losses(state, state.manifest),
            *filter(None, dict(state.logs.arrivals()).values()),
        ]
        for state in local
    }
    losses |= {
        p.before.name: [*release_losses(p.before, p.offer.manifest), *p.logs.losses(p.store)] for p in plans
    }
    if losses := {name: lost for name, lost in losses.items() if lost}:
        raise ShrinkError.of(losses)
