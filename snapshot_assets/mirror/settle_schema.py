"""Gives each release of a dataset one schema, before any of its files is converted.

An update reopens the schema when it brings a new release or another set of columns. It is then
settled from the newest files, so it does not depend on which file arrives first.
"""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress

from msgspec.structs import replace

from snapshot_assets.core.errors import EXPLAINED, InputError, ServiceError
from snapshot_assets.mirror.raw_files import download_file, open_at_source
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.ranges import Raw
from snapshot_assets.source.store import UnansweredError
from snapshot_assets.state.causes import Cause, State
from snapshot_assets.state.datasets import DatasetRecord, read_record, schema_lock, write_record
from snapshot_assets.state.goal import Goal, Step
from snapshot_assets.state.receipts import file_lock
from snapshot_assets.state.steps import has_other_columns, next_steps, update_command, with_remedy
from snapshot_assets.state.survey import DatasetState, FileState, inspect, survey_dataset

_NEW_CONTENT = (Cause.AWAITED, Cause.RELISTED, Cause.UNCONVERTED, Cause.RAW_CHANGED)


def check_columns(goal: Goal, states: Sequence[DatasetState]) -> None:
    """Refuse a choice of columns that cannot be met. Nothing is written."""
    for state in states:
        kept = goal.settings.kept(state.name)
        if state.record and state.record.kept == kept:
            continue
        if kept.listed:
            from snapshot_assets.convert.columns import require_columns

            known = state.record.columns if state.record else None
            require_columns(kept, known, lambda: _newest(goal, state, state.files, peek=True))  # noqa: B023
        if not goal.origin and any(has_other_columns(f, goal) and not f.has_raw for f in state.files):
            raise InputError(
                f"The raw files of {state.name} are not here, so other columns must come from the source. "
                f"Run `{update_command(goal.root, [state.name], with_source=True, columns=kept.name)}`."
            )


def reopen_schemas(goal: Goal, states: Sequence[DatasetState]) -> bool:
    """Returns whether a dataset's set of columns changed, and with it the state of its files."""
    changed = False
    for state in states:
        kept, record = goal.settings.kept(state.name), state.record
        if record and record.kept != kept:
            from snapshot_assets.convert.columns import store_columns

            with schema_lock(goal.root, state.name):
                store_columns(goal.root, state.name, record, column_set=kept.name, is_settled=False)
            changed = True
        elif record and record.release != state.release and Step.CONVERT in goal.steps and not goal.only:
            with schema_lock(goal.root, state.name):
                if any(map(_is_new, state.files)) and read_record(goal.root, state.name) == record:
                    write_record(goal.root, state.name, replace(record, is_settled=False))
    return changed


def settle_schema(goal: Goal, dataset: str, layout: Layout) -> None:
    if (record := read_record(goal.root, dataset)) and record.is_settled:
        return
    from snapshot_assets.convert.columns import sampled_columns, store_columns

    with schema_lock(goal.root, dataset):
        if (record := read_record(goal.root, dataset)) and record.is_settled:
            return
        state, kept = survey_dataset(goal.root, dataset, layout), goal.settings.kept(dataset)
        if not (record or goal.origin or any(file.has_raw for file in state.files)):
            raise InputError(with_remedy(state.files[-1]) if state.files else "the raw file is not here")
        files = [f for f in state.files if not record or _is_new(f) or f.cause is Cause.OTHER_COLUMNS]
        # A mirror that keeps no raw files has no room for those that would wait for their turn.
        is_crowded = goal.settings.discard_raw and not record and len(files) > 1
        with closing(_newest(goal, state, files, is_crowded or goal.reads_ranges(dataset, layout))) as newest:
            columns = sampled_columns(dataset, record.columns if record else None, kept, newest)
        record = record or DatasetRecord(layout=layout, schema_version="", columns={}, column_set=kept.name)
        store_columns(goal.root, dataset, record, columns=columns, release=state.release, is_settled=True)


def outdated_by_new_fields(goal: Goal, todo: Sequence[FileState]) -> Iterator[FileState]:
    """Settle reopened schemas now, and give the files that must be rewritten, so that one pass does all."""
    layouts = {file.source.dataset: file.layout for file in todo if Step.CONVERT in goal.steps}
    for dataset, layout in layouts.items():
        if (record := read_record(goal.root, dataset)) and not record.is_settled:
            with suppress(*EXPLAINED):  # each file then meets the fault, and reports it
                settle_schema(goal, dataset, layout)
                files = survey_dataset(goal.root, dataset, layout).files
                yield from (file for file in files if Step.REWRITE in next_steps(file, goal))


def _is_new(file: FileState) -> bool:
    return file.cause in _NEW_CONTENT


def _newest(goal: Goal, state: DatasetState, files: Sequence[FileState], peek: bool) -> Generator[Raw]:
    """Raw files, newest first. One that is not here is downloaded, or with `peek`, read at the source."""
    errors: list[ServiceError] = []
    for file in reversed(files):
        try:
            if file.has_raw and not (goal.origin and file.state is State.MISSING):
                yield file.raw
            elif goal.origin and peek:
                with open_at_source(file, goal.origin.store(), state.ledger) as remote:
                    remote.tail()
                    yield remote
            elif goal.origin:
                with file_lock(goal.root, state.name, file.source.path):
                    now = inspect(goal.root, file.source, file.layout)
                    if now.state is State.MISSING or not now.has_raw:
                        download_file(now, goal.origin.store())
                yield file.raw
        except ServiceError as error:
            errors.append(error)
            if len(errors) == len(files) or sum(isinstance(e, UnansweredError) for e in errors) > 1:
                raise
