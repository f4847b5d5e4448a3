"""Where each format keeps what. A field that is not named here is never read, whatever it holds.

Names are in lower case, without spaces or punctuation, and of two names the earlier is preferred.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

Role = Literal[
    "title",
    "year",
    "author",
    "doi",  # a DOI, perhaps with text around it
    "pmid",  # a number, perhaps with text after it
    "long_pmid",  # a PMID, unless it is so short that it may be a reference manager's record number
    "arxiv",  # an arXiv ID, which gives a DOI where the record has no other identifier
    "link",  # links, and identifiers that say what they are, such as W12 or MEDLINE:12
    "labelled",  # a database's own list, where only what follows "DOI:" or "PMID:" counts
    "citation",  # a whole reference, read where there is no title
    "database",  # decides what the fields under `databases` mean
    "decision",
    "final_decision",  # overrules the others
    "vote",  # one screener's or one stage's decision, if it is in words
    "label",  # a decision, if its value is plainly one
    "notes",  # read only for the decisions that ASReview and Rayyan write there
]


class Fields(NamedTuple):
    roles: Mapping[str, Role]
    databases: tuple[tuple[re.Pattern[str], Mapping[str, Role]], ...]
    """What some fields mean in the records of the first database that fits."""
    names: Mapping[str, int]
    """Every name, with its place in the order of preference."""


def _fields(*databases: tuple[str, dict[Role, str]], **roles: str) -> Fields:
    def by_name(names: Iterable[tuple[str, str]]) -> dict[str, Role]:
        return {name: role for role, listed in names for name in listed.split()}  # type: ignore[misc]

    general = by_name(roles.items())
    special = tuple((re.compile(pattern, re.I), by_name(own.items())) for pattern, own in databases)
    names = dict.fromkeys([*general, *(name for _, own in special for name in own)])
    return Fields(general, special, {name: place for place, name in enumerate(names)})


_MEDLINE = r"\b(?:pubmed|medline|nlm|mnh|cmedm|mdc)\b"
_OTHER_NUMBERS = r"embase|central|cochrane|scopus|psyc"
"""These name MEDLINE beside themselves, and their accession numbers are their own."""

RIS = _fields(
    ("scopus", {"pmid": "c2"}),
    ("embase", {"pmid": "c5"}),
    (_OTHER_NUMBERS, {}),
    ("ovid medline", {"pmid": "an ui", "long_pmid": "id"}),
    (_MEDLINE, {"pmid": "an ui"}),
    title="ti t1 ct bt",
    year="py y1 yr da",
    author="au a1",
    doi="do doi di",
    pmid="pm pmid",
    link="l3 m3 ur lk an u1 c2 c3 l2 l1",
    database="db dp",
    notes="n1 rn",
)
PUBMED = _fields(title="ti bti", year="dp", author="fau au cn", doi="aid lid", pmid="pmid")
WEB_OF_SCIENCE = _fields(title="ti", year="py ea", author="au af", doi="di", pmid="pm", link="ut")
ENDNOTE_TAGGED = _fields(
    (_OTHER_NUMBERS, {}),
    (_MEDLINE, {"pmid": "m"}),
    title="t",
    year="d 8",
    author="a",
    doi="r",
    link="u m 3",
    database="~ w",
    notes="z <",
)
BIBTEX = _fields(
    ("pubmed", {"pmid": "eprint"}),
    ("arxiv", {"arxiv": "eprint"}),
    title="title",
    year="year date",
    author="author",
    doi="doi",
    pmid="pmid pubmed pubmedid",
    arxiv="arxiv arxivid journal",
    link="openalex url uniqueid link ee eprint howpublished",
    database="eprinttype archiveprefix",
    notes="note annote",
)
JSON = _fields(
    title="title displayname",
    year="issued year publicationyear date",
    author="author authors creators",
    doi="doi",
    pmid="pmid",
    link="id openalex url",
    labelled="extra",
    decision="decision",
)
TABLE = _fields(
    ("^pmid$", {"pmid": "id ids identifier"}),  # citationchaser says in a second column what each ID is
    (_OTHER_NUMBERS, {}),
    (_MEDLINE, {"pmid": "ui an accessionnumber", "labelled": "details", "author": "description"}),
    title="""title titles ti t1 articletitle documenttitle itemtitle primarytitle titleprimary studytitle
        papertitle displayname titel titre titulo título titolo""",
    year="""year py yr publicationyear publishedyear pubyear yearpublished yearofpublication publicationdate
        pubdate datepublished coverdate date shortdetails jahr année año""",
    author="firstauthor authors author au a1 authornames authorfullnames firstauthors authorsprimary "
    "contributors",
    doi="doi dois di do doilink doiurl doinumber articledoi itemdoi digitalobjectidentifier",
    pmid="pmid pmids pm pubmedid pubmedids pubmed pubmedidpmid medlinepmid entrezuid",
    arxiv="arxiv arxivid",
    link="""openalex openalexid openalexids openalexurl workid workids id ids identifier identifiers keypaper
        keypapers url urls link articleurl externalurl plink fulltextlink ut utuniquewosid accessionnumber""",
    labelled="extra",
    citation="reference citation fullcitation fullreference",
    database="db database dbname shortdbname nameofdatabase type",
    decision="decision screeningdecision",
    final_decision="finaldecision consensusdecision",
    vote="vote",
    label="asreviewlabel labelincluded finalincluded includedlabel included include label",
    notes="notes note rayyaninclusion",
)
VOTE_COLUMN = re.compile(
    r"decision|screen|inclu|exclu|status|reviewer|rater|verdict|eligib|relevan|consensus|fulltext|tiab"
)
"""Part of a name that people make up, such as "Reviewer 2" or "Decision (include/exclude)"."""
OTHER_ID_COLUMN = re.compile(
    r"(?:author|institution|source|publisher|funder|topic|concept|award)ids?|(?:orcid|ror|issnl?)(?:id)?s?"
)
"""Counts only where no column identifies works: beside one, `source_id` says where each work appeared."""

# An XML field's name is its path from the record.
_ARTICLE, _BOOK = "MedlineCitation/Article", "BookDocument"
XML = {
    "record": _fields(  # EndNote
        ("scopus", {"pmid": "custom2"}),
        ("embase", {"pmid": "custom5"}),
        (_OTHER_NUMBERS, {}),
        (_MEDLINE, {"pmid": "accession-num"}),
        title="titles/title",
        year="dates/year dates/pub-dates/date",
        author="contributors/authors/author",
        doi="electronic-resource-num",
        link="urls/related-urls/url urls/web-urls/url accession-num custom3 work-type",
        database="remote-database-name remote-database-provider",
        notes="notes research-notes",
    ),
    "PubmedArticle": _fields(
        title=f"{_ARTICLE}/ArticleTitle {_ARTICLE}/VernacularTitle",
        year=f"{_ARTICLE}/Journal/JournalIssue/PubDate",
        author=f"{_ARTICLE}/AuthorList/Author[1]/LastName",
        doi=f"PubmedData/ArticleIdList/ArticleId[@IdType='doi'] {_ARTICLE}/ELocationID[@EIdType='doi']",
        pmid="MedlineCitation/PMID",
    ),
    "PubmedBookArticle": _fields(
        title=f"{_BOOK}/ArticleTitle {_BOOK}/Book/BookTitle",
        year=f"{_BOOK}/Book/PubDate",
        author=f"{_BOOK}/AuthorList[@Type='authors']/Author[1]/LastName",
        doi=f"{_BOOK}/ArticleIdList/ArticleId[@IdType='doi']",
        pmid=f"{_BOOK}/PMID",
    ),
    "rec": _fields(  # EBSCO
        title=".//artinfo/tig/atl",
        year=".//pubinfo/dt",
        author=".//artinfo/aug/au",
        doi=".//artinfo/ui[@type='doi']",
        pmid=".//artinfo/ui[@type='pmid']",
    ),
}


def field_name(written: str) -> str:
    return re.sub(r"[\W_]+", "", written.lower())
