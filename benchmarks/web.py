"""The reviewer's page, through a real server: one person alone, and ten at once."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from benchmarks.harness import Row, Timing, command

WORKS, FILES = 100_000, 20
PEOPLE, KEYPAPERS, ALONE = 10, 10, 5
SECONDS_BETWEEN_POLLS = 0.08
"""As the page's script asks."""


class Person:
    """Makes the requests that a browser would, and notes how long each takes."""

    def __init__(self, url, keypapers):
        self.keypapers, self.waits = keypapers, []
        self._client = httpx.Client(base_url=url, follow_redirects=True, timeout=120)

    def _ask(self, method, url, **content):
        started = time.perf_counter()
        answer = self._client.request(method, url, **content).raise_for_status()
        self.waits.append(time.perf_counter() - started)
        return answer

    def _click(self, url, browse, **content):
        here = self._ask("POST", url, **content).url
        while self._ask("GET", here.join("progress")).json()["running"]:
            time.sleep(SECONDS_BETWEEN_POLLS)
            if browse:
                self._ask("GET", ("/", "/reviews")[len(self.waits) // 2 % 2])
        return self._ask("GET", here).url

    def review(self, browse=False):
        started = time.perf_counter()
        here = self._click(
            "/", browse, files={"keypapers_files": ("included.txt", "\n".join(self.keypapers))}
        )
        clicked = time.perf_counter()
        self._click(here.join("search"), browse)
        self._ask("GET", here.join("files/report.html"))
        self.check_seconds, self.search_seconds = clicked - started, time.perf_counter() - clicked
        self.screening = self._ask("GET", here.join("files/screening.ris")).content
        self._ask("GET", here.join("screen"))
        self._ask("POST", here.join("screen"), data={"rank": 1, "decision": "include"})
        return self


def _mirror(bench):
    from snapshot_assets.synthetic.release import write_release

    def make(folder):
        release = write_release(folder, bench.scaled(WORKS), seed=bench.seed, files=FILES, datasets=["works"])
        command("all", "--root-dir", folder)
        (folder / "keypapers.txt").write_text("\n".join(release.keypapers(PEOPLE * KEYPAPERS)))

    return bench.cached("web", make)


def run(bench):
    import snapshot_assets as sa
    from snapshot_assets_tests.web.support import Served

    root = _mirror(bench)
    keypapers = (root / "keypapers.txt").read_text().split()
    lists = [keypapers[start::PEOPLE] for start in range(PEOPLE)]
    with Served(bench.scratch("reviews"), ["--root-dir", root]) as server, ThreadPoolExecutor(PEOPLE) as pool:
        alone = [Person(server.url, listed).review() for listed in lists[:ALONE]]
        people = [Person(server.url, listed) for listed in lists]
        together = list(pool.map(lambda person: person.review(browse=True), people))
    found = []
    for person in (*together, *alone):
        expected = sa.snowball(person.keypapers, snapshot=root, output=bench.scratch("expected"))
        assert person.screening == (expected.output / "screening.ris").read_bytes(), "a search went wrong"
        found.append(expected.provenance.candidates)

    usual = statistics.median(found)
    size = f"{KEYPAPERS} keypapers, about {usual:,.0f} candidates of {bench.scaled(WORKS):,} works"
    waits = [wait for person in together for wait in person.waits]
    for job, given, seconds, goal in (
        ("check the keypapers, slowest of five", size, [p.check_seconds for p in alone], ""),
        (
            "from the click to the report, slowest of five",
            size,
            [p.search_seconds for p in alone],
            "under 2 s",
        ),
        ("ten people at once: the slowest page", f"{len(waits):,} requests", waits, "under 1 s"),
        (
            "ten people at once: the last report",
            "all ten are right",
            [p.search_seconds for p in together],
            "",
        ),
    ):
        yield Row(job, "web page", given, Timing(max(seconds)), goal=goal)
