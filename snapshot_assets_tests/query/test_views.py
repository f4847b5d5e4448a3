import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError
from snapshot_assets_tests.index.mirrors import publish, write_merges
from snapshot_assets_tests.mirror.releases import refusal
from snapshot_assets_tests.support import part, work, write_dataset


def test_citations_are_those_of_the_index(tmp_path):
    write_merges(tmp_path, [(7, 2), (8, 2), (5, 4)])
    works = [work(1, [2, 2, 7, 99]), work(2), work(3, [7, 8]), work(5, [1]), work(4285719527, [1])]
    publish(tmp_path, {part(): [*works, work(6, referenced_works=[None, "junk"])]})
    with sa.connect(tmp_path) as connection:
        viewed = connection.sql("FROM citations ORDER BY ALL").to_arrow_table().to_pylist()
    assert viewed == sa.Corpus(tmp_path).cited([record["id"] for record in works]).to_pylist()
    assert len(viewed) == 3


def test_the_flat_views_hold_each_element_of_real_records(real_mirror):
    works = sa.sql(real_mirror, "SELECT id, authorships, locations, topics FROM works").records

    def elements(name):
        return [(w["id"], place, one) for w in works for place, one in enumerate(w[name] or (), 1)]

    expected = {
        "author_name FROM authorships": [
            (w, n, a["author"]["display_name"]) for w, n, a in elements("authorships")
        ],
        "ror FROM affiliations": [
            (w, n, i["ror"]) for w, n, a in elements("authorships") for i in a["institutions"] or ()
        ],
        "source_id FROM locations": [
            (w, n, (x["source"] or {}).get("id")) for w, n, x in elements("locations")
        ],
        "field_name FROM work_topics": [(w, n, t["field"]["display_name"]) for w, n, t in elements("topics")],
    }
    with sa.connect(real_mirror) as connection:
        for query, rows in expected.items():
            found = connection.sql(f"SELECT work_id, position, {query}").fetchall()
            assert rows and sorted(found, key=str) == sorted(rows, key=str)


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    root = tmp_path_factory.mktemp("narrow")
    authors = [{"author": {"id": "https://openalex.org/A1", "display_name": "Ada"}, "institutions": [{}]}]
    write_dataset(root, {part(): [work(1, [2], authorships=authors, fwci=1.5)]})
    assert sa.run_all(root, columns="graph").problems == ()
    return root


def test_a_mirror_of_fewer_columns_has_narrower_views(narrow):
    query = 'SELECT author_name, short_id("to") AS cited FROM authorships JOIN citations ON work_id = "from"'
    assert sa.sql(narrow, query).records == ({"author_name": "Ada", "cited": "W2"},)


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("SELECT abstract FROM works", "--columns screening"),
        ("SELECT w.fwci FROM works w", "--columns graph,fwci"),
        ("SELECT authorships[1].author.orcid FROM works", "`screening` has authorships.author.orcid"),
        ("SELECT author_id FROM authorships", "has authorships.author.id"),
        ("FROM affiliations", "`all` has authorships.institutions"),
        ("FROM work_topics", "--columns graph,topics"),
        ("SELECT titel FROM works", "Candidate"),
    ],
)
def test_a_column_that_was_left_out_names_the_set_that_has_it(narrow, query, advice):
    assert advice in refusal("sql", narrow, query)


def test_so_do_look_ups(narrow, tmp_path):
    with pytest.raises(InputError, match="columns='screening'"):
        sa.Corpus(narrow).lookup("W1", ["abstract"])
    assert "`all` has fwci" in refusal(
        "extract", narrow, "W1", "--select", "fwci", "--output", tmp_path / "x.csv"
    )
