"""ORCIDs, RORs and ISSNs: how people type them, where records hold them, and their keys."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.arrays import Ints
from snapshot_assets.index.keys import text_keys

_ROR_FIELDS = ("ror", "ids.ror")
FIELDS = {
    "authors": ("orcid", "ids.orcid"),
    "sources": ("issn", "issn_l", "ids.issn", "ids.issn_l"),
    "institutions": _ROR_FIELDS,
    "funders": _ROR_FIELDS,
    "publishers": _ROR_FIELDS,
}

_SITE = r"(?:https?://)?(?:www\.)?"
_DASH = r"[-\u2010-\u2015\u2212 ]"
_TYPED = {
    "authors": rf"(?:orcid(?: id)?:? *)?(?:{_SITE}orcid\.org/)?((?:\d{{4}}{_DASH}?){{3}}\d{{3}}[\dx])/?",
    "institutions": rf"(?:ror:? *)?(?:{_SITE}ror\.org/)?(0[a-z\d]{{6}}\d\d)/?",
    # Eight bare digits are likelier a PMID.
    "sources": rf"((?:[ep]-?)?issn(?:[-_]l)?:? *|{_SITE}portal\.issn\.org/resource/issn(?:-l)?/)?"
    rf"(\d{{4}}(?(1){_DASH}?|{_DASH})\d{{3}}[\dx])/?",
}
_PATTERNS = {dataset: re.compile(pattern, re.I | re.A) for dataset, pattern in _TYPED.items()}


def parse_external_id(text: str) -> tuple[str, str] | None:
    """The dataset that an ORCID, ROR or ISSN usually belongs to, and the ID without its prefix."""
    for dataset, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(text):
            return dataset, match.groups()[-1]
    return None


def external_keys(ids: pa.Array) -> Ints:
    """Only the letters and digits after any prefix count. Each kind has another number of them."""
    return text_keys(pc.ascii_lower(pc.replace_substring_regex(ids, r"^.*[/:]\b|[^0-9A-Za-z]", "")))
