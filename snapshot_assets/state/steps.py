"""What a file needs next, and the command that does it. Nothing else decides whether a file needs work."""

from collections.abc import Sequence

from snapshot_assets.core.paths import Root
from snapshot_assets.core.remedies import command
from snapshot_assets.source.origin import OPENALEX_BUCKET
from snapshot_assets.state.causes import Cause, State
from snapshot_assets.state.goal import Goal, Step
from snapshot_assets.state.receipts import was_written_to
from snapshot_assets.state.settings import read_settings
from snapshot_assets.state.survey import FileState

MOST_PARTS = 200
"""So that `--split-size 256`, meant as megabytes, does not write a file for each record."""
_FLAGGED = (Cause.DAMAGED, Cause.DIFFERS, Cause.OUTPUT_RESIZED)


def next_steps(file: FileState, goal: Goal) -> list[Step]:
    """The steps of the goal that this file still needs, in order."""
    if (goal.only and file.source not in goal.only) or is_held_back(file, goal):
        return []
    other_columns = has_other_columns(file, goal)
    rewrites = file.cause is Cause.OTHER_SCHEMA and not other_columns
    converts = not (file.is_converted or rewrites) or other_columns or _is_split_otherwise(file, goal)
    # Fetching a file only to discard it would be a waste.
    spared = not converts and (file.discarded or Step.DISCARD in goal.steps)
    downloads = (
        Step.DOWNLOAD in goal.steps
        and not is_read_by_ranges(file, goal)
        and (file.state is State.MISSING or (_is_spoilt(file) if file.has_raw else not spared))
    )
    discards = Step.DISCARD in goal.steps and (downloads or _is_discardable(file))
    # Before a discard the Parquet becomes the only copy, however long ago it was verified.
    doubtful = converts or discards or goal.recheck or file.cause is not None
    needed = {
        Step.RECHECK: file.cause is Cause.DAMAGED,
        Step.DOWNLOAD: downloads,
        Step.REWRITE: rewrites,
        Step.CONVERT: converts,
        Step.VERIFY: Step.VERIFY in goal.steps and (doubtful or was_written_to(file.root, file.receipt)),
        Step.DISCARD: discards,
    }
    return [step for step in Step if needed[step] and step in goal.steps]


def has_other_columns(file: FileState, goal: Goal) -> bool:
    return (
        file.receipt is not None and file.receipt.column_set != goal.settings.kept(file.source.dataset).name
    )


def is_read_by_ranges(file: FileState, goal: Goal) -> bool:
    """Whether converting it reads the source. A raw file that is here already is used instead."""
    is_here = file.has_raw and file.state is not State.MISSING
    return not is_here and goal.reads_ranges(file.source.dataset, file.layout)


def is_held_back(file: FileState, goal: Goal) -> bool:
    """Whether the file has Parquet that is wrong, which the goal says to leave as it is."""
    return file.cause in _FLAGGED and not goal.repair


def split_size_for(size: int, split_size: int) -> int:
    """The raw bytes that go into each Parquet file, or 0 for one file."""
    return max(split_size, size // MOST_PARTS) if 0 < split_size < size else 0


def _is_split_otherwise(file: FileState, goal: Goal) -> bool:
    if not (goal.resplit and file.has_raw and file.receipt):
        return False
    return file.receipt.split_size != split_size_for(file.receipt.source.size, goal.settings.split_size)


def _is_spoilt(file: FileState) -> bool:
    """Whether the raw file is no longer as it was downloaded."""
    stamp = file.stamp()
    return stamp is not None and (stamp.damaged or not file.is_stamped(stamp))


def _is_discardable(file: FileState) -> bool:
    """Whether the raw file is known to be the source's own, and is not discarded yet."""
    if file.discarded and not file.has_raw:
        return False
    stamp = file.stamp()
    return stamp is not None and bool(stamp.version) and file.is_stamped(stamp)


def needs_source(file: FileState) -> bool:
    """Whether only a download can take this file further."""
    if file.is_converted or file.cause is Cause.OTHER_SCHEMA:
        return False
    unreadable_download = file.cause is Cause.UNREADABLE and file.stamp() is not None
    return file.state is State.MISSING or not file.has_raw or unreadable_download


def update_command(
    root: Root, datasets: Sequence[str] = (), *, with_source: bool = False, **more: object
) -> str:
    """The command that finishes these datasets. It names the root's source, or else OpenAlex's bucket."""
    if not with_source:
        return command("run_all", root_dir=root, datasets=list(datasets), **more)
    stored = read_settings(root)
    reach = {"endpoint_url": stored.endpoint_url, "aws_profile": stored.aws_profile}
    source = stored.source or OPENALEX_BUCKET
    return command("run_all", root_dir=root, source=source, **reach, datasets=list(datasets), **more)


def finishing_command(files: Sequence[FileState]) -> str:
    """The command that gets these files verified."""
    datasets = sorted({file.source.dataset for file in files})
    return update_command(files[0].root, datasets, with_source=any(map(needs_source, files)))


def with_remedy(file: FileState) -> str:
    """Why a file is not verified, and where that takes its raw file again, how to get it."""
    return (
        f"{file.reason}; to fetch it, run `{finishing_command([file])}`"
        if needs_source(file)
        else file.reason
    )
