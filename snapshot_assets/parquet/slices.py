"""Cuts a table into slices that are bounded in bytes. One record can be a thousand times another."""

from collections.abc import Iterator
from typing import Any

Rows = Any
"""An Arrow table or record batch."""

PYTHON_BYTES = 2 << 20
"""A size for slices that become Python objects, which take some twenty times the room."""


def first_slice(rows: Rows, most_bytes: int) -> tuple[Rows, int]:
    """Leading rows that fit, or else the first alone, and their size."""
    while (size := rows.nbytes) > most_bytes and len(rows) > 1:
        rows = rows.slice(0, max(1, int(len(rows) * 0.9 * most_bytes / size)))
    return rows, size


def slices(rows: Rows, most_bytes: int) -> Iterator[Rows]:
    while len(rows):
        part, _ = first_slice(rows, most_bytes)
        yield part
        rows = rows.slice(len(part))
