"""Refuses a release that is older than the last, has lost most of its records, or has lost a log."""

from collections.abc import Iterator, Sequence

from snapshot_assets.mirror.plan import Plan
from snapshot_assets.source.manifest import Manifest, refuse_shared_outputs, release_of
from snapshot_assets.state.goal import Goal
from snapshot_assets.state.manifests import accepted_manifest
from snapshot_assets.state.shrink import Extent, ShrinkError, loss
from snapshot_assets.state.survey import DatasetState


def guard(goal: Goal, local: Sequence[DatasetState], plans: Sequence[Plan] = ()) -> None:
    """Check what another tool has put in the root, and what the source offers. Nothing is written."""
    listed = [*([file.source for file in s.files] for s in local), *(p.offer.manifest.files for p in plans)]
    for sources in listed:
        refuse_shared_outputs(sources, goal.settings.split_size)
    if goal.accept_shrink:
        return
    losses = {
        state.name: [*_losses(state, state.manifest), *filter(None, dict(state.logs.arrivals()).values())]
        for state in local
    }
    losses |= {p.before.name: [*_losses(p.before, p.offer.manifest), *p.logs.losses(p.store)] for p in plans}
    if losses := {name: lost for name, lost in losses.items() if lost}:
        raise ShrinkError.of(losses)


def _losses(state: DatasetState, new: Manifest | None) -> Iterator[str]:
    """With no manifest nothing can be lost, since no file is dropped."""
    if new is None:
        return
    accepted = accepted_manifest(state.root, state.name)
    old = accepted or state.manifest
    if old and old.files and new.files and bool(old.date) == bool(new.date):
        before, after = (release_of(manifest.date, manifest.files[-1].path) for manifest in (old, new))
        if after < before:
            yield f"is of {after}, which is older than the mirror's {before}"
    if lost := loss(Extent.of(accepted.files) if accepted else _held(state), Extent.of(new.files)):
        yield lost


def _held(state: DatasetState) -> Extent:
    receipts = [*(file.receipt for file in state.files if file.receipt), *state.departed]
    listed = Extent.of([file.source for file in state.files])
    converted = sum(receipt.rows for receipt in receipts)
    return Extent(converted, listed.size) if converted > (listed.records or 0) else listed
