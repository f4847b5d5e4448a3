"""Indexes and views against plain Python, built afresh and then updated."""

import shutil
from datetime import datetime

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from snapshot_assets.core.identifiers import PLACEHOLDER
from snapshot_assets.core.paths import Root
from snapshot_assets.index.verify import verify_index
from snapshot_assets.query.corpus import Corpus
from snapshot_assets_tests.index.mirrors import pairs, publish, tiny_pieces, url, viewing, write_merges
from snapshot_assets_tests.support import part, work

IDS = [0, 1, 2, 3, 4, 2**32 + 1, PLACEHOLDER, 2**53 + 1, 10**18 - 1]
DOIS = ["10.1/a", "10.1/b.", "10.1/é<1>"]
ids = st.sampled_from(IDS)
dois = st.sampled_from([None, *(f"https://doi.org/{doi.upper()}" for doi in DOIS)])
pmids = st.sampled_from([None, "https://pubmed.ncbi.nlm.nih.gov/1", "2"])
records = st.builds(
    work,
    ids,
    st.lists(ids, max_size=5),
    doi=dois,
    ids=st.none() | st.fixed_dictionaries({"doi": dois, "pmid": pmids}),
    updated_date=st.sampled_from([None, "1960-01-01", "2026-01-01", "2026-01-01T00:00:00.000001"]),
    publication_year=st.sampled_from([None, -5, 2020]),
    type=st.sampled_from([None, "article", "book"]),
    is_pulled=st.sampled_from([None, True, False]),
    is_xpac=st.sampled_from([None, True, False]),
)
files = st.dictionaries(
    st.builds(part, st.integers(1, 2), st.integers(0, 1)),
    st.lists(records, min_size=1, max_size=9),
    min_size=1,
)
merges = st.dictionaries(ids, ids, max_size=3).map(lambda pairs: {a: b for a, b in pairs.items() if a < b})


def survivor(number, merged):
    return survivor(merged[number], merged) if number in merged else number


def current_records(release, deleted, merged):
    rows = [record for path in sorted(release) for record in release[path]]
    rows.sort(key=lambda record: datetime.fromisoformat(record["updated_date"] or "0001-01-01"))
    newest = {int(record["id"][22:]): record for record in rows}
    return {number: newest[number] for number in sorted(newest.keys() - deleted - merged.keys())}


def check(root, release, deleted, merged):
    live, corpus = current_records(release, deleted, merged), Corpus(root)
    nodes = [number for number in live if number != PLACEHOLDER]
    edges = sorted({(n, survivor(int(r[22:]), merged)) for n in nodes for r in live[n]["referenced_works"]})
    everything = [url(number) for number in reversed(IDS)]

    asked = dict.fromkeys(survivor(number, merged) for number in reversed(IDS))
    titles = [live[number]["title"] for number in asked if number in live]
    assert corpus.lookup(everything, ["title"])["title"].to_pylist() == titles
    assert pairs(corpus.cited(everything)) == pairs(corpus.citing(everything)) == edges
    for number in IDS[:3]:
        assert pairs(corpus.citing(f"W{number}")) == [e for e in edges if e[1] == survivor(number, merged)]
        assert pairs(corpus.cited(f"W{number}")) == [e for e in edges if e[0] == survivor(number, merged)]

    graph = corpus.graph()
    assert graph.has(IDS).tolist() == [number in nodes for number in IDS]
    assert graph.citer_counts(IDS).tolist() == [sum(target == n for _, target in edges) for n in IDS]
    traits = ["publication_year", "type", "language", "is_retracted", "is_pulled", "is_xpac"]
    assert graph.entries(IDS).to_pylist() == [{"id": n} | {t: live[n].get(t) for t in traits} for n in nodes]
    others = {number: live[number]["ids"] or {} for number in nodes}
    assert graph.by_doi(DOIS) == [
        [n for n in nodes if f"https://doi.org/{doi.upper()}" in (live[n]["doi"], others[n].get("doi"))]
        for doi in DOIS
    ]
    assert graph.by_pmid([1, 2]) == [
        [n for n in nodes if (others[n].get("pmid") or "").endswith(p)] for p in "12"
    ]

    with viewing(root) as (connection, _):
        shown = connection.sql("SELECT id, title FROM works").fetchall()
        assert sorted(shown) == sorted((record["id"], record["title"]) for record in live.values())
        assert connection.sql("SELECT count(*) FROM works_raw").fetchall()[0][0] == sum(
            map(len, release.values())
        )
    assert verify_index(root).problems == ()


@settings(max_examples=20, phases=[Phase.generate])  # shrinking would convert for minutes
@given(st.lists(st.tuples(files, st.sets(ids, max_size=1), merges, st.booleans()), min_size=2, max_size=2))
def test_every_reader_agrees_with_the_oracle(tmp_path_factory, releases):
    root, release, deleted = tmp_path_factory.mktemp("oracle"), {}, set()
    with tiny_pieces():
        for number, (changed, newly_deleted, merged, drop_first) in enumerate(releases):
            changed = {
                path: [record | {"title": f"{number} {path} {row}"} for row, record in enumerate(rows)]
                for path, rows in changed.items()
            }
            release = dict(list(release.items())[drop_first:]) | changed
            deleted |= newly_deleted
            shutil.rmtree(Root.at(root).metadata / "logs", ignore_errors=True)  # so the log may shrink
            write_merges(root, merged.items())
            assert publish(root, release, deleted=deleted).datasets[0].files_read == len(changed)
            check(root, release, deleted, merged)
