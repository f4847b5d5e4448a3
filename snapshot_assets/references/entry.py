"""One reference, as a person gave it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from snapshot_assets.core.identifiers import doi_candidates, without_punctuation, work_number
from snapshot_assets.references import values
from snapshot_assets.references.citations import parse_citation
from snapshot_assets.references.fields import Fields
from snapshot_assets.references.spreadsheet_numbers import lost_digits, plain_number, some
from snapshot_assets.references.values import Decision

FEWEST_TITLE_WORDS = 4
"""Of loose text, where no field says that it is a title."""
LONGEST_LOOSE_TEXT = 500
LONGEST_VALUE = 5000

Record = Iterable[tuple[str, str]]
"""The name and the text of each field, in the order of the file."""

# Rayyan and Web of Science run a field that they do not know into the one before it.
_NEXT_RIS_FIELD = re.compile(r"[A-Z][A-Z0-9]  - ")
_MARKDOWN_LINK = re.compile(r"\[[^\[\]]*\]\((https?://\S+)\)")
_ARXIV_AS_PRINTED = re.compile(r"^arxiv[: ] ?(\S+)(?: \[[\w.-]+\])?$", re.I)
# A quote inside a word is part of a DOI.
_BETWEEN_LINKS = re.compile(r"\s+|['\"](?![^\s\],;>])|(?<![\w/])['\"]|[;,|](?=https?:)")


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
    decision: Decision | None = None
    """None where its file holds no decisions. A blank, "maybe" and a conflict are all "undecided"."""
    file: str | None = None
    """The name of its file, which a search adds."""
    unknown_decision: str | None = None
    """For a message: what stands in the place of its decision and is none, and where."""

    @property
    def has_identifier(self) -> bool:
        return bool(self.openalex_id or self.doi or self.pmid)


_NOTHING = Entry("")


def entry_from_text(text: str) -> Entry:
    """An identifier or its link, a whole reference, or a title. A number is a PMID unless it is a year."""
    text = values.words_in(text) if len(text) <= LONGEST_VALUE else " ".join(text.split())
    if values.PLAIN_DOI.fullmatch(text):
        return Entry(text, doi=text)
    if re.fullmatch(r"\d+", number := plain_number(text)):
        return Entry(text, pmid=None if re.fullmatch(values.YEAR, number) else values.pmid_in(number))
    if entry := lone_identifier(text):
        return entry
    if " " not in text and (doi := values.arxiv_doi(text, bare=True)):
        return Entry(text, doi=doi)
    own = values.without_other_papers(text) if len(text) <= LONGEST_VALUE else text
    if citation := parse_citation(own):
        cited = _identified(own, own.split()[::-1])._replace(input=text, **citation._asdict())
        return _or_arxiv(cited, own.partition(citation.title)[2])
    if len(text) > LONGEST_LOOSE_TEXT:
        return Entry(text)
    # In the middle of a sentence, an identifier is that of another paper.
    words = text.split()
    ends = (" ".join(words[-2:]), " ".join(words[:2]))
    if found := next((e for end in ends if (e := _identified(end, end.split())).has_identifier), None):
        return found._replace(input=text)
    is_title = values.word_count(re.findall(r"[^\W\d]+", text)) >= FEWEST_TITLE_WORDS and (
        words[1:] or not text.isascii()
    )
    return Entry(text, text if is_title else None)


def lone_identifier(text: str) -> Entry | None:
    """The entry of a text that is one identifier, or one link that holds an identifier."""
    joined = re.sub(r"(?i)^(doi|pmid|pubmed|openalex):? ", r"\1:", text).removesuffix(" [doi]")
    joined = values.unwrapped(link[1] if (link := _MARKDOWN_LINK.fullmatch(joined)) else joined)
    joined = _ARXIV_AS_PRINTED.sub(r"arXiv:\1", joined)
    entry = _or_arxiv(_linked([joined]), joined) if " " not in joined else _NOTHING
    return entry._replace(input=text) if entry.has_identifier else None


def entry_from_record(record: Record, fields: Fields, fallback: str = "", row: int | None = None) -> Entry:
    """The first value of each kind, from the fields that may hold it."""
    held = _by_role(record, fields)
    title = values.words_in(held["title"][0]) if held["title"] else None
    doi = next(filter(None, map(values.doi_in, held["doi"])), None)
    numbers = held["pmid"] + [text for text in held["long_pmid"] if len(text) > 6]
    typed_pmid, pmid = next(((t, n) for t in numbers if (n := values.pmid_in(t))), (None, None))
    year = next(filter(None, map(values.year_in, held["year"])), None)
    author = values.first_author(held["author"][0]) if held["author"] else None
    misplaced = held["doi"] * (not doi) + held["pmid"] * (not pmid)
    links = held["link"] + misplaced
    linked = _linked(links, wanted=(not doi, not pmid)) if links else _NOTHING
    for text in held["labelled"]:
        more = values.labelled_identifiers(text)
        doi, pmid = doi or more[0], pmid or more[1]
    doi, pmid = doi or linked.doi, pmid or linked.pmid
    if held["citation"] and not title:
        cited = entry_from_text(held["citation"][0])
        title, year, author = cited.title, year or cited.year, author or cited.author
        doi, pmid = doi or cited.doi, pmid or cited.pmid
    if not (doi or pmid):
        ids = (values.arxiv_doi(text, bare=True) for text in held["arxiv"] + held["doi"])
        doi = next(filter(None, chain(ids, map(values.arxiv_doi, links + held["labelled"]))), None)
    label = linked.openalex_id or doi or typed_pmid or (pmid and f"pmid:{pmid}")
    label = label or next(filter(lost_digits, held["pmid"]), None) or title or next(iter(misplaced), fallback)
    entry = Entry(
        label.strip() or "(no title)", title, linked.openalex_id, doi, pmid, year, author, _decision(held)
    )
    if unknown := _unknown_decision(held):
        place = f"in row {row}" if row else f"for {some([entry.input])}"
        return entry._replace(unknown_decision=f"“{some([unknown[:40]])}” {place}")
    return entry


def _or_arxiv(entry: Entry, text: str) -> Entry:
    """An arXiv ID counts last, since any other identifier is likely that of the published version."""
    doi = None if entry.has_identifier else values.arxiv_doi(text)
    return entry._replace(doi=doi) if doi else entry


def _identified(text: str, words: Sequence[str]) -> Entry:
    """What `text` labels as a DOI or a PMID, or else the first of `words` that is an identifier."""
    doi, pmid = values.labelled_identifiers(text)
    linked = _linked([without_punctuation(word) for word in words if "/" in word or word is words[0]])
    return Entry(text, None, linked.openalex_id, doi or linked.doi, pmid or linked.pmid)


def _by_role(record: Record, fields: Fields) -> defaultdict[str, list[str]]:
    pairs = [(name, text) for name, raw in record if name in fields.names and (text := raw.strip())]
    pairs.sort(key=lambda pair: fields.names[pair[0]])
    databases = " ".join(text for name, text in pairs if fields.roles.get(name) == "database")
    special = (
        next((own for pattern, own in fields.databases if pattern.search(databases)), {}) if databases else {}
    )
    held: defaultdict[str, list[str]] = defaultdict(list)
    for name, text in pairs:
        role = fields.roles.get(name)
        if role != "notes":
            text = text[:LONGEST_VALUE]
            if "  - " in text and role in ("title", "doi", "pmid", "author"):
                text = _NEXT_RIS_FIELD.split(text, maxsplit=1)[0].strip() or text
        held[role or ""].append(text)
        if name in special:
            held[special[name]].append(text)
    return held


def _linked(texts: Sequence[str], wanted: tuple[bool, bool] = (True, True)) -> Entry:
    """The identifiers among links. `wanted` says whether to look for a DOI, and for a PMID."""
    words = [
        word.rstrip(";")
        for text in texts
        for word in (_BETWEEN_LINKS.split(text) if "://" in text else [text])
        if word
    ]
    work = next((word for word in words if "w" in word.lower() and work_number(word) is not None), None)
    doi = pmid = None
    if wanted[0] and (likely := [word for word in words if "10." in word]):
        whole = (values.doi_in(word) for word in likely if doi_candidates(word))
        doi = next(filter(None, whole), None) or next(filter(None, map(values.doi_in_url, likely)), None)
    if wanted[1]:
        pmid = next(filter(None, map(values.marked_pmid, words)), None)
    return Entry("", None, work, doi, pmid)


def _unknown_decision(held: defaultdict[str, list[str]]) -> str | None:
    if cells := held["final_decision"] or held["decision"]:
        return next(filter(values.is_unknown_decision, cells), None)
    return next(filter(values.is_misspelt_verdict, held["label"] + held["vote"]), None)


def _decision(held: defaultdict[str, list[str]]) -> Decision | None:
    if cells := held["final_decision"] or held["decision"]:
        return values.agreed(map(values.decision_in, cells))
    found = (*map(values.decision_in, held["label"][:1]), *map(values.noted_decision, held["notes"]))
    votes = list(filter(None, map(values.verdict_in, held["vote"])))
    return next(filter(None, found), values.agreed(votes) if votes else None)
