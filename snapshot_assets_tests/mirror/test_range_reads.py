"""Fewer columns, read straight from the source's Parquet."""

import random
import shlex
import shutil
import signal

import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError
from snapshot_assets.synthetic.parquet_layout import add_parquet_layout
from snapshot_assets.synthetic.release import write_release
from snapshot_assets_tests.convert.helpers import stamps, table
from snapshot_assets_tests.mirror.releases import refusal
from snapshot_assets_tests.mirror.test_download import drop_after
from snapshot_assets_tests.support import PROGRAM, cli, copy_writable, kill_after, part, work, write_dataset


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    release = write_release(folder, sizes=[2000, 100], datasets=["works", "sources"], mean_references=7.4)
    return folder, release, sum(file.size for file in add_parquet_layout(folder))


@pytest.fixture(scope="module")
def graph(source, tmp_path_factory):
    """The same works in `graph`, from their JSON Lines."""
    root = copy_writable(source[0], tmp_path_factory.mktemp("graph") / "root")
    assert sa.convert(root, ["works"], columns="graph").ok
    return table(root)


def small_release(folder, title):
    write_dataset(folder, {part(1): [work(1)], part(2): [work(2, [1], title=title)]})
    add_parquet_layout(folder)
    return folder


def part_requests(bucket):
    return [request for request in bucket.requests if "/works/updated_date=" in request.path]


def test_graph_fetches_its_leaves_alone_and_keeps_no_raw_file(root, bucket, source, graph):
    bucket.publish(source[0])
    plan = sa.run_all(root, ["works"], source=bucket.url, columns="graph", dry_run=True)
    assert not root.exists()
    bucket.requests.clear()
    report = sa.run_all(root, ["works"], source=bucket.url, columns="graph")
    assert (report.problems, report.downloaded, table(root)) == ((), 2, graph)

    asked = [request.headers["range"].removeprefix("bytes=").split("-") for request in part_requests(bucket)]
    assert (
        report.bytes_downloaded <= sum(int(end) + 1 - int(start) for start, end in asked) < 0.25 * source[2]
    )
    assert plan.bytes_to_download == pytest.approx(report.bytes_downloaded, rel=0.1)
    stored = {path.stat().st_ino: path.stat().st_size for path in root.rglob("*") if path.is_file()}
    assert plan.bytes_to_store == pytest.approx(sum(stored.values()), rel=0.3)
    assert len(asked) < 30 and all("if_match" in request.headers for request in part_requests(bucket))
    assert not list((root / "snapshot").rglob("part_*"))
    assert sa.verify_convert(root).ok and sa.verify_download(root, source=bucket.url).ok

    bucket.requests.clear()
    assert sa.run_all(root, ["works", "sources"], source=bucket.url).indexed == ("sources",)
    assert (part_requests(bucket), sa.status(root).next_command) == ([], None)


def test_every_set_gives_the_same_search_and_screening_the_same_exports(root, source, tmp_path):
    folder, release, _ = source
    searches = {}
    for columns in ("title", "graph", "screening", "all"):  # each widens the root
        assert sa.run_all(root, ["works"], source=folder, columns=columns).converted == 2
        sa.snowball(release.keypapers(20), output=tmp_path / columns, snapshot=root)
        found = sa.read_snowball(tmp_path / columns)
        searches[columns] = sorted(found.nodes["id"].to_pylist()), found.edges.to_pylist()
    assert all(search == searches["all"] for search in searches.values())
    for columns in ("screening", "all"):
        for name, kind in (("a.ris", None), ("a.csv", None), ("a.bib", None), ("meta.csv", "meta")):
            assert sa.export(tmp_path / columns, tmp_path / f"{columns}-{name}", kind).ok
            assert (tmp_path / f"{columns}-{name}").read_bytes() == (
                tmp_path / f"screening-{name}"
            ).read_bytes()


def test_widening_needs_the_source_and_the_old_release_answers_meanwhile(root, bucket, tmp_path):
    bucket.publish(small_release(tmp_path / "one", "Bees"))
    assert sa.download(root, source=bucket.url, columns="graph").converted == 2
    assert sa.run_all(root).ok
    with pytest.raises(InputError, match="must come from the source"):
        sa.run_all(root, columns="screening")
    bucket.fault = lambda request: drop_after(1) if "2026-01-01/part" in request.path else None
    assert sa.run_all(root, source=bucket.url, columns="screening", retry=0).failed == 1
    assert sa.sql(root, "SELECT count(*) AS n FROM works").records == ({"n": 2},)
    bucket.fault = None
    assert sa.run_all(root, source=bucket.url).converted == 1
    assert "abstract" in table(root).schema.names


@pytest.mark.parametrize("kind", ["bucket", "folder"])
def test_a_file_that_changes_at_the_same_size_is_read_again(root, bucket, tmp_path, kind):
    for title in ("Bees", "Beds"):
        small_release(tmp_path / "new", title)
        bucket.publish(tmp_path / "new")
        assert sa.run_all(
            root, source=bucket.url if kind == "bucket" else tmp_path / "new", columns="graph"
        ).ok
        assert table(root)["title"].to_pylist() == ["Work 1", title]


def test_dropped_ranges_are_resumed(root, bucket, source, graph):
    bucket.publish(source[0])
    ends = set()

    def drop_each_once(request):
        if "/part_" in request.path and (end := request.headers["range"].split("-")[1]) not in ends:
            ends.add(end)
            return drop_after(10)
        return None

    bucket.fault = drop_each_once
    assert sa.run_all(root, ["works"], source=bucket.url, columns="graph", retry=0).problems == ()
    assert len(ends) > 5 and table(root) == graph


def test_a_source_that_changes_between_two_ranges_gives_no_mixed_file(root, bucket, source, graph):
    bucket.publish(source[0])

    def overwrite(request):
        if "06-24/part_" in request.path and sum(r.path == request.path for r in bucket.requests) == 3:
            bucket.put(request.path.split("/", 2)[2], b"another version")

    bucket.fault = overwrite
    report = sa.run_all(root, ["works"], source=bucket.url, columns="graph", retry=0)
    assert (report.failed, len(stamps(root))) == (1, 1)
    assert "the release has changed" in report.problems[0]
    bucket.fault = None
    bucket.publish(source[0])
    assert sa.run_all(root, source=bucket.url).ok and table(root) == graph


def test_damage_at_the_source_fails_its_file_and_damage_here_is_mended(root, source, graph, tmp_path):
    folder = copy_writable(source[0], tmp_path / "source")
    raw = min((folder / "snapshot/data/parquet").rglob("part_*"))
    whole = raw.read_bytes()
    raw.write_bytes(whole[:500] + bytes(9) + whole[509:])
    assert (
        "not a whole Parquet file" in sa.run_all(root, ["works"], source=folder, columns="graph").problems[0]
    )
    raw.write_bytes(whole)
    assert sa.run_all(root, source=folder).ok
    min(stamps(root)).unlink()
    assert "--source" in sa.status(root).next_command
    assert sa.run_all(root, source=folder).converted == 1 and table(root) == graph


@pytest.mark.drill
def test_kills_at_random_instants(root, bucket, source, graph):
    bucket.publish(source[0])
    chance, command = random.Random(1), [*PROGRAM, "all", "--root-dir", root, "--source", bucket.url]
    for columns in ["graph", "screening"] * 5:
        kill_after(
            [*command, "--dataset", "works", "--columns", columns], chance.uniform(0.6, 3), signal.SIGKILL
        )
    assert sa.run_all(root, ["works"], source=bucket.url, columns="graph").problems == ()
    assert table(root) == graph and not list((root / "parquet").rglob("*.partial"))


def test_the_advice_for_a_missing_column_adds_it_and_drops_no_other(root, tmp_path):
    sa.run_all(root, source=small_release(tmp_path / "one", "Bees"), columns="graph,fwci")
    copy = shutil.copytree(sa.releases(root).releases[0].path, tmp_path / "copy")
    query = "SELECT fwci, abstract FROM works"
    advice = refusal("sql", copy, query)
    assert "--columns fwci,screening" in advice and "snapshot-assets all" not in advice
    cli(*shlex.split(refusal("sql", root, query).split("`")[-2])[1:])
    assert sa.sql(root, query).row_count == 2


def test_the_advice_for_damaged_parquet_mends_a_mirror_that_has_no_raw_files(root, tmp_path):
    sa.run_all(root, source=small_release(tmp_path / "one", "Bees"), columns="graph")
    next((root / "parquet").rglob("*.parquet")).write_bytes(b"decayed")
    check, mend = refusal("sql", root, "FROM works").split("`")[-4::2]
    cli(*shlex.split(check)[1:], exit_code=1)
    cli(*shlex.split(mend)[1:])
    assert sa.sql(root, "FROM works").row_count == 2
