"""The bibliographic fields of works as flat columns, whichever of their source columns are there."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.identifiers import DOI_PREFIX, PMID_PREFIX

TEXT, TEXTS = pa.string(), pa.list_(pa.string())
AUTHOR_NAMES = ("authorships.author.display_name", "authorships.raw_author_name")
SOURCE = "primary_location.source"

FIELDS: dict[str, tuple[pa.DataType, tuple[str, ...]]] = {
    "id": (TEXT, ("id",)),
    "doi": (TEXT, ("doi", "ids.doi")),
    "pmid": (TEXT, ("ids.pmid",)),
    "title": (TEXT, ("title", "display_name")),
    "authors": (TEXTS, AUTHOR_NAMES),
    "author_orcids": (TEXTS, ("authorships.author.orcid",)),
    "author_ids": (TEXTS, ("authorships.author.id",)),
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
    "publisher_id": (TEXT, (f"{SOURCE}.host_organization",)),
    "volume": (TEXT, ("biblio.volume",)),
    "issue": (TEXT, ("biblio.issue",)),
    "first_page": (TEXT, ("biblio.first_page",)),
    "last_page": (TEXT, ("biblio.last_page",)),
    "abstract": (TEXT, ("abstract",)),
    "keywords": (TEXTS, ("keywords.display_name",)),
    "url": (TEXT, ("primary_location.landing_page_url",)),
    "cited_by_count": (pa.int64(), ("cited_by_count",)),
    "is_retracted": (pa.bool_(), ("is_retracted",)),
}
"""Each field's type and its sources, of which the first with a value counts."""

PREFIXES = {"doi": DOI_PREFIX, "pmid": PMID_PREFIX}
KEPT_WHOLE = (
    r"(?i)^\S*$|,|\b(and|for|of|the|&|group|consortium|collaborat\w+|committee|investigators|team|network|society"
    r"|association|organi[sz]ation|institute|university|council|commission|agency|department|ministry|cent(re|er))\b"
)
"""One word, a name that is inverted already, or an organisation."""
SUFFIX = r"^(Jr\.?|Sr\.?|II|III|IV), (.+) (\S+)$"
PARTICLE = r"^([^,]+), (.+?) ((?:(?:[Vv][ao]n|de[lnr]?|De|della|d[aiou]|d[ao]s|te[nr]|l[ae]|al|bin) ?)+)$"


def source_paths(fields: Iterable[str]) -> set[str]:
    return {path for field in fields for path in FIELDS[field][1]}


def bibliography(works: pa.Table, fields: Iterable[str] = FIELDS) -> pa.Table:
    """One row for each work. Blank text is null, and a list is empty rather than null.

    Authors are `Family, Given`. Their ORCIDs and IDs line up with them, so those three lists can hold nulls.
    """
    return pa.table({field: _field(works, field) for field in fields})


def _field(works: pa.Table, field: str) -> pa.Array:
    kind, paths = FIELDS[field]
    found = [column for path in paths if (column := _descend(works, path))]
    if not found:
        blank = pa.nulls(len(works), kind)
        return blank.fill_null([]) if kind == TEXTS else blank
    choices = [values.cast(TEXT if kind == TEXTS else kind) for values, _ in found]
    values = pc.coalesce(*(_trimmed(choice) if choice.type == TEXT else choice for choice in choices))
    if field in PREFIXES:
        return pc.replace_substring(values, PREFIXES[field], "", max_replacements=1)
    if (offsets := found[0][1]) is None:
        return values
    if field == "first_author":
        return _inverted(values.take(pa.array(offsets[:-1], mask=np.diff(offsets) == 0)))
    return pa.ListArray.from_arrays(offsets, _inverted(values) if field == "authors" else values)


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


def _inverted(names: pa.Array) -> pa.Array:
    """OpenAlex has `Jan van der Berg`; reference managers want `van der Berg, Jan`."""
    words = pc.split_pattern(names, " ", max_splits=1, reverse=True)
    family = pc.binary_join(pc.list_slice(words, 1), "")
    inverted = pc.binary_join_element_wise(family, pc.list_element(words, 0), ", ")
    for pattern, replacement in ((SUFFIX, r"\3 \1, \2"), (PARTICLE, r"\3 \1, \2")):
        if (matched := pc.match_substring_regex(inverted, pattern).fill_null(False)).true_count:
            mended = pc.replace_substring_regex(inverted.filter(matched), pattern, replacement)
            inverted = pc.replace_with_mask(inverted, matched, mended)
    return pc.if_else(pc.match_substring_regex(names, KEPT_WHOLE), names, inverted)
