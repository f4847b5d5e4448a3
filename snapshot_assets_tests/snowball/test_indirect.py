"""Co-cited works and works that share references, from both sources, against plain Python."""

import random

import pytest

import snapshot_assets as sa
from snapshot_assets.snowball import indirect
from snapshot_assets.snowball.folder import SnowballFolder
from snapshot_assets_tests.snowball.server import Api
from snapshot_assets_tests.snowball.worlds import (
    PLACEHOLDER,
    World,
    indirect_strengths,
    mirror,
    number,
    outcome,
    table,
)
from snapshot_assets_tests.support import cli, part, work

LIMITS = {"most_sharers": 12, "much_cited": 15}


def literature(seed, size=150):
    """Low numbers are much cited. Some references name no work, and the records' counts are wrong."""
    draw = random.Random(seed)
    return [
        work(
            n,
            [int(1 + (size + 9) * draw.random() ** 2.5) for _ in range(draw.randrange(9))]
            + [PLACEHOLDER] * (n % 2),
            publication_year=draw.choice([2000, 2020, 2020]),
            is_xpac=n % 11 == 0,
            cited_by_count=draw.choice([0, 0, 500]),
        )
        for n in range(1, size)
    ]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    world = World({part(): literature(1)})
    with Api(world.live.values()) as api:
        yield world, {"snapshot": world.write(tmp_path_factory.mktemp("root"))}, {"endpoint": api.url}


@pytest.mark.parametrize(
    "options",
    [
        {"indirect": 1000},
        {"indirect": 7, "from_year": 2010, "corpus": "core"},
        {"indirect": 10, "direction": "cited", "max_results": 8},
        {"indirect": 10, "direction": "citing", "rounds": 2},
    ],
    ids=str,
)
def test_both_sources_choose_what_the_oracle_does(sources, tmp_path, monkeypatch, options):
    for name, limit in LIMITS.items():
        monkeypatch.setattr(indirect, name.upper(), limit)
    world, *both = sources
    keys, screened, settings = {7, 20, 45, 90, 120}, set(range(2, 150, 3)), dict(options)
    most = settings.pop("indirect")
    direct, _, _ = world.search(keys, screened=screened, **settings)
    stopped = world.search(
        keys, corpus=settings.get("corpus", "all"), max_results=settings.get("max_results")
    )[2]
    works = {n: r for n, r in world.live.items() if not (r["is_xpac"] and "corpus" in settings)}
    strengths = indirect_strengths(works, keys, stopped, **LIMITS)
    wanted = [
        n
        for n in strengths.keys() - direct.keys() - screened
        if works[n]["publication_year"] >= settings.get("from_year", 0)
    ]
    best = sorted(wanted, key=lambda n: (-sum(strengths[n]), n))[:most]
    assert len(best) >= 7

    for count, source in enumerate(both):
        exclude = [f"W{n}" for n in screened]
        report = sa.snowball(
            [f"W{n}" for n in keys], output=tmp_path / str(count), exclude=exclude, **source, **options
        )
        nodes, _ = outcome(report)
        added = {n: nodes.pop(n) for n in set(nodes) - set(direct)}
        assert nodes == direct
        assert {n: node["relation"] for n, node in added.items()} == {
            n: "co_cited" if strengths[n][0] >= strengths[n][1] else "co_citing" for n in best
        }
        links = SnowballFolder.open(report).indirect_links().group_by("id").aggregate([("strength", "sum")])
        assert {number(row["id"]): row["strength_sum"] for row in links.to_pylist()} == pytest.approx(
            {n: sum(strengths[n]) / 2**20 for n in best}, rel=1e-4
        )
        assert len(table(report.output / "candidates.csv")) == report.provenance.flow.candidates


@pytest.mark.parametrize("room", [0, 1000, 3000])
def test_paths_that_are_too_many_to_keep_give_the_same_evidence(sources, tmp_path, monkeypatch, room):
    def evidence(name):
        report = sa.snowball(["W20", "W45", "W90"], output=tmp_path / name, indirect=50, **sources[1])
        return SnowballFolder.open(report).indirect_links()

    kept = evidence("kept")
    monkeypatch.setattr(indirect, "KEPT_BYTES", room)
    assert len(kept) >= 50 and evidence("walked again") == kept


def test_a_reference_that_everyone_cites_is_not_followed_and_only_what_is_kept_is_fetched(api, tmp_path):
    crowd = [work(n, [2]) for n in range(1000, 4000)]
    api.serve([work(1, [2, 3]), work(2), work(3), *(work(n, [3]) for n in range(10, 30)), *crowd])
    whole = set()
    api.fault = lambda request, answer: (
        request.filter
        and "select" not in request.query
        and whole.update(number(record["id"]) for record in answer.body["results"])
    )
    cli("snowball", "W1", "--indirect", 5, "--endpoint", api.url, "--output", tmp_path / "out")

    assert whole == {1, 2, 3, 10, 11, 12, 13, 14} == set(outcome(tmp_path / "out")[0])
    assert len(api.requests) < 15
    assert SnowballFolder.open(tmp_path / "out").provenance.indirect_found.common_references == 1


def test_the_links_to_a_merged_work_count_for_its_survivor(api, search):
    citers = [work(10, [1, 5, 9]), work(11, [1, 9])]
    api.serve([work(1), work(5), work(6), *citers], merged={"W9": "W6"})

    assert [n for n, node in outcome(search(indirect=1))[0].items() if node["relation"] == "co_cited"] == [6]


def test_a_keypaper_with_no_links_adds_nothing(tmp_path):
    report = sa.snowball(
        "W1", snapshot=mirror(tmp_path / "root", [work(1)]), indirect=5, output=tmp_path / "out"
    )
    assert report.provenance.nodes == 1
