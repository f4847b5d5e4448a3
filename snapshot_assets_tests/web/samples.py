"""A small invented literature, and a reviewer's untidy export of some of it."""

from snapshot_assets_tests.support import work

HOSTILE = '<img src=x onerror="document.title=1"> =1+1 & "more"'
TWIN = "Hedgerow trimming and the nesting success of farmland birds"


def study(number, title, references=(), year=2020, author="Ada Vidroqui", **fields):
    authorships = [{"author": {"display_name": author}}]
    fields = {"type": "article", "language": "en", "is_retracted": False, **fields}
    return work(number, references, title=title, publication_year=year, authorships=authorships, **fields)


RECORDS = [
    study(1, "Mowing and fruit set in allotments: a field experiment", [10, 11, 12]),
    study(2, "Road traffic and hoverfly abundance in vacant lots", [12, 13], author="Zoë Hadain"),
    study(3, TWIN, [14], author="Mei Fergaxi"),
    study(4, TWIN, [15], author="Mei Fergaxi"),
    study(5, "Beekeeping and wild pollinators in cemeteries", [16]),
    study(6, "A study that was included by mistake", [17]),
    study(11, "Too old to be wanted", year=1990),
    *(study(number, f"Reference number {number}") for number in (10, *range(12, 18))),
    *(study(number, f"Citing study number {number}", [1, number + 100]) for number in range(20, 65)),
    *(study(number, f"Found only later, number {number}") for number in range(120, 165)),
]
RECORDS = [record | {"cited_by_count": 45 * (record is RECORDS[0])} for record in RECORDS]

MESSY_RIS = f"""Provider: a database

TY  - JOUR
TI  - Mowing and fruit set in allotments
DO  - https://doi.org/10.1000/W1
ER  -

TY  - JOUR
AU  - Hadain, Zoë
TI  - ROAD TRAFFIC AND HOVERFLY ABUNDANCE IN VACANT LOTS.
PY  - 2020
ER  -

TY  - JOUR
AU  - Fergaxi, M.
TI  - {TWIN}
PY  - 2020
ER  -

TY  - JOUR
TI  - {HOSTILE}
DO  - 10.1000/mistyped
ER  -

TY  - JOUR
DO  - doi:10.1000/w6
ER  -

TY  - JOUR
DO  - 10.1000/w1
ER  -
""".replace("\n", "\r\n").encode("cp1252")
SCREENED = b"Title,DOI\r\nReference number 13,10.1000/w13\r\n"
