import itertools

import pytest

import snapshot_assets as sa
from snapshot_assets.snowball.api import client
from snapshot_assets_tests.snowball.server import Api
from snapshot_assets_tests.snowball.worlds import mirror
from snapshot_assets_tests.support import work

SMALL = [work(1, [3, 4, 404]), work(2, [4]), work(3, [4]), work(4), work(5, [1, 3, 6]), work(6), work(7, [5])]


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(client, "FIRST_PAUSE", 0.001)


@pytest.fixture
def api():
    with Api(SMALL) as server:
        yield server


@pytest.fixture
def search(api, tmp_path):
    """A search through `api`."""

    def run(keypapers="W1", **options):
        return sa.snowball(
            keypapers, **{"endpoint": api.url, "output": tmp_path / "out", "review": False, **options}
        )

    return run


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """An indexed root of SMALL. Do not change it."""
    return mirror(tmp_path_factory.mktemp("small") / "it's a [root] é", SMALL)


@pytest.fixture(params=["offline", "online"])
def searcher(request, tmp_path, api):
    """`searcher(records)` gives a `sa.snowball` over them, which takes a new folder for each search."""
    folders = (tmp_path / f"search-{count}" for count in itertools.count())

    def over(records):
        if request.param == "offline":
            source = {"snapshot": mirror(tmp_path / "root", records)}
        else:
            source = {"endpoint": api.serve(records).url}
        return lambda keypapers=(), **options: sa.snowball(
            keypapers, **{"output": next(folders), "review": False, **source, **options}
        )

    return over
