"""Reference files in; ranked exports and the report out."""

import json
import shutil
import time
from pathlib import Path

from isal import igzip

import snapshot_assets as sa
from benchmarks.harness import Row, call, command

REFERENCES = 5_000
NODES = 100_000
REPORT_NODES = 20_000
# Three rounds from that many references reach about 95% of a synthetic release.
WORKS = 108_000
CROWDED_WORKS, CROWD = 800, 3_000
RECORD_FILLER = "".join(
    [
        *(f"AU  - Family{n}, Given\n" for n in range(6)),
        *(f"KW  - keyword {n}\n" for n in range(10)),
        f"AB  - {'A sentence of an abstract. ' * 55}\n",
    ]
)


def run(bench):
    from snapshot_assets.snowball.provenance import Provenance

    inputs = bench.cached("review", lambda folder: make_inputs(bench, folder))
    search, out = inputs / "search", bench.scratch("exports")
    nodes = f"{Provenance.read(search).nodes:,} nodes"

    ours = call(read_and_resolve, inputs / "root", inputs / "references.ris")
    references = f"{bench.scaled(REFERENCES):,} RIS records"
    yield Row("read and resolve references", "Python", references, ours, goal="under 2 s")
    yield Row("rank", "Python", nodes, call(rank, search), goal="under 10 s and 1 GB")
    for extension in ("ris", "bib", "csv", "xlsx", "graphml", "json", "html"):
        ours = command("export", search, "--output", out / f"works.{extension}")
        baseline = call(rispy_export, search, out / "baseline.ris") if extension == "ris" else None
        yield Row(f"export {extension}", "CLI", nodes, ours, baseline, "under 15 s and 1 GB")
    yield Row(
        "export ris", "Python", nodes, call(export, search, out / "python.ris"), goal="under 15 s and 1 GB"
    )
    crowded = bench.cached("crowded", lambda folder: make_crowded(bench, folder))
    size = f"{bench.scaled(CROWDED_WORKS):,} works of {CROWD:,} authors"
    ours = command("snowball", "W1", "--root-dir", crowded, "--output", out / "crowded")
    yield Row("snowball with its review files", "CLI", size, ours, goal="under 1 GB")
    ours = command("export", out / "crowded", "--format", "meta", "--output", out / "meta")
    yield Row("export meta", "CLI", size, ours, goal="under 1 GB")
    if shutil.which("chromium"):
        size = f"{Provenance.read(inputs / 'shown').nodes:,} nodes"
        yield Row(
            "open the report", "Chromium", size, call(open_report, inputs / "shown").inner(), goal="under 3 s"
        )


def make_inputs(bench, folder):
    from snapshot_assets.synthetic.release import write_release

    root, ris = folder / "root", folder / "references.ris"
    release = write_release(root, bench.scaled(WORKS), seed=bench.seed, datasets=["works"])
    for step in (sa.convert, sa.verify_convert, sa.build_indexes):
        assert step(root).ok
    release.write_ris(ris, bench.scaled(REFERENCES))
    ris.write_text(ris.read_text("utf-8").replace("ER  - ", f"{RECORD_FILLER}ER  - "), "utf-8")
    sa.snowball(ris, snapshot=root, output=folder / "search", rounds=3, review=False)
    keypapers = keypapers_reaching(release, root, bench.scaled(REPORT_NODES))
    sa.snowball(keypapers, snapshot=root, output=folder / "shown")


def make_crowded(bench, root):
    """As in particle physics: each work has thousands of authors, and all cite the first."""
    raw = root / "snapshot/data/jsonl/works/updated_date=2026-01-01/part_0000.gz"
    raw.parent.mkdir(parents=True)
    institution = {"id": "https://openalex.org/I1", "display_name": "Institute of High Energy Physics"}
    authorships = json.dumps(
        [
            {
                "author": {
                    "id": f"https://openalex.org/A{n}",
                    "display_name": f"A. Family{n}",
                    "orcid": f"https://orcid.org/0000-0002-0000-{n:04}",
                },
                "raw_author_name": f"Family{n}, A.",
                "institutions": [institution],
                "raw_affiliation_strings": [institution["display_name"]],
            }
            for n in range(CROWD)
        ]
    )
    with igzip.open(raw, "wt", compresslevel=1) as file:
        for n in range(1, bench.scaled(CROWDED_WORKS) + 1):
            file.write(
                f'{{"id":"https://openalex.org/W{n}","title":"Search {n}","authorships":{authorships},'
                '"referenced_works":["https://openalex.org/W1"]}\n'
            )
    assert sa.run_all(root).ok


def keypapers_reaching(release, root, nodes):
    """Well-cited works, none of which dwarfs the others, until their one round gives that many nodes."""
    graph, keypapers, reached = sa.Corpus(root).graph(), [], set()
    citers = graph.citer_counts(release.work_ids)
    by_citers = (-citers).argsort()
    for number in release.work_ids[by_citers[citers[by_citers] < nodes / 10]].tolist():
        cited = graph.cited([number]).target
        keypapers.append(f"W{number}")
        reached.update([number], graph.citing([number]).source.tolist(), cited[graph.has(cited)].tolist())
        if len(reached) >= nodes:
            break
    return keypapers


def read_and_resolve(root, path):
    from snapshot_assets.snowball.keypapers import resolve
    from snapshot_assets.snowball.options import Options
    from snapshot_assets.snowball.snapshot import SnapshotSource

    source = SnapshotSource(root, Options.of(output="unused", snapshot=root))
    assert all(match.works for match in resolve(sa.read_references(path), source))


def rank(search):
    sa.rank(search)


def export(search, path):
    sa.export(search, path)


def rispy_export(search, path):
    """The usual way: the needed columns as Python rows, through rispy. It neither ranks nor splits."""
    import pyarrow.parquet as pq
    import rispy

    columns = [
        "id",
        "doi",
        "title",
        "publication_year",
        "abstract",
        "authorships",
        "primary_location",
        "biblio",
        "keywords",
    ]

    def entry(work):
        source, biblio = (work["primary_location"] or {}).get("source") or {}, work["biblio"] or {}
        fields = {
            "type_of_reference": "JOUR",
            "title": work["title"],
            "authors": [authorship["author"]["display_name"] for authorship in work["authorships"] or ()],
            "year": work["publication_year"],
            "secondary_title": source.get("display_name"),
            "volume": biblio.get("volume"),
            "number": biblio.get("issue"),
            "start_page": biblio.get("first_page"),
            "end_page": biblio.get("last_page"),
            "abstract": work["abstract"],
            "doi": work["doi"],
            "urls": [work["id"]],
            "keywords": [keyword["display_name"] for keyword in work["keywords"] or ()],
        }
        return {name: value for name, value in fields.items() if value}

    with Path(path).open("w", encoding="utf-8") as file:
        for nodes in sorted(Path(search).glob("nodes/*/*.parquet")):
            for batch in pq.ParquetFile(nodes).iter_batches(4096, columns=columns):
                rispy.dump(list(map(entry, batch.to_pylist())), file)


def open_report(search):
    """From navigation until the table is filled and the graph is drawn, in a browser that is running."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto("data:text/html,started")
        page.wait_for_timeout(2000)  # its own start-up goes on in the background
        started = time.perf_counter()
        page.goto((Path(search).absolute() / "report.html").as_uri())
        page.wait_for_selector("#graph[data-ready]")
        page.wait_for_selector("#works tbody tr")
        print(time.perf_counter() - started)
