"""Holds a converted row against its source record, value by value, without the converter's logic."""

import json
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import Any

import msgspec

from snapshot_assets.convert.abstracts import read_abstract
from snapshot_assets.convert.coerce_json import decode_record, replace_surrogates
from snapshot_assets.convert.shapes import (
    EXTRA,
    INDEX,
    added_columns,
    field_path,
    narrowed_objects,
    pointer_step,
)
from snapshot_assets.core.column_sets import EVERYTHING, ColumnSet


def differences(
    dataset: str, line: bytes, row: dict[str, Any], kept: ColumnSet = EVERYTHING
) -> Iterator[str]:
    """The JSON Pointers at which a kept value was lost, changed or invented."""
    record = decode_record(line)
    extra = decode_record(row[EXTRA].encode()) if row[EXTRA] else {}
    added = added_columns(dataset, kept)
    stored = {name: value for name, value in row.items() if name not in added}
    if dataset == "works":
        index, text = record.pop(INDEX, None), None
        if index is not None and (INDEX in row or "abstract" in row):
            fields = msgspec.json.decode(replace_surrogates(line)[0], type=dict[str, msgspec.Raw])
            index, text = read_abstract(index if isinstance(index, str) else bytes(fields[INDEX]).decode())
        if stored.pop(INDEX, index) != index:
            yield f"/{INDEX}"
        if row.get("abstract", text) != text:
            yield "/abstract"
    yield from _differences(record if kept.is_all else _kept_part(record, kept, ""), stored, extra, "")


def _kept_part(value: Any, kept: ColumnSet, path: str) -> Any:
    narrowed = narrowed_objects(kept)
    if path not in narrowed or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_kept_part(item, kept, path) for item in value]
    paths = {name: field_path(path, name) for name in value if name and "." not in name}
    return {
        name: _kept_part(value[name], kept, own)
        for name, own in paths.items()
        if own in narrowed or (own in kept.paths and own not in ("abstract", "citation"))
    }


def _differences(source: Any, stored: Any, extra: dict[str, Any], pointer: str) -> Iterator[str]:
    if type(source) is dict and type(stored) is dict:
        for name in source.keys() | stored.keys():
            one, other = source.get(name), stored.get(name)
            if one != other or type(one) is not type(other):
                yield from _differences(one, other, extra, pointer + pointer_step(name))
    elif type(source) is list and type(stored) is list and len(source) == len(stored):
        for place, (one, other) in enumerate(zip(source, stored, strict=True)):
            yield from _differences(one, other, extra, f"{pointer}/{place}")
    elif not _same(source, stored) and (source is None or extra.get(pointer) != source):
        yield pointer


def _same(source: Any, stored: Any) -> bool:
    if source is None or stored is None:
        return source is stored
    if type(source) is type(stored) and source == stored:
        return True
    try:
        if isinstance(stored, date):
            if not isinstance(stored, datetime):
                stored = datetime(stored.year, stored.month, stored.day, tzinfo=UTC)
            moment = datetime.fromisoformat(source)
            return bool((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) == stored)
        if isinstance(stored, str):
            return bool(decode_record(stored.encode()) == source)
        if isinstance(source, bool) or isinstance(stored, bool):
            return False
        return bool(
            source == str(stored) or (json.loads(source) if isinstance(source, str) else source) == stored
        )
    except (TypeError, ValueError, msgspec.DecodeError):
        return False
