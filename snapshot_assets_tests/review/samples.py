"""A small library with every kind of text that has to stay text."""

import csv

import snapshot_assets as sa
from snapshot_assets_tests.support import work

EXTENSIONS = ["ris", "bib", "csv", "xlsx", "graphml", "json", "html"]
FORMULA = "=1+1"
SCRIPT = "</script><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\"><!--"
BREAKS = "First line\nER  - \r\n\r\nTY  - JOUR\u2028TI  - Injected"
MARKUP = r"} 50% of {a_b} & #1 \emph{x} ~^$ @article{x, ]]> _x0041_ Ünïcödé 蜂"
SICI = "10.1577/1548-8659(1981)110<446:eotofr>2.0.co;2"
OPEN_ACCESS = "https://example.org/bees.pdf"
STUDY = "Wild bees in city parks: a ten-year survey"


def by(*names):
    return [{"author": {"display_name": name}} for name in names]


def abstract(text):
    return {word: [place] for place, word in enumerate(text.split(" "))}


RECORDS = [
    work(1, [3, 4, 5, 9, 404], title="Keypaper one", authorships=by("Ada One")),
    work(2, [3, 6, 10, 1], title="Keypaper two"),
    work(
        3,
        [4, 404],
        title=STUDY,
        type="article",
        language="en",
        doi=f"https://doi.org/{SICI}",
        ids={"pmid": "https://pubmed.ncbi.nlm.nih.gov/33"},
        publication_date="2020-05-04",
        authorships=[*by("Jan van der Berg", "Bees and Wasps Group"), {"raw_author_name": "Roe, R."}, {}],
        primary_location={"source": {"display_name": "Bees & Wasps", "issn_l": "1234-5678"}},
        biblio={"volume": "7", "issue": "2", "first_page": "10", "last_page": "19"},
        keywords=[{"display_name": "Bees"}, {"display_name": "Parks"}],
        mesh=[{"descriptor_name": "Pollination", "qualifier_name": name} for name in ("methods", "trends")],
        open_access={"oa_url": OPEN_ACCESS},
        abstract_inverted_index=abstract("We counted bees."),
    ),
    work(
        4,
        title=FORMULA,
        is_retracted=True,
        authorships=by("@Handle"),
        abstract_inverted_index=abstract("-1 bees"),
    ),
    work(5, title=SCRIPT, authorships=by(SCRIPT), abstract_inverted_index={SCRIPT: [0]}),
    work(6, title=BREAKS, publication_year=None, abstract_inverted_index={BREAKS: [0]}),
    work(7, [1, 3], title=MARKUP, doi=None, publication_year=2024),
    work(8, [2], title=STUDY.upper() + ".", type="preprint", authorships=by("J. van der Berg")),
    work(9, title="Too old", publication_year=1990),
    work(10, title="Screened before"),
    work(11, title="Alone"),
]
TITLES = {record["id"]: record["title"] for record in RECORDS}
RANKED = [f"https://openalex.org/W{number}" for number in (1, 2, 3, 7, 6, 5, 4, 8)]


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def exported(folder, path, **options):
    sa.export(folder, path, **options)
    return path
