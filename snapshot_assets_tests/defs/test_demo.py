import json
import socket

import dagster as dg

import snapshot_assets as sa
from snapshot_assets.core.paths import Root
from snapshot_assets.defs.graph import build_definitions
from snapshot_assets.defs.home import home_of
from snapshot_assets_tests.support import PROGRAM, cli, free_port, kill_after


def test_the_demo_runs_offline_twice_and_leaves_an_ordinary_root(tmp_path, monkeypatch):
    def refuse(*_):
        raise AssertionError("the demo used the network")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setenv("SNAPSHOT_ASSETS_SOURCE", str(tmp_path / "not the demo's source"))
    monkeypatch.chdir(tmp_path)
    said = cli("demo").stdout.splitlines()
    root = tmp_path / "demo"
    assert said[-4].endswith(str(root / "snowballs" / "demo" / "report.html"))
    assert said[-3].endswith("snapshot-assets ui --root-dir demo")
    assert said[-1].endswith("snapshot-assets serve --root-dir demo")
    assert (root / "snowballs" / "demo" / "report.html").is_file()
    with dg.DagsterInstance.from_config(str(home_of(Root(root)))) as instance:
        assert [run.is_success for run in instance.get_runs()] == [True] * 6
        assert (
            set(instance.all_asset_keys()) == build_definitions().resolve_asset_graph().get_all_asset_keys()
        )

    first = sa.read_snowball(root / "snowballs" / "demo")
    again = json.loads(cli("demo", "--json").stdout)
    own = sa.read_snowball(sa.snowball(root / "included.ris", snapshot=root, output=tmp_path / "own"))
    assert first.nodes.num_rows > 50
    for other in (sa.read_snowball(again["output"]), own):
        assert other.nodes.sort_by("id").equals(first.nodes.sort_by("id"))


def test_the_demo_never_writes_into_another_root(small_root):
    before = sorted(small_root.rglob("*"))
    assert "--root-dir" in cli("demo", "--root-dir", small_root, exit_code=1).output
    assert sorted(small_root.rglob("*")) == before


def test_ui_names_what_is_wrong_before_it_starts_anything(small_root, tmp_path):
    def refusal(*flags, root=small_root):
        command = [*PROGRAM, "ui", "--root-dir", root, "--port", free_port(), *flags]
        code, said = kill_after(command, 60)
        assert code == 1, said
        return said

    assert "does not exist" in refusal(root=tmp_path / "misspelt")
    assert "--source" in refusal("--discard-raw")
    assert "There is no profile" in refusal("--profile", "misspelt")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in refusal("--port", taken.getsockname()[1])
