"""`mirror_status`: the one asset that answers "is my mirror current?"."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

import dagster as dg

from snapshot_assets.core.text import human_bytes, human_duration
from snapshot_assets.defs import events
from snapshot_assets.defs.metadata import Metadata, library_call, lines, plain, table
from snapshot_assets.defs.partitions import GROUP, INDEXES, STATUS, STATUS_CHECK
from snapshot_assets.defs.resources import Mirror, Source
from snapshot_assets.mirror import alerts
from snapshot_assets.mirror.condition import Condition
from snapshot_assets.mirror.status import DatasetStatus, StatusReport, status

GB = 1e9


def status_of(mirror: Mirror, source: Source | None = None) -> StatusReport:
    """Only with `source` does it use the network. It alerts to a mirror that has newly failed or is stuck."""
    reach = source.model_dump(include={"source", "endpoint_url", "aws_profile"}) if source else {}
    report = status(mirror.root, mirror.datasets, check=True, source_format=mirror.source_format, **reach)
    if report.condition in (Condition.FAILED, Condition.STUCK):
        alerts.post_once(mirror.paths(), "condition", f"The mirror is {report.condition}", report.problems)
    elif report.condition is Condition.CURRENT:
        alerts.resolved(mirror.paths(), "condition")
    return report


def status_metadata(report: StatusReport) -> Metadata:
    """The answer in words, and then the numbers that Dagster plots over time."""
    rows = report.datasets

    def total(*names: str) -> int:
        return sum(getattr(row, name) or 0 for row in rows for name in names)

    failed = [
        {"File": f"{row.dataset}/{path}", "Reason": why} for row in rows for path, why in row.reasons.items()
    ]
    used, left = total("raw_bytes", "parquet_bytes", "index_bytes"), total("files_left")
    progress = f"{total('verified'):,} of {total('files'):,} files are verified"
    metadata: Metadata = {
        "Condition": report.condition.capitalize(),
        **({"Why": lines(report.problems)} if report.problems else {}),
        "Release that readers see": _releases((row.published for row in rows), "None yet"),
        "Release at the source": _releases((row.at_source for row in rows), "Not checked"),
        "Progress": f"{progress}, {human_bytes(total('bytes_left'))} to go" if left else progress,
    }
    # What changes by itself is left out, so that an idle mirror adds nothing to the history.
    fingerprint = events.digest(
        [[(row.condition, row.published, row.at_source) for row in rows], progress, failed, used]
    )
    if report.seconds_left is not None:
        metadata["Time left"] = f"About {human_duration(report.seconds_left)}, and then the indexes"
    if failed:
        metadata["Failed files"] = table(failed)
    parts = {"raw": "raw_bytes", "Parquet": "parquet_bytes", "indexes": "index_bytes"}
    shares = ", ".join(f"{label} {human_bytes(total(name))}" for label, name in parts.items())
    return metadata | {
        "Disk": f"{human_bytes(used)} used ({shares}), {human_bytes(report.free_bytes)} free",
        "Datasets": table([_dataset(row) for row in rows]),
        "Files left": left,
        "Files failed": len(failed),
        "Rows": total("rows"),
        "Disk used (GB)": round(used / GB, 3),
        "Disk free (GB)": round(report.free_bytes / GB, 1),
        events.FINGERPRINT: fingerprint,
    }


def _dataset(row: DatasetStatus) -> dict[str, object]:
    verified = f"{row.verified:,} of {row.files:,}"
    return {"Dataset": row.dataset, "Published": row.published, "Verified": verified, "Is": row.condition}


def _releases(names: Iterable[str | None], otherwise: str) -> str:
    return ", ".join(sorted({name for name in names if name})) or otherwise


def severity_of(report: StatusReport) -> dg.AssetCheckSeverity:
    return dg.AssetCheckSeverity.WARN if report.condition is Condition.BEHIND else dg.AssetCheckSeverity.ERROR


@dg.asset(
    key=STATUS,
    deps=[INDEXES],
    group_name=GROUP,
    description="Is the mirror current? It follows the disk by itself. Materializing it also looks at the "
    "source, which happens once a day.",
    check_specs=[
        dg.AssetCheckSpec(
            STATUS_CHECK.name,
            asset=STATUS,
            blocking=True,
            description="`status --check`. It warns while the mirror is behind, and fails when it is stuck "
            "or a file has failed.",
        )
    ],
    automation_condition=dg.AutomationCondition.cron_tick_passed("0 6 * * *"),
    freshness_policy=dg.FreshnessPolicy.time_window(timedelta(days=3), warn_window=timedelta(days=2)),
)
def mirror_status(
    context: dg.AssetExecutionContext, mirror: Mirror, source: Source
) -> Iterator[dg.MaterializeResult[None]]:
    with library_call(context.log):
        report = status_of(mirror, source)
    finding = dg.AssetCheckResult(
        passed=report.ok, severity=severity_of(report), description=plain(lines(report.problems)) or None
    )
    yield dg.MaterializeResult(metadata=status_metadata(report), check_results=[finding])


status_sensor = dg.AutomationConditionSensorDefinition(
    "status_sensor",
    target=[STATUS],
    default_status=dg.DefaultSensorStatus.RUNNING,
    minimum_interval_seconds=300,
    description="Materializes mirror_status once a day, so that it knows the source with release_sensor off.",
)
