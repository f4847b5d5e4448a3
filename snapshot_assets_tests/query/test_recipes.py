"""The recipes give the right answers, and those for other tools run in them."""

import os
import re
import subprocess
import sys
from collections import Counter

import pytest

import snapshot_assets as sa
from snapshot_assets.synthetic.release import write_release
from snapshot_assets_tests.support import CHECKOUT, missing, program
from snapshot_assets_tests.test_docs import BLOCK

PAGE = (CHECKOUT / "docs/recipes.md").read_text("utf-8")


def recipe(heading):
    return BLOCK.search(PAGE, PAGE.index(f"# {heading}\n"))[3]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    write_release(folder / "demo", 1000, files=4, datasets=["works"])
    assert sa.run_all(folder / "demo").ok
    return folder


def test_the_queries_agree_with_the_records(folder, monkeypatch):
    monkeypatch.chdir(folder)
    works = sa.sql("demo", "SELECT publication_year, cited_by_count, authorships FROM works").records
    output, partners, counts, found = Counter(), Counter(), [], {}
    query = "SELECT mode(author_id) AS id FROM authorships"
    author = sa.sql("demo", query).records[0]["id"]
    for work in works:
        authorships = work["authorships"] or ()
        output.update({(i["id"], work["publication_year"]) for a in authorships for i in a["institutions"]})
        if author in (authors := {authorship["author"]["id"] for authorship in authorships}):
            partners.update(authors - {author, None})
            counts.append(work["cited_by_count"])
    for heading in ("Output by institution and year", "Co-authorship", "An author's most cited works"):
        exec(re.sub(r"A\d{10}", author, recipe(heading)), found)
    for rows, expected in [
        (found["output"].fetchall(), output.values()),
        (found["partners"], partners.values()),
        (found["most_cited"].fetchall(), counts),
    ]:
        assert rows and [row[-1] for row in rows] == sorted(expected, reverse=True)[:10]


@pytest.mark.parametrize(
    "tool", ["pandas", "Polars", *(pytest.param(name, marks=pytest.mark.drill) for name in ("Spark", "R"))]
)
def test_another_tool(folder, tool):
    """The libraries are kept off the usual path, since Arrow and DuckDB load pandas wherever they find it."""
    path = [os.environ.get("PYTHONPATH"), os.environ.get("SNAPSHOT_ASSETS_TEST_DATAFRAMES")]
    env, code = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, path))}, recipe(tool)
    run = [program("Rscript"), "-e"] if tool == "R" else [sys.executable, "-c"]
    probe = "library(duckdb)" if tool == "R" else code.splitlines()[0]
    if subprocess.run([*run, probe], env=env, capture_output=True).returncode:
        missing(f"{tool}: `{probe}` fails")
    done = subprocess.run([*run, code], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    query = "SELECT (SELECT count(*) FROM works), count(*) FROM works_raw"
    assert done.stdout.split()[-2:] == [str(n) for n in sa.sql(folder / "demo", query).records[0].values()]
