import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from snapshot_assets_tests.support import copy_writable, missing, program

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _no_settings_from_the_shell():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("SNAPSHOT_ASSETS_", "OPENALEX_", "DAGSTER_")) and "_TEST_" not in name:
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def real_data():
    """The read-only folder of real records."""
    folder = os.environ.get("SNAPSHOT_ASSETS_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        missing("real records: set SNAPSHOT_ASSETS_TEST_DATA to their folder")
    return Path(folder).resolve()


@pytest.fixture
def real_root(real_data, tmp_path):
    """A private, unconverted copy of the 2026 release."""
    return copy_writable(real_data / "release-2026", tmp_path / "root")


@pytest.fixture(scope="session")
def real_mirror(real_data, tmp_path_factory):
    """The 2026 release, converted, verified and indexed once. Do not change it."""
    import snapshot_assets as sa

    root = copy_writable(real_data / "release-2026", tmp_path_factory.mktemp("real") / "root")
    for step in (sa.convert, sa.verify_convert, sa.build_indexes):
        assert step(root).problems == ()
    return root


@pytest.fixture(scope="module")
def browser():
    """Chromium. It ends with its module, since Playwright's event loop is in the way of other tests."""
    from playwright.sync_api import sync_playwright

    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A tab of its own, in which an error of a script fails the test."""
    with browser.new_context(viewport={"width": 1360, "height": 900}) as context:
        errors = []
        context.on("weberror", lambda error: errors.append(error.error))
        yield context.new_page()
    assert errors == []


@pytest.fixture
def webhook(monkeypatch):
    """The alerts that a local webhook receives. Its address holds the secret `hunter2`."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204 if self.path == "/hunter2" else 404)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        monkeypatch.setenv("SNAPSHOT_ASSETS_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/hunter2")
        yield received
        server.shutdown()
