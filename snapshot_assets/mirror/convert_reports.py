"""What convert and verify_convert report."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import ClassVar

import msgspec

from snapshot_assets.convert.shapes import declared_columns, leaves, narrow
from snapshot_assets.core.remedies import command
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.core.text import human_bytes
from snapshot_assets.mirror.file import FileOutcome
from snapshot_assets.mirror.runner import Run
from snapshot_assets.state.datasets import read_record
from snapshot_assets.state.goal import Step
from snapshot_assets.state.receipts import Receipt
from snapshot_assets.state.survey import DatasetState, State


class DatasetTally(msgspec.Struct, frozen=True):
    """`rows` and `bytes` are those of the files done in this run."""

    dataset: str
    files: int
    done: int
    skipped: int
    failed: int
    rows: int
    bytes: int
    peak_mb: int
    drift: dict[str, int]
    surrogates: int

    @classmethod
    def of(cls, dataset: str, files: int, outcomes: Iterable[FileOutcome]) -> "DatasetTally":
        own = [outcome for outcome in outcomes if outcome.source.dataset == dataset]
        done = [o.receipt for o in own if o.done and o.receipt and not o.problem]
        failed = sum(bool(outcome.problem) for outcome in own)
        return cls(
            dataset,
            files,
            len(done),
            files - len(done) - failed,
            failed,
            sum(receipt.rows for receipt in done),
            sum(receipt.size for receipt in done),
            max((receipt.peak_mb for receipt in done), default=0),
            total_drift(done),
            sum(receipt.surrogates for receipt in done),
        )

    def oddities(self) -> Iterator[str]:
        if self.drift:
            pointers = ", ".join(pointer or "repeated keys" for pointer in list(self.drift)[:5])
            yield (
                f"{self.dataset}: schema drift. Values with no column are kept in _extra "
                f"({sum(self.drift.values()):,}): {pointers}. `{command('schema')}` lists them; "
                f"`{command('schema', adopt=True)}` makes columns of new fields."
            )
        if self.surrogates:
            yield f"{self.dataset}: lone surrogates written as U+FFFD: {self.surrogates:,}."


def total_drift(receipts: Iterable[Receipt]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for receipt in receipts:
        total.update(receipt.drift)
    return dict(total.most_common())


def conversion_warnings(result: Run) -> Iterator[str]:
    """What a user should know after converting."""
    outcomes = list(result.outcomes.values())
    converted = [outcome for outcome in outcomes if outcome.source in result.done[Step.CONVERT]]
    for state in result.before:
        yield from ignored_files(state)
        yield from DatasetTally.of(state.name, len(state.files), converted).oddities()
        yield from _new_columns(state)
        yield from other_sizes(state, outcomes)


def _new_columns(before: DatasetState) -> Iterator[str]:
    """Says which fields have become columns since this survey, beyond the declared ones of a new root."""
    record = read_record(before.root, before.name)
    if not record or record == before.record or not (before.record or before.name == "works"):
        return
    known = dict(leaves(before.record.columns if before.record else declared_columns(before.name)))
    if new := [at for at, kind in leaves(narrow(record.columns, record.kept)) if known.get(at) != kind]:
        yield (
            f"{before.name}: schema drift. New fields in the newest files got columns ({len(new)}): "
            f"{', '.join(new[:8])}. `{command('schema')}` lists every column."
        )


def ignored_files(state: DatasetState) -> Iterator[str]:
    """Warnings about what is on disk and does not count, or is not what the manifest says."""
    for layout in state.other_layouts:
        yield f"{state.name}: the files in the {layout} layout are ignored; this root uses {state.layout}."
    if unlisted := state.unlisted_raw():
        yield f"{state.name}: ignored {len(unlisted):,} raw files not in the manifest, such as {unlisted[0]}"
    if misnamed := state.misnamed_raw():
        yield (
            f"{state.name}: ignored {len(misnamed):,} parts that do not end in {state.layout.suffix}, "
            f"such as {misnamed[0]}. Put them there as OpenAlex publishes them."
        )


def other_sizes(state: DatasetState, outcomes: Iterable[FileOutcome] = ()) -> Iterator[str]:
    """Warnings about converted files whose source was perhaps not the manifest's. `outcomes` are newer."""
    receipts = {file.source: file.receipt for file in state.having(State.CONVERTED, State.VERIFIED)}
    receipts |= {
        o.source: None if o.problem else o.receipt for o in outcomes if o.source.dataset == state.name
    }
    for source, receipt in receipts.items():
        if receipt and receipt.source.size != source.size:
            yield (
                f"{source.name} is {receipt.source.size:,} bytes and the manifest lists {source.size:,}. "
                f"If it is from another release, run `{command('download')}`."
            )


class FilesReport(Report, frozen=True, kw_only=True):
    verb: ClassVar[str]

    datasets: tuple[DatasetTally, ...]
    failed_files: tuple[str, ...]
    seconds: float

    def figures(self) -> dict[str, Figure]:
        return {
            f"Files {self.verb}": sum(tally.done for tally in self.datasets),
            "Files skipped": sum(tally.skipped for tally in self.datasets),
            "Files failed": len(self.failed_files),
            "Seconds": self.seconds,
        }

    def rows(self) -> list[dict[str, Figure]]:
        return [
            {
                "Dataset": tally.dataset,
                "Files": tally.files,
                self.verb.capitalize(): tally.done,
                "Failed": tally.failed,
                "Rows": tally.rows,
                "Parquet": human_bytes(tally.bytes),
            }
            for tally in self.datasets
        ]


class ConvertReport(FilesReport, frozen=True, kw_only=True):
    title = "Convert"
    verb = "converted"

    repaired: tuple[str, ...]
    retired: tuple[str, ...]
    """Files that left the release, and whose Parquet went with them."""


class VerifyReport(FilesReport, frozen=True, kw_only=True):
    title = "Verify"
    verb = "verified"

    deep: bool

    def notes(self) -> list[str]:
        mend = f"`{command('convert')}` mends the files that failed, where their raw files are here."
        return [mend] if self.failed_files else []
