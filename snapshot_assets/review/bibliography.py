"""The bibliographic fields of works as flat columns, whichever of their source columns are there."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.column_sets import AUTHOR_NAMES
from snapshot_assets.core.identifiers import DOI_PREFIX, PMID_PREFIX
from snapshot_assets.review.cells import visible
from snapshot_assets.review.markup import plain_texts
from snapshot_assets.review.names import family_first

TEXT, TEXTS = pa.string(), pa.list_(pa.string())
SOURCE = "primary_location.source"

FIELDS: dict[str, tuple[pa.DataType, tuple[str, ...]]] = {
    "id": (TEXT, ("id",)),
    "doi": (TEXT, ("doi", "ids.doi")),
    "pmid": (TEXT, ("ids.pmid",)),
    "title": (TEXT, ("title", "display_name")),
    "authors": (TEXTS, AUTHOR_NAMES),
    "author_orcids": (TEXTS, ("authorships.author.orcid",)),
    "first_author": (TEXT, AUTHOR_NAMES),
    "year": (pa.int64(), ("publication_year",)),
    "date": (TEXT, ("publication_date",)),
    "type": (TEXT, ("type",)),
    "language": (TEXT, ("language",)),
    "venue": (TEXT, (f"{SOURCE}.display_name",)),
    "venue_id": (TEXT, (f"{SOURCE}.id",)),
    "venue_type": (TEXT, (f"{SOURCE}.type",)),
    "issn": (TEXT, (f"{SOURCE}.issn_l",)),
    "issns": (TEXTS, (f"{SOURCE}.issn",)),
    "publisher": (TEXT, (f"{SOURCE}.host_organization_name",)),
    "volume": (TEXT, ("biblio.volume",)),
    "issue": (TEXT, ("biblio.issue",)),
    "first_page": (TEXT, ("biblio.first_page",)),
    "last_page": (TEXT, ("biblio.last_page",)),
    "abstract": (TEXT, ("abstract",)),
    "keywords": (TEXTS, ("keywords.display_name",)),
    "mesh": (TEXTS, ("mesh.descriptor_name",)),
    "oa_url": (TEXT, ("open_access.oa_url",)),
    "url": (TEXT, ("primary_location.landing_page_url",)),
    "cited_by_count": (pa.int64(), ("cited_by_count",)),
    "is_retracted": (pa.bool_(), ("is_retracted", "is_pulled")),
}
"""Each field's type and its sources, of which the first with a value counts. Any source sets a flag."""

PREFIXES = {"doi": DOI_PREFIX, "pmid": PMID_PREFIX}
MARKED_UP = ("title", "abstract", "venue", "publisher", "authors", "first_author", "keywords", "mesh")


def source_paths(fields: Iterable[str]) -> set[str]:
    return {path for field in fields for path in FIELDS[field][1]}


def bibliography(works: pa.Table, fields: Iterable[str] = FIELDS) -> pa.Table:
    """One row for each work. Text is plain, blank text is null, and a list is empty rather than null.

    Authors are `Family, Given`, and their ORCIDs line up with them. Lists can hold nulls.
    """
    return pa.table({field: _field(works, field) for field in fields})


def _field(works: pa.Table, field: str) -> pa.Array:
    kind, paths = FIELDS[field]
    found = [column for path in paths if (column := _descend(works, path))]
    if not found:
        blank = pa.nulls(len(works), kind)
        return blank.fill_null([]) if kind == TEXTS else blank
    choices, offsets = [values.cast(TEXT if kind == TEXTS else kind) for values, _ in found], found[0][1]
    if kind == pa.bool_():
        return pc.max_element_wise(*(flags.cast(pa.int8()) for flags in choices)).cast(kind)
    if field == "first_author" and offsets is not None:
        choices = [names.take(pa.array(offsets[:-1], mask=np.diff(offsets) == 0)) for names in choices]
    values = pc.coalesce(*(_trimmed(choice) if choice.type == TEXT else choice for choice in choices))
    if values.type == TEXT:
        values = _trimmed(visible(plain_texts(values) if field in MARKED_UP else values))
    if field in PREFIXES:
        values = pc.replace_substring(values, PREFIXES[field], "", max_replacements=1)
    if paths == AUTHOR_NAMES:
        values = family_first(values)
    if kind != TEXTS or offsets is None:
        return values
    return pa.ListArray.from_arrays(offsets, _once_each(values, offsets) if field == "mesh" else values)


def _once_each(values: pa.Array, offsets: np.ndarray) -> pa.Array:
    """Null for each repeat within a work. A MeSH heading is listed once for each of its qualifiers."""
    works = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    keys = works << 32 | pc.dictionary_encode(values, "encode").indices.to_numpy()
    first = np.zeros(len(values), bool)
    first[np.unique(keys, return_index=True)[1]] = True
    return pc.if_else(first, values, None)


def _descend(works: pa.Table, path: str) -> tuple[pa.Array, np.ndarray | None] | None:
    """The values at a dotted path, with the offsets of each work's share if it passes through a list."""
    column, *steps = path.split(".")
    if column not in works.schema.names:
        return None
    values, offsets = works[column].combine_chunks(), None
    while True:
        if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
            lengths = pc.list_value_length(values).fill_null(0).to_numpy()
            values, offsets = values.flatten(), np.concatenate([[0], lengths]).cumsum(dtype=np.int32)
        if not steps:
            return values, offsets
        if not pa.types.is_struct(values.type) or steps[0] not in values.type.names:
            return None
        values = pc.struct_field(values, steps.pop(0))


def _trimmed(texts: pa.Array) -> pa.Array:
    texts = pc.utf8_trim_whitespace(texts)
    blank = pc.equal(pc.binary_length(texts), 0)
    return pc.if_else(blank, None, texts) if blank.true_count else texts
