"""Text for whole columns at once: the writers' vocabulary."""

from collections.abc import Callable
from typing import IO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.identifiers import OPENALEX

Text: TypeAlias = pa.Array | pa.ChunkedArray
BREAKS = r"[\x00-\x1f\x7f\x{85}\x{2028}\x{2029}]"
NOT_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"
UNSEEN = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
UNSEEN_GAPS = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x85]+"
XML_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}


def glued(*parts: Text | str) -> Text:
    """The parts side by side. Null where any of them is, so that a label vanishes with its value."""
    return pc.binary_join_element_wise(*(p if isinstance(p, str) else p.cast(pa.string()) for p in parts), "")


def present(*parts: Text | str) -> Text:
    """The parts that are not null, side by side."""
    return pc.binary_join_element_wise(*parts, "", null_handling="replace")


def joined(lists: Text, separator: str, each: Callable[[Text], Text] = lambda items: items) -> Text:
    """The items that are not null, after `each`. Null where there are none."""
    lists = whole(lists)
    items = lists.flatten()
    counts = np.bincount(pc.list_parent_indices(lists).filter(items.is_valid()), minlength=len(lists))
    offsets = pa.array(np.concatenate([[0], counts]).cumsum(), pa.int32())
    kept = pa.ListArray.from_arrays(offsets, each(items.drop_null()), mask=pa.array(counts == 0))
    return pc.binary_join(kept, separator)


def looked_up(keys: Text, table: dict[str, str], default: str) -> Text:
    return pa.array(list(table.values())).take(pc.index_in(keys, pa.array(list(table)))).fill_null(default)


def short_ids(ids: Text) -> Text:
    return pc.binary_replace_slice(ids, 0, len(OPENALEX), "")


def where_matching(texts: Text, pattern: str, change: Callable[[Text], Text]) -> Text:
    """Change only the texts that hold `pattern`. Few do, and looking is much cheaper than replacing."""
    texts = whole(texts)
    matched = pc.match_substring_regex(texts, pattern).fill_null(False)
    return (
        pc.replace_with_mask(texts, matched, change(texts.filter(matched))) if matched.true_count else texts
    )


def mapped(texts: Text, change: Callable[[str], str]) -> pa.Array:
    """A Python function, called once for each distinct text."""
    coded = pc.dictionary_encode(whole(texts))
    return pa.array(map(change, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def replaced(texts: Text, replacements: dict[str, str]) -> Text:
    for old, new in replacements.items():
        texts = pc.replace_substring(texts, old, new)
    return texts


def one_line(texts: Text) -> Text:
    return where_matching(
        texts, BREAKS, lambda few: pc.replace_substring_regex(few, f" *(?:{BREAKS} *)+", " ")
    )


def visible(texts: Text) -> Text:
    """Without control characters, which no reader of the files expects. Libraries put some around "The"."""

    def change(few: Text) -> Text:
        return pc.replace_substring_regex(pc.replace_substring_regex(few, UNSEEN_GAPS, " "), UNSEEN, "")

    return where_matching(texts, UNSEEN, change)


def xml_text(texts: Text) -> Text:
    """Escaped, with a space for each character that XML cannot hold."""
    return where_matching(
        texts,
        f"[&<>\r]|{NOT_XML}",
        lambda few: replaced(pc.replace_substring_regex(few, NOT_XML, " "), XML_ESCAPES),
    )


def whole(column: Text) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def write_texts(file: IO[bytes], texts: Text) -> None:
    """Write the texts end to end, straight from Arrow's buffer."""
    if len(texts := whole(texts)):
        _, offsets, data = texts.buffers()
        ends = np.frombuffer(offsets, np.int32)
        file.write(data[ends[texts.offset] : ends[texts.offset + len(texts)]])
