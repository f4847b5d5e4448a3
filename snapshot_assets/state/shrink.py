"""What counts as a suspicious loss between one release, or one log, and the next."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from snapshot_assets.core.errors import SnapshotError
from snapshot_assets.core.remedies import option
from snapshot_assets.core.text import human_bytes
from snapshot_assets.source.manifest import SourceFile

# A loss is suspicious when it passes both the share and the amount of one pair.
RECORD_LOSSES = ((0.5, 10), (0.1, 10_000))
BYTE_LOSSES = ((0.5, 10_000),)


class ShrinkError(SnapshotError):
    """A release is older or much smaller than the last one, and the user has not accepted that."""

    @classmethod
    def of(cls, losses: Mapping[str, Sequence[str]]) -> "ShrinkError":
        listed = "; ".join(f"{dataset} {' and '.join(lost)}" for dataset, lost in losses.items())
        return cls(
            f"The release shrinks suspiciously: {listed}. Nothing was replaced. "
            f"If this release is the right one, run again with {option('accept_shrink', True)}."
        )


class Extent(NamedTuple):
    records: int | None
    size: int

    @classmethod
    def of(cls, files: Sequence[SourceFile]) -> "Extent":
        counts = [file.records for file in files if file.records is not None]
        return cls(sum(counts) if len(counts) == len(files) else None, sum(file.size for file in files))


def loss(old: Extent, new: Extent) -> str | None:
    if old.records is not None and new.records is not None:
        if is_suspicious(old.records, new.records, RECORD_LOSSES):
            return f"has {new.records:,} records where the last release had {old.records:,}"
    elif is_suspicious(old.size, new.size, BYTE_LOSSES):
        return f"has {human_bytes(new.size)} where the last release had {human_bytes(old.size)}"
    return None


def is_suspicious(old: int, new: int, losses: Iterable[tuple[float, int]]) -> bool:
    return new == 0 < old or any(old - new > max(share * old, amount) for share, amount in losses)
