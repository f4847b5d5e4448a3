import json
import shutil

import pytest

import snapshot_assets as sa
from snapshot_assets.convert import outputs, rewrite
from snapshot_assets_tests.convert.helpers import stamps, table
from snapshot_assets_tests.support import cli, part, work, write_dataset

PLAIN = [work(1, [2], abstract_inverted_index={"a": [0]}, international={"de": "eins"}), work(2, later=None)]
DRIFTED = [
    work(3),
    work(4, study_designs=[{"name": "trial"}], later=5, fwci="high", international={"fr": "un"}),
    work(5, authorships=[{}, {"author": {"display_name": "A", "0": 1}}], abstract_inverted_index={"b": [0]}),
]


@pytest.fixture
def drifted(tmp_path):
    root = tmp_path / "drifted"
    write_dataset(root, {part(1): PLAIN})
    sa.convert(root)
    write_dataset(root, {part(1): PLAIN, part(2): DRIFTED})
    assert "/study_designs" in sa.convert(root).warnings[0]
    return root


@pytest.fixture
def fresh(tmp_path):
    write_dataset(tmp_path / "fresh", {part(1): PLAIN, part(2): DRIFTED})
    assert "/study_designs/*/name" in " ".join(sa.convert(tmp_path / "fresh").warnings)
    return table(tmp_path / "fresh").to_pylist()


def test_a_field_first_seen_in_the_last_file_is_kept_and_reported(drifted):
    rows = table(drifted).to_pylist()
    assert json.loads(rows[3]["_extra"]) == {
        "/fwci": "high",
        "/later": 5,
        "/study_designs": [{"name": "trial"}],
    }
    assert json.loads(rows[4]["_extra"]) == {"/authorships/1/author/0": 1}
    (listed,) = json.loads(cli("schema", "--root-dir", drifted, "--json").stdout)["datasets"]
    assert listed["drift"] == {"/fwci": 1, "/later": 1, "/study_designs": 1, "/authorships/*/author/0": 1}
    assert listed["columns"]["/authorships/*/author/display_name"] == "text"


def test_adopting_needs_no_raw_file_and_equals_a_fresh_conversion(drifted, fresh):
    for folder in (drifted / "snapshot/data/jsonl/works").glob("updated_date=*"):
        shutil.rmtree(folder)
    assert "adopted" in cli("schema", "--root-dir", drifted, "--adopt").stdout
    assert table(drifted).to_pylist() == fresh
    assert fresh[3]["_extra"] == '{"/fwci":"high"}'
    before = stamps(drifted)
    assert sa.schema(drifted, adopt=True).rewritten == 0
    assert sa.convert(drifted).ok and stamps(drifted) == before


def test_adopting_goes_on_after_a_stop_between_a_file_and_its_receipt(drifted, fresh, monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(outputs, "write_receipt", stop)
        sa.schema(drifted, adopt=True)
    assert sa.schema(drifted, adopt=True).problems == ()
    assert table(drifted).to_pylist() == fresh
    assert sa.verify_convert(drifted, deep=True).ok


def with_new_fields(number):
    return work(number, study_designs=[{"name": "trial"}], biblio={"issue": "2", "article": "e7"})


@pytest.mark.parametrize("columns", ["all", "screening"])
@pytest.mark.parametrize(
    "odd", [{"fwci": "high"}, {"biblio": {"article": "e1"}}], ids=["copied", "rewritten"]
)
def test_a_new_release_takes_its_new_fields_as_columns(tmp_path, monkeypatch, columns, odd):
    old = {part(1): [work(1, abstract_inverted_index={"a": [0]}, biblio={"issue": "1"})]}
    write_dataset(tmp_path / "root", old)
    sa.run_all(tmp_path / "root", columns=columns)
    old[part(2)] = [work(2, abstract_inverted_index={"b": [0]}, **odd)]
    write_dataset(tmp_path / "root", old)
    sa.run_all(tmp_path / "root")
    for name in ("root", "fresh"):
        write_dataset(tmp_path / name, old | {part(3): [with_new_fields(3)]}, date="2026-05-01")
    assert sa.run_all(tmp_path / "fresh", columns=columns).ok
    again, convert_again = [], rewrite._convert_again
    monkeypatch.setattr(rewrite, "_convert_again", lambda *given: again.append(1) or convert_again(*given))

    report = sa.run_all(tmp_path / "root")
    assert (report.problems, report.converted, len(again)) == ((), 1, "biblio" in odd)
    assert "/biblio/article" in report.warnings[0]
    assert ("/study_designs/*/name" in report.warnings[0]) == (columns == "all")
    assert table(tmp_path / "root").equals(table(tmp_path / "fresh"))
    assert table(tmp_path / "root")["abstract"].to_pylist() == ["a", "b", None]
    assert sa.verify_convert(tmp_path / "root", deep=True).ok


def test_a_new_release_with_no_new_field_leaves_unchanged_files_alone(tmp_path):
    write_dataset(tmp_path, {part(1): PLAIN})
    sa.convert(tmp_path)
    before = stamps(tmp_path)
    write_dataset(tmp_path, {part(1): PLAIN, part(2): [work(9)]}, date="2026-05-01")
    assert sa.convert(tmp_path).warnings == ()
    assert before.items() < stamps(tmp_path).items()
