import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError
from snapshot_assets.defs import server
from snapshot_assets.defs.home import save_settings
from snapshot_assets.defs.resources import Source, goal_of
from snapshot_assets_tests.support import cli


@pytest.fixture
def ui(monkeypatch, small_root):
    """The resources that `ui` would serve with these arguments."""
    served = []
    monkeypatch.setattr(server, "serve", lambda *arguments: served.append(arguments[:3]))

    def ui(*flags, before=()):
        cli(*before, "ui", "--root-dir", small_root, *flags)
        return served.pop()

    return ui


def test_settings_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("SNAPSHOT_ASSETS_DISCARD_RAW", "false")
    monkeypatch.setenv("SNAPSHOT_ASSETS_POLL_SECONDS", "7")
    source = Source.from_environment()
    assert (source.source, source.discard_raw, source.poll_seconds) == (None, False, 7)
    monkeypatch.setenv("SNAPSHOT_ASSETS_POLL_SECONDS", "0")
    with pytest.raises(InputError, match="SNAPSHOT_ASSETS_POLL_SECONDS"):
        Source.from_environment()


def test_a_flag_or_the_settings_file_beats_the_environment_even_with_false_or_zero(ui, tmp_path, monkeypatch):
    for name, value in {"DISCARD_RAW": "true", "SPLIT_SIZE": "1gb", "DATASETS": "works, authors"}.items():
        monkeypatch.setenv(f"SNAPSHOT_ASSETS_{name}", value)
    mirror, source, performance = ui()
    assert (mirror.datasets, source.discard_raw, performance.split_size) == (
        ["works", "authors"],
        True,
        "1gb",
    )

    (tmp_path / "settings.yaml").write_text("ui:\n  discard_raw: false\n")
    _, source, performance = ui("--split-size", "0", before=["--config", tmp_path / "settings.yaml"])
    assert (source.discard_raw, performance.split_size) == (False, "0")


def test_a_setting_that_is_left_out_keeps_the_roots(ui, small_root):
    assert goal_of(*ui("--split-size", "256mb")).settings.split_size == 256 << 20
    assert sa.run_all(small_root, split_size="1gb", keep=3).ok
    settings = goal_of(*ui()).settings
    assert (settings.split_size, settings.keep) == (1 << 30, 3)
    assert goal_of(*ui("--keep", 2)).settings.keep == 2


@pytest.mark.parametrize(
    "flags",
    [
        ["--source", "http://me:hunter2@127.0.0.1:9/bucket?token=hunter2"],
        ["--source", "s3://bucket", "--endpoint-url", "http://me:hunter2@127.0.0.1:9"],
        ["--endpoint-url", "http://me:hunter2@127.0.0.1:9"],
    ],
)
def test_a_password_in_an_address_is_not_saved(ui, tmp_path, flags):
    save_settings(tmp_path, *ui(*flags))
    assert "hunter2" not in (tmp_path / "settings.yaml").read_text()
