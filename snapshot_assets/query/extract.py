"""Writes the records that identifiers name to a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from snapshot_assets.core.arrays import distinct, firsts
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.publish import placing
from snapshot_assets.core.remedies import option
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.index.release import labels_of, open_release
from snapshot_assets.query.corpus import datasets_of
from snapshot_assets.query.listed import listed_identifiers
from snapshot_assets.query.outputs import format_of, refuse_to_replace
from snapshot_assets.query.reader import IndexReader
from snapshot_assets.query.resolve_identifiers import Found, Identifiers, Wanted
from snapshot_assets.query.writers import WRITERS, Writer, write_jsonl
from snapshot_assets.references.spreadsheet_numbers import lost_digits_advice, some


class ExtractReport(Report, frozen=True, kw_only=True):
    title: ClassVar[str] = "Extract"

    release: str
    outputs: tuple[str, ...]
    asked: int
    records: int
    not_found: tuple[str, ...]
    not_found_file: str | None
    partial: str | None

    def figures(self) -> dict[str, Figure]:
        return {
            "Release": self.release,
            "Asked for": self.asked,
            "Records written": self.records,
            "Not found": len(self.not_found),
        }

    def notes(self) -> list[str]:
        return [f"Wrote {output}" for output in self.outputs]


@dataclass(frozen=True)
class _Selection:
    reader: IndexReader
    found: Found
    columns: list[str]

    def tables(self, workers: int | None) -> Iterator[pa.Table]:
        for table in self.reader.fetch(self.found.keys, self.found.positions, self.columns, workers):
            yield table.select(self.columns).replace_schema_metadata(self.reader.published.labels)


def extract(
    root_dir: StrPath,
    ids: Identifiers = (),
    output: StrPath | None = None,
    *,
    ids_file: StrPath | None = None,
    format: str | None = None,
    columns: Sequence[str] | None = None,
    dataset: str | None = None,
    release: str | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    writer: Writer | None = None,
) -> ExtractReport:
    """Write each record once, in the order of the mirror's files. It is an error when none is found.

    Datasets differ in their columns, so IDs of several give `<output>_<dataset>` files, except in JSON Lines.
    `writer` stands in for the format.
    """
    if output is None:
        raise InputError(f"Say where to write, as in {option('output', 'works.parquet')}.")
    opened, target = open_release(root_dir, release), Path(output).expanduser()
    write = writer or WRITERS[format_of(target, format)]
    listed, notes = listed_identifiers(ids_file, opened, dataset) if ids_file else ((), [])
    wanted = Wanted(ids, dataset, listed)
    if not wanted.count:
        raise InputError(
            f"{ids_file} lists no identifier." if ids_file else f"Give some IDs, or {option('ids_file')}."
        )

    datasets = [opened.dataset(name) for name in ([dataset] if dataset else datasets_of(wanted, opened))]
    readers = map(IndexReader, datasets)
    selections = [_Selection(reader, wanted.find(reader), reader.select(columns)) for reader in readers]
    missing = wanted.missing(selection.found for selection in selections)
    labels, warnings = labels_of(datasets), [text for one in datasets for text in one.warnings]
    selections = [selection for selection in selections if len(selection.found.keys)]
    if not selections:
        raise InputError(
            f"Nothing was found in release {labels['release']} of {opened.root}, so nothing was written. "
            f"Not found: {some(missing)}.{lost_digits_advice(missing)}"
            + "".join(f" {text}" for text in warnings)
        )
    if len(selections) == 1 or write is write_jsonl:
        files = {target: selections}
    else:
        files = {target.with_stem(f"{target.stem}_{s.reader.dataset}"): [s] for s in selections}
    missing_file = target.with_name(f"{target.name}.not-found.txt")
    for path in [*files, *([missing_file] if missing else [])]:
        if ids_file and _same_file(path, ids_file):
            raise InputError(f"{path} is the file of IDs. Choose another output.")
        # The others may be what a kill left, which `placing` tells.
        refuse_to_replace(path, opened.root, overwrite or path != max(files))

    is_ours = missing_file.is_file() and not (ids_file and _same_file(missing_file, ids_file))
    with placing(target, overwrite, [missing_file] if overwrite and is_ours else []) as staged:
        for path, group in files.items():
            write(chain.from_iterable(s.tables(workers) for s in group), staged.with_name(path.name))
        if missing:
            lines = "".join(f"{' '.join(text.splitlines())}\n" for text in missing)
            staged.with_name(missing_file.name).write_text(lines, encoding="utf-8")

    warnings += notes
    if missing:
        warnings.append(
            f"Not found: {some(missing)}. All are listed in {missing_file}.{lost_digits_advice(missing)}"
        )
    for selection in selections:
        if len(shared := distinct(selection.found.entries[~firsts(selection.found.entries)])):
            named = some(wanted.texts.take(shared).to_pylist())
            warnings.append(
                f"Each of these is on several {selection.reader.dataset}, which are all written: {named}."
            )
    return ExtractReport(
        release=labels["release"],
        outputs=tuple(map(str, files)),
        asked=wanted.count,
        records=sum(len(distinct(selection.found.positions)) for selection in selections),
        not_found=tuple(missing),
        not_found_file=str(missing_file) if missing else None,
        partial=labels.get("partial"),
        warnings=tuple(warnings),
    )


def _same_file(path: Path, other: StrPath) -> bool:
    return path.exists() and path.samefile(Path(other).expanduser())
