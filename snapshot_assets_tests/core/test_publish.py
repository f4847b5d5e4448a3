import pytest

from snapshot_assets.core import files
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.publish import OwnedFolder, finish_swap, placing


def staged(folder, **texts):
    owned = OwnedFolder(folder, folder / ".state")
    owned.staging.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (owned.staging / name).write_text(text)
    return owned


def visible(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*")}


def test_only_our_earlier_files_are_replaced(tmp_path):
    staged(tmp_path, done="1", old="1").publish(last="done", about={})
    (tmp_path / "mine").write_text("mine")
    staged(tmp_path, done="2", new="2").publish(last="done", about={})
    assert visible(tmp_path) == {"done": "2", "new": "2", "mine": "mine"}

    with pytest.raises(InputError, match="did not write it"):
        staged(tmp_path, done="3", mine="3").publish(last="done", about={})
    assert visible(tmp_path) == {"done": "2", "new": "2", "mine": "mine"}


def test_a_listing_cannot_name_files_elsewhere(tmp_path):
    (tmp_path / "precious").write_text("kept")
    owned = staged(tmp_path / "out", done="1")
    (owned.state / "published.json").write_text('{"format":1,"files":{"../precious":null},"about":{}}')

    with pytest.raises(InputError, match="names files elsewhere"):
        owned.publish(last="done", about={})
    assert (tmp_path / "precious").exists()


def place(folder, overwrite=False, **texts):
    with placing(folder / "main", overwrite) as path:
        for name, text in texts.items():
            path.with_name(name).write_text(text)


def test_the_same_result_completes_what_a_kill_left_and_another_is_refused(tmp_path):
    (tmp_path / "side").write_text("1")
    with pytest.raises(InputError, match="side exists already"):
        place(tmp_path, main="2", side="2")
    place(tmp_path, main="1", side="1")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"main": "1", "side": "1"}


@pytest.mark.parametrize("owned", [False, True])
def test_the_last_file_arrives_once_the_others_are_on_disk(tmp_path, monkeypatch, owned):
    seen = []
    monkeypatch.setattr(
        files, "sync_folder", lambda folder: folder == tmp_path and seen.append(visible(folder))
    )
    if owned:
        staged(tmp_path, main="1", side="1").publish(last="main", about={})
    else:
        place(tmp_path, main="1", side="1")
    assert seen == [{"side": "1"}, {"main": "1", "side": "1"}]


def test_a_swap_that_a_kill_stopped_is_finished(tmp_path):
    for name in ("old", "whole"):
        (tmp_path / f".out.1.partial/{name}/of-{name}").mkdir(parents=True)
    finish_swap(tmp_path / "out", tmp_path / "out")
    assert (tmp_path / "out/of-whole").exists()
