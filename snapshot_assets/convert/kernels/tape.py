"""The compiled loop that deals the values of records out to columns. simdjson does the parsing.

simdjson leaves each record as a tape: a word for each token, with the token's kind in its top byte
(https://github.com/simdjson/simdjson/blob/master/doc/tape.md).
"""

import ctypes
from typing import Any

import cysimdjson.cysimdjson
import numpy as np
from llvmlite.binding import add_symbol
from numba import types

from snapshot_assets.core.pointers import Array, Pointer, address, copy, kernel, pointer, step

STRUCT, LIST, TEXT, INT, FLOAT, BOOL = b'{["ldt'
END_STRUCT, END_LIST, FALSE, NULL, UNSIGNED, RETURN, NEWLINE = b"}]fnu\r\n"
TRUE = int.from_bytes(b"true", "little")
PAYLOAD = (1 << 56) - 1

NODE = np.dtype(
    [
        # A place in the schema. Node 0 is the list of records, and the children of a node are neighbours.
        *((name, np.int32) for name in ("kind", "parent", "children", "children_end", "name", "name_size")),
        # Whether keys that are not among its children are passed over.
        ("narrowed", np.int32),
        # Keys nearly always come in the same order, so the one that came next before is tried first.
        *((name, np.int32) for name in ("first_seen", "next_seen")),
        # Its latest slot, its slots that are not null, and the bytes or items that those hold.
        *((name, np.int32) for name in ("slot", "valid", "size")),
        # The room in its buffers, and their addresses.
        *((name, np.int32) for name in ("most_slots", "most_size")),
        *((name, np.int64) for name in ("bitmap", "values", "text")),
    ],
    align=True,
)


def _external(name: str, result: Any, arguments: int) -> Any:
    function = ctypes.cast(getattr(ctypes.CDLL(cysimdjson.cysimdjson.__file__), name), ctypes.c_void_p)
    add_symbol(name, function.value)
    return types.ExternalFunction(name, result(*[types.int64] * arguments))


_new_parser = _external("cysimdjson_parser_new", types.int64, 0)
_free_parser = _external("cysimdjson_parser_del", types.void, 1)
_parse_fails = _external("cysimdjson_parser_parse", types.uint8, 4)
_find = _external("memchr", types.int64, 3)
_move = _external("memmove", types.int64, 3)


@step
def _same(one: int, other: int, size: int) -> bool:
    """Eight bytes at a time, so it reads past the end of both."""
    left, right, whole = pointer(one, np.int64), pointer(other, np.int64), size >> 3
    difference = (left[whole] ^ right[whole]) & ((1 << 8 * (size & 7)) - 1)
    for word in range(whole):
        difference |= left[word] ^ right[word]
    return not difference


@step
def _field(nodes: Array, names: int, parent: int, guess: int, key: int) -> int:
    """The child with the name at `key`, or 0."""
    size, holder = pointer(key, np.int32)[0], nodes[parent]
    child = guess or holder.children
    for _ in range(holder.children, holder.children_end):
        if nodes[child].name_size == size and _same(names + nodes[child].name, key + 4, size):
            return child
        child = child + 1 if child + 1 < holder.children_end else holder.children
    return 0


@step
def _after(tape: Pointer, at: int) -> int:
    """Where the value at that place ends."""
    kind = tape[at] >> 56
    if kind in (STRUCT, LIST):
        return int(tape[at] & 0xFFFFFFFF)
    return at + (2 if kind in (INT, UNSIGNED, FLOAT) else 1)


@step
def _deal(tape: Pointer, strings: int, nodes: Array, names: int) -> bool:
    """One record, or False where it has a value with no exact place. Past a buffer's room it only counts."""
    at, parent, previous = 1, 0, 0
    while parent or at == 1:
        holder, kind = nodes[parent], tape[at] >> 56
        if kind in (END_STRUCT, END_LIST):
            if kind == END_LIST and holder.slot < holder.most_slots:
                pointer(holder.values, np.int32)[holder.slot + 1] = holder.size
            at, parent, previous = at + 1, holder.parent, parent
            continue
        if holder.kind == LIST:
            place, slot = holder.children, holder.size
            holder.size += 1
        else:
            guess = nodes[previous].next_seen if previous else holder.first_seen
            place, slot = _field(nodes, names, parent, guess, strings + (tape[at] & PAYLOAD)), holder.slot
            if not place and holder.narrowed:
                at = _after(tape, at + 1)
                continue
            if not place or nodes[place].slot == slot:
                return False
            if previous:
                nodes[previous].next_seen = place
            else:
                holder.first_seen = place
            at += 1
            kind = tape[at] >> 56
        node, payload = nodes[place], tape[at] & PAYLOAD
        node.slot, previous, at = slot, place, at + 1
        if kind == NULL:
            continue
        if node.kind != kind and node.kind != (BOOL if kind == FALSE else FLOAT if kind == INT else 0):
            return False
        node.valid += 1
        fits = slot < node.most_slots
        if fits:
            pointer(node.bitmap, np.uint8)[slot >> 3] |= 1 << (slot & 7)
        if kind == TEXT:
            size = pointer(strings + payload, np.int32)[0]
            if fits and node.size + size <= node.most_size:
                copy(node.text + node.size, strings + payload + 4, size)
                pointer(node.values, np.int32)[slot + 1] = node.size + size
            node.size += size
        elif kind in (STRUCT, LIST):
            parent, previous = place, 0
        elif kind in (INT, FLOAT):
            if fits and kind == node.kind:
                pointer(node.values, np.int64)[slot] = tape[at]
            elif fits:
                pointer(node.values, np.float64)[slot] = tape[at]
            at += 1
        elif fits and kind == BOOL:
            pointer(node.values, np.uint8)[slot >> 3] |= 1 << (slot & 7)
    return True


@kernel
def deal_lines(lines: Array, holes: Array, nodes: Array, names: Array, refused: Array) -> int:
    """Fills the buffers that `nodes` point to, which start as zeros.

    Each of `holes`, a start and an end, is read as `true`. The last one starts at the end of `lines`.
    Lines that do not fit spoil them. It lists those in `refused`, until that is full, and returns how many.
    """
    parser, root = _new_parser(), np.zeros(2, np.int64)
    start, end, row, count = address(lines), address(lines) + len(lines), 0, 0
    patched, hole = np.empty(len(lines), np.uint8), 0
    while start < end and count < len(refused):
        stop = _find(start, NEWLINE, end - start) or end
        first = pointer(start, np.uint8)[0]
        if stop - start > (first == RETURN):
            line, size = start, stop - start
            if address(lines) + holes[hole, 0] < stop:
                head, rest = address(lines) + holes[hole, 0] - start, address(lines) + holes[hole, 1]
                line, size, hole = address(patched), head + 4 + stop - rest, hole + 1
                _move(line, start, head)
                pointer(line + head, np.int32)[0] = TRUE
                _move(line + head + 4, rest, stop - rest)
            taken = first == STRUCT and not _parse_fails(parser, address(root), line, size)
            if taken:
                document = pointer(root[0], np.int64)  # its tape, then its strings
                taken = _deal(pointer(document[0], np.int64), document[1], nodes, address(names))
            refused[count] = row
            row, count = row + 1, count + (not taken)
        start = stop + 1
    _free_parser(parser)
    patched[:0] = root[0]  # Numba frees an array after its last use, whoever has its address
    for node in nodes[1:]:
        if node.kind in (TEXT, LIST):  # a null ends where the value before it does
            ends = pointer(node.values, np.int32)
            for slot in range(node.most_slots):
                ends[slot + 1] = max(ends[slot], ends[slot + 1])
    return count
