"""A real `snapshot-assets ui`, as the tests and the benchmark drive it."""

import contextlib
import json
import os
import signal
import subprocess
import time
import urllib.request

import dagster as dg
import psutil

from snapshot_assets.core.paths import Root
from snapshot_assets.defs import runs, tags
from snapshot_assets.defs.home import dagster_home, home_of
from snapshot_assets.defs.partitions import FILES, keys_of, range_tags
from snapshot_assets_tests.support import PROGRAM, free_port, program

LOCATION = {"repositoryLocationName": "snapshot_assets", "repositoryName": "__repository__"}
PATIENCE_SECONDS = 180
NO_NAMES = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


class Ui:
    def __init__(self, root, *flags, env=None, cwd=None):
        self.root, self.port = Root.at(root), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.instance = None
        self.process = psutil.Popen(
            list(map(str, self.command(flags))),
            cwd=cwd,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            env=os.environ | (env or {}),
        )

    def command(self, flags):
        return [*PROGRAM, "ui", "--root-dir", self.root, "--port", self.port, *flags]

    def open_instance(self):
        return dg.DagsterInstance.from_config(dagster_home(self.root))

    def __enter__(self):
        try:
            said = []
            for line in self.process.stdout:
                said.append(line)
                if self.url in line:
                    break
            assert self.url in "".join(said), "".join(said)
            self.instance = self.open_instance()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        if self.instance:
            self.instance.dispose()
        self.kill()
        self.process.stdout.close()

    def kill(self):
        """`kill -9` of the whole tree."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def wait(self, condition, what, seconds=PATIENCE_SECONDS):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert self.process.poll() is None, self.process.stdout.read()
            assert time.monotonic() < deadline, f"gave up waiting for {what}\n{self.describe()}"
            time.sleep(0.25)
        return result

    def addresses(self):
        """Where any process of the tree listens."""
        tree = [self.process, *self.process.children(recursive=True)]
        return {c.laddr.ip for p in tree for c in p.net_connections() if c.status == psutil.CONN_LISTEN}

    def describe(self):
        listed = [f"{run.job_name} {run.status.value} {self.keys(run)}" for run in self.instance.get_runs()]
        log = "".join(path.read_text() for path in home_of(self.root).glob("ui.log"))
        return "\n".join([*listed, str(self.ticks(limit=3)), log[-3000:]])

    def graphql(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=PATIENCE_SECONDS) as response:
            answer = json.load(response)
        assert "errors" not in answer, answer
        return answer["data"]

    @contextlib.contextmanager
    def page(self):
        """A page in Chromium that can reach this UI and nothing else."""
        from playwright.sync_api import sync_playwright

        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=program("chromium"), args=[NO_NAMES])
            page = browser.new_page(base_url=self.url, viewport={"width": 1500, "height": 850})
            page.set_default_timeout(90_000)
            yield page
            browser.close()

    def switch_on(self, sensor="release_sensor"):
        query = "mutation($s: SensorSelector!) { startSensor(sensorSelector: $s) { __typename } }"
        answer = self.graphql(query, s={**LOCATION, "sensorName": sensor})
        assert answer["startSensor"]["__typename"] == "Sensor"

    def switch_off(self, sensor="release_sensor"):
        [state] = [state for state in self.instance.all_instigator_state() if state.instigator_name == sensor]
        self.instance.stop_sensor(state.instigator_origin_id, state.selector_id, None)

    def launch(self, job, keys=(), config=None):
        """Launch a job as the launchpad does. Returns the run's ID."""
        named = [{"key": key, "value": value} for key, value in (range_tags(keys) if keys else {}).items()]
        params = {
            "selector": {**LOCATION, "jobName": job},
            "runConfigData": config or {},
            "executionMetadata": {"tags": named},
        }
        query = """mutation($p: ExecutionParams!) { launchRun(executionParams: $p) {
            __typename ... on LaunchRunSuccess { run { id } } ... on Error { message } } }"""
        answer = self.graphql(query, p=params)["launchRun"]
        assert "run" in answer, answer
        return answer["run"]["id"]

    def finished(self, run_id):
        self.wait(lambda: self.instance.get_run_by_id(run_id).is_finished, f"the run {run_id}")
        return self.instance.get_run_by_id(run_id)

    def keys(self, run):
        return list(keys_of(run, self.instance.get_dynamic_partitions(FILES)))

    def ticks(self, sensor="release_sensor", limit=500):
        """Newest first."""
        for state in self.instance.all_instigator_state():
            if state.instigator_name == sensor:
                return self.instance.get_ticks(state.instigator_origin_id, state.selector_id, limit=limit)
        return []

    def wait_until_current(self, release="", seconds=PATIENCE_SECONDS):
        """Wait until the release sensor says, in a later tick than any so far, that nothing is left to do."""
        since = time.time()

        def current():
            said = [tick.skip_reason or "" for tick in self.ticks(limit=2) if tick.timestamp > since]
            return any(reason.startswith(f"Nothing new: release {release}") for reason in said)

        self.wait(current, f"release {release} to be indexed", seconds)

    def spans(self):
        """The start, end, stratum and memory of each finished run."""
        return [
            (r.start_time, r.end_time, r.dagster_run.tags[tags.STRATUM], runs.memory_mb(r.dagster_run))
            for r in self.instance.get_run_records()
            if r.start_time and r.end_time
        ]
