"""The names of the assets, their partitions, and how files are cut into runs."""

from collections.abc import Iterable, Iterator, Sequence

import dagster as dg
from dagster._core.storage import tags as dagster_tags

from snapshot_assets.core.files import locked
from snapshot_assets.core.paths import Root
from snapshot_assets.state.survey import DatasetState

GROUP = "openalex"
RELEASE = dg.AssetKey("release")
RAW = dg.AssetKey("raw_files")
PARQUET = dg.AssetKey("parquet_files")
VERIFIED = dg.AssetKey("verified_files")
INDEXES = dg.AssetKey("indexes")
NODES = dg.AssetKey("snowball_nodes")
EDGES = dg.AssetKey("snowball_edges")
FILE_CHECK = dg.AssetCheckKey(PARQUET, "matches_source")

FILES = "files"
SEARCHES = "searches"
file_partitions = dg.DynamicPartitionsDefinition(name=FILES)
search_partitions = dg.DynamicPartitionsDefinition(name=SEARCHES)

ONE_KEY = dagster_tags.PARTITION_NAME_TAG
FIRST_KEY = dagster_tags.ASSET_PARTITION_RANGE_START_TAG
LAST_KEY = dagster_tags.ASSET_PARTITION_RANGE_END_TAG

MOST_FILES_IN_A_RUN = 50


def size_of(key: str) -> int:
    """The bytes in `<dataset>/<path>@<bytes>`. A key that someone made up has none."""
    size = key.rpartition("@")[2]
    return int(size) if size.isdecimal() else 0


def dataset_of(key: str) -> str:
    return key.partition("/")[0]


def register(instance: dg.DagsterInstance, root: Root, datasets: Iterable[DatasetState]) -> list[str]:
    """Give every file a partition, and return all keys in Dagster's order.

    A run covers a range of that order, so new keys go in by size: files of one stratum become neighbours.
    """
    current = sorted(
        (file.source.key for state in datasets for file in state.files), key=size_of, reverse=True
    )
    with locked(root.locks / "dagster-partitions.lock"):
        order = list(instance.get_dynamic_partitions(FILES))
        known = set(order)
        if new := [key for key in current if key not in known]:
            instance.add_dynamic_partitions(FILES, new)
    return order + new


def forget_departed(instance: dg.DagsterInstance, datasets: Sequence[DatasetState]) -> None:
    """Drop the partitions of files that left these datasets. A run whose range ends in one would fail."""
    names = {state.name for state in datasets}
    current = {file.source.key for state in datasets for file in state.files}
    for key in instance.get_dynamic_partitions(FILES):
        if key not in current and dataset_of(key) in names:
            instance.delete_dynamic_partition(FILES, key)


def batches(order: Iterable[str], wanted: set[str], most_bytes: float) -> Iterator[list[str]]:
    """Cut the wanted keys into ranges of `order`. A file above `most_bytes` goes alone."""
    batch: list[str] = []
    size = 0
    for key in order:
        full = len(batch) == MOST_FILES_IN_A_RUN or size + size_of(key) > most_bytes
        if batch and (full or key not in wanted):
            yield batch
            batch, size = [], 0
        if key in wanted:
            batch.append(key)
            size += size_of(key)
    if batch:
        yield batch


def range_tags(batch: Sequence[str]) -> dict[str, str]:
    """The tags that make a run cover these neighbouring keys."""
    return {ONE_KEY: batch[0]} if len(batch) == 1 else {FIRST_KEY: batch[0], LAST_KEY: batch[-1]}


def keys_of(run: dg.DagsterRun, order: Sequence[str]) -> Sequence[str]:
    """The file partitions that a run covers. Other runs have none."""
    first, last = (run.tags.get(end) or run.tags.get(ONE_KEY) for end in (FIRST_KEY, LAST_KEY))
    try:
        return order[order.index(first) : order.index(last) + 1]
    except ValueError:
        return []
