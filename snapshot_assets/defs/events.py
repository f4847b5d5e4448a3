"""What Dagster is told about the mirror, whether a run or the command line did the work."""

from collections.abc import Sequence

import dagster as dg
import msgspec
import xxhash

from snapshot_assets.core.text import human_bytes
from snapshot_assets.defs.instance.history import Target, check_target
from snapshot_assets.defs.metadata import Metadata, plain, table
from snapshot_assets.defs.partitions import FILE_CHECK, PARQUET, RAW, VERIFIED
from snapshot_assets.state.receipts import Receipt
from snapshot_assets.state.survey import DatasetState, FileState

FINGERPRINT = "Fingerprint"
ROWS = "dagster/partition_row_count"
"""Dagster would show a `dagster/row_count` as that of the whole asset."""

Event = dg.AssetMaterialization | dg.AssetCheckEvaluation


def raw_file(file: FileState) -> dg.AssetMaterialization:
    metadata: Metadata = {"dagster/uri": str(file.raw)} if file.has_raw else {"Kept here": False}
    metadata["Size"] = human_bytes(file.source.size)
    if file.source.records is not None:
        metadata[ROWS] = file.source.records
    return dg.AssetMaterialization(RAW, partition=file.source.key, metadata=metadata)


def parquet_file(file: FileState, receipt: Receipt, **more: object) -> dg.AssetMaterialization:
    folder = file.root.parquet / file.source.dataset
    metadata: Metadata = {
        "dagster/uri": " ".join(str(folder / output.path) for output in receipt.outputs),
        ROWS: receipt.rows,
        "Size": human_bytes(receipt.size),
        "Seconds": round(float(receipt.seconds), 2),
        "Peak memory (MB)": receipt.peak_mb,
        **more,
    }
    if receipt.drift:
        metadata["Values kept in _extra"] = dg.MetadataValue.json(receipt.drift)
    return dg.AssetMaterialization(PARQUET, partition=file.source.key, metadata=metadata)


def verified_file(file: FileState, receipt: Receipt) -> dg.AssetMaterialization:
    metadata: Metadata = {
        ROWS: receipt.rows,
        "Size": human_bytes(receipt.size),
        "Verified at": receipt.verified_at or "",
        "Raw file discarded": receipt.discarded,
    }
    return dg.AssetMaterialization(VERIFIED, partition=file.source.key, metadata=metadata)


def finding(
    instance: dg.DagsterInstance,
    problem: str | None,
    check: dg.AssetCheckKey = FILE_CHECK,
    partition: str | None = None,
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.ERROR,
    target: Target | None = None,
) -> dg.AssetCheckEvaluation:
    """A check's result, which passes when there is no problem. Its `target` is looked up if not given."""
    return dg.AssetCheckEvaluation(
        asset_key=check.asset_key,
        check_name=check.name,
        passed=problem is None,
        blocking=True,
        severity=severity,
        partition=partition,
        description=plain(problem) if problem else None,
        metadata={"Reason": problem} if problem else {},
        target_materialization_data=target or check_target(instance, check.asset_key, partition),
    )


def release_metadata(datasets: Sequence[DatasetState]) -> Metadata:
    sources = [file.source for state in datasets for file in state.files]
    rows = [
        {"Dataset": state.name, "Release": state.release, "Files": len(state.files)} for state in datasets
    ]
    return {
        "Release": max((state.release for state in datasets), default=""),
        "Files": len(sources),
        "Size": human_bytes(sum(source.size for source in sources)),
        "Datasets": table(rows),
        FINGERPRINT: digest([*rows, *(source.key for source in sources)]),
    }


def index_metadata(datasets: Sequence[DatasetState]) -> Metadata:
    from snapshot_assets.index.freshness import index_status

    fresh = [status for status in map(index_status, datasets) if status.fresh]
    return {
        "dagster/row_count": sum(status.records for status in fresh),
        FINGERPRINT: digest([status.fingerprint for status in fresh]),
    }


def digest(facts: object) -> str:
    return xxhash.xxh3_64_hexdigest(msgspec.json.encode(facts))
