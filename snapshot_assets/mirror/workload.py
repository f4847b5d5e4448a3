"""How much an update has to fetch and convert, and the disk that this takes."""

import heapq
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from snapshot_assets.core.machine import usable_cores
from snapshot_assets.mirror.column_shares import Shares, measured_shares, usual_shares
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.source.transfer import unfinished_path
from snapshot_assets.state.goal import Goal, Step
from snapshot_assets.state.steps import is_read_by_ranges
from snapshot_assets.state.survey import DatasetState, FileState

PARQUET_PER_RAW_BYTE = {Layout.JSONL: 1.0, Layout.LEGACY: 1.0, Layout.PARQUET: 1.25}
"""Real works take 0.9 of their gz, and gain the text of their abstracts over OpenAlex's Parquet."""
FOOTER_BYTES = SAMPLE_BYTES = 100_000
"""What each file of works takes besides its rows."""
WORKS_INDEX_PER_RAW_BYTE, INDEX_PER_RAW_BYTE = 0.1, 0.03


@dataclass
class Workload:
    downloads: int = 0
    download_bytes: int = 0
    conversions: int = 0
    written: int = 0
    """Bytes that stay, less the raw files that they replace."""
    replaced: Counter[str] = field(default_factory=Counter)
    """By dataset, the bytes of Parquet that goes, once no release holds it."""
    passing: int = 0
    """Bytes that are on disk only for a while: discarded files, and new versions beside old ones."""

    def disk_bytes(self, beside: Collection[str]) -> int:
        """The room that it needs while a published release holds the old files of the datasets `beside`."""
        freed = sum(size for dataset, size in self.replaced.items() if dataset not in beside)
        return max(0, self.written - freed + self.passing) if self.downloads or self.conversions else 0

    @classmethod
    def of(
        cls,
        goal: Goal,
        states: Sequence[DatasetState],
        todo: Mapping[SourceFile, Sequence[Step]],
        measure: bool = False,
    ) -> "Workload":
        """`states` are the datasets as they will be once the update has begun.

        `measure` asks the source how much of its files a set of columns takes.
        """
        load, passing = cls(), []
        for state in states:
            conversions = load.conversions
            converts = [file for file in state.files if Step.CONVERT in todo.get(file.source, ())]
            ranged = {file.source: file for file in converts if is_read_by_ranges(file, goal)}
            shares = _shares(goal, state, list(ranged.values()), measure)
            so_far = _share_so_far(goal, state)
            for file in state.files:
                steps = todo.get(file.source, ())
                if file.source in ranged:
                    passing.append(fetched := int(file.source.size * shares.fetched))
                    load.downloads += 1
                    load.download_bytes += fetched
                elif Step.DOWNLOAD in steps:
                    if state.ledger and file.source.path in state.ledger.flaws:
                        continue
                    passing.append(load._download(state, file, kept=Step.DISCARD not in steps))
                elif not file.has_raw and Step.REWRITE not in steps:
                    continue
                if Step.CONVERT in steps or Step.REWRITE in steps:
                    passing.append(load._convert(file, so_far or shares.stored, is_first=not so_far))
            if load.conversions > conversions:
                load.replaced[state.name] += sum(receipt.size for receipt in state.departed)
                load.written += _index_bytes(state)
        load.passing = sum(heapq.nlargest(usable_cores(), passing))
        return load

    def _download(self, state: DatasetState, file: FileState, kept: bool) -> int:
        rest, old = file.source.size, file.raw.stat().st_size if file.has_raw else 0
        if state.ledger and (entry := state.ledger.files.get(file.source.path)):
            partial = unfinished_path(file.raw, entry)
            rest -= partial.stat().st_size if partial.exists() else 0
        self.downloads += 1
        self.download_bytes += rest
        self.written += (rest if kept else 0) - old
        return min(rest, old) if kept else rest

    def _convert(self, file: FileState, share: float, is_first: bool) -> int:
        old = file.receipt.size if file.receipt else 0
        self.conversions += 1
        self.written += int(file.source.size * share)
        if is_first and file.source.dataset == "works":
            self.written += int(min(1, share) * (FOOTER_BYTES + min(file.source.size, SAMPLE_BYTES)))
        self.replaced[file.source.dataset] += old
        return old


def _shares(goal: Goal, state: DatasetState, ranged: Sequence[FileState], measure: bool) -> Shares:
    kept = goal.settings.kept(state.name)
    if goal.origin and ranged and (measure or kept.listed):
        return measured_shares(state, ranged, kept, goal.origin.store())
    return Shares(1, PARQUET_PER_RAW_BYTE[state.layout]) if kept.is_all else usual_shares(kept)


def _share_so_far(goal: Goal, state: DatasetState) -> float | None:
    """The Parquet that this root has written for each raw byte, where it keeps the same columns."""
    receipts = [*(file.receipt for file in state.files if file.receipt), *state.departed]
    raw = sum(receipt.listed_size for receipt in receipts if receipt.outputs)
    wanted = sum(file.source.size for file in state.files)
    is_alike = state.record and state.record.kept == goal.settings.kept(state.name) and 2 * raw > wanted
    return sum(receipt.size for receipt in receipts) / raw if is_alike else None


def _index_bytes(state: DatasetState) -> int:
    share = WORKS_INDEX_PER_RAW_BYTE if state.name == "works" else INDEX_PER_RAW_BYTE
    return int(share * sum(file.source.size for file in state.files))
