"""When work that failed is tried again, and which files a repair takes."""

from collections.abc import Sequence

from snapshot_assets.state.causes import State
from snapshot_assets.state.receipts import was_written_to
from snapshot_assets.state.survey import DatasetState, FileState

MOST_ATTEMPTS = 4
"""For a file whose process keeps being killed."""
FIRST_WAIT_SECONDS = 15
LONGEST_WAIT_SECONDS = 6 * 3600


def wait_after(failures: int) -> int:
    """The seconds before the same work is tried again, when it has failed this many times more than once."""
    return int(min(LONGEST_WAIT_SECONDS, FIRST_WAIT_SECONDS * 4 ** min(failures, 10)))


def files_to_repair(datasets: Sequence[DatasetState], failed: set[str]) -> list[FileState]:
    """Those that are failed or stale on the disk, and those whose last run failed, by key."""
    files = (file for state in datasets for file in state.files)
    return [file for file in files if file.state in (State.FAILED, State.STALE) or file.source.key in failed]


def files_to_recheck(datasets: Sequence[DatasetState]) -> list[FileState]:
    """Verified files that have been written to since. None if all have, as when the root was copied."""
    verified = [file for state in datasets for file in state.having(State.VERIFIED)]
    touched = [file for file in verified if was_written_to(file.root, file.receipt)]
    return touched if len(touched) < len(verified) else []
