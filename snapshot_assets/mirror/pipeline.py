"""`all`: every file as far as it goes, and then the indexes."""

from collections.abc import Iterable

from msgspec.structs import replace

from snapshot_assets.core.errors import EXPLAINED, InputError, explain
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.remedies import option
from snapshot_assets.index.build import build_indexes
from snapshot_assets.mirror import alerts
from snapshot_assets.mirror.convert_reports import conversion_warnings
from snapshot_assets.mirror.profiles import Profile, load_profile
from snapshot_assets.mirror.report import MirrorReport, PlanReport
from snapshot_assets.mirror.runner import run
from snapshot_assets.mirror.update import begin_update
from snapshot_assets.state.goal import Goal

FAILED = "An update has failed"


def run_all(
    root_dir: StrPath,
    datasets: Iterable[str] = (),
    *,
    source: StrPath | None = None,
    endpoint_url: str | None = None,
    aws_profile: str | None = None,
    source_format: str | None = None,
    columns: str | Iterable[str] | None = None,
    discard_raw: bool | None = None,
    split_size: int | str | None = None,
    keep: int | None = None,
    accept_shrink: bool = False,
    prune: bool = False,
    dry_run: bool = False,
    retry: int = 1,
    deep: bool = False,
    allow_partial: bool = False,
    profile: str = "auto",
    performance_config: StrPath | None = None,
    workers: int | None = None,
    max_memory_mb: int | None = None,
) -> MirrorReport | PlanReport:
    """Download (only with `source`), convert, verify, repair what failed up to `retry` times, and index.

    A file that fails is one of the report's `problems`. The other files and datasets go on.
    """
    if retry < 0:
        raise InputError(f"{option('retry')} is {retry}. Give 0 or more.")
    goal = Goal.of(
        root_dir,
        datasets,
        source=source,
        endpoint_url=endpoint_url,
        aws_profile=aws_profile,
        source_format=source_format,
        columns=columns,
        discard_raw=discard_raw,
        split_size=split_size,
        keep=keep,
        accept_shrink=accept_shrink,
        prune=prune,
        deep=deep,
    )
    chosen = load_profile(profile, performance_config, workers, max_memory_mb)
    if dry_run:
        return begin_update(goal, dry_run=True).as_plan()
    try:
        report = _update(goal, chosen, retry, allow_partial, workers, max_memory_mb)
    except EXPLAINED as error:
        alerts.post(goal.root, FAILED, [explain(error)])
        raise
    if report.problems:
        alerts.post(goal.root, FAILED, report.problems)
    return report


def _update(
    goal: Goal,
    chosen: Profile,
    retry: int,
    allow_partial: bool,
    workers: int | None,
    max_memory_mb: int | None,
) -> MirrorReport:
    result = run(goal, chosen, retry)
    report = result.report()
    report = replace(report, warnings=(*report.warnings, *conversion_warnings(result)))
    if names := [state.name for state in result.update.datasets if state.name not in report.moved]:
        memory_mb = chosen.budget_mb if max_memory_mb else None
        built = build_indexes(
            goal.root, names, allow_partial=allow_partial, workers=workers, max_memory_mb=memory_mb
        )
        report = replace(
            report,
            indexed=tuple(done.dataset for done in built.datasets if done.built),
            published=built.published,
            release=built.release,
            problems=report.problems + built.problems,
            warnings=report.warnings + built.warnings,
            seconds=result.seconds,
        )
    if result.outcomes or report.changes or report.indexed or report.published:
        report.save(goal.root, "all")
    return report
