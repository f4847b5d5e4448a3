"""What Dagster is told about the mirror, whether a run or the command line did the work."""

from collections.abc import Sequence

import dagster as dg
import msgspec
import xxhash
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)

from snapshot_assets.core.paths import Root
from snapshot_assets.defs.metadata import Metadata, plain, table
from snapshot_assets.defs.partitions import FILE_CHECK, PARQUET, RAW, VERIFIED
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.state.receipts import Receipt
from snapshot_assets.state.survey import DatasetState, FileState

FINGERPRINT = "Fingerprint"

Event = dg.AssetMaterialization | dg.AssetCheckEvaluation


def raw_file(file: FileState) -> dg.AssetMaterialization:
    metadata: Metadata = {"dagster/uri": str(file.raw), "Bytes": file.source.size}
    if file.source.records is not None:
        metadata["dagster/row_count"] = file.source.records
    return dg.AssetMaterialization(RAW, partition=file.source.key, metadata=metadata)


def parquet_file(root: Root, source: SourceFile, receipt: Receipt, **more: object) -> dg.AssetMaterialization:
    metadata: Metadata = {
        "dagster/uri": " ".join(str(root.parquet / source.dataset / file.path) for file in receipt.outputs),
        "dagster/row_count": receipt.rows,
        "Bytes": receipt.size,
        "Seconds": round(float(receipt.seconds), 2),
        "Peak memory (MB)": receipt.peak_mb,
        **more,
    }
    if receipt.drift:
        metadata["Values kept in _extra"] = dg.MetadataValue.json(receipt.drift)
    return dg.AssetMaterialization(PARQUET, partition=source.key, metadata=metadata)


def verified_file(source: SourceFile, receipt: Receipt) -> dg.AssetMaterialization:
    metadata: Metadata = {
        "dagster/row_count": receipt.rows,
        "Bytes": receipt.size,
        "Verified at": receipt.verified_at or "",
        "Raw file discarded": receipt.discarded,
    }
    return dg.AssetMaterialization(VERIFIED, partition=source.key, metadata=metadata)


def check(instance: dg.DagsterInstance, key: str, problem: str | None) -> dg.AssetCheckEvaluation:
    """The finding on one partition. The UI shows it only if it names the latest materialization."""
    records = instance.fetch_materializations(dg.AssetRecordsFilter(PARQUET, asset_partitions=[key]), limit=1)
    targets = [
        AssetCheckEvaluationTargetMaterializationData(
            storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
        )
        for record in records.records
    ]
    return dg.AssetCheckEvaluation(
        asset_key=FILE_CHECK.asset_key,
        check_name=FILE_CHECK.name,
        passed=problem is None,
        blocking=True,
        partition=key,
        description=plain(problem) if problem else None,
        metadata={"Reason": problem} if problem else {},
        target_materialization_data=targets[0] if targets else None,
    )


def release_metadata(datasets: Sequence[DatasetState]) -> Metadata:
    sources = [file.source for state in datasets for file in state.files]
    rows = [
        {"Dataset": state.name, "Release": state.release, "Files": len(state.files)} for state in datasets
    ]
    return {
        "Files": len(sources),
        "Bytes": sum(source.size for source in sources),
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
