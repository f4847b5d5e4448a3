import random
import shutil

import pyarrow as pa
import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.identifiers import PLACEHOLDER
from snapshot_assets.review import origins
from snapshot_assets.review.duplicates import likely_duplicates
from snapshot_assets.review.ranking import rank
from snapshot_assets.snowball import folder as snowball_folder
from snapshot_assets_tests.review.samples import RECORDS, STUDY
from snapshot_assets_tests.snowball.server import Api
from snapshot_assets_tests.snowball.worlds import mirror, number
from snapshot_assets_tests.support import work

GRAPHS = 30
NAMED_LATER = 2


def random_graph(seed):
    """Each graph has its own hundred IDs, of which the last ten have no record."""
    chance = random.Random(seed)
    first = 100 * seed + (2**32 if seed % 2 else 1)
    numbers = range(first, first + chance.randint(8, 60))
    targets = [*numbers, *range(first + 90, first + 100), PLACEHOLDER]
    return {
        n: (set(chance.sample(targets, chance.randint(0, 7))), chance.choice([1990, 2020, 2020]))
        for n in numbers
    }


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    records = [
        work(n, sorted(references), publication_year=year)
        for seed in range(GRAPHS)
        for n, (references, year) in random_graph(seed).items()
    ]
    return mirror(tmp_path_factory.mktemp("graphs") / "root", records)


def oracle(graph, keys, screened, direction, rounds, from_year, max_results):
    cites = {n: references - {n} for n, (references, _) in graph.items()}
    behind, turn_of, frontier = {key: {key} for key in keys}, dict.fromkeys(keys, 0), set(keys)
    for turn in range(1, rounds + 1):
        found = {}
        for parent in frontier:
            citers = {n for n in graph if parent in graph[n][0]}
            forward = citers if direction != "cited" and len(citers) <= (max_results or 99) else set()
            backward = cites[parent] & set(graph) if direction != "citing" else set()
            for child in (forward | backward) - set(behind):
                found.setdefault(child, set()).update(behind[parent])
        behind |= found
        turn_of |= dict.fromkeys(found, turn)
        frontier = {n for n in found if graph[n][1] >= from_year}
    references_of_keys = set().union(*(cites[key] for key in keys)) - {PLACEHOLDER}
    rows = [
        {
            "id": n,
            "round": turn_of[n],
            "direct_links": len(cites[n] & keys) + sum(n in cites[key] for key in keys),
            "co_citations": sum(n in cites[other] and bool(cites[other] & keys) for other in behind),
            "shared_references": len(cites[n] & references_of_keys),
            "keypapers": sorted(behind[n])[: None if turn_of[n] == 1 else NAMED_LATER],
        }
        for n in set(behind) - keys - screened
        if graph[n][1] >= from_year
    ]
    for row in rows:
        indirect = row["co_citations"] + row["shared_references"]
        row["score"] = pytest.approx(row["direct_links"] + indirect / (indirect + 10), abs=0.001)
    rows.sort(
        key=lambda r: (-r["direct_links"], -r["co_citations"] - r["shared_references"], r["round"], r["id"])
    )
    return [{"rank": place, **row} for place, row in enumerate(rows, 1)]


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_ranking_equals_the_oracle(graphs, tmp_path, monkeypatch, seed):
    for module, name in (
        (origins, "LINKS_AT_ONCE"),
        (origins, "STEPS_AT_ONCE"),
        (snowball_folder, "EDGE_BATCH"),
        (snowball_folder, "NODE_BATCH"),
    ):
        monkeypatch.setattr(module, name, 7)
    monkeypatch.setattr(origins, "MOST_NAMED_LATER", NAMED_LATER)
    graph, chance = random_graph(seed), random.Random(-seed)
    keys, screened = (
        set(chance.sample(sorted(graph), chance.randint(1, 6))),
        set(chance.sample(sorted(graph), 4)),
    )
    settings = {
        "direction": chance.choice(["both", "both", "citing", "cited"]),
        "rounds": chance.randint(1, 4),
        "from_year": chance.choice([1900, 2000]),
        "max_results": chance.choice([None, 2]),
    }
    (tmp_path / "screened.txt").write_text("\n".join(f"W{n}" for n in screened))
    folder = tmp_path / "search"
    sa.snowball(
        [f"W{n}" for n in keys],
        snapshot=graphs,
        output=folder,
        exclude=[tmp_path / "screened.txt"],
        review=False,
        **settings,
    )

    found = rank(folder).drop_columns(["relation", "likely_duplicate_of", "is_retracted"]).to_pylist()
    for row in found:
        row |= {"id": number(row["id"]), "keypapers": list(map(number, row["keypapers"]))}
    assert found == oracle(graph, keys, screened, **settings)


def test_retractions_and_duplicates_are_flagged_and_kept(searched):
    rows = {number(row["id"]): row for row in rank(searched).to_pylist()}
    assert [n for n, row in rows.items() if row["is_retracted"]] == [4]
    assert {
        n: number(row["likely_duplicate_of"]) for n, row in rows.items() if row["likely_duplicate_of"]
    } == {3: 8, 8: 3}


def test_the_api_gives_the_same_files(library, tmp_path):
    with Api(RECORDS) as api:
        sa.snowball(["W2", "W1"], endpoint=api.url, output=tmp_path / "online", rounds=2)
    sa.snowball(["W1", "W2"], snapshot=library, output=tmp_path / "offline", rounds=2)
    for name in ("screening.ris", "candidates.csv"):
        assert (tmp_path / "online" / name).read_bytes() == (tmp_path / "offline" / name).read_bytes()
    page = (tmp_path / "online" / "report.html").read_text("utf-8")
    assert "OpenAlex API" in page and api.url.removeprefix("http://") not in page


@pytest.mark.parametrize("lost", ["nodes/relation=citing", "edges/edge_type=core", "edges/edge_type=outside"])
@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"cut")])
def test_a_damaged_snowball_is_refused(searched, tmp_path, lost, damage):
    folder = shutil.copytree(searched, tmp_path / "search")
    damage(next((folder / lost).iterdir()))
    with pytest.raises(InputError, match="damaged or incomplete"):
        rank(folder)


@pytest.mark.parametrize(
    ("works", "partners"),
    [
        ([(STUDY, "Díaz", 2019), (f"<i>{STUDY.upper()}</i>.", "DIAZ", 2023), (STUDY, None, None)], [1, 0, 0]),
        ([(STUDY, None, 2019), (STUDY, None, 2020)], [1, 0]),
        ([(STUDY, "Diaz", 2019), (STUDY, "Roe", 2019)], [-1, -1]),
        ([(f"{STUDY} 1", "Diaz", 2019), (f"{STUDY} 2", "Diaz", 2019)], [-1, -1]),
        ([("Editorial", None, 2019), ("Editorial", None, 2019)], [-1, -1]),
        ([("City bees", "Roe", 2019), ("City bees", "Roe", 2020), ("City bees", "Roe", 2010)], [1, 0, -1]),
        (
            [("城市公园野生蜜蜂", "王", 2019), ("城市公园野生蜜蜂", "王", 2019), ("城市公园", "王", 2019)],
            [1, 0, -1],
        ),
        ([(None, "Roe", 2019), (None, "Roe", 2019), ("?", "Roe", 2019), ("!", "Roe", 2019)], [-1] * 4),
        ([("One", "Roe", 2019, "10.1/a"), ("Other", "Doe", 2001, "10.1/A")], [1, 0]),
    ],
)
def test_likely_duplicates(works, partners):
    titles, families, years, dois = zip(*((*row, None)[:4] for row in works), strict=True)
    table = {
        "title": pa.array(titles, pa.string()),
        "first_author": pa.array(families, pa.string()),
        "year": pa.array(years),
        "doi": pa.array(dois, pa.string()),
    }
    assert likely_duplicates(pa.table(table)).tolist() == partners
