"""OpenAlex IDs, DOIs and PMIDs, as people type them and as OpenAlex stores them."""

import re
from urllib.parse import unquote

OPENALEX = "https://openalex.org/"
WORK_PREFIX = f"{OPENALEX}W"
DOI_PREFIX = "https://doi.org/"
PMID_PREFIX = "https://pubmed.ncbi.nlm.nih.gov/"
PLACEHOLDER = 4285719527
"""The number of "Deleted Work", which stands in for many works and is none."""

LETTERS = {
    "works": "W",
    "authors": "A",
    "institutions": "I",
    "sources": "S",
    "publishers": "P",
    "funders": "F",
    "awards": "G",
    "topics": "T",
    "concepts": "C",
}
"""The datasets whose IDs are a letter and a number. The others have IDs such as `countries/US`."""
NUMBER = "0|[1-9][0-9]{0,17}"
"""Eighteen digits always fit an int64."""
LONGEST_DOI = 2000
DOI_LEAD = r"(?:(?:https?://)?(?:dx\.|www\.)?doi\.org/|(?:urn:|info:)?doi[:/ ] *)+"
"""What may stand before a lower-case DOI. Python and Arrow read this pattern alike."""

_DATASETS = {letter: dataset for dataset, letter in LETTERS.items()}
_SITE = re.compile(r"(?:https?://)?(?:(?:www|api|explore)\.)?openalex\.org/([^?#]*).*|openalex: *(.*)", re.I)
_NUMBERED = re.compile(rf"(?:[a-z]+/)?([a-z])({NUMBER})", re.I | re.A)
_NAMED = re.compile(r"([a-z][a-z-]*)/(\S.*)", re.I)
_DOI = re.compile(r"10\.[0-9]+(?:\.[0-9]+)*/\S.*")
_PLAIN_DOI = re.compile(r"10\.[0-9]{1,9}/[a-z0-9._/-]{0,200}[a-z0-9]")
_DOI_LEAD = re.compile(DOI_LEAD)
_DOI_PROXY = re.compile(r"https?://(?:dx[.-])?doi[.-]org[.:][^/]+/")
_PMID = re.compile(
    r"(pmid:? *|pubmed: *|(?:https?://)?(?:www\.)?"
    r"(?:pubmed\.ncbi\.nlm\.nih\.gov|ncbi\.nlm\.nih\.gov/pubmed|pubmed\.gov)/)?"
    r"0*([1-9][0-9]{0,8})(?(1)/?(?:[?#].*)?)",
    re.I,
)
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u200c\u200d\u2060\ufeff")
)
_OPENERS = {")": "(", "]": "[", "}": "{", ">": "<"}
_QUOTES = "\"'\u2018\u2019\u201c\u201d"
_TRAILING = f".,;:/ {_QUOTES}"


def parse_id(text: str) -> tuple[str, str] | None:
    """The dataset and short form of an ID or its URL: `("works", "W12")`, `("countries", "countries/US")`."""
    text = text.strip()
    if site := _SITE.fullmatch(text):
        text = (site[1] or site[2] or "").rstrip("/")
    folder = text.rpartition("/")[0].lower()
    if numbered := _NUMBERED.fullmatch(text):
        dataset = _DATASETS.get(numbered[1].upper())
        if dataset and folder in ("", dataset):
            return dataset, numbered[1].upper() + numbered[2]
    named = _NAMED.fullmatch(text)
    if named and (name := named[1].lower()) not in (*LETTERS, "doi"):
        return name, f"{name}/{named[2]}"
    return None


def work_number(text: str) -> int | None:
    """12 for `W12`, `w12`, `openalex:W12` or a URL of that work. None for anything else."""
    parsed = parse_id(text)
    return int(parsed[1][1:]) if parsed and parsed[0] == "works" else None


def work_url(number: int) -> str:
    return f"{WORK_PREFIX}{number}"


def short_id(url: str) -> str:
    return url.removeprefix(OPENALEX)


def bare_doi(text: str) -> str:
    """Lower case, without `doi:` or a resolver's address, and otherwise as it stands."""
    text = text.strip().lower()
    lead = _DOI_LEAD.match(text)
    return text[lead.end() :] if lead else text


def doi_candidates(text: str) -> list[str]:
    """The DOIs that `text` may mean: as typed first, then ever cleaner. Empty when it is no DOI.

    Real DOIs end in full stops and hold `%`, `#` and brackets, so cleaning is only ever a second try.
    """
    typed = bare_doi(text)
    if _PLAIN_DOI.fullmatch(typed):
        return [typed]
    plain = typed.translate(_TYPOGRAPHY).lstrip(f"<([{{ {_QUOTES}")
    plain = bare_doi(_DOI_PROXY.sub("", plain, count=1))
    decoded = bare_doi(unquote(plain))
    forms = [typed, plain, decoded, decoded.removesuffix("."), without_punctuation(decoded)]
    if "doi.org/" in text.lower():
        forms.append(without_punctuation(bare_doi(unquote(re.split(r"\?|#(?=.)", plain)[0]))))
    return [form for form in dict.fromkeys(forms) if len(form) <= LONGEST_DOI and _DOI.fullmatch(form)]


def without_punctuation(doi: str) -> str:
    """Drop what a sentence or a citation style leaves after a DOI. A bracket that it opened itself stays."""
    doi = doi.removesuffix("[doi]")
    surplus = {closer: doi.count(closer) - doi.count(opener) for closer, opener in _OPENERS.items()}
    end = len(doi)
    while end and ((last := doi[end - 1]) in _TRAILING or surplus.get(last, 0) > 0):
        surplus[last] = surplus.get(last, 0) - 1
        end -= 1
    return doi[:end]


def parse_pmid(text: str, *, bare: bool = False) -> int | None:
    """The number in `pmid:12` or a PubMed URL. Pass `bare` where a plain number is known to be a PMID."""
    match = _PMID.fullmatch(text.strip())
    return int(match[2]) if match and (bare or match[1]) else None
