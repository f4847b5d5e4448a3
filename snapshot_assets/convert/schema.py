"""Shapes as Arrow types, and shapes inferred from a sample of records."""

import re
from collections import Counter, defaultdict
from typing import Any

import pyarrow as pa

from snapshot_assets.convert.dates import instant
from snapshot_assets.convert.shapes import Columns, Shape, added_columns, stored_columns
from snapshot_assets.core.column_sets import EVERYTHING, ColumnSet

MOST_FIELDS = 64
"""A nested object with more keys than this is a map."""
MOST_COLUMNS = 256
DEEPEST_STRUCT = 8

_SCALARS = {
    "text": pa.string(),
    "json": pa.string(),
    "unknown": pa.string(),
    "int": pa.int64(),
    "float": pa.float64(),
    "bool": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
}
# OpenAlex writes a whole score as `1`, so a sample can look like integers.
_FRACTIONAL = re.compile("score|percent$|citedness|share|amount|latitude|longitude")
_PLAIN_NAME = re.compile(r"[\w@$-]{1,100}")


def arrow_type(shape: Shape) -> pa.DataType:
    if isinstance(shape, dict):
        return pa.struct([(name, arrow_type(inner)) for name, inner in shape.items()])
    if isinstance(shape, list):
        # Parquet calls a list's item "element", so a table equals itself read back.
        return pa.list_(pa.field("element", arrow_type(shape[0])))
    return _SCALARS[shape]


def arrow_schema(dataset: str, columns: Columns, kept: ColumnSet = EVERYTHING) -> pa.Schema:
    stored = stored_columns(columns, kept)
    return pa.schema(list(arrow_type(stored | dict.fromkeys(added_columns(dataset, kept), "text"))))


def widen(dataset: str, columns: Columns, records: list[dict[str, Any]]) -> Columns:
    """`columns` with a place for the new fields of `records`. A known type never changes."""
    return _widen_struct(columns, records, depth=0, reserved=added_columns(dataset))


def _widen_struct(
    known: Columns, objects: list[dict[str, Any]], depth: int, reserved: tuple[str, ...] = ()
) -> Columns:
    values = defaultdict(list)
    for item in objects:
        for name, value in item.items():
            values[name].append(value)
    fields = {name: _widen(shape, name, values.get(name, []), depth) for name, shape in known.items()}
    # SQL engines ignore case in names, so a second spelling has no place.
    taken = {name.lower() for name in (*known, *reserved)}
    for name in sorted(values):
        if name.lower() not in taken and _PLAIN_NAME.fullmatch(name) and len(fields) < MOST_COLUMNS:
            taken.add(name.lower())
            fields[name] = _widen("unknown", name, values[name], depth)
    return fields


def _widen(shape: Shape, name: str, values: list[Any], depth: int) -> Shape:
    if shape == "unknown":
        shape = _guess(name, [value for value in values if value is not None], depth)
    if isinstance(shape, dict):
        return (
            _widen_struct(shape, [value for value in values if isinstance(value, dict)], depth + 1) or "json"
        )
    if isinstance(shape, list):
        items = [item for value in values if isinstance(value, list) for item in value]
        return [_widen(shape[0], name, items, depth + 1)]
    return shape


def _guess(name: str, values: list[Any], depth: int) -> Shape:
    """The shape that most values have. The others go to `_extra`."""
    if not values:
        return "unknown"
    kinds = Counter(type(value) for value in values)
    most = max(kinds, key=lambda kind: (kinds[kind], kind.__name__))
    if most in (dict, list) and depth >= DEEPEST_STRUCT:
        return "json"
    if most is dict:
        keys = {key for value in values if isinstance(value, dict) for key in value}
        return "json" if len(keys) > MOST_FIELDS or name == "international" else {}
    if most is list:
        return ["unknown"]
    if most is bool:
        return "bool"
    if most is not str and (float in kinds or _FRACTIONAL.search(name)):
        return "float"
    if str not in kinds:
        return "int"
    if (
        depth == 0
        and name.endswith(("_date", "updated"))
        and all(instant(str(v)) is not None for v in values)
    ):
        return "date" if all(len(str(value)) == 10 for value in values) else "timestamp"
    return "text"
