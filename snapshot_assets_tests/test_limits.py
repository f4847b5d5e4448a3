"""Input far past a limit is refused with that limit, by a command that could not hold it in memory."""

import subprocess

import pytest

from snapshot_assets_tests.support import PROGRAM, part, work, write_dataset

pytestmark = pytest.mark.drill

CAP_KB = 1_500_000
HUGE_BYTES = 4 << 30
SETTINGS, PROFILES = "openalex-snapshot.yaml", "openalex-snapshot.performance.yaml"
MANIFEST = "snapshot/data/jsonl/works/manifest.json"
DOWNLOAD = ["download", "--source", ".", "--root-dir", "copy"]
PREPROCESS = ["preprocess", "in.csv", "out", "--no-lookup"]


def repeating(first, each):
    """YAML in which each of 40 lines holds the one before it twice."""
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {each.replace('@', f'*a{n}')}\n" for n in range(40)
    )


CASES = {
    "large settings": (SETTINGS, "", HUGE_BYTES, ["status"], "1 MB"),
    "nested settings": (SETTINGS, "all: " + "[" * 500_000, 0, ["status"], "nested too deeply"),
    "aliases in a value": (SETTINGS, repeating("[1]", "[@, @]"), 0, ["status"], "not a section"),
    "aliases in a key": (SETTINGS, repeating("[1]", "[@, @]") + "*a40 : 1", 0, ["status"], "not valid YAML"),
    "merged aliases": (PROFILES, repeating("{k: 1}", "{<<: [@, @]}"), 0, ["config"], "unknown key"),
    "large manifest": (MANIFEST, "", HUGE_BYTES, ["status"], "64.0 MB"),
    "large manifest at the source": (MANIFEST, "", HUGE_BYTES, DOWNLOAD, "64.0 MB"),
    "nested manifest": (MANIFEST, '{"x": ' + "[" * 5_000_000, 0, DOWNLOAD, "is not a manifest"),
    "nested query": ("unused", "", 0, ["sql", "SELECT " + "-(" * 20_000 + "1" + ")" * 20_000], "depth"),
    "endless row": ("in.csv", "id,title\npmid:1,", HUGE_BYTES, PREPROCESS, "16 MB"),
    "unclosed quote": ("in.csv", 'id,title\npmid:1,"', HUGE_BYTES, PREPROCESS, "16 MB"),
    "endless header": ("in.csv", "x" * 2_000_000, HUGE_BYTES, PREPROCESS, "first 20 lines"),
    "wide header": ("in.csv", "id" + ",x" * 1_000_000, 0, PREPROCESS, "limit is 200"),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_refused_under_a_cap_on_memory(tmp_path, case):
    name, text, size, arguments, message = CASES[case]
    write_dataset(tmp_path, {part(): [work(1)]})
    with (tmp_path / name).open("wb") as file:
        file.write(text.encode())
        file.truncate(size or None)  # a sparse file, which takes no disk
    capped = ["bash", "-c", f'ulimit -d {CAP_KB} -t 30; exec "$@"', "-", *PROGRAM, *arguments]
    done = subprocess.run(capped, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert message in done.stderr
