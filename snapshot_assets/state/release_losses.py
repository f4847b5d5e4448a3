"""Holds a dataset's manifest against the one that the root last accepted."""

from collections.abc import Iterator

from snapshot_assets.core.files import locked
from snapshot_assets.source.manifest import Manifest, release_of
from snapshot_assets.state.manifests import accept_manifest, accepted_manifest
from snapshot_assets.state.shrink import Extent, ShrinkError, loss
from snapshot_assets.state.steps import update_command
from snapshot_assets.state.survey import DatasetState


def accept_synced(state: DatasetState) -> None:
    """Accept a manifest that no update has seen, since another tool brought it, or refuse it as one would."""
    if state.manifest in (None, accepted_manifest(state.root, state.name)):
        return
    with locked(state.root.update_lock):
        state = state.again()
        if lost := " and ".join(release_losses(state, state.manifest)):
            accept = update_command(state.root, [state.name], accept_shrink=True)
            raise ShrinkError(f"It {lost}. If this release is the right one, run `{accept}`.")
        accept_manifest(state.root, state.name, state.manifest)


def release_losses(state: DatasetState, new: Manifest | None) -> Iterator[str]:
    """How the new manifest is older or much smaller. With none, no file is dropped."""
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
