"""`schema`: a dataset's columns, the values that have none, and adopting new fields as columns."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec

from snapshot_assets.convert.coerce_json import decode_record
from snapshot_assets.convert.columns import store_columns
from snapshot_assets.convert.rewrite import put
from snapshot_assets.convert.schema import widen
from snapshot_assets.convert.shapes import EXTRA, Columns, added_columns, leaves, stored_columns
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.remedies import command
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.index.kept import refuse_release_folder
from snapshot_assets.mirror.convert_reports import total_drift
from snapshot_assets.mirror.profiles import load_profile
from snapshot_assets.mirror.runner import run
from snapshot_assets.parquet.batches import open_streaming
from snapshot_assets.state.causes import Cause
from snapshot_assets.state.datasets import DatasetRecord, read_record, schema_lock
from snapshot_assets.state.goal import Goal, Step
from snapshot_assets.state.receipts import Receipt
from snapshot_assets.state.survey import DatasetState, FileState, State, survey

FILES_A_FIELD = 3
VALUES_A_FIELD = 1000


class DatasetSchema(msgspec.Struct, frozen=True):
    dataset: str
    version: str
    columns: dict[str, str]
    """Each scalar's type, by JSON Pointer with `*` for list positions."""
    drift: dict[str, int]
    adopted: tuple[str, ...]


class SchemaReport(Report, frozen=True, kw_only=True):
    title = "Schema"

    root: str
    datasets: tuple[DatasetSchema, ...]
    rewritten: int

    def rows(self) -> list[dict[str, Figure]]:
        return [
            {
                "Dataset": schema.dataset,
                "Field": pointer or "(repeated keys)",
                "Type": schema.columns.get(pointer, ""),
                "Values in _extra": schema.drift.get(pointer, ""),
            }
            for schema in self.datasets
            for pointer in schema.columns | schema.drift
        ]

    def notes(self) -> list[str]:
        notes = [f"{s.dataset}: adopted {', '.join(s.adopted)}" for s in self.datasets if s.adopted]
        if self.rewritten:
            return [
                *notes,
                f"Rewrote {self.rewritten:,} files. Next: {command('build_indexes', root_dir=self.root)}",
            ]
        if any(schema.drift for schema in self.datasets):
            adopt = command("schema", adopt=True)
            return [f"`{adopt}` makes columns of new fields. Values of the wrong type stay in _extra."]
        return ["No drift: every value has a column."]


def schema(
    root_dir: StrPath,
    datasets: Iterable[str] = (),
    *,
    adopt: bool = False,
    profile: str = "auto",
    performance_config: StrPath | None = None,
    workers: int | None = None,
    max_memory_mb: int | None = None,
) -> SchemaReport:
    root = Root.at(root_dir)
    refuse_release_folder(root)
    states = survey(root, datasets)
    before = {state.name: state.record for state in states if state.record}
    if not before:
        raise InputError(f"Nothing is converted yet. Run: {command('convert', root_dir=root)}")
    rewritten, problems = 0, tuple[str, ...]()
    if adopt:
        chosen = load_profile(profile, performance_config, workers, max_memory_mb)
        for state in states:
            if state.record:
                _adopt(state, state.record)
        outdated = [f.source for state in survey(root, before) for f in state.files if _is_outdated(f)]
        if outdated:
            result = run(Goal.of(root, before, (Step.REWRITE, Step.VERIFY), only=frozenset(outdated)), chosen)
            rewritten, problems = len(outdated) - len(result.failures), result.problems
        states = survey(root, before)
    return SchemaReport(
        root=str(root),
        datasets=tuple(_describe(s, s.record, before[s.name]) for s in states if s.record),
        rewritten=rewritten,
        problems=problems,
    )


def _is_outdated(file: FileState) -> bool:
    """Whether adopting has yet to rewrite or verify it, or finds it without its Parquet."""
    return file.cause in (Cause.OTHER_SCHEMA, Cause.UNVERIFIED, Cause.OUTPUT_MISSING)


def _describe(state: DatasetState, record: DatasetRecord, before: DatasetRecord) -> DatasetSchema:
    columns, old = (dict(leaves(stored_columns(one.columns, one.kept))) for one in (record, before))
    return DatasetSchema(
        state.name,
        record.schema_version,
        columns | {f"/{name}": "text" for name in added_columns(state.name, record.kept)},
        total_drift(file.receipt for file in state.files if file.receipt),
        tuple(pointer for pointer, kind in columns.items() if old.get(pointer) != kind),
    )


def _sound_receipts(state: DatasetState) -> list[Receipt]:
    return [file.receipt for file in state.having(State.CONVERTED, State.VERIFIED) if file.receipt]


def _adopt(state: DatasetState, record: DatasetRecord) -> DatasetRecord:
    with schema_lock(state.root, state.name):
        record = read_record(state.root, state.name) or record
        columns = widen(state.name, record.columns, _drifted_values(state, record.columns))
        return store_columns(state.root, state.name, record, columns=columns)


def _drifted_values(state: DatasetState, columns: Columns) -> list[dict[str, Any]]:
    """A sample of what `_extra` holds, as records, with the newest files that have each field."""
    records: list[dict[str, Any]] = []
    files_read: Counter[str] = Counter()
    for receipt in reversed(_sound_receipts(state)):
        if all(files_read[pointer] >= FILES_A_FIELD for pointer in receipt.drift):
            continue
        files_read.update(receipt.drift.keys())
        seen: Counter[str] = Counter()
        for output in receipt.outputs:
            with open_streaming(state.root.parquet / state.name / output.path) as file:
                for batch in file.iter_batches(4096, columns=[EXTRA]):
                    for text in batch[EXTRA].drop_null().to_pylist():
                        record: dict[str, Any] = {}
                        for pointer, value in decode_record(text.encode()).items():
                            seen[field := pointer.translate(_NO_DIGITS)] += 1
                            if seen[field] <= VALUES_A_FIELD:
                                put(record, columns, pointer, value)
                        records += [record] if record else []
    return records


_NO_DIGITS = str.maketrans("", "", "0123456789")
