import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import snapshot_assets as sa
from snapshot_assets.convert import source_facts
from snapshot_assets.convert.blocks import Converter
from snapshot_assets_tests.convert.helpers import stamps, table
from snapshot_assets_tests.support import cli, part, work, write_dataset

VICTIM = f"works/{part(2)}"


def files(title="T"):
    biblio = {"volume": "1"}
    return {
        part(day): [work(day * 100 + n, biblio=biblio, title=title if day == 2 else "T") for n in range(40)]
        for day in (1, 2, 3)
    }


@pytest.fixture
def root(tmp_path):
    write_dataset(tmp_path, files())
    assert sa.convert(tmp_path).ok and sa.verify_convert(tmp_path).ok
    return tmp_path


def victim(root):
    return (root / "parquet" / VICTIM).with_suffix(".parquet")


def null_biblio(rows):
    return rows.set_column(
        rows.schema.get_field_index("biblio"), "biblio", pa.nulls(len(rows), rows["biblio"].type)
    )


def flip_a_bit(root):
    path = victim(root)
    before, content = path.stat(), bytearray(path.read_bytes())
    content[100] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


DAMAGES = {
    "nested column nulled": lambda root: pq.write_table(
        null_biblio(pq.ParquetFile(victim(root)).read()), victim(root)
    ),
    "row dropped": lambda root: pq.write_table(pq.ParquetFile(victim(root)).read()[1:], victim(root)),
    "bit flipped": flip_a_bit,
    "truncated": lambda root: os.truncate(victim(root), 500),
    "missing": lambda root: victim(root).unlink(),
    "source changed": lambda root: write_dataset(root, files(title="U")),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_verify_catches_damage_and_convert_mends_that_file_alone(root, damage):
    expected, before = table(root), stamps(root)
    DAMAGES[damage](root)
    assert VICTIM in cli("verify_convert", "--root-dir", root, exit_code=1).stderr
    saved = json.loads(
        max((root / "openalex-snapshot_metadata/reports").glob("verify_convert-*")).read_text()
    )
    assert saved["failed_files"] == [VICTIM]

    cli("convert", "--root-dir", root)
    assert [file for file, stamp in stamps(root).items() if stamp != before[file]] == [victim(root)]
    cli("verify_convert", "--root-dir", root, "--deep")
    assert table(root).equals(expected) != (damage == "source changed")


@pytest.mark.parametrize(
    ("bug", "finding"),
    [
        (null_biblio, "differs from its source at /biblio"),
        (lambda rows: rows[1:], "holds 39 records and the manifest lists 40"),
        (lambda rows: rows.take(list(range(39, -1, -1))), "IDs"),
    ],
)
def test_verify_catches_a_faulty_converter(tmp_path, monkeypatch, bug, finding):
    write_dataset(tmp_path, files())
    sound = Converter.from_lines
    monkeypatch.setattr(Converter, "from_lines", lambda *arguments: bug(sound(*arguments)))
    sa.convert(tmp_path)
    problems = sa.verify_convert(tmp_path).problems
    assert len(problems) == 3
    assert finding in problems[0]


def test_deep_verification_finds_what_the_sample_missed(tmp_path, monkeypatch):
    write_dataset(tmp_path, files())
    sound = Converter.from_lines
    monkeypatch.setattr(source_facts, "SAMPLED_RUNS", 0)
    monkeypatch.setattr(Converter, "from_lines", lambda *arguments: null_biblio(sound(*arguments)))
    sa.convert(tmp_path)
    assert sa.verify_convert(tmp_path).ok
    assert len(sa.verify_convert(tmp_path, deep=True).problems) == 3
    assert len(sa.verify_convert(tmp_path).problems) == 3


def test_auto_repair_can_be_switched_off_and_named_files_are_all_that_is_done(root, monkeypatch):
    monkeypatch.chdir(root)
    flip_a_bit(root)
    cli("verify_convert", exit_code=1)
    damaged = stamps(root)
    assert "auto-repair is off" in cli("convert", "--auto-repair=false").stderr
    cli("convert", "--input-file", f"snapshot/data/jsonl/works/{part(1)}", "--input-file", part(3))
    (root / "openalex-snapshot.yaml").write_text("convert:\n  auto_repair: false\n")
    cli("convert")
    assert stamps(root) == damaged
    assert json.loads(cli("convert", "--auto-repair=true", "--json").stdout)["repaired"] == [VICTIM]


def test_changing_the_split_size_leaves_no_record_twice(root):
    expected, counts = table(root), []
    for size in ("200", "0.3kb", "0", "200b"):
        cli("convert", "--root-dir", root, "--split-size", size)
        cli("verify_convert", "--root-dir", root)
        assert table(root).equals(expected)
        counts.append(len(stamps(root)))
    assert counts[0] == counts[3] > counts[1] > counts[2] == 3
    assert victim(root).with_name("part_0000_002.parquet").exists()


def test_a_file_with_no_receipt_is_neither_trusted_nor_deleted(tmp_path):
    write_dataset(tmp_path, files())
    victim(tmp_path).parent.mkdir(parents=True)
    victim(tmp_path).write_text("not ours")
    (mine := victim(tmp_path).with_name("mine.parquet")).write_text("mine")
    assert sa.convert(tmp_path).datasets[0].done == 3
    assert (pq.ParquetFile(victim(tmp_path)).metadata.num_rows, mine.read_text()) == (40, "mine")
