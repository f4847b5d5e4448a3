"""One reference, as a person gave it."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from snapshot_assets.core.identifiers import doi_candidates, parse_pmid, work_number
from snapshot_assets.references.spreadsheet_numbers import lost_digits, plain_number


class Entry(NamedTuple):
    """An identifier is None unless it is well formed. The ID and the DOI stay as they were typed."""

    input: str
    """What a person would recognise it by: its identifier, or else its title or whatever it holds."""
    title: str | None = None
    openalex_id: str | None = None
    doi: str | None = None
    pmid: str | None = None
    """Digits only."""
    year: int | None = None
    author: str | None = None
    """The first author, as written."""
    decision: Literal["include", "exclude", "undecided"] | None = None
    """None where its file holds no decisions. A blank, "maybe" and a conflict are all "undecided"."""
    file: str | None = None
    """The name of its file, which a search adds."""

    @property
    def has_identifier(self) -> bool:
        return bool(self.openalex_id or self.doi or self.pmid)


def entry_from_text(text: str) -> Entry:
    """An OpenAlex ID, a DOI, `pmid:12`, or a URL of one. A bare number could be anything, so it is none."""
    return entry_from_fields(others=[text], fallback=text)


def entry_from_fields(
    *,
    titles: Iterable[str] = (),
    dois: Iterable[str] = (),
    pmids: Iterable[str] = (),
    others: Iterable[str] = (),
    fallback: str = "",
) -> Entry:
    """The first identifier of each kind. One of `others` counts only if all of it is an identifier."""
    titles, dois, pmids, others = (
        [s for v in values if (s := v.strip())] for values in (titles, dois, pmids, others)
    )
    title = " ".join(titles[0].split()) if titles else None
    openalex_id = next((text for text in others + dois + pmids if work_number(text) is not None), None)
    doi = next((text for text in dois + others + pmids if doi_candidates(text)), None)
    typed_pmid, pmid = _first_pmid(pmids, others + dois)
    unusable = next(filter(lost_digits, pmids), None) or next(iter(dois + pmids), None)
    label = openalex_id or doi or typed_pmid or unusable or title or fallback.strip()
    return Entry(label or "(no title)", title, openalex_id, doi, pmid)


def _first_pmid(pmids: list[str], others: list[str]) -> tuple[str, str] | tuple[None, None]:
    for text in pmids + others:
        bare = text in pmids or text.endswith("[PMID]")  # as Dimensions marks one
        if pmid := parse_pmid(plain_number(text.removesuffix("[PMID]")), bare=bare):
            return text, str(pmid)
    return None, None
