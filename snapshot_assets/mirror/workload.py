"""How much an update has to fetch and convert, and the disk that this takes."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from snapshot_assets.mirror.file import Step, needs_download
from snapshot_assets.mirror.plan import Plan
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.source.transfer import unfinished_path
from snapshot_assets.state.survey import DatasetState, FileState, State


@dataclass
class Workload:
    downloads: int = 0
    download_bytes: int = 0
    conversions: int = 0
    _growth: int = 0
    _largest_passing: int = 0
    """The largest file that is on disk only for a while: a discarded one, or one beside its old version."""

    @property
    def disk_bytes(self) -> int:
        return max(0, self._growth + self._largest_passing) if self.downloads or self.conversions else 0

    @classmethod
    def of(cls, plans: Iterable[Plan], local: Iterable[DatasetState], steps: Collection[Step]) -> "Workload":
        """`local` are the datasets that are not updated from a source."""
        load = cls()
        for plan in plans:
            old = {file.source.path: file for file in plan.before.files}
            for source in plan.offer.manifest.files:
                file = old.pop(source.path, None)
                pending = source.path in plan.pending
                if source.path in plan.ledger.flaws and pending:
                    continue
                if pending or not file or needs_download(plan.before.root, file, steps):
                    load._download(plan, source, file, Step.DISCARD in steps)
                if Step.CONVERT in steps and (pending or not file or _unconverted(file, State.MISSING)):
                    load._convert(source, file)
            for file in old.values():
                load._growth -= _raw_size(file) if plan.before.ledger else 0
                load._growth -= file.receipt.size if file.receipt and Step.CONVERT in steps else 0
        for state in local if Step.CONVERT in steps else ():
            for file in filter(_unconverted, state.files):
                load._convert(file.source, file)
            load._growth -= sum(receipt.size for receipt in state.departed)
        return load

    def _download(self, plan: Plan, source: SourceFile, old: FileState | None, discarded: bool) -> None:
        rest = source.size
        if old and (entry := plan.ledger.files.get(source.path)):
            partial = unfinished_path(old.raw, entry)
            rest -= partial.stat().st_size if partial.exists() else 0
        self.downloads += 1
        self.download_bytes += rest
        self._growth += (0 if discarded else rest) - _raw_size(old)
        if discarded or _raw_size(old):
            self._largest_passing = max(self._largest_passing, rest)

    def _convert(self, source: SourceFile, old: FileState | None) -> None:
        from snapshot_assets.mirror.convert import PARQUET_PER_RAW_BYTE  # it loads Arrow

        self.conversions += 1
        self._growth += int(source.size * PARQUET_PER_RAW_BYTE) - (
            old.receipt.size if old and old.receipt else 0
        )


def _unconverted(file: FileState, *also: State) -> bool:
    return file.state in (State.NEW, State.STALE, State.FAILED, *also)


def _raw_size(file: FileState | None) -> int:
    return file.source.size if file and file.has_raw else 0
