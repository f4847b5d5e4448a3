"""What tests in several folders need."""

import gzip
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

PROGRAM = [sys.executable, "-m", "snapshot_assets"]
CHECKOUT = Path(__file__).parent.parent


def missing(what):
    """Skip for want of a server, a browser or real records. Under `.ci/run`, fail instead."""
    if os.environ.get("SNAPSHOT_ASSETS_TEST_REQUIRE_ALL"):
        pytest.fail(f"missing {what}")
    pytest.skip(f"needs {what}")


def program(name, *folders):
    """The path of a program that a test needs."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], *map(str, folders)])
    return shutil.which(name, path=path) or missing(f"the program {name}")


def cli(*arguments, exit_code=0):
    """Run a command in this process. An exception other than a clean exit fails the test."""
    from snapshot_assets.cli.main import main

    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=60, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def copy_writable(source, target):
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    for folder, _, _ in os.walk(target):
        Path(folder).chmod(0o755)
    return target


def copy_root(source, target):
    """A private copy, in which a release still shares its files with the root."""
    copies = {}

    def copy(path, to):
        if first := copies.get(inode := Path(path).stat().st_ino):
            os.link(first, to)
        else:
            copies[inode] = shutil.copy2(path, to)

    return shutil.copytree(source, target, copy_function=copy)


def work(number, references=(), **fields):
    """A small works record."""
    return {
        "id": f"https://openalex.org/W{number}",
        "doi": f"https://doi.org/10.1000/w{number}",
        "title": f"Work {number}",
        "publication_year": 2020,
        "referenced_works": [f"https://openalex.org/W{reference}" for reference in references],
        "updated_date": "2026-01-01T00:00:00",
        **fields,
    }


def part(day=1, number=0):
    return f"updated_date=2026-01-{day:02}/part_{number:04}.gz"


def write_dataset(root, files, dataset="works", date="2026-02-01", manifest=True, deleted=()):
    """Write `{relative path: records}` in the 2026 layout. A record is a dict, or a line as text or bytes."""
    folder = Path(root) / "snapshot" / "data" / "jsonl" / dataset
    folder.mkdir(parents=True, exist_ok=True)
    entries = []
    for path, records in files.items():
        texts = [json.dumps(r, separators=(",", ":")) if isinstance(r, dict) else r for r in records]
        lines = [text.encode() if isinstance(text, str) else text for text in texts]
        content = gzip.compress(b"".join(line + b"\n" for line in lines), 1, mtime=0)
        (folder / path).parent.mkdir(exist_ok=True)
        if not (folder / path).exists() or (folder / path).read_bytes() != content:
            (folder / path).write_bytes(content)
        meta = {"content_length": len(content), "record_count": sum(bool(line.strip()) for line in lines)}
        entries.append({"url": f"s3://openalex/data/jsonl/{dataset}/{path}", "meta": meta})
    if deleted:
        rows = "".join(f"https://openalex.org/W{number},{date}\n" for number in deleted)
        (folder / "deleted_ids.csv").write_text("work_id,deleted_date\n" + rows)
    if manifest:
        (folder / "manifest.json").write_text(json.dumps({"date": date, "entity": dataset, "files": entries}))
    return folder


def add_files(root, files):
    """Write more works, and list them in the manifest beside those that it has."""
    path = Path(root) / "snapshot" / "data" / "jsonl" / "works" / "manifest.json"
    manifest = json.loads(path.read_text())
    write_dataset(root, files)
    manifest["files"] += json.loads(path.read_text())["files"]
    path.write_text(json.dumps(manifest))


@contextmanager
def small_disk(folder, megabytes):
    """A real file system of that size at `folder`. Yields `resize(megabytes)`."""

    def mount(*arguments):
        if subprocess.run([program("mount"), *arguments, folder], capture_output=True).returncode:
            missing("the right to mount a tmpfs")

    Path(folder).mkdir(parents=True, exist_ok=True)
    mount("-t", "tmpfs", "-o", f"size={int(megabytes * 1024)}k", "tmpfs")
    try:
        yield lambda megabytes: mount("-o", f"remount,size={int(megabytes * 1024)}k")
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def kill_after(command, seconds, sent=signal.SIGKILL):
    """Send a signal to a command and all its children. Returns its exit code and its error output."""
    words = [str(word) for word in command]
    with subprocess.Popen(
        words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            _, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, sent)
            _, errors = process.communicate(timeout=60)
        return process.returncode, errors


def verify_files(root, datasets=()):
    """Convert and verify in this process, which is quicker than workers. Any shrink is accepted."""
    from snapshot_assets.mirror.file import process_file
    from snapshot_assets.state.goal import Goal
    from snapshot_assets.state.manifests import accept_manifest
    from snapshot_assets.state.survey import survey

    goal = Goal.of(root, datasets)
    files = []
    for state in survey(goal.root, datasets):
        accept_manifest(goal.root, state.name, state.manifest)
        files += state.files
    return [process_file(goal, file.source, file.layout, 1000).problem for file in files]
