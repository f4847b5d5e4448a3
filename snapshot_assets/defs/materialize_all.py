"""What "Materialize all" covers: the files of the source's newest release, and no search.

A backfill takes the partitions that exist at its launch, and fails unless it materializes every one.
"""

from collections.abc import Mapping

import dagster as dg

from snapshot_assets.core.errors import EXPLAINED
from snapshot_assets.defs.partitions import (
    FILES,
    INDEXES,
    PREPROCESSED_FOLDER,
    RELEASE,
    VERIFIED,
    forget_departed,
    register,
    search_partitions,
)
from snapshot_assets.defs.resources import Mirror, Source, goal_of
from snapshot_assets.defs.runs import MirrorRuns
from snapshot_assets.mirror.update import begin_update

Selection = Mapping[dg.AssetKey, dg.PartitionsDefinition | None]


def is_an_update(selected: Selection) -> bool:
    return {RELEASE, VERIFIED, INDEXES} <= selected.keys()


def covers(key: dg.AssetKey, partitions: dg.PartitionsDefinition | None) -> bool:
    """A search is a dated record of a review, and a folder is preprocessed only when it is named."""
    return partitions != search_partitions and key != PREPROCESSED_FOLDER


def files(instance: dg.DagsterInstance, mirror: Mirror, source: Source) -> list[str]:
    """The keys of the files that the root will list once `release` has run."""
    try:
        return [
            file.source.key
            for state in begin_update(goal_of(mirror, source), dry_run=True).after
            for file in state.files
        ]
    except EXPLAINED:  # the run of `release` meets the same error, and shows it
        return list(instance.get_dynamic_partitions(FILES))


def prepare(instance: dg.DagsterInstance, mirror: Mirror, source: Source) -> None:
    keys = files(instance, mirror, source)
    register(instance, mirror.paths(), keys)
    if not MirrorRuns(instance, mirror.paths()).is_busy:
        forget_departed(instance, keys)
