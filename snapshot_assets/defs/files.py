"""The release, and each of its files from raw to verified."""

from collections.abc import Iterator, Sequence

import dagster as dg
import pyarrow as pa
from pydantic import Field

from snapshot_assets.defs import events, runs
from snapshot_assets.defs.metadata import library_call, lines, preview
from snapshot_assets.defs.partitions import (
    FILE_CHECK,
    GROUP,
    PARQUET,
    RAW,
    RELEASE,
    VERIFIED,
    dataset_of,
    file_partitions,
    register,
)
from snapshot_assets.defs.resources import Mirror, Performance, Source
from snapshot_assets.mirror.file import FileOutcome, process_file
from snapshot_assets.mirror.guard import guard
from snapshot_assets.mirror.update import Update, begin_update
from snapshot_assets.state.goal import Step
from snapshot_assets.state.survey import DatasetState, FileState, State, inspect

FILES_IN_A_BACKFILL_RUN = 20
PREVIEW_COLUMNS = ("id", "display_name", "publication_year", "updated_date")


class ReleaseConfig(dg.Config):
    accept_shrink: bool = Field(
        default=False, description="Take a release that is far smaller than the last."
    )


def begin(mirror: Mirror, source: Source, accept_shrink: bool = False, dry_run: bool = False) -> Update:
    return begin_update(source.goal(mirror, accept_shrink=accept_shrink), dry_run)


@dg.asset(
    key=RELEASE,
    group_name=GROUP,
    kinds={"json"},
    description="The manifests and removal logs of the newest release. Each listed file becomes a partition.",
)
def release(
    context: dg.AssetExecutionContext, config: ReleaseConfig, mirror: Mirror, source: Source
) -> dg.MaterializeResult[None]:
    with library_call(context.log):
        update = begin(mirror, source, accept_shrink=config.accept_shrink)
        register(context.instance, mirror.paths(), update.datasets)
    # These datasets stay as they are, and the others go on.
    for warning in (*update.problems, *update.warnings):
        context.log.warning(warning)
    return dg.MaterializeResult(
        metadata={**events.release_metadata(update.datasets), "Files to do": len(update.todo)}
    )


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
    if not (context.has_partition_key or context.has_partition_key_range):
        raise dg.Failure("Choose the partitions to work on. Materialize `release` if there are none yet.")
    keys = context.partition_keys
    failed = []
    with library_call(context.log):
        datasets = mirror.survey(sorted(set(map(dataset_of, keys))))
        guard(source.goal(mirror), datasets)
        listed = {file.source.key: file for state in datasets for file in state.files}
        work = FileWork(context, config, datasets, mirror, source, performance)
        for key in keys:
            if key not in listed:
                context.log.warning(f"{key} is no file of the current release, so it is skipped.")
                continue
            if runs.memory_mb(context.run):  # it came through the queue, so other runs share the cores
                pa.set_cpu_count(runs.share_of_cores(context.instance, work.profile))
            for event in work.on(listed[key]):
                if isinstance(event, dg.AssetCheckEvaluation) and not event.passed:
                    failed.append(str(event.metadata["Reason"].value))
                yield event
    if failed:
        raise dg.Failure(f"{len(failed):,} of {len(keys):,} files failed.\n{lines(failed)}")


class FileWork:
    """Takes files through the steps that a run has selected."""

    def __init__(
        self,
        context: dg.AssetExecutionContext,
        config: FilesConfig,
        datasets: Sequence[DatasetState],
        mirror: Mirror,
        source: Source,
        performance: Performance,
    ) -> None:
        self.context, self.config, self.root = context, config, datasets[0].root
        self.profile = performance.load()
        self.goal = source.goal(mirror, split_size=performance.split_size, deep=config.deep, recheck=True)
        self.selected = set(context.selected_asset_keys)
        self.checks = VERIFIED in self.selected or FILE_CHECK in context.selected_asset_check_keys

    def on(self, file: FileState) -> Iterator[events.Event]:
        selected, key = self.selected, file.source.key
        file = inspect(self.root, file.source, file.layout)
        failed_before = file.receipt is not None and file.receipt.result == "failed"
        # The UI backfills failed partitions of one asset at a time, and checking again would mend nothing.
        if VERIFIED in selected and (failed_before or file.state in (State.NEW, State.MISSING)):
            selected = selected | {RAW, PARQUET}
        stages = [(RAW, {Step.DOWNLOAD}), (PARQUET, {Step.REWRITE, Step.CONVERT})]
        stages = [(asset, steps) for asset, steps in stages if asset in selected]
        if self.checks:
            stages.append((VERIFIED, {Step.VERIFY, Step.DISCARD}))

        for asset, steps in stages:
            outcome = self._process(file, steps)
            if outcome.problem:
                self.context.log.error(outcome.problem)
                yield events.check(self.context.instance, key, outcome.problem)
                return
            if asset == RAW:
                yield events.raw_file(file)
            elif asset == PARQUET and outcome.receipt:
                first = self.root.parquet / file.source.dataset / outcome.receipt.outputs[0].path
                shown = {"Preview": preview(first, PREVIEW_COLUMNS)} if outcome.done else {}
                yield events.parquet_file(self.root, file.source, outcome.receipt, **shown)
            elif outcome.receipt:
                yield events.check(self.context.instance, key, None)
                if VERIFIED in selected:
                    yield events.verified_file(file.source, outcome.receipt)

    def _process(self, file: FileState, steps: set[Step]) -> FileOutcome:
        memory_mb = runs.memory_mb(self.context.run) or self.profile.claim_for(file.source.size).memory_mb
        return process_file(self.goal.limited_to(*steps), file.source, file.layout, memory_mb)
