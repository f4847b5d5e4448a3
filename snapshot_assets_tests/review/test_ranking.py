import io
import math
import random
import shutil
from collections import Counter
from itertools import compress, pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.identifiers import PLACEHOLDER
from snapshot_assets.review import links, origins, similarity
from snapshot_assets.review.duplicates import likely_duplicates
from snapshot_assets.review.ranking import rank
from snapshot_assets.snowball import folder as snowball_folder
from snapshot_assets_tests.review.samples import RECORDS, STUDY, abstract
from snapshot_assets_tests.snowball.server import Api
from snapshot_assets_tests.snowball.worlds import mirror, number
from snapshot_assets_tests.support import work

GRAPHS = 30
NAMED_LATER = 2
WORDS = ["bees", "Bees", "parks", "pollinator", "pollination", "Éclair", "éclair", "7"]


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
    ways, via = {}, {}
    for turn in range(1, rounds + 1):
        found = {}
        for parent in frontier:
            citers = {n for n in graph if parent in graph[n][0]}
            forward = citers if direction != "cited" and len(citers) <= (max_results or 99) else set()
            backward = cites[parent] & set(graph) if direction != "citing" else set()
            for child in (forward | backward) - set(behind):
                found.setdefault(child, set()).update(behind[parent])
                via.setdefault(child, set()).update([parent] * (turn > 1))
                ways.setdefault(child, set()).update(
                    ["forward"] * (child in forward), ["backward"] * (child in backward)
                )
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
            "via": sorted(via[n])[:NAMED_LATER],
            "found_by": "both ways" if len(ways[n]) == 2 else min(ways[n]),
        }
        for n in set(behind) - keys - screened
        if graph[n][1] >= from_year
    ]
    return sorted(rows, key=lambda row: row["id"])


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_the_evidence_equals_the_oracle(graphs, tmp_path, monkeypatch, seed):
    for module, name in (
        (links, "LINKS_AT_ONCE"),
        (similarity, "TEXTS_AT_ONCE"),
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

    ranked, expected = rank(folder).to_pylist(), oracle(graph, keys, screened, **settings)
    assert [row["rank"] for row in ranked] == list(range(1, len(expected) + 1))
    assert [row["score"] for row in ranked] == sorted((row["score"] for row in ranked), reverse=True)
    for row in ranked:
        row |= {
            "id": number(row["id"]),
            **{name: list(map(number, row[name])) for name in ("keypapers", "via")},
        }
    ranked.sort(key=lambda row: row["id"])
    assert [{name: row[name] for name in expected[0]} for row in ranked] == expected


@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from(WORDS), max_size=6),
            st.sampled_from(["wanted", "candidate", "rejected", "other"]),
        ),
        min_size=1,
        max_size=12,
    ),
    st.sampled_from([" ", ", ", "\u2014", "\xa0("]),
)
def test_similarity_is_that_of_plain_tf_idf(texts, separator):
    stems = [[word.lower().encode()[:8] for word in words] for words, _ in texts]
    terms = [{*words, *pairwise(words)} for words in stems]
    used = [held for held, (_, role) in zip(terms, texts, strict=True) if role in ("wanted", "candidate")]
    holding = Counter(term for held in used for term in held)
    vectors = [{t: math.log((1 + len(used)) / (1 + max(1, holding[t]))) + 1 for t in held} for held in terms]
    vectors = [
        {t: weight / max(1, math.hypot(*vector.values())) for t, weight in vector.items()}
        for vector in vectors
    ]
    groups = [np.array([role == name for _, role in texts]) for name in ("wanted", "candidate", "rejected")]
    trusts = [group.sum() / (group.sum() + similarity.HALF_TRUST) for group in groups]
    profile = Counter()
    for group, share in zip(groups, (1, -0.75 * trusts[1] * (1 - trusts[2]), -0.75 * trusts[2]), strict=True):
        for vector in compress(vectors, group):
            profile.update({term: weight * share / group.sum() for term, weight in vector.items()})
    compared = similarity.Texts(io.BytesIO())
    compared.add(pa.array([separator.join(words) for words, _ in texts]))
    expected = [sum(weight * profile[term] for term, weight in vector.items()) for vector in vectors]
    assert compared.similarity(*groups).tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("field", "topic", "others"),
    [
        ("title", "wild bees in city parks", "tax law and inflation"),
        ("title", "城市公园野生蜜蜂", "税法与通货膨胀"),
        ("abstract_inverted_index", "wild bees in city parks", "tax law and inflation"),
    ],
)
def test_a_work_that_reads_like_the_keypapers_comes_before_better_linked_ones(tmp_path, field, topic, others):
    def about(text):
        return {field: text if field == "title" else abstract(text)}

    records = [
        *(work(n, **about(f"{topic} {n}")) for n in (1, 2)),
        *(work(n, [1, 2][: 1 + n % 2], **about(f"{others} {n}")) for n in range(3, 9)),
        work(9, [1], **about(f"9 {topic[2:]}")),
    ]
    sa.snowball(["W1", "W2"], snapshot=mirror(tmp_path / "root", records), output=tmp_path / "search")
    best, *rest = rank(tmp_path / "search").to_pylist()
    assert [number(row["id"]) for row in (best, *rest)] == [9, 3, 5, 7, 4, 6, 8]
    assert (best["title"], best["year"], best["doi"]) == (records[-1]["title"], 2020, "10.1000/w9")
    compared = "title (no abstract)" if field == "title" else "title and abstract"
    assert best["reason"] == f"Cites 1 keypaper; {compared} closer to the keypapers than 85% of candidates."


def test_retractions_and_duplicates_are_flagged_and_kept(searched):
    rows = {number(row["id"]): row for row in rank(searched).to_pylist()}
    assert [n for n, row in rows.items() if row["is_retracted"]] == [4]
    assert {
        n: number(row["likely_duplicate_of"]) for n, row in rows.items() if row["likely_duplicate_of"]
    } == {3: 8, 8: 3}


def test_the_api_gives_the_same_files(library, tmp_path, monkeypatch):
    monkeypatch.setattr(similarity, "MOST_SAMPLED", 3)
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
