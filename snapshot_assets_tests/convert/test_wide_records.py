"""Memory must not grow with the width of a record. Works in particle physics have thousands of authors."""

import json
import subprocess

import pyarrow.parquet as pq
import pytest

from snapshot_assets.synthetic.parquet_layout import add_parquet_layout
from snapshot_assets_tests.support import PROGRAM, part, work, write_dataset

pytestmark = pytest.mark.drill

WORKS, AUTHORS = 800, 3000


MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""


def peak_mb(*arguments):
    """Of the largest process of a command. A child's peak counts its parent's, so a small one starts it."""
    return int(subprocess.check_output([PROGRAM[0], "-c", MEASURE, *PROGRAM, *map(str, arguments)]))


def authorship(number):
    address = f"Department of Physics, University of Place {number % 200}, Some Street {number % 90}, A City"
    place = {
        "id": f"https://openalex.org/I{number % 200}",
        "display_name": f"University of Place {number % 200}",
    }
    return {
        "author_position": "middle",
        "author": {
            "id": f"https://openalex.org/A{5_000_000_000 + number}",
            "display_name": f"A. Name{number}",
        },
        "institutions": [place | {"ror": "https://ror.org/01ggx4157", "lineage": [place["id"]]}],
        "raw_author_name": f"A. Name{number}",
        "raw_affiliation_strings": [address],
        "affiliations": [{"raw_affiliation_string": address, "institution_ids": [place["id"]]}],
    }


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Every work cites the first. Another process writes them, so that this one stays small."""
    folder = tmp_path_factory.mktemp("wide")
    script = f"from {__name__} import write; import sys; write(sys.argv[1])"
    subprocess.run([PROGRAM[0], "-c", script, folder], check=True)
    assert peak_mb("all", "--root-dir", folder) < 1000
    return folder


def write(folder):
    authors = json.dumps([authorship(number) for number in range(AUTHORS)])
    lines = (f'{json.dumps(work(n, [1]))[:-1]},"authorships":{authors}}}' for n in range(1, WORKS + 1))
    write_dataset(folder, {part(): lines})
    add_parquet_layout(folder)


def test_verifying_every_record(root):
    assert peak_mb("verify_convert", "--root-dir", root, "--deep") < 1000


@pytest.mark.parametrize("name", ["works.parquet", "works.jsonl"])
def test_extracting(root, tmp_path, name):
    ids = [f"W{number}" for number in range(1, WORKS + 1)]
    assert peak_mb("extract", *ids, "--root-dir", root, "--output", tmp_path / name) < 1000


def test_a_snowball(root, tmp_path):
    assert peak_mb("snowball", "W1", "--root-dir", root, "--output", tmp_path / "search") < 1000
    assert sum(pq.read_metadata(path).num_rows for path in tmp_path.glob("search/nodes/*/*.parquet")) == WORKS


def test_converting_them_from_parquet(root, tmp_path):
    assert peak_mb("all", "--root-dir", tmp_path, "--source", root, "--source-format", "parquet") < 1000


def test_abstracts_that_repeat_one_long_word(tmp_path):
    index = {"x" * 60_000: list(range(1000))}
    write_dataset(tmp_path, {part(): [work(number, abstract_inverted_index=index) for number in range(20)]})
    assert peak_mb("all", "--root-dir", tmp_path, "--deep") < 500
