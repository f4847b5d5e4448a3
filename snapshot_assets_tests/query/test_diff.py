from pathlib import Path

import pyarrow.parquet as pq
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import snapshot_assets as sa
from snapshot_assets_tests.index.mirrors import keep, parquet_of, publish, url, write_merges
from snapshot_assets_tests.mirror.releases import refusal, report
from snapshot_assets_tests.support import part, work, write_dataset

OLD, NEW = "2026-02-01", "2026-05-01"


def changes(path):
    return {row["id"]: row["change"] for row in pq.read_table(path).to_pylist()}


def compared_plainly(root):
    old, new = ({r["id"]: r for r in sa.sql(root, "FROM works", release=n).records} for n in (OLD, NEW))
    return {
        id: "added" if id not in old else "removed" if id not in new else "changed"
        for id in old | new
        if old.get(id) != new.get(id)
    }


records = st.builds(
    work,
    st.integers(1, 5),
    referenced_works=st.sampled_from([None, []]),
    updated_date=st.sampled_from(["2026-01-01", "2026-01-02"]),
)
files = st.dictionaries(
    st.sampled_from([part(n) for n in (1, 2, 3)]), st.lists(records, max_size=4), min_size=1
)


@settings(max_examples=10, phases=[Phase.generate])
@given(files, files, st.booleans(), st.sets(st.integers(1, 5), max_size=1))
def test_it_equals_a_plain_comparison(tmp_path_factory, old, changed, drop_first, deleted):
    root = tmp_path_factory.mktemp("diff")
    publish(root, old, date=OLD)
    keep(root, 2)
    publish(root, dict(list(old.items())[drop_first:]) | changed, date=NEW, deleted=deleted)
    sa.diff(root, OLD, NEW, root / "diff.parquet")
    assert changes(root / "diff.parquet") == compared_plainly(root)


def test_only_the_files_that_differ_are_read(tmp_path):
    root, output = tmp_path / "root", tmp_path / "diff.parquet"
    same = {part(1): [work(1), work(2), work(3)], part(2): [work(4), work(5)]}
    for date, codes in ((OLD, ["US", "DE"]), (NEW, ["US"])):
        write_dataset(
            root, {part(): [{"id": f"https://openalex.org/countries/{c}"} for c in codes]}, "countries"
        )
        if date == OLD:
            publish(root, same | {part(3): [work(6, referenced_works=None), work(7), work(8)]}, date=OLD)
            keep(root, 2)
    write_merges(root, [(2, 3)])
    newer = [work(4), work(5, title="Corrected"), work(6), work(7), work(9)]
    publish(root, same | {part(4): newer}, date=NEW, deleted=[1])
    for one in sa.releases(root).releases:
        parquet_of(Path(one.path), part(1)).unlink()

    found = report("diff", root, OLD, NEW, "--output", output)
    assert changes(output) == {
        **dict.fromkeys([url(1), url(2), url(8), "https://openalex.org/countries/DE"], "removed"),
        url(5): "changed",
        url(6): "changed",
        url(9): "added",
    }
    assert [found[name] for name in ("old", "release", "added", "removed", "changed")] == [OLD, NEW, 1, 4, 2]
    assert pq.read_metadata(output).metadata[b"release"] == NEW.encode()
    assert sa.diff(root, NEW, OLD, datasets=["works"]).added == 3
    assert sa.diff(root, NEW, NEW).datasets["works"] == dict.fromkeys(found["datasets"]["works"], 0)
    assert "--overwrite" in refusal("diff", root, OLD, NEW, "--output", output)
    assert "It keeps" in refusal("diff", root, "2020-01-01", NEW)


def test_a_new_field_changes_only_the_records_that_have_it(tmp_path):
    authors = [{"author": {"display_name": "A"}}]
    publish(tmp_path, {part(): [work(1, authorships=authors), work(2)]}, date=OLD)
    keep(tmp_path, 2)
    novel = work(2, novel=1, authorships=[{"novel": 2}])
    write_dataset(tmp_path, {part(): [work(1, authorships=authors), novel]}, date=NEW)
    assert sa.convert(tmp_path).ok and sa.schema(tmp_path, adopt=True).ok and sa.run_all(tmp_path).ok
    assert "novel" in sa.sql(tmp_path, "FROM works").columns
    sa.diff(tmp_path, OLD, NEW, tmp_path / "diff.parquet")
    assert changes(tmp_path / "diff.parquet") == {url(2): "changed"}
