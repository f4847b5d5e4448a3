"""The state of every file of a root, read from manifests, receipts and the disk. Nothing is written."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import changed_ns, files_below
from snapshot_assets.core.paths import Root
from snapshot_assets.core.remedies import command, option
from snapshot_assets.source.layout import Layout, is_part
from snapshot_assets.source.manifest import (
    Manifest,
    SourceFile,
    read_manifest,
    refuse_shared_outputs,
    release_of,
)
from snapshot_assets.state.causes import Cause, State
from snapshot_assets.state.datasets import DatasetRecord, chosen_layouts, layouts_on_disk, read_record
from snapshot_assets.state.downloads import Ledger, Stamp, is_awaited, read_ledger, read_stamp
from snapshot_assets.state.logs import RemovalLogs
from snapshot_assets.state.manifests import accepted_manifest
from snapshot_assets.state.receipts import Receipt, read_receipt, read_receipts

__all__ = ["DatasetState", "FileState", "State", "dataset_names", "inspect", "survey", "survey_dataset"]


class FileState(msgspec.Struct, frozen=True):
    root: Root
    source: SourceFile
    layout: Layout
    receipt: Receipt | None
    cause: Cause | None
    """Why it is not verified."""
    detail: str = ""
    raw_changed_ns: int | None = None

    @property
    def state(self) -> State:
        return self.cause.state if self.cause else State.VERIFIED

    @property
    def reason(self) -> str:
        return self.detail or (self.cause.words if self.cause else "")

    @property
    def is_converted(self) -> bool:
        return self.cause in (None, Cause.UNVERIFIED)

    @property
    def raw(self) -> Path:
        return self.root.raw / self.layout.folder(self.source.dataset) / self.source.path

    @property
    def has_raw(self) -> bool:
        return self.raw_changed_ns is not None

    @property
    def discarded(self) -> bool:
        return self.receipt is not None and self.receipt.discarded

    def stamp(self) -> Stamp | None:
        return read_stamp(self.root, self.source.dataset, self.source.path)

    def is_stamped(self, stamp: Stamp) -> bool:
        """Whether the raw file, if it is there, is still the one that was stamped."""
        return self.raw_changed_ns in (None, stamp.fingerprint.changed_ns) or stamp.describes(self.raw)


@dataclass(frozen=True)
class DatasetState:
    root: Root
    name: str
    layout: Layout
    record: DatasetRecord | None
    manifest: Manifest | None
    files: tuple[FileState, ...]
    """The files that count, by path: the manifest's, or with none, those on disk and those converted."""
    departed: tuple[Receipt, ...]
    """Receipts of files that no longer count. An update retires them."""
    other_layouts: tuple[Layout, ...]
    ledger: Ledger | None = None
    """None unless the dataset has been downloaded from a source."""

    def having(self, *states: State) -> list[FileState]:
        return [file for file in self.files if file.state in states]

    def again(self) -> "DatasetState":
        """The same dataset as it is now."""
        return survey_dataset(self.root, self.name, self.layout, self.other_layouts)

    @property
    def raw_folder(self) -> Path:
        return self.root.raw / self.layout.folder(self.name)

    @property
    def release(self) -> str:
        newest = self.files[-1].source.path if self.files else ""
        return release_of(self.manifest.date if self.manifest else None, newest)

    @property
    def logs(self) -> RemovalLogs:
        return RemovalLogs(self.root, self.name, self.layout)

    def removal_logs(self) -> list[Path]:
        """The deletion and merge logs that count. It is an error when one that was downloaded is lost."""
        if lost := self.lost_logs():
            raise LostLogError(
                f"The log {lost[0]} is gone, and deleted or merged records would come back without it. "
                f"To fetch it again, run `{command('download', root_dir=self.root, datasets=[self.name])}`."
            )
        return list(self.logs.current().values())

    def lost_logs(self) -> list[str]:
        downloaded = self.ledger.logs if self.ledger and not self.ledger.switching else ()
        return sorted(set(downloaded) - self.logs.current().keys()) if downloaded else []

    def unlisted_raw(self) -> list[str]:
        """Raw files that the manifest does not list, as a sync without `--delete` leaves them."""
        counted = {file.source.path for file in self.files}
        return [path for path in _parts(self.raw_folder, self.layout) if path not in counted]

    def misnamed_raw(self) -> list[str]:
        """Parts that were unpacked or not fully copied. A manifest would show them as missing."""
        paths = [] if self.manifest else files_below(self.raw_folder, "")
        return [p for p in paths if p.rpartition("/")[2].startswith("part_") and not is_part(p, self.layout)]

    def strays(self) -> list[str]:
        """Parquet files that no receipt names. They are never read or deleted."""
        receipts = [*(file.receipt for file in self.files if file.receipt), *self.departed]
        ours = {output.path for receipt in receipts for output in receipt.outputs}
        return [path for path in files_below(self.root.parquet / self.name, ".parquet") if path not in ours]


class LostLogError(InputError):
    """A log that the source offered is neither among the raw files nor kept."""


def dataset_names(datasets: Iterable[str]) -> list[str]:
    """Each name once, or none for `all`. One name on its own is not a list of letters."""
    names = list(dict.fromkeys([datasets] if isinstance(datasets, str) else datasets))
    return [] if "all" in names else names


def survey(root: Root, datasets: Iterable[str] = (), source_format: str | None = None) -> list[DatasetState]:
    """The named datasets, or all that are there. An empty or unknown root is an error."""
    on_disk = layouts_on_disk(root)
    layouts = chosen_layouts(root, on_disk, source_format)
    names = dataset_names(datasets) or sorted(layouts)
    if not on_disk and not layouts:
        raise EmptyRootError(
            f"{root} holds no OpenAlex release. Expected snapshot/data/jsonl/<dataset>/updated_date=…/, "
            f"or the same below snapshot/data/ or snapshot/data/parquet/. Check {option('root_dir')}, "
            f"or fetch a release by an update with {option('source')}."
        )
    for name in names or on_disk:
        if name not in layouts:
            there = ", ".join(sorted(layouts | on_disk))
            hint = (
                f" as {source_format or 'jsonl'}; check {option('source_format')}"
                if name in on_disk
                else f". It has: {there}"
            )
            raise InputError(f"{root} does not have the dataset {name!r}{hint}.")
        if source_format and layouts[name].source_format != source_format:
            raise InputError(
                f"{name} was first converted from {layouts[name].source_format} in {root}, and stays so. "
                f"Leave out {option('source_format')}, or convert from {source_format} in another root."
            )
    states = [survey_dataset(root, name, layouts[name], on_disk.get(name, [])) for name in names]
    if not any(state.manifest or state.files for state in states):
        raise EmptyRootError(
            f"{states[0].raw_folder} has no manifest and no {states[0].layout.suffix} file. Put the files "
            f"there as OpenAlex publishes them, or fetch them by an update with {option('source')}."
        )
    return states


class EmptyRootError(InputError):
    """A root has no release yet."""


def survey_dataset(root: Root, name: str, layout: Layout, found: Iterable[Layout] = ()) -> DatasetState:
    """One dataset in a known layout. One that is not there yet has no files."""
    folder = root.raw / layout.folder(name)
    # An update writes its ledger first, so in this order a new manifest never meets an old ledger.
    manifest = read_manifest(folder, name)
    judge, receipts = _Judge(root, name, layout), read_receipts(root, name)
    sizes = {} if manifest else {path: (folder / path).stat().st_size for path in _parts(folder, layout)}
    manifest = manifest or _manifest_of_before(root, name, sizes, downloaded=judge.ledger is not None)
    # Where no manifest drops a file, its Parquet may be the only copy.
    sizes = {path: receipt.listed_size for path, receipt in receipts.items() if receipt.outputs} | sizes
    sources = manifest.files if manifest else [SourceFile(name, *item) for item in sorted(sizes.items())]
    refuse_shared_outputs(sources)
    files = tuple(judge.file(source, receipts.pop(source.path, None)) for source in sources)
    others = tuple(other for other in found if other is not layout)
    departed = tuple(receipts.values())
    return DatasetState(root, name, layout, judge.record, manifest, files, departed, others, judge.ledger)


def _manifest_of_before(root: Root, name: str, sizes: Mapping[str, int], downloaded: bool) -> Manifest | None:
    """The accepted manifest stands in for one that has gone, unless the user has brought other files."""
    accepted = accepted_manifest(root, name)
    listed = {file.path: file.size for file in accepted.files} if accepted else {}
    return accepted if downloaded or sizes.items() <= listed.items() else None


def _parts(folder: Path, layout: Layout) -> list[str]:
    return [path for path in files_below(folder, layout.suffix) if is_part(path, layout)]


def inspect(root: Root, source: SourceFile, layout: Layout) -> FileState:
    """The state of one file now. Call it under the file's lock before acting on a survey."""
    return _Judge(root, source.dataset, layout).file(source, read_receipt(root, source.dataset, source.path))


class _Judge:
    """Finds the cause of each file's state. It joins paths as text, which is much faster than pathlib."""

    def __init__(self, root: Root, dataset: str, layout: Layout) -> None:
        self.root, self.dataset, self.layout = root, dataset, layout
        self.raw_folder, self.outputs = root.raw / layout.folder(dataset), str(root.parquet / dataset)
        self.record = read_record(root, dataset)
        ledger = read_ledger(root, dataset)
        self.ledger = ledger if ledger and ledger.layout is layout else None

    def file(self, source: SourceFile, receipt: Receipt | None) -> FileState:
        raw = _stat(f"{self.raw_folder}/{source.path}")
        cause, detail = self._of_raw(source, receipt, raw), ""
        if receipt and not cause:
            cause, detail = self._of_receipt(source, receipt)
        return FileState(self.root, source, self.layout, receipt, cause, detail, raw and changed_ns(raw))

    def _of_raw(
        self, source: SourceFile, receipt: Receipt | None, raw: os.stat_result | None
    ) -> Cause | None:
        """Why no receipt describes the version of the raw file that counts."""
        if self.ledger and self.ledger.switching:
            return Cause.SWITCHING
        if is_awaited(self.root, self.dataset, source.path, self.ledger):
            return Cause.AWAITED
        if receipt is None:
            return Cause.UNCONVERTED if raw else Cause.RAW_ABSENT
        relisted = source.size not in (receipt.listed_size, receipt.source.size)
        if not raw:
            return Cause.RAW_ABSENT if relisted or receipt.result == "replacing" else None
        known = receipt.source
        untouched = raw.st_size == known.size and changed_ns(raw) == known.changed_ns
        with contextlib.suppress(FileNotFoundError):
            if not untouched and not known.matches(self.raw_folder / source.path):
                return Cause.RAW_CHANGED
        return Cause.RELISTED if relisted else None

    def _of_receipt(self, source: SourceFile, receipt: Receipt) -> tuple[Cause | None, str]:
        if receipt.result == "failed":
            guess = Cause.DAMAGED if receipt.ids_hash else Cause.UNREADABLE  # version 0.1.0 names no cause
            return receipt.cause or guess, receipt.problem or ""
        if receipt.result == "replacing":
            return Cause.INTERRUPTED, ""
        if source.records not in (None, receipt.rows):
            return (
                Cause.MISCOUNTED,
                f"it holds {receipt.rows:,} records and the manifest lists {source.records:,}",
            )
        if self.record is None:
            return Cause.NO_SCHEMA, ""
        if receipt.column_set != self.record.column_set:
            return Cause.OTHER_COLUMNS, ""
        found = {output: _stat(f"{self.outputs}/{output.path}") for output in receipt.outputs}
        if missing := [output.path for output, stat in found.items() if not stat]:
            return Cause.OUTPUT_MISSING, f"{missing[0]} is missing"
        if receipt.schema_version != self.record.schema_version:
            return Cause.OTHER_SCHEMA, ""
        for output, stat in found.items():
            if stat and stat.st_size != output.size:
                sizes = f"is {stat.st_size:,} bytes and was written with {output.size:,}"
                return Cause.OUTPUT_RESIZED, f"{output.path} {sizes}"
        return None if receipt.result == "verified" else Cause.UNVERIFIED, ""


def _stat(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)  # noqa: PTH116
    except (FileNotFoundError, NotADirectoryError):
        return None
