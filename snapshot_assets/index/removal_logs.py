"""Reads the logs of deleted and merged IDs, a batch at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.arrays import Ints
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.identifiers import LETTERS, OPENALEX
from snapshot_assets.core.remedies import command
from snapshot_assets.index.keys import FIRST_TEXT_KEY, NO_KEY, flags, id_keys

_DELETIONS = "deleted_ids"


def deleted_ids(logs: Sequence[Path], dataset: str) -> Iterator[tuple[Ints]]:
    for path in logs:
        if path.name.startswith(_DELETIONS):
            yield from ((ids,) for (ids,) in _read(path, dataset, [f"{dataset.removesuffix('s')}_id"]))


def merged_ids(logs: Sequence[Path], dataset: str) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Each merged ID, its target, and the number of its row in all the logs, which come oldest first."""
    done = 0
    for path in logs:
        if not path.name.startswith(_DELETIONS):
            for old, new in _read(path, dataset, ["id", "merge_into_id"]):
                moved = np.flatnonzero(old != new)
                yield old[moved], new[moved], moved + done
                done += len(old)


def _read(path: Path, dataset: str, wanted: list[str]) -> Iterator[list[Ints]]:
    from pyarrow import csv

    remedy = f"Fetch it again with `{command('download')}`, or mend it."
    try:
        with csv.open_csv(path) as reader:
            names = {name.strip().lower(): name for name in reader.schema.names}
        if missing := [name for name in wanted if name not in names]:
            raise InputError(f"{path} has no column {missing[0]}, only {', '.join(names)[:200]!r}. {remedy}")
        types = {names[name]: pa.string() for name in wanted}
        options = csv.ConvertOptions(
            include_columns=list(types), column_types=types, strings_can_be_null=True, null_values=[""]
        )
        with csv.open_csv(path, convert_options=options) as reader:
            for batch in reader:
                columns = [_keys(column, dataset, path) for column in batch.columns]
                whole = np.logical_and.reduce([keys != NO_KEY for keys in columns])
                yield [keys[whole] for keys in columns]
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if "Empty CSV file" not in str(error):
            raise InputError(f"{path} cannot be read: {error}. {remedy}") from None


def _keys(texts: pa.Array, dataset: str, path: Path) -> Ints:
    texts = pc.ascii_trim_whitespace(texts)
    if letter := LETTERS.get(dataset):
        for short, lead in ((pc.starts_with(texts, letter), ""), (pc.ascii_is_decimal(texts), letter)):
            if flags(short).any():
                texts = pc.if_else(short, pc.binary_replace_slice(texts, 0, 0, OPENALEX + lead), texts)
    keys = id_keys(texts, dataset)
    if letter and len(foreign := np.flatnonzero((keys >= FIRST_TEXT_KEY) & (keys != NO_KEY))):
        raise InputError(
            f"{path} lists {texts[foreign[0]].as_py()[:80]!r}, which is no ID of {dataset}. Mend that line."
        )
    return keys
