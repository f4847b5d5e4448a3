"""What is asked of a stored root and snowball: once by the version that wrote them, and then by each test."""

import csv
import hashlib
import json
import tempfile
from pathlib import Path

import snapshot_assets as sa
from snapshot_assets.core.identifiers import work_number

ANSWERS = "answers.json"
OF_THE_RANKING = ("rank", "score")
KEYPAPERS = ["W2", "W4", "W1000002", "10.5555/demo.1", "W3", "nonsense"]


def digests(rows):
    """The rows' count and a hash for each column, so that a difference names its column."""
    texts = {name: json.dumps([row[name] for row in rows], default=str, sort_keys=True) for name in rows[0]}
    return {"rows": len(rows)} | {
        name: hashlib.md5(text.encode()).hexdigest() for name, text in texts.items()
    }


def pairs(edges):
    return sorted(f"{edge['from']} {edge['to']}" for edge in edges.to_pylist())


def ask_root(root):
    def rows(view):
        return sa.sql(root, f"FROM {view} ORDER BY id, updated_date", limit=10_000).records

    corpus, ids = sa.Corpus(root), ["W2", "W3", "W4", "W5", "W1000001"]
    narrow = corpus.lookup([*ids, "10.1000/w1199"], ["id", "referenced_works", "_extra"]).to_pylist()
    views = {view: rows(view) for view in ("works", "works_raw", "countries")}
    return {
        "lookup": narrow,
        "citing": pairs(corpus.citing(ids)),
        "cited": pairs(corpus.cited(ids)),
        **{f"sql {view}": digests(records) for view, records in views.items()},
        **{
            f"lookup {view}": digests(corpus.lookup([record["id"] for record in views[view]]).to_pylist())
            for view in ("works", "countries")
        },
    }


def by_links(row):
    """An order of exported rows that stays as it is when the ranking improves."""
    direct, *indirect = (
        int(row[name] or 0) for name in ("direct_links", "co_citations", "shared_references")
    )
    return row["relation"] != "keypaper", -direct, -sum(indirect), int(row["round"]), work_number(row["id"])


def ask_snowball(folder):
    found = sa.read_snowball(folder, meta=True)
    answers = {"nodes": digests(found.nodes.to_pylist()), "edges": digests(found.edges.to_pylist())}
    with tempfile.TemporaryDirectory() as exports:
        rows = {}
        for kind in ("csv", "meta"):
            output = Path(exports, f"{kind}.csv")
            assert sa.export(folder, output, kind).ok
            with output.open(encoding="utf-8-sig", newline="") as file:
                rows[kind] = list(csv.DictReader(file))
        order = sorted(range(len(rows["csv"])), key=lambda place: by_links(rows["csv"][place]))
        for kind, exported in rows.items():
            answer = digests([exported[place] for place in order])
            answers[f"export {kind}"] = {name: answer[name] for name in answer if name not in OF_THE_RANKING}
        output = Path(exports, "works.ris")
        assert sa.export(folder, output).ok
        entries = sa.read_references(output)
        answers["export ris"] = [[entries[place].title, entries[place].openalex_id] for place in order]
    return answers | {"meta": json.loads(json.dumps(found.meta, default=str))}


def ask(folder):
    return ask_root(folder / "root") | ask_snowball(folder / "snowball")
