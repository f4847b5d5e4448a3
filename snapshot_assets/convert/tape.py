"""JSON Lines as a table by way of simdjson's tape: as strict as Arrow's reader, and three times as fast."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from snapshot_assets.convert.kernels.tape import BOOL, FLOAT, INT, LIST, NODE, STRUCT, TEXT, deal_lines
from snapshot_assets.convert.shapes import field_path
from snapshot_assets.convert.strict_json import RefusedLinesError, Span
from snapshot_assets.core.pointers import SLACK, Array

MOST_REFUSED = 512
HEADROOM = 1.25
FADING = 0.97
SPARE_SLOTS = 512
SPARE_BYTES = 16 << 10

_KINDS = {
    pa.lib.Type_STRUCT: STRUCT,
    pa.lib.Type_LIST: LIST,
    pa.lib.Type_STRING: TEXT,
    pa.lib.Type_INT64: INT,
    pa.lib.Type_DOUBLE: FLOAT,
    pa.lib.Type_BOOL: BOOL,
}
_BITS = {STRUCT: 0, LIST: 32, TEXT: 32, INT: 64, FLOAT: 64, BOOL: 1}
_FIRST_COLUMN = 2  # after the list of records, and a record


class TapeReader:
    """Sizes its buffers by the blocks that it has seen, and reads a block again if they were too small."""

    def __init__(self, schema: pa.Schema, narrowed: frozenset[str] = frozenset()) -> None:
        self.schema = schema
        fields, parents, lists = [pa.field("", pa.list_(pa.struct(schema)))], [0], [0]
        paths = [""]
        for number, field in enumerate(fields):  # breadth first, so it grows as it goes
            for child in range(field.type.num_fields):
                fields.append(field.type.field(child))
                parents.append(number)
                is_item = pa.types.is_list(field.type)
                paths.append(paths[number] if is_item else field_path(paths[number], fields[-1].name))
                lists.append(number if pa.types.is_list(field.type) else lists[number])
        self._lists = np.array(lists)
        """A node has a slot for each item of the nearest list above it."""
        self._types = [field.type for field in fields]
        names = [field.name.encode() for field in fields]
        self._names = np.frombuffer(b"".join(names) + bytes(SLACK), np.uint8)
        self._nodes = nodes = np.zeros(len(fields), NODE)
        nodes["kind"], nodes["parent"], nodes["slot"] = [_KINDS[kind.id] for kind in self._types], parents, -1
        nodes["children"] = np.searchsorted(parents[1:], range(len(fields))) + 1
        nodes["children_end"] = nodes["children"] + [kind.num_fields for kind in self._types]
        nodes["narrowed"] = [path in narrowed for path in paths]
        nodes["name_size"] = [len(name) for name in names]
        nodes["name"] = np.cumsum(nodes["name_size"]) - nodes["name_size"]
        self._recent_sizes = np.zeros(len(fields))

    def read(self, content: bytes, holes: Sequence[Span] = ()) -> pa.Table:
        lines, edges = np.frombuffer(content, np.uint8), np.array([*holes, (len(content), 0)], np.int64)
        lines.flags.writeable = False  # one signature to compile
        sizes, refused = self._recent_sizes * HEADROOM, np.empty(MOST_REFUSED, np.int64)
        while True:
            nodes = self._nodes.copy()
            is_text = nodes["kind"] == TEXT
            nodes["most_slots"] = sizes[self._lists] + SPARE_SLOTS
            nodes["most_size"] = (sizes + SPARE_BYTES) * is_text
            arena = _allocate(nodes)
            if count := deal_lines(lines, edges, nodes, self._names, refused):
                raise RefusedLinesError(refused[:count].tolist() if count < len(refused) else [])
            sizes = nodes["size"]
            overflowed = (sizes[self._lists] > nodes["most_slots"]) | is_text & (sizes > nodes["most_size"])
            if not overflowed.any():
                self._recent_sizes = np.maximum(sizes, self._recent_sizes * FADING)
                return pa.Table.from_arrays(self._columns(nodes, arena), schema=self.schema)

    def _columns(self, nodes: Array, arena: pa.Buffer) -> list[pa.Array]:
        arrays: list[pa.Array] = [None] * len(nodes)
        lengths, base = nodes["size"][self._lists].tolist(), arena.address
        facts = nodes[["kind", "children", "children_end", "valid", "size", "bitmap", "values", "text"]]
        for number in reversed(range(_FIRST_COLUMN, len(nodes))):
            kind, children, children_end, valid, size, bitmap, values, text = facts[number].item()
            length = lengths[number]
            buffers = [arena.slice(bitmap - base, (length + 7) // 8) if valid < length else None]
            if kind != STRUCT:
                buffers.append(arena.slice(values - base, (_BITS[kind] * (length + 1) + 7) // 8))
            if kind == TEXT:
                buffers.append(arena.slice(text - base, size))
            arrays[number] = pa.Array.from_buffers(
                self._types[number], length, buffers, length - valid, children=arrays[children:children_end]
            )
        return arrays[_FIRST_COLUMN:][: len(self.schema)]


def _allocate(nodes: Array) -> pa.Buffer:
    """One buffer for all the nodes, which are given their addresses in it."""
    slots = nodes["most_slots"].astype(np.int64) + 1
    bits = np.concatenate([slots, slots * [_BITS[kind] for kind in nodes["kind"].tolist()]])
    sizes = np.concatenate([bits // 512 * 64 + 64, nodes["most_size"] + SLACK])
    arena = pa.allocate_buffer(int(sizes.sum()))
    starts = (np.cumsum(sizes) - sizes).reshape(3, -1)
    np.frombuffer(arena, np.uint8)[: starts[2, 0]] = 0
    nodes["bitmap"], nodes["values"], nodes["text"] = starts + arena.address
    return arena
