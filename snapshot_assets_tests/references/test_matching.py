import pyarrow as pa
import pytest

from snapshot_assets.references import matching
from snapshot_assets.references.entry import Entry
from snapshot_assets.references.same_study import same_author, search_words
from snapshot_assets.references.work_table import match_table

MOSS = "Moss growth on slate roofs"
LONG = f"{MOSS} in the wet north of Norway during three mild winters"


def match(typed, *works):
    """Each is a title, then perhaps a year and an author. Works are numbered from 1."""
    title, year, author = (*typed, None, None)[:3]
    rows = [
        {
            "id": n,
            "title": w[0],
            "publication_year": w[1],
            "citation": f"{w[2]} et al. ({w[1]})",
            "type": w[3],
        }
        for n, w in enumerate(((*work, "article") for work in works), 1)
    ]
    return match_table([Entry(title, title, year=year, author=author)], pa.Table.from_pylist(rows))[0]


@pytest.mark.parametrize(
    ("typed", "held"),
    [
        ("[MOSS-GROWTH ON SLATE ROOFS].", MOSS),
        (f"The {MOSS}. [Review] [41 refs]", MOSS),
        (MOSS, f"The {MOSS}"),
        (MOSS, f"RETRACTED: {MOSS}"),
        (f"{MOSS}: a survey", MOSS),
        (MOSS, f"{MOSS} — a survey"),
        (f"{MOSS} - a survey", f"{MOSS}, a survey"),
        (f"{MOSS}, a survey", f"{MOSS}: a survey"),
        (f"Moos auf alten Dächern [{MOSS}]", MOSS),
        ("REDD plus and moss on roofs", "REDD+ &amp; <i>moss</i> on roofs"),
        ("TNF-alpha in randomised mosses", "TNF‐α in randomized mosses"),
        (f"{LONG[:60]} …", LONG),
        (LONG.replace("winters", "wnters"), LONG),
        ("Deep mosses", "Deep Mosses"),
    ],
)
def test_a_title_as_another_database_has_it_is_found(typed, held):
    found = match((typed, 2019, "Varga"), ("Tidal ponds", 2019, "Ilse Varga"), (held, 2020, "Ilse Varga"))
    assert (found.works, found.matched_by, found.status) == ([2], "title", "resolved")


@pytest.mark.parametrize(
    ("typed", "held"),
    [
        (MOSS, f"{MOSS}: authors' reply"),
        (MOSS, f"Correction: {MOSS}"),
        (f"{MOSS} (vol 3, pg 9, 2019)", MOSS),
        (f"{MOSS}: part II", MOSS),
        (f"{MOSS}. II. Lichens", MOSS),
        (f"{MOSS}: a study protocol", MOSS),
        (f"{MOSS}: part I", f"{MOSS}: part II"),
        (f"{MOSS}: a survey", f"{MOSS}: a trial"),
        (f"{LONG} in men", f"{LONG} in women"),
        (f"{LONG} in 2011", f"{LONG} in 2012"),
        (MOSS, LONG),
    ],
)
def test_another_paper_of_the_same_author_and_year_is_not(typed, held):
    assert match((typed, 2019, "Varga"), (held, 2019, "Ilse Varga")).status == "not_found"


@pytest.mark.parametrize(
    ("typed", "matches"),
    [
        ((MOSS,), True),
        ((MOSS, 2020), True),
        ((MOSS, 2021, "Varga"), True),
        ((MOSS, 2021), False),
        ((MOSS, 2022, "Varga"), False),
        ((MOSS, 2019, "Okoro"), False),
        ((f"{MOSS}: a survey", 2019), False),
        ((f"{MOSS}: a survey", 2021, "Varga"), False),
    ],
)
def test_what_a_title_lacks_the_year_and_author_must_make_up(typed, matches):
    found = match(typed, (MOSS, 2019, "Ilse Varga"))
    assert (found.reason, found.possible) == ((None, []) if matches else ("other_year_or_author", [1]))
    assert bool(found.works) == matches


@pytest.mark.parametrize(
    "title", ["Editorial", "Letter to the Editor", "Authors' reply.", "Chapter 3", "Vorwort"]
)
def test_a_bare_title_matches_nothing(title):
    found = match((title, 2019, "Varga"), (title, 2019, "Ilse Varga"))
    assert (found.works, found.reason, found.status) == ((), "bare_title", "invalid")


def test_of_several_works_the_best_is_taken_and_equals_are_listed():
    typed, twin = (MOSS, 2019, "Varga"), (MOSS, 2019, "I. Varga")
    others = (MOSS, 2018, "Ilse Varga"), (MOSS, 2019, "Ben Okoro"), (*twin, "erratum")
    assert match(typed, *others, twin).works == [4]
    tied = match(typed, twin, *others, twin)
    assert (tied.works, tied.reason, tied.possible, tied.status) == ((), "several_works", [1, 5], "not_found")


def test_a_crowded_stem_is_narrowed_by_year_and_given_up_when_that_is_not_enough(monkeypatch):
    monkeypatch.setattr(matching, "MOST_TO_READ", 10)
    works = [(f"{MOSS}: the year {year}", year, "Ilse Varga") for year in range(1990, 2020)]
    assert match((works[3][0], 1993), *works).works == [4]
    assert match((works[3][0],), *works).reason == "bare_title"


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Varga IM", "Ilse M. Varga", True),
        ("LI Y", "Yan Li", True),
        ("Zhang", "Zhang Yanqin", True),
        ("van der Maas", "Mark Van Der Maas", True),
        ("Garcia-Lopez M.", "María García", True),
        ("Mueller", "René Müller", True),
        ("OBrien", "Kay O’Brien", True),
        ("Varga JM", "Okoro JM", False),
        ("Ilse Varga", "Ilse Okoro", False),
        ("Wang", "Wei Yang", False),
        ("Varga", "The Roof Study Group", None),
        ("Ivanov", "И. Иванов", None),
        ("[Anonymous]", "Ilse Varga", None),
    ],
)
def test_authors(one, other, same):
    assert same_author(one, other) is same_author(other, one) is same


def test_a_search_leaves_out_the_words_that_databases_spell_differently():
    title = "The TNF-α of Müller's moss on slate roofs: a randomised trial [German]"
    assert search_words(title, subtitle=True) == "tnf of moss on slate roofs trial"
    assert search_words(title, subtitle=False) == "tnf of moss on slate roofs"


@pytest.mark.parametrize(
    "pointer",
    [
        ".[Erratum appears in Roofs. 2020 May;4(2):9 Note: Vraga, I [corrected to Varga, I]; PMID: 1]",
        ". [Review] [41 refs][Retraction in Roofs. 2021;5:1]",
        " [published correction appears in Roofs. 2020;4:9]",
        ".[see comment]",
    ],
)
def test_a_pointer_to_a_notice_does_not_make_the_study_a_notice(pointer):
    works = (MOSS, 2019, "Ilse Varga"), (MOSS, 2019, "Ilse Varga", "erratum")
    assert match((MOSS + pointer, 2019, "Varga"), *works).works == [1]


@pytest.mark.parametrize("author", ["NA", "N/A", "nan", "Ilse VargaBen OkoroCara Lind"])
def test_a_missing_value_or_names_run_together_are_not_another_author(author):
    assert match((MOSS, 2019, author), (MOSS, 2019, "Ilse Varga")).works == [1]
