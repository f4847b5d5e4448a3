"""Thrift's compact protocol, as far as the footers that Arrow writes use it. pyarrow cannot edit a footer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

TRUE, FALSE, BYTE, I16, I32, I64, BINARY, LIST, STRUCT = 1, 2, 3, 4, 5, 6, 8, 9, 12

BLANK, _BLANK_BYTES = -(1 << 34), b"\xff\xff\xff\xff\x7f"

Struct = dict[int, tuple[int, Any]]
"""Kind and value by field number. A list of structs is a list; any other list stays encoded, as bytes."""


def decode(data: bytes, at: int = 0, number: int = 0) -> tuple[Struct, int]:
    """The struct at that position, or its fields after field `number`, and where it ends."""
    fields: Struct = {}
    value: Any
    while header := data[at]:
        kind, number, at = header & 15, number + (header >> 4), at + 1
        if header < 16:
            number, at = _decode_varint(data, at)
            number >>= 1
        if I16 <= kind <= I64:
            zigzag, at = (data[at], at + 1) if data[at] < 128 else _decode_varint(data, at)
            value = zigzag >> 1 ^ -(zigzag & 1)
        elif kind == LIST:
            value, at = _decode_list(data, at)
        elif kind == STRUCT:
            value, at = decode(data, at)
        elif kind in (BINARY, BYTE):
            size, at = _decode_varint(data, at) if kind == BINARY else (1, at)
            value, at = data[at : at + size], at + size
        elif kind in (TRUE, FALSE):
            value = None
        else:
            raise ValueError(f"Unexpected Thrift type {kind} in a Parquet footer")
        fields[number] = kind, value
    return fields, at + 1


def _decode_list(data: bytes, start: int) -> tuple[list[Struct] | bytes, int]:
    kind, count, at = list_header(data, start)
    if kind == STRUCT:
        items = []
        for _ in range(count):
            item, at = decode(data, at)
            items.append(item)
        return items, at
    for _ in range(count):
        number, at = (data[at], at + 1) if data[at] < 128 else _decode_varint(data, at)
        if kind == BINARY:
            at += number
    return data[start:at], at


def list_header(data: bytes, at: int) -> tuple[int, int, int]:
    """The kind of a list's items, their number, and where they start."""
    count, start = (data[at] >> 4, at + 1) if data[at] < 0xF0 else _decode_varint(data, at + 1)
    return data[at] & 15, count, start


def _decode_varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while (byte := data[at]) > 127:
        number |= (byte & 127) << shift
        shift += 7
        at += 1
    return number | byte << shift, at + 1


def counts_at(data: bytes, starts: npt.NDArray[np.int64]) -> npt.NDArray[np.int64]:
    """Many integer fields that are not negative at once, given where each one's value starts."""
    octets = np.frombuffer(data, np.uint8)
    zigzags, going_on = np.zeros(len(starts), np.int64), np.ones(len(starts), np.bool_)
    for step in range(9):
        octet = octets.take(starts + step, mode="clip")
        zigzags |= (octet & 127).astype(np.int64) * going_on << 7 * step
        going_on &= octet > 127
        if not going_on.any():
            break
    return zigzags >> 1


def encode(fields: Struct) -> bytes:
    out = bytearray()
    _encode_struct(out, fields)
    return bytes(out)


def encode_many(form: bytes, values: Sequence[npt.NDArray[np.int64]]) -> npt.NDArray[np.uint8]:
    """Copies of an encoded struct, one to a row, with an array of counts for each of its `BLANK` fields."""
    rows = np.tile(np.frombuffer(form, np.uint8), (len(values[0]), 1))
    at = 0
    for counts in values:
        at = form.index(_BLANK_BYTES, at) + 5
        # A varint may be longer than it needs to be, so every copy has the same length.
        rows[:, at - 5 : at] = counts[:, None] << 1 >> [0, 7, 14, 21, 28] & 127 | [128, 128, 128, 128, 0]
    return rows


def _encode_struct(out: bytearray, fields: Struct) -> None:
    previous = 0
    for number in sorted(fields):
        kind, value = fields[number]
        if number - previous < 16:
            out.append(number - previous << 4 | kind)
        else:
            out.append(kind)
            _encode_varint(out, number << 1)
        previous = number
        if I16 <= kind <= I64:
            _encode_varint(out, value << 1 ^ value >> 63)
        elif kind == STRUCT:
            _encode_struct(out, value)
        elif isinstance(value, list):
            out += struct_list(len(value))
            for item in value:
                _encode_struct(out, item)
        elif value is not None:
            if kind == BINARY:
                _encode_varint(out, len(value))
            out += value
    out.append(0)


def struct_list(count: int, items: bytes = b"") -> bytes:
    """A list of structs that are encoded already."""
    header = bytearray([min(count, 15) << 4 | STRUCT])
    if count >= 15:
        _encode_varint(header, count)
    return bytes(header) + items


def _encode_varint(out: bytearray, number: int) -> None:
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    out.append(number)
