"""Installed outside the checkout, `demo`, `ui` and `serve` work."""

import signal
import subprocess
import sys
import urllib.request
from contextlib import suppress

import httpx
import pytest

from snapshot_assets_tests.support import CHECKOUT, free_port, program, wait_for
from snapshot_assets_tests.web.support import Served, searched

pytestmark = pytest.mark.drill


def answers(port):
    with (
        suppress(OSError),
        urllib.request.urlopen(f"http://127.0.0.1:{port}/server_info", timeout=5) as reply,
    ):
        return reply.status == 200
    return False


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_and_ui_from_an_installed_package(tmp_path, source):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    uv, package = program("uv"), f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        run(uv, "build", "--quiet", "--wheel", "--out-dir", "dist", CHECKOUT)
        (package,) = (tmp_path / "dist").glob("*.whl")
    run(uv, "venv", "--quiet", "--python", sys.executable, "env")
    run(uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", "env", package)

    installed, port = tmp_path / "env" / "bin" / "snapshot-assets", free_port()
    assert " ui --root-dir demo" in run(installed, "demo")
    assert "force-graph" in (tmp_path / "demo/snowballs/demo/report.html").read_text()
    with subprocess.Popen([installed, "ui", "--root-dir", "demo", "--port", str(port)], cwd=tmp_path) as ui:
        try:
            wait_for(lambda: answers(port), 120, "the UI")
        finally:
            ui.send_signal(signal.SIGINT)
    assert ui.returncode == 0
    with Served(tmp_path / "reviews", ["--root-dir", tmp_path / "demo"], program=[installed]) as server:
        client = httpx.Client(base_url=server.url, follow_redirects=True)
        assert "to screen" in searched(client, "W1000001").text and client.get("/_static/page.js").is_success
