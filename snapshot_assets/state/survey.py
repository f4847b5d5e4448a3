"""The state of every file of a root, read from manifests, receipts and the disk. Nothing is written."""

import contextlib
import functools
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import msgspec

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import changed_ns, files_below
from snapshot_assets.core.paths import Root
from snapshot_assets.source.layout import Layout, is_part
from snapshot_assets.source.manifest import (
    Manifest,
    SourceFile,
    read_manifest,
    refuse_shared_outputs,
    release_of,
)
from snapshot_assets.state.datasets import (
    DatasetRecord,
    chosen_layouts,
    layouts_on_disk,
    read_record,
    removal_logs,
)
from snapshot_assets.state.downloads import (
    Ledger,
    Stamp,
    all_command,
    download_command,
    is_awaited,
    read_ledger,
)
from snapshot_assets.state.receipts import Receipt, read_receipt, read_receipts

_OTHER_SCHEMA = "it was written with another schema; run `schema --adopt` to rewrite it"


class State(StrEnum):
    MISSING = "missing"
    """The manifest lists a version that is not here."""
    NEW = "new"
    STALE = "stale"
    FAILED = "failed"
    CONVERTED = "converted"
    VERIFIED = "verified"


class FileState(msgspec.Struct, frozen=True):
    source: SourceFile
    layout: Layout
    raw_folder: Path
    receipt: Receipt | None
    state: State
    reason: str = ""
    raw_changed_ns: int | None = None

    @property
    def has_raw(self) -> bool:
        return self.raw_changed_ns is not None

    def is_stamped(self, stamp: Stamp) -> bool:
        """Whether the raw file, if it is there, is still the one that was stamped."""
        return self.raw_changed_ns in (None, stamp.fingerprint.changed_ns) or stamp.describes(self.raw)

    @property
    def raw(self) -> Path:
        return self.raw_folder / self.source.path

    @property
    def awaits_rewrite(self) -> bool:
        """Whether a stopped `schema --adopt` has yet to reach it."""
        return self.reason == _OTHER_SCHEMA

    @property
    def discarded(self) -> bool:
        return self.receipt is not None and self.receipt.discarded


@dataclass(frozen=True)
class DatasetState:
    root: Root
    name: str
    layout: Layout
    record: DatasetRecord | None
    manifest: Manifest | None
    files: tuple[FileState, ...]
    """The files that count, sorted by path: the manifest's, or with no manifest, those on disk."""
    departed: tuple[Receipt, ...]
    """Receipts of files that no longer count. `convert` retires them."""
    other_layouts: tuple[Layout, ...]
    ledger: Ledger | None = None
    """None unless the dataset has been downloaded from a source."""

    def having(self, *states: State) -> list[FileState]:
        return [file for file in self.files if file.state in states]

    def again(self) -> "DatasetState":
        """The same dataset as it is now."""
        return survey_dataset(self.root, self.name, self.layout, self.other_layouts)

    @property
    def release(self) -> str:
        newest = self.files[-1].source.path if self.files else ""
        return release_of(self.manifest.date if self.manifest else None, newest)

    @property
    def is_behind(self) -> bool:
        """Whether files have yet to be converted, verified or retired."""
        return bool(self.departed) or len(self.having(State.VERIFIED)) < len(self.files)

    @property
    def split_size(self) -> int:
        return _split_size([file.receipt for file in self.files if file.receipt])

    def removal_logs(self) -> list[Path]:
        return removal_logs(self.root, self.name, self.layout)

    def unlisted_raw(self) -> list[str]:
        """Raw files that the manifest does not list, as a sync without `--delete` leaves them."""
        counted = {file.source.path for file in self.files}
        return [path for path in _parts(self.root, self.name, self.layout) if path not in counted]

    def misnamed_raw(self) -> list[str]:
        """Parts that were unpacked or not fully copied. A manifest would show them as missing."""
        paths = [] if self.manifest else files_below(self.root.raw / self.layout.folder(self.name), "")
        return [p for p in paths if p.rpartition("/")[2].startswith("part_") and not is_part(p, self.layout)]

    def touched(self) -> Iterator[FileState]:
        """Verified files whose Parquet was written to since. No tool can set a time of change back."""
        receipts, parquet = str(self.root.receipts / self.name), str(self.root.parquet / self.name)
        for file in self.having(State.VERIFIED):
            verdict = _stat(f"{receipts}/{file.source.path}.json")
            outputs = (
                _stat(f"{parquet}/{output.path}") for output in (file.receipt.outputs if file.receipt else ())
            )
            if not all(verdict and stat and changed_ns(stat) <= verdict.st_mtime_ns for stat in outputs):
                yield file

    def strays(self) -> list[str]:
        """Parquet files that no receipt names. They are never read or deleted."""
        receipts = [*(file.receipt for file in self.files if file.receipt), *self.departed]
        ours = {output.path for receipt in receipts for output in receipt.outputs}
        return [path for path in files_below(self.root.parquet / self.name, ".parquet") if path not in ours]


def _split_size(receipts: Collection[Receipt]) -> int:
    """The `--split-size` that most of these files were converted with."""
    # The receipt of a very large file holds a larger size than was asked for.
    size = min((receipt.split_size for receipt in receipts if receipt.split_size), default=0)
    split = [bool(receipt.split_size) for receipt in receipts if receipt.source.size > size]
    return size if 2 * sum(split) >= len(split) else 0


def finish_command(states: Sequence[DatasetState], names: Sequence[str] = (), *flags: str) -> str:
    """The `all` that converts and indexes. One split size may not suit all, so it then takes one dataset."""
    first = next((state for state in states if state.is_behind), states[0])
    split = any(state.split_size for state in states)
    return all_command(first.root, [first.name] if split else names, first.split_size, *flags)


def refetch_command(lacking: Sequence[DatasetState]) -> str:
    """The command that fetches what the first of these datasets lacks, and those split like it."""
    first = lacking[0]
    alike = [state.name for state in lacking if state.split_size == first.split_size]
    return download_command(first.root, alike, first.ledger, first.split_size)


def dataset_names(datasets: Iterable[str]) -> list[str]:
    """Each name once. One name on its own is not a list of letters."""
    return list(dict.fromkeys([datasets] if isinstance(datasets, str) else datasets))


def survey(root: Root, datasets: Iterable[str] = (), source_format: str | None = None) -> list[DatasetState]:
    """The named datasets, or all that are there. An empty or unknown root is an error."""
    on_disk = layouts_on_disk(root)
    layouts = chosen_layouts(root, on_disk, source_format)
    names = dataset_names(datasets) or sorted(layouts)
    if not on_disk and not layouts:
        raise InputError(
            f"{root} holds no OpenAlex release. Expected snapshot/data/jsonl/<dataset>/updated_date=…/, "
            "or the same below snapshot/data/ or snapshot/data/parquet/. Check --root-dir, or run `download`."
        )
    for name in names or on_disk:
        if name not in layouts:
            there = ", ".join(sorted(layouts | on_disk))
            hint = (
                f" as {source_format or 'jsonl'}; check --source-format"
                if name in on_disk
                else f". It has: {there}"
            )
            raise InputError(f"{root} does not have the dataset {name!r}{hint}.")
        if source_format and layouts[name].source_format != source_format:
            raise InputError(
                f"{name} was first converted from {layouts[name].source_format} in {root}, and stays so. "
                f"Leave out --source-format, or convert from {source_format} in another root."
            )
    states = [survey_dataset(root, name, layouts[name], on_disk.get(name, [])) for name in names]
    if not any(state.manifest or state.files for state in states):
        layout = states[0].layout
        raise InputError(
            f"{root.raw / layout.folder(names[0])} has no manifest and no {layout.suffix} file. "
            "Put the files there as OpenAlex publishes them, or run `download`."
        )
    return states


def survey_dataset(root: Root, name: str, layout: Layout, found: Iterable[Layout] = ()) -> DatasetState:
    """One dataset in a known layout. One that is not there yet has no files."""
    folder = root.raw / layout.folder(name)
    # An update writes its ledger first, so in this order a new manifest never meets an old ledger.
    manifest = read_manifest(folder, name)
    judge = _Judge(root, name, layout)
    receipts = read_receipts(root, name)
    judge.split_size = _split_size(receipts.values())
    if manifest:
        sources = manifest.files
    else:
        sizes = {path: (folder / path).stat().st_size for path in _parts(root, name, layout)}
        # With every raw file gone, as with an unmounted disk, nothing says that the release has changed.
        kept = {path: r.listed_size for path, r in receipts.items() if r.discarded or not sizes}
        sources = tuple(SourceFile(name, path, size) for path, size in sorted((kept | sizes).items()))
    refuse_shared_outputs(sources, judge.split_size)
    files = tuple(judge.file(source, receipts.pop(source.path, None)) for source in sources)
    others = tuple(other for other in found if other is not layout)
    departed = tuple(receipts.values())
    return DatasetState(root, name, layout, judge.record, manifest, files, departed, others, judge.ledger)


def _parts(root: Root, dataset: str, layout: Layout) -> list[str]:
    paths = files_below(root.raw / layout.folder(dataset), layout.suffix)
    return [path for path in paths if is_part(path, layout)]


def inspect(root: Root, source: SourceFile, layout: Layout) -> FileState:
    """The state of one file now. Call it under the file's lock before acting on a survey."""
    judge = _Judge(root, source.dataset, layout)
    receipt = read_receipt(root, source.dataset, source.path)
    judge.split_size = receipt.split_size if receipt else 0
    return judge.file(source, receipt)


class _Judge:
    """Decides the states of a dataset's files. It joins paths as text, which is much faster than pathlib."""

    def __init__(self, root: Root, dataset: str, layout: Layout) -> None:
        self.root, self.dataset, self.layout = root, dataset, layout
        self.raw_folder = root.raw / layout.folder(dataset)
        self.outputs = str(root.parquet / dataset)
        self.split_size = 0
        self.record = read_record(root, dataset)
        ledger = read_ledger(root, dataset)
        self.ledger = ledger if ledger and ledger.layout is layout else None

    @functools.cached_property
    def remedy(self) -> str:
        return f"run `{download_command(self.root, [self.dataset], self.ledger, self.split_size)}`"

    def file(self, source: SourceFile, receipt: Receipt | None) -> FileState:
        stat = _stat(f"{self.raw_folder}/{source.path}")
        state, reason = self._before_outputs(source, receipt, stat) or self._of_outputs(source, receipt)
        if state is State.MISSING:
            reason = f"{reason}; {self.remedy}"
        elif (
            not stat
            and state in (State.STALE, State.FAILED)
            and not reason.endswith((self.remedy, _OTHER_SCHEMA))
        ):
            reason = f"{reason}; repair needs the raw file again, so {self.remedy}"
        return FileState(
            source, self.layout, self.raw_folder, receipt, state, reason, changed_ns(stat) if stat else None
        )

    def _before_outputs(
        self, source: SourceFile, receipt: Receipt | None, stat: os.stat_result | None
    ) -> tuple[State, str] | None:
        """The state of a file whose raw version is not the one that its receipt describes."""
        if self.ledger and self.ledger.switching:
            return State.MISSING, "an update is replacing the manifest, or was interrupted at that"
        if is_awaited(self.root, self.dataset, source.path, self.ledger):
            return State.MISSING, "an update has yet to download it"
        absent = (State.MISSING, "the raw file is not here")
        if receipt is None:
            return None if stat else absent
        relisted = source.size not in (receipt.listed_size, receipt.source.size)
        if not stat:
            return absent if relisted or receipt.result == "replacing" else None
        known = receipt.source
        untouched = stat.st_size == known.size and changed_ns(stat) == known.changed_ns
        with contextlib.suppress(FileNotFoundError):
            if not untouched and not known.matches(self.raw_folder / source.path):
                return State.STALE, "the raw file has changed since it was converted"
        return (State.MISSING, "the manifest lists another version of the raw file") if relisted else None

    def _of_outputs(self, source: SourceFile, receipt: Receipt | None) -> tuple[State, str]:
        if receipt is None:
            return State.NEW, "not converted yet"
        if receipt.result == "failed":
            return State.FAILED, receipt.problem or "failed"
        if receipt.result == "replacing":
            return State.STALE, "its conversion was interrupted"
        if source.records not in (None, receipt.rows):
            return State.STALE, f"it holds {receipt.rows:,} records and the manifest lists {source.records:,}"
        if self.record is None:
            return State.STALE, "the dataset's schema is not stored any more"
        if receipt.schema_version != self.record.schema_version:
            return State.STALE, _OTHER_SCHEMA
        for output in receipt.outputs:
            if not (stat := _stat(f"{self.outputs}/{output.path}")):
                return State.STALE, f"{output.path} is missing"
            if stat.st_size != output.size:
                return (
                    State.STALE,
                    f"{output.path} is {stat.st_size:,} bytes and was written with {output.size:,}",
                )
        return (State.VERIFIED, "") if receipt.result == "verified" else (State.CONVERTED, "not verified yet")


def _stat(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)  # noqa: PTH116
    except (FileNotFoundError, NotADirectoryError):
        return None
