import logging
import os

import pytest

from snapshot_assets.core.paths import Root
from snapshot_assets.mirror import alerts
from snapshot_assets_tests.support import cli, free_port, part, work, write_dataset


def test_a_failed_update_is_posted_and_a_good_one_is_not(tmp_path, webhook):
    write_dataset(tmp_path / "good", {part(1): [work(1)]})
    cli("all", "--root-dir", tmp_path / "good")
    assert webhook == []
    write_dataset(tmp_path / "bad", {part(1): [work(1)], part(2): ["not JSON"]})
    cli("all", "--root-dir", tmp_path / "bad", exit_code=1)
    cli("all", "--root-dir", tmp_path / "good", "--source", tmp_path / "gone", exit_code=1)
    assert part(2) in webhook[0]["problems"][0]
    assert str(tmp_path / "gone") in webhook[1]["text"]


def test_text_from_data_is_no_mention_or_link(tmp_path, webhook):
    assert alerts.post(Root(tmp_path), "Failed", ["<!channel>"] * 12)
    assert "<" not in webhook[0]["text"]
    assert webhook[0]["problems"][-2:] == ["<!channel>", "… and 2 more."]


@pytest.mark.parametrize("fault", ["refuses", "is down", "is no address"])
def test_a_broken_webhook_stops_nothing_and_its_address_is_not_logged(
    tmp_path, webhook, monkeypatch, caplog, fault
):
    urls = {
        "refuses": os.environ[alerts.WEBHOOK_VARIABLE] + "-wrong",
        "is down": f"http://127.0.0.1:{free_port()}/hunter2",
        "is no address": "hunter2",
    }
    monkeypatch.setenv(alerts.WEBHOOK_VARIABLE, urls[fault])
    with caplog.at_level(logging.DEBUG):
        assert not alerts.post(Root(tmp_path), "Failed")
    assert alerts.WEBHOOK_VARIABLE in caplog.text
    assert "hunter2" not in caplog.text
