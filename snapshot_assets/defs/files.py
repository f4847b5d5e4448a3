"""The release, and each of its files from raw to verified."""

from collections.abc import Iterator, Sequence

import dagster as dg
import pyarrow as pa
from pydantic import Field

from snapshot_assets.defs import events, runs
from snapshot_assets.defs.instance.history import Target, check_targets, count_apart
from snapshot_assets.defs.metadata import library_call, lines, preview
from snapshot_assets.defs.partitions import (
    FILE_CHECK,
    GROUP,
    PARQUET,
    RAW,
    RELEASE,
    VERIFIED,
    file_partitions,
)
from snapshot_assets.defs.resources import Mirror, Performance, Source, adopt_settings, goal_of
from snapshot_assets.mirror.batches import dataset_of
from snapshot_assets.mirror.cycle import readers_told
from snapshot_assets.mirror.file import FileOutcome, process_file
from snapshot_assets.mirror.guard import guard
from snapshot_assets.mirror.profiles import Profile
from snapshot_assets.mirror.runner import process_files
from snapshot_assets.mirror.update import begin_update
from snapshot_assets.state.causes import State
from snapshot_assets.state.goal import Goal, Step
from snapshot_assets.state.settings import read_settings
from snapshot_assets.state.steps import is_read_by_ranges, next_steps, with_remedy
from snapshot_assets.state.survey import FileState, inspect

FILES_IN_A_BACKFILL_RUN = 20
PREVIEW_COLUMNS = ("id", "display_name", "publication_year", "updated_date")
STEPS_OF = {
    RAW: {Step.DOWNLOAD},
    PARQUET: {Step.REWRITE, Step.CONVERT},
    VERIFIED: {Step.VERIFY, Step.DISCARD},
}


class ReleaseConfig(dg.Config):
    accept_shrink: bool = Field(
        default=False, description="Take a release that is older, or far smaller, than the last."
    )
    prune: bool = Field(
        default=False, description="With no manifest, delete the Parquet of raw files that have gone."
    )


@dg.asset(
    key=RELEASE,
    group_name=GROUP,
    kinds={"json"},
    description="The manifests and removal logs of the newest release. Each listed file becomes a partition.",
)
def release(
    context: dg.AssetExecutionContext,
    config: ReleaseConfig,
    mirror: Mirror,
    source: Source,
    performance: Performance,
) -> dg.MaterializeResult[None]:
    with library_call(context.log):
        update = begin_update(goal_of(mirror, source, performance, **config.model_dump()))
        runs.MirrorRuns(context.instance, mirror.paths()).register(update.datasets)
    # These datasets stay as they are, and the others go on.
    notes = [*update.problems, *update.warnings]
    for note in notes:
        context.log.warning(note)
    warnings = {"Warnings": lines(notes)} if notes else {}
    return dg.MaterializeResult(metadata=events.release_metadata(update.datasets) | warnings)


class FilesConfig(dg.Config):
    deep: bool = Field(default=False, description="Compare every record with the raw file, not a sample.")


def _spec(key: dg.AssetKey, upstream: dg.AssetKey, kind: str, description: str) -> dg.AssetSpec:
    return dg.AssetSpec(
        key,
        deps=[upstream],
        description=description,
        group_name=GROUP,
        kinds={kind},
        partitions_def=file_partitions,
        skippable=True,
    )


@dg.multi_asset(
    specs=[
        _spec(RAW, RELEASE, "s3", "One file of the release, downloaded from the source or put there by you."),
        _spec(PARQUET, RAW, "parquet", "Every row of one raw file, with `abstract` and `citation` added."),
        _spec(
            VERIFIED,
            PARQUET,
            "parquet",
            "A Parquet file that matches its source. Materializing a failed partition repairs it.",
        ),
    ],
    check_specs=[
        dg.AssetCheckSpec(
            FILE_CHECK.name,
            asset=PARQUET,
            blocking=True,
            partitions_def=file_partitions,
            description="Hash, row count, IDs and sampled records equal those of the raw file.",
        )
    ],
    can_subset=True,
    backfill_policy=dg.BackfillPolicy.multi_run(FILES_IN_A_BACKFILL_RUN),
)
def files(  # type: ignore[no-untyped-def]
    context: dg.AssetExecutionContext,
    config: FilesConfig,
    mirror: Mirror,
    source: Source,
    performance: Performance,
):  # Dagster would read a return annotation as the type of an output
    """Events are yielded file by file, since one result would mark a run's whole range as good."""
    with library_call(context.log):
        adopt_settings(mirror, performance)
        goal = goal_of(mirror, source, performance, deep=config.deep, recheck=True)
        keys = _keys(context, mirror)
        datasets = mirror.survey(sorted(set(map(dataset_of, keys))))
        guard(goal, datasets)
        listed = {file.source.key: file for state in datasets for file in state.files}
        for key in (key for key in keys if key not in listed):
            context.log.warning(f"{key} is no file of the current release, so it is skipped.")
        work = FileWork(context, goal, performance.load())
        own = [listed[key] for key in keys if key in listed]
        changed = {file.source.dataset for file in own if work.changes(file)}
        with readers_told(datasets, changed, keys, work.problems):
            yield from work.on(own)
    if work.problems:
        count_apart(context.instance, context.run, {key: key not in work.problems for key in keys})
        failed = list(work.problems.values())
        raise dg.Failure(f"{len(failed):,} of {len(keys):,} files failed.\n{lines(failed)}")


def _keys(context: dg.AssetExecutionContext, mirror: Mirror) -> Sequence[str]:
    if context.has_partition_key or context.has_partition_key_range:
        return list(context.partition_keys)
    if context.selected_asset_keys:
        raise dg.Failure("Choose the partitions to work on. Materialize `release` if there are none yet.")
    datasets = mirror.survey()
    runs.MirrorRuns(context.instance, mirror.paths()).register(datasets)
    return [file.source.key for state in datasets for file in state.files if file.receipt]


class FileWork:
    """Takes files through the steps of the assets that a run has selected."""

    def __init__(self, context: dg.AssetExecutionContext, goal: Goal, profile: Profile) -> None:
        stored = read_settings(goal.root)
        # Only an update that began so has made sure that the source is a second copy.
        self.goal = (
            goal if stored.discard_raw and stored.origin == goal.origin else goal.without(Step.DISCARD)
        )
        self.context, self.profile = context, profile
        self.selected = set(context.selected_asset_keys)
        self.checks = VERIFIED in self.selected or FILE_CHECK in context.selected_asset_check_keys
        self.problems: dict[str, str] = {}

    def on(self, files: Sequence[FileState]) -> Iterator[events.Event]:
        only_verified = {file.source: file for file in files if self._assets(file) <= {VERIFIED}}
        if len(only_verified) > 1 and (cores := self._cores()) > 1:
            goal, crew = self._goal(self.selected), self.profile._replace(max_workers=cores)
            targets = check_targets(self.context.instance, PARQUET, {source.key for source in only_verified})
            for outcome in process_files(goal, list(only_verified.values()), crew):
                file = only_verified[outcome.source]
                yield from self._events(file, self.selected, outcome, targets.get(file.source.key))
            files = [file for file in files if file.source not in only_verified]
        for file in files:
            if cores := self._cores():
                pa.set_cpu_count(cores)
            memory_mb = runs.memory_mb(self.context.run) or self.profile.claim_for(file.source.size).memory_mb
            assets = self._assets(file)
            outcome = process_file(self._goal(assets), file.source, file.layout, memory_mb)
            yield from self._events(file, assets, outcome)

    def changes(self, file: FileState) -> bool:
        """Whether the file's Parquet is to be written."""
        return bool(STEPS_OF[PARQUET].intersection(next_steps(file, self._goal(self._assets(file)))))

    def _cores(self) -> int:
        """This run's share, or 0 if it did not come through the queue."""
        queued = runs.memory_mb(self.context.run)
        return runs.share_of_cores(self.context.instance, self.profile) if queued else 0

    def _assets(self, file: FileState) -> set[dg.AssetKey]:
        """The UI backfills one asset's failed partitions, and checking those again would mend nothing."""
        is_to_be_found = self.context.run.job_name == runs.VERIFY_JOB and file.state is State.STALE
        mends = VERIFIED in self.selected and not (file.is_converted or is_to_be_found)
        return set(STEPS_OF) if mends else self.selected

    def _goal(self, assets: set[dg.AssetKey]) -> Goal:
        steps = {step for asset in assets for step in STEPS_OF[asset]}
        return self.goal.limited_to(*steps, *([Step.VERIFY] if self.checks else []))

    def _events(
        self, before: FileState, assets: set[dg.AssetKey], outcome: FileOutcome, target: Target | None = None
    ) -> Iterator[events.Event]:
        file, problem = inspect(before.root, before.source, before.layout), outcome.problem
        converted = Step.CONVERT in outcome.done
        if file.state is State.MISSING and not is_read_by_ranges(file, self.goal):
            problem = problem or f"{file.source.name}: {with_remedy(file)}"
        elif RAW in assets and (file.has_raw or not problem):
            yield events.raw_file(file)
        if PARQUET in assets and file.receipt and (converted or file.is_converted):
            first = file.root.parquet / file.source.dataset / file.receipt.outputs[0].path
            shown = {"Preview": preview(first, PREVIEW_COLUMNS)} if converted and not problem else {}
            yield events.parquet_file(file, file.receipt, **shown)
        if problem:
            self.problems[file.source.key] = problem
            self.context.log.error(problem)
        if problem or self.checks:
            yield events.finding(self.context.instance, problem, partition=file.source.key, target=target)
        if VERIFIED in assets and file.receipt and not problem:
            yield events.verified_file(file, file.receipt)
