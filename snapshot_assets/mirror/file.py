"""One file through its steps. The worker pool of `all` and Dagster's runs both call this."""

import contextlib
from collections.abc import Collection, Generator
from enum import StrEnum
from pathlib import Path

from snapshot_assets.convert.outcome import FileOutcome
from snapshot_assets.core.errors import ServiceError, SnapshotError, explain
from snapshot_assets.core.paths import Root
from snapshot_assets.core.progress import Advance
from snapshot_assets.mirror.raw_check import check_raw
from snapshot_assets.mirror.raw_files import can_discard, discard_raw, download_file, lacks_raw
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.source.origin import Origin
from snapshot_assets.source.store import UNREACHABLE, Store, is_etag
from snapshot_assets.source.transfer import fetch, unfinished_path
from snapshot_assets.state.datasets import read_record
from snapshot_assets.state.downloads import read_stamp
from snapshot_assets.state.survey import FileState, State, inspect, survey_dataset


class Step(StrEnum):
    DOWNLOAD = "download"
    CONVERT = "convert"
    VERIFY = "verify"
    DISCARD = "discard"


def steps_for(origin: Origin | None, discard_raw: bool = False) -> frozenset[Step]:
    """The steps that take a file all the way."""
    chosen = {Step.DOWNLOAD: origin is not None, Step.DISCARD: discard_raw}
    return frozenset(step for step in Step if chosen.get(step, True))


def needs_download(root: Root, file: FileState, steps: Collection[Step]) -> bool:
    # Fetching a file only to discard it would be a waste.
    spared = Step.DISCARD in steps and not file.has_raw and file.state in (State.CONVERTED, State.VERIFIED)
    return Step.DOWNLOAD in steps and not spared and lacks_raw(root, file)


def needs_work(root: Root, file: FileState, steps: Collection[Step]) -> bool:
    return (
        (Step.CONVERT in steps and file.state in (State.NEW, State.STALE, State.FAILED))
        or (Step.VERIFY in steps and file.state is State.CONVERTED)
        or needs_download(root, file, steps)
        or (Step.DISCARD in steps and can_discard(root, file))
    )


def process_file(
    root: Root,
    source: SourceFile,
    layout: Layout,
    *,
    steps: Collection[Step],
    origin: Origin | None = None,
    memory_mb: int = 0,
    split_size: int = 0,
    deep: bool = False,
    recheck: bool = False,
    advance: Advance | None = None,
) -> FileOutcome:
    """Take the steps that this file still needs, and stop at the first that fails. A failure is returned.

    `recheck` verifies a verified file again. `advance` is told of each downloaded piece, in bytes.
    """
    try:
        store = origin.store() if origin else None
        worked = False
        if Step.CONVERT in steps and store:
            _fix_schema(root, source.dataset, layout, store)
        file = inspect(root, source, layout)
        if store and needs_download(root, file, steps):
            worked = download_file(root, source, layout, store, advance)
        elif file.state is State.MISSING:
            return FileOutcome.failed(source, file.reason, file.receipt)
        if Step.CONVERT in steps:
            outcome = _convert(root, source, layout, None if worked else store, memory_mb, split_size)
            if outcome.problem:
                return outcome
            worked |= outcome.worked
        file = inspect(root, source, layout)
        # The Parquet is about to be the only copy, however long ago it was verified.
        last_chance = Step.DISCARD in steps and can_discard(root, file)
        if Step.VERIFY in steps and (recheck or last_chance or file.state is not State.VERIFIED):
            from snapshot_assets.convert.verify import verify_file

            outcome = verify_file(root, source, layout, deep=deep)
            if outcome.problem or Step.DISCARD not in steps:
                return outcome
            worked = True
        if Step.DISCARD in steps and discard_raw(root, source, layout):
            worked = True
        return FileOutcome(source, inspect(root, source, layout).receipt, worked)
    except (SnapshotError, OSError) as error:
        return FileOutcome.failed(source, explain(error))


def _convert(
    root: Root, source: SourceFile, layout: Layout, store: Store | None, memory_mb: int, split_size: int
) -> FileOutcome:
    """Given a store, a raw file that turns out to be damaged is fetched again."""
    from snapshot_assets.convert.file import convert_file

    def attempt() -> FileOutcome:
        stamp = read_stamp(root, source.dataset, source.path)
        raw = root.raw / layout.folder(source.dataset) / source.path
        etag = stamp.version if stamp and is_etag(stamp.version) and stamp.describes(raw) else None
        return convert_file(root, source, layout, memory_mb=memory_mb, split_size=split_size, etag=etag)

    outcome = attempt()
    if outcome.problem and store and check_raw(root, source, layout):
        with contextlib.suppress(ServiceError):  # what is wrong with the file says more than this would
            if download_file(root, source, layout, store):
                return attempt()
    return outcome


def _fix_schema(root: Root, dataset: str, layout: Layout, store: Store) -> None:
    """The schema comes from the newest files, and must not depend on which files happen to arrive first."""
    if read_record(root, dataset) is None:
        from snapshot_assets.convert.columns import fixed_record

        with contextlib.closing(_newest_files(root, dataset, layout, store)) as newest:
            fixed_record(root, dataset, layout, newest)


def _newest_files(root: Root, dataset: str, layout: Layout, store: Store) -> Generator[Path]:
    """Each is fetched when it is asked for. One that cannot be is passed over, unless none can."""
    state = survey_dataset(root, dataset, layout)
    sample = root.spill / f"{dataset}-sample{layout.suffix}"
    errors: list[ServiceError] = []
    for file in reversed(state.files):
        ledger = state.ledger
        entry = ledger.files.get(file.source.path) if ledger else None
        try:
            if file.state is not State.MISSING:
                yield file.raw
            elif ledger and entry and ledger.discards and len(state.files) > 1:
                # Such a mirror has no room for files that wait for their turn.
                fetch(store, ledger.key(file.source), entry, sample)
                yield unfinished_path(sample, entry).replace(sample)
            else:
                download_file(root, file.source, layout, store)
                yield file.raw
        except ServiceError as error:
            errors.append(error)
            if len(errors) == len(state.files) or sum(UNREACHABLE in str(e) for e in errors) > 1:
                raise
        finally:
            sample.unlink(missing_ok=True)
