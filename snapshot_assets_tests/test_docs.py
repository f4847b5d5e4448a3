"""Every command and example of the docs runs: here, in `test_clone`, or in the test that `run by` names."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click
import pytest
import yaml

import snapshot_assets as sa
from snapshot_assets.cli.main import COMMANDS, main
from snapshot_assets.synthetic.release import write_release
from snapshot_assets_tests import test_clone
from snapshot_assets_tests.support import CHECKOUT, cli

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- run by: (\S+) -->\s*)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PROGRAMS = (
    "apt|apt-get|aws|bash|cd|celery|conda|curl|dagster|docker|git|make|pip|pipx|pre-commit|pytest|python3?|"
    "source|sudo|uvx?"
)
# `snapshot-assets index` only names a command, and so does one with a COMMAND to fill in.
COMMAND = re.compile(
    rf"(?:\$ )?(?:(?:{PROGRAMS}) .+|\.(?:ci/run|venv/bin/.+)|snapshot-assets (?!.*COMMAND)\S+ .+)"
)
RUN_OTHERWISE = {
    ".ci/run": "it runs these tests",
    "source .ci/setup": ".ci/run does",
    "apt install postgresql redis-server": ".ci/setup installs them",
    "dagster dev": "defs/test_drills.py starts it",
    "aws s3 sync": "another tool, named and not taught",
    "python -m oc_meta.run.meta.preprocess_input": "another tool, named and not taught",
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """What `demo` leaves, made without the wait for Dagster."""
    root = tmp_path_factory.mktemp("docs") / "demo"
    write_release(root, 1000, files=4).write_ris(root / "included.ris")
    assert sa.run_all(root).ok
    return root


@each_page
def test_examples_run(page, demo, tmp_path):
    shutil.copytree(demo, tmp_path / "demo")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    earlier_python = ""
    for runner, language, code in BLOCK.findall(page.read_text("utf-8")):
        assert language in ("sh", "python", "r", "text", "yaml", "json", "mermaid", "ini")
        if runner:
            file, _, test = runner.partition("::")
            assert f"def {test}(" in (CHECKOUT / file).read_text()
        elif language in ("sh", "python"):
            command = (
                ["bash", "-euc", code] if language == "sh" else [sys.executable, "-c", earlier_python + code]
            )
            done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
            earlier_python += "".join(re.findall(r"^(?:import|from) .*\n", code, re.MULTILINE))


def unrun_commands(text):
    """Commands in running text and in `text` blocks, which no test of this page would reach."""
    blocks = BLOCK.findall(text)
    assert text.count("```") == 2 * len(blocks), "a block is indented, or names no language"
    lines = [
        line for runner, kind, code in blocks if kind == "text" and not runner for line in code.splitlines()
    ]
    spans = re.findall(r"`([^`]+)`", BLOCK.sub("", text))
    found = {" ".join(words.partition(" #")[0].split()) for words in (*lines, *spans)}
    commands = {words for words in found if COMMAND.fullmatch(words)}
    commands |= {line for line in lines if line.startswith("snapshot-assets ")}
    return commands - test_clone.COMMANDS.keys() - RUN_OTHERWISE.keys()


@each_page
def test_no_command_goes_unrun(page):
    assert unrun_commands(page.read_text("utf-8")) == set(), (
        "put it in an sh block, or in test_clone.COMMANDS"
    )


def test_an_unrun_command_is_noticed():
    text = "Run `make lint`, `make\nhay` or `snapshot-assets index`.\n"
    text += "```text\npip install x  # y\nsnapshot-assets ui\n```"
    assert unrun_commands(text) == {"make hay", "pip install x", "snapshot-assets ui"}


def accepted_by_a_job(run_config):
    import dagster as dg

    from snapshot_assets.defs.graph import build_definitions

    for job in build_definitions().resolve_all_job_defs():
        with suppress(dg.DagsterInvalidConfigError):
            return dg.validate_run_config(job, run_config)
    return False


@each_page
def test_yaml_examples_are_accepted(page, tmp_path):
    for code in (code for _, language, code in BLOCK.findall(page.read_text("utf-8")) if language == "yaml"):
        (file := tmp_path / "example.yaml").write_text(code)
        example = yaml.safe_load(code)
        if "ops" in example:
            assert accepted_by_a_job(example), code
        elif "profiles" in example:
            cli("--performance-config", file, "config")
        elif page.name != "cluster.md":  # test_cluster starts Dagster with that page's settings
            assert cli("--config", file, "config").stderr == ""


@pytest.mark.parametrize("page", [*PAGES, CHECKOUT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], target


def test_the_readme_lists_every_page():
    contents = PAGES[0].read_text("utf-8").partition("\n## Docs")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in contents] == []


def test_the_sample_reference_files_are_read_as_described(tmp_path):
    page = (CHECKOUT / "docs" / "reference-files.md").read_text("utf-8")
    table, pasted, refusal = (code for _, language, code in BLOCK.findall(page) if language == "text")
    file = tmp_path / "screened.csv"
    for text, identified in ((table, [True, False]), (pasted, 4 * [True])):
        file.write_text(text)
        assert [entry.has_identifier for entry in sa.read_references(file)] == identified
    file.write_text("id,decision\nW1,include\nW2,\nW3,maybe\nW4,inlcude\n")
    with pytest.raises(sa.SnapshotError, match=re.escape(refusal.strip())):
        sa.read_references(file)


def test_the_reference_lists_every_command_flag_and_function():
    text = (CHECKOUT / "docs" / "reference.md").read_text()
    context = click.Context(main)
    shared = text.partition("## Flags that commands share")[2].partition("\n## ")[0]
    for name in COMMANDS:
        (row,) = re.findall(rf"^\| `{name}[ `].*", text, re.MULTILINE)
        for option in main.get_command(context, name).params:
            if isinstance(option, click.Option):
                spellings = [*option.opts, *option.secondary_opts]
                assert any(f"`{flag}`" in row + shared for flag in spellings), f"{name} {spellings}"
    for name in sa.__all__:
        assert f"`sa.{name}" in text and getattr(sa, name)
