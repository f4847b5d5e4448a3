"""The guard against a release that is whole by its own manifest, but has lost most of its records."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from snapshot_assets.core.errors import SnapshotError
from snapshot_assets.core.files import read_json, write_json
from snapshot_assets.core.paths import Root
from snapshot_assets.core.text import human_bytes
from snapshot_assets.source.manifest import Manifest, SourceFile
from snapshot_assets.state.survey import DatasetState

FORMAT = 1
# A loss is suspicious when it passes both the share and the amount of one pair.
RECORD_LOSSES = ((0.5, 10), (0.1, 10_000))
BYTE_LOSSES = ((0.5, 10_000),)


class ShrinkError(SnapshotError):
    """A release is much smaller than the last one, and the user has not accepted that."""


class Extent(msgspec.Struct, frozen=True):
    records: int | None
    size: int
    format: int = FORMAT

    @classmethod
    def of(cls, files: Sequence[SourceFile]) -> "Extent":
        counts = [file.records for file in files if file.records is not None]
        return cls(sum(counts) if len(counts) == len(files) else None, sum(file.size for file in files))


def guard_shrink(states: Iterable[DatasetState], accept: bool = False) -> None:
    """Check a release that another tool has put in place, before any Parquet is replaced or retired."""
    releases = [(state, state.manifest) for state in states]
    refuse_shrunk(releases, accept)
    for state, manifest in releases:
        if manifest:
            admit(state.root, state.name, Extent.of(manifest.files))


def refuse_shrunk(releases: Iterable[tuple[DatasetState, Manifest | None]], accept: bool) -> None:
    """Each dataset with its next manifest. Without one, the next release is the raw files that are there."""
    losses = {state.name: lost for state, new in releases if (lost := _loss_of(state, new))}
    if losses and not accept:
        raise ShrinkError(_message(losses))


def admit(root: Root, dataset: str, extent: Extent) -> None:
    """Make this the release that the next one is held against."""
    if _admitted(root, dataset) != extent:
        write_json(_path(root, dataset), extent)


def _message(losses: Mapping[str, str]) -> str:
    listed = "; ".join(f"{dataset} {lost}" for dataset, lost in losses.items())
    return (
        f"The release shrinks suspiciously: {listed}. Nothing was replaced. "
        "If the smaller release is right, run the command again with --accept-shrink."
    )


def _path(root: Root, dataset: str) -> Path:
    return root.metadata / "releases" / f"{dataset}.json"


def _admitted(root: Root, dataset: str) -> Extent | None:
    return read_json(_path(root, dataset), Extent, "Delete it and run the command again.", FORMAT)


def _loss_of(state: DatasetState, manifest: Manifest | None) -> str | None:
    if manifest:
        return loss(_held(state), Extent.of(manifest.files))
    kept = sum(file.source.size for file in state.files if file.receipt)
    before = kept + sum(receipt.listed_size for receipt in state.departed)
    return loss(Extent(None, before), Extent(None, sum(file.source.size for file in state.files)))


def _held(state: DatasetState) -> Extent:
    if admitted := _admitted(state.root, state.name):
        return admitted
    receipts = [*(file.receipt for file in state.files if file.receipt), *state.departed]
    listed = Extent.of([file.source for file in state.files])
    converted = sum(receipt.rows for receipt in receipts)
    return Extent(converted, listed.size) if converted > (listed.records or 0) else listed


def loss(old: Extent, new: Extent) -> str | None:
    if old.records is not None and new.records is not None:
        if _suspicious(old.records, new.records, RECORD_LOSSES):
            return f"has {new.records:,} records where the last release had {old.records:,}"
    elif _suspicious(old.size, new.size, BYTE_LOSSES):
        return f"has {human_bytes(new.size)} where the last release had {human_bytes(old.size)}"
    return None


def _suspicious(old: int, new: int, losses: Iterable[tuple[float, int]]) -> bool:
    return new == 0 < old or any(old - new > max(share * old, amount) for share, amount in losses)
