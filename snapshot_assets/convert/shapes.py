"""A dataset's columns as shapes, and the part of them that a set keeps. It does not load Arrow.

A shape is a scalar's name, `[shape]` for a list, or `{name: shape}` for a struct. `json` is JSON text,
for objects whose keys are data. `unknown` is a place where only null was seen; it holds text until
`schema --adopt` learns better.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec
import xxhash

from snapshot_assets.convert.works import WORKS
from snapshot_assets.core.column_sets import EVERYTHING, ColumnSet

Shape = Any
Columns = dict[str, Shape]

INDEX = "abstract_inverted_index"
EXTRA = "_extra"
_COMMON: Columns = {
    "id": "text",
    "display_name": "text",
    "updated_date": "timestamp",
    "created_date": "timestamp",
}


def declared_columns(dataset: str) -> Columns:
    return dict(WORKS if dataset == "works" else _COMMON)


def added_columns(dataset: str, kept: ColumnSet = EVERYTHING) -> tuple[str, ...]:
    return (*filter(kept.holds, ("abstract", "citation") if dataset == "works" else ()), EXTRA)


def narrow(columns: Columns, kept: ColumnSet) -> Columns:
    """The part of `columns` that must be read for this set. The abstract is made from its index."""

    def part(shape: Shape, path: str) -> Shape:
        if kept.holds(path) or (path == INDEX and kept.holds("abstract")):
            return shape
        if isinstance(shape, list):
            return [item] if (item := part(shape[0], path)) else None
        fields = shape.items() if isinstance(shape, dict) else ()
        return {name: own for name, inner in fields if (own := part(inner, field_path(path, name)))}

    return dict(part(columns, ""))


@cache
def narrowed_objects(kept: ColumnSet) -> frozenset[str]:
    """The paths of the objects that have keys left out on purpose. The record's own is the empty one."""
    above = {".".join(path.split(".")[:depth]) for path in kept.paths for depth in range(path.count(".") + 1)}
    return frozenset(path for path in above if not kept.holds(path))


def stored_columns(columns: Columns, kept: ColumnSet) -> Columns:
    read = narrow(columns, kept)
    return {name: shape for name, shape in read.items() if name != INDEX or kept.holds(INDEX)}


def field_path(parent: str, name: str) -> str:
    return f"{parent}.{name}" if parent else name


def field_paths(shape: Shape, path: str = "") -> dict[str, Shape]:
    """Every field at any depth, by its dotted path. A list stands for its items."""
    while isinstance(shape, list):
        shape = shape[0]
    found = {path: shape} if path else {}
    for name, inner in shape.items() if isinstance(shape, dict) else ():
        found |= field_paths(inner, field_path(path, name))
    return found


def schema_version(columns: Columns, kept: ColumnSet = EVERYTHING) -> str:
    read = columns if kept.is_all else [narrow(columns, kept), kept.name]
    return xxhash.xxh3_64_hexdigest(msgspec.json.encode(read))


def pointer_step(name: str) -> str:
    return "/" + name.replace("~", "~0").replace("/", "~1")


def leaves(shape: Shape, pointer: str = "") -> Iterator[tuple[str, str]]:
    """Each scalar's JSON Pointer, with `*` for list positions, and its type."""
    if isinstance(shape, dict):
        for name, inner in shape.items():
            yield from leaves(inner, pointer + pointer_step(name))
    elif isinstance(shape, list):
        yield from leaves(shape[0], f"{pointer}/*")
    else:
        yield pointer, shape
