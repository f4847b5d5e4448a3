import pytest

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.publish import OwnedFolder


def staged(folder, **files):
    owned = OwnedFolder(folder, folder / ".state")
    owned.staging.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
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
