"""Arrow columns of another schema, such as OpenAlex's own Parquet, in our types."""

import math
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.types as types

from snapshot_assets.convert.schema import arrow_type
from snapshot_assets.convert.shapes import Shape
from snapshot_assets.core.errors import InputError


def recast(array: pa.Array, shape: Shape, target: pa.DataType | None = None) -> pa.Array:
    """The same values in that shape. Raises `ArrowInvalid` where any would be changed or dropped.

    `target` is the shape's type, where the caller has it.
    """
    target = arrow_type(shape) if target is None else target
    if types.is_temporal(array.type) and shape in ("date", "timestamp"):
        _require_calendar(array.cast(target))
    if array.type == target:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), target)
    if types.is_dictionary(array.type):
        return recast(array.dictionary_decode(), shape, target)
    nulls = array.is_null() if array.null_count else None
    if isinstance(shape, dict):
        members = _members(array, shape)
        if any(name not in shape and member.null_count < len(member) for name, member in members.items()):
            raise pa.ArrowInvalid("a field has no place")
        absent = pa.nulls(len(array))
        fields = [recast(members.get(field.name, absent), shape[field.name], field.type) for field in target]
        return pa.StructArray.from_arrays(fields, fields=list(target), mask=nulls)
    if isinstance(shape, list) and (types.is_list(array.type) or types.is_large_list(array.type)):
        whole = pa.concat_arrays([array]) if array.offset else array
        offsets = whole.offsets.cast(pa.int32())
        items = recast(whole.values, shape[0], target.value_type)
        return pa.ListArray.from_arrays(offsets, items, type=target, mask=nulls)
    if isinstance(shape, str) and _casts_exactly(array.type, shape):
        return array.cast(target)
    raise pa.ArrowInvalid(f"{array.type} is not {target}")


def _require_calendar(dates: pa.Array) -> None:
    """Readers fail on a date that Python cannot hold, such as DuckDB's `infinity`."""
    try:
        pc.min_max(dates).as_py()
    except (OverflowError, ValueError):
        raise pa.ArrowInvalid("a date is out of range") from None


def _members(array: pa.Array, shape: dict[str, Shape]) -> dict[str, pa.Array]:
    if types.is_struct(array.type):
        return dict(zip(array.type.names, array.flatten(), strict=True))
    if not types.is_map(array.type):
        raise pa.ArrowInvalid(f"{array.type} has no fields")
    members = {name: pc.map_lookup(array, name, "first") for name in shape}
    first, last = array.offsets[0].as_py(), array.offsets[-1].as_py()
    if (
        sum(pc.count(member).as_py() for member in members.values())
        != pc.count(array.items[first:last]).as_py()
    ):
        raise pa.ArrowInvalid("a key has no place")
    return members


def _casts_exactly(source: pa.DataType, shape: str) -> bool:
    """Whether Arrow's safe cast either keeps the values or raises."""
    if shape in ("int", "float"):
        return bool(types.is_integer(source) or types.is_floating(source))
    if shape == "timestamp":
        return bool(types.is_timestamp(source) or types.is_date(source))
    if shape == "date":
        return bool(types.is_date(source))
    is_text = types.is_large_string(source) or types.is_string_view(source)
    return bool(is_text and shape != "bool") or (shape == "text" and bool(types.is_integer(source)))


def as_records(rows: pa.RecordBatch | pa.Table) -> Iterator[bytes]:
    """Each row as the line of JSON that holds its values."""
    kind = pa.struct(rows.schema)
    plain = _without_nanoseconds(kind)
    try:
        records = (rows if plain == kind else rows.cast(pa.schema(plain))).to_pylist()
    except (OverflowError, ValueError) as error:
        raise InputError(
            f"it holds a value that cannot be read ({error}). Write the file again with dates in the years "
            "1 to 9999, text in UTF-8, and no name twice in a struct."
        ) from None
    for record in records:
        yield msgspec.json.encode(_plain(record, plain))


def _without_nanoseconds(kind: pa.DataType) -> pa.DataType:
    """With text for the times that Python would round."""

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(_without_nanoseconds(field.type))

    if types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
    if types.is_list(kind) or types.is_large_list(kind):
        return (pa.list_ if types.is_list(kind) else pa.large_list)(inner(kind.value_field))
    return pa.string() if (types.is_timestamp(kind) or types.is_time(kind)) and kind.unit == "ns" else kind


def _plain(value: Any, kind: pa.DataType) -> Any:
    if isinstance(value, dict):
        return {
            name: _plain(inner, kind.field(name).type) if _needs_care(inner) else inner
            for name, inner in value.items()
        }
    if isinstance(value, list) and types.is_map(kind):
        pairs = [(str(key), _plain(inner, kind.item_type)) for key, inner in value]
        # Written by hand, since a dict would drop a repeated key.
        members = (msgspec.json.encode(key) + b":" + msgspec.json.encode(inner) for key, inner in pairs)
        return msgspec.Raw(b"{" + b",".join(members) + b"}")
    if isinstance(value, list):
        return [_plain(item, kind.value_type) if _needs_care(item) else item for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, Decimal):
        return msgspec.Raw(str(value))
    return value.isoformat() if isinstance(value, date) else value


def _needs_care(value: Any) -> bool:
    return value is not None and type(value) not in (str, int, bool)
