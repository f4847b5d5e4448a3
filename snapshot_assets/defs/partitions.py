"""The names of the assets, and their partitions."""

from collections.abc import Iterable, Sequence

import dagster as dg

from snapshot_assets.core.files import locked
from snapshot_assets.core.paths import Root
from snapshot_assets.defs.tags import FIRST_KEY, LAST_KEY, ONE_KEY
from snapshot_assets.mirror.batches import dataset_of, size_of

GROUP = "openalex"
RELEASE = dg.AssetKey("release")
RAW = dg.AssetKey("raw_files")
PARQUET = dg.AssetKey("parquet_files")
VERIFIED = dg.AssetKey("verified_files")
INDEXES = dg.AssetKey("indexes")
NODES = dg.AssetKey("snowball_nodes")
EDGES = dg.AssetKey("snowball_edges")
STATUS = dg.AssetKey("mirror_status")
PREPROCESSED_FOLDER = dg.AssetKey("meta_preprocessed_folder")
INDEX_CHECK = dg.AssetCheckKey(INDEXES, "matches_parquet")
STATUS_CHECK = dg.AssetCheckKey(STATUS, "is_current")
FILE_CHECK = dg.AssetCheckKey(PARQUET, "matches_source")

FILES = "files"
SEARCHES = "searches"
file_partitions = dg.DynamicPartitionsDefinition(name=FILES)
search_partitions = dg.DynamicPartitionsDefinition(name=SEARCHES)


def register(instance: dg.DagsterInstance, root: Root, keys: Iterable[str]) -> list[str]:
    """Give these files a partition, and return all keys in Dagster's order.

    A run covers a range of that order, so new keys go in by size: files of one stratum become neighbours.
    """
    with locked(root.locks / "dagster-partitions.lock"):
        order = list(instance.get_dynamic_partitions(FILES))
        known = set(order)
        if new := sorted((key for key in keys if key not in known), key=size_of, reverse=True):
            instance.add_dynamic_partitions(FILES, new)
    return order + new


def forget_departed(instance: dg.DagsterInstance, current: Iterable[str]) -> None:
    """Drop the other partitions of these files' datasets. A run whose range ends in one would fail."""
    keys = set(current)
    datasets = set(map(dataset_of, keys))
    for key in instance.get_dynamic_partitions(FILES):
        if key not in keys and dataset_of(key) in datasets:
            instance.delete_dynamic_partition(FILES, key)


def range_tags(batch: Sequence[str]) -> dict[str, str]:
    """The tags that make a run cover these neighbouring keys."""
    return {ONE_KEY: batch[0]} if len(batch) == 1 else {FIRST_KEY: batch[0], LAST_KEY: batch[-1]}


def keys_of(run: dg.DagsterRun, order: Sequence[str]) -> Sequence[str]:
    """The file partitions that a run's tags name. Other runs have none."""
    first, last = (run.tags.get(end) or run.tags.get(ONE_KEY) for end in (FIRST_KEY, LAST_KEY))
    try:
        return order[order.index(first) : order.index(last) + 1]
    except ValueError:
        return []


def having(
    instance: dg.DagsterInstance, asset: dg.AssetKey, order: Sequence[str], *wanted: dg.AssetPartitionStatus
) -> set[str]:
    """The partitions of an asset that the UI shows with one of these statuses."""
    partitions = search_partitions if asset in (NODES, EDGES) else file_partitions
    statuses = instance.get_status_by_partition(asset, order, partitions) or {}
    return {key for key, status in statuses.items() if status in wanted}
