"""Takes one file through the steps that it needs. The worker pool and Dagster's runs both call this."""

import contextlib

import msgspec

from snapshot_assets.core.errors import EXPLAINED, InputError, ServiceError, explain
from snapshot_assets.core.progress import Advance
from snapshot_assets.mirror.raw_check import check_raw
from snapshot_assets.mirror.raw_files import convert_by_ranges, discard_raw, download_file
from snapshot_assets.mirror.settle_schema import settle_schema
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.source.store import UnansweredError
from snapshot_assets.state.causes import Cause, State
from snapshot_assets.state.goal import Goal, Step
from snapshot_assets.state.receipts import Receipt, file_lock
from snapshot_assets.state.steps import is_read_by_ranges, next_steps, with_remedy
from snapshot_assets.state.survey import FileState, inspect


class FileOutcome(msgspec.Struct, frozen=True):
    """What became of one file."""

    source: SourceFile
    receipt: Receipt | None = None
    done: tuple[Step, ...] = ()
    """The steps that were taken and succeeded."""
    problem: str | None = None
    """Starts with the file's name."""
    unanswered: bool = False
    """Whether it failed because the source did not answer."""

    @classmethod
    def failed(cls, source: SourceFile, error: Exception, done: tuple[Step, ...] = ()) -> "FileOutcome":
        return cls(source, None, done, f"{source.name}: {explain(error)}", isinstance(error, UnansweredError))


def process_file(
    goal: Goal, source: SourceFile, layout: Layout, memory_mb: int = 0, advance: Advance | None = None
) -> FileOutcome:
    """Stop at the first step that fails, and return that. `advance` is told of downloaded bytes."""
    done: list[Step] = []
    tried: set[Step] = set()
    try:
        if Step.CONVERT in goal.steps:  # first, since it may lock other files
            settle_schema(goal, source.dataset, layout)
        with file_lock(goal.root, source.dataset, source.path):
            while True:
                file = inspect(goal.root, source, layout)
                step = next((step for step in next_steps(file, goal) if step not in tried), None)
                if step is None:
                    return FileOutcome(source, file.receipt, tuple(done))
                tried.add(step)
                try:
                    _take(step, file, goal, memory_mb, advance)
                    done.append(step)
                except InputError:
                    if step is Step.CONVERT and Step.DOWNLOAD not in tried and _was_fetched_again(file, goal):
                        tried ^= {Step.CONVERT, Step.DOWNLOAD}
                        done.append(Step.DOWNLOAD)
                    elif not _convert_mends(step, file, goal):
                        raise
    except EXPLAINED as error:
        return FileOutcome.failed(source, error, tuple(done))


def _take(step: Step, file: FileState, goal: Goal, memory_mb: int, advance: Advance | None) -> None:
    """Only the steps that read records load Arrow."""
    if step is Step.DOWNLOAD:
        assert goal.origin
        download_file(file, goal.origin.store(), advance)
    elif step is Step.DISCARD:
        discard_raw(file)
    elif step is Step.REWRITE:
        from snapshot_assets.convert.rewrite import rewrite_file

        rewrite_file(file, memory_mb)
    elif step is Step.CONVERT and goal.origin and is_read_by_ranges(file, goal):
        convert_by_ranges(file, goal.origin.store(), memory_mb, goal.settings.split_size)
    elif step is Step.CONVERT:
        from snapshot_assets.convert.file import convert_file

        if file.state is State.MISSING or not file.has_raw:
            raise InputError(with_remedy(file))
        convert_file(file, memory_mb, goal.settings.split_size)
    else:
        from snapshot_assets.convert.verify import verify_file

        if step is Step.VERIFY and not (file.is_converted or file.cause is Cause.OUTPUT_RESIZED):
            raise InputError(with_remedy(file))
        verify_file(file, deep=goal.deep)


def _convert_mends(failed: Step, file: FileState, goal: Goal) -> bool:
    """Whether a step that failed has only shown that the file must be converted again."""
    if failed is Step.REWRITE:
        return Step.CONVERT in next_steps(inspect(file.root, file.source, file.layout), goal)
    return failed is Step.RECHECK


def _was_fetched_again(file: FileState, goal: Goal) -> bool:
    """Replace a raw file that would not convert, if it turns out to be damaged."""
    if goal.origin and file.has_raw and check_raw(file):
        with contextlib.suppress(ServiceError):  # what is wrong with the file says more than this would
            download_file(inspect(file.root, file.source, file.layout), goal.origin.store())
            return True
    return False
