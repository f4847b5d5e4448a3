import pytest

from snapshot_assets.hosting.service import Reviews
from snapshot_assets.hosting.source import SearchSource
from snapshot_assets.hosting.store import ReviewStore
from snapshot_assets.web.server import Access
from snapshot_assets.web.wording import PAGE
from snapshot_assets_tests.snowball.worlds import mirror
from snapshot_assets_tests.web.samples import RECORDS
from snapshot_assets_tests.web.support import InProcess


@pytest.fixture(scope="session")
def literature(tmp_path_factory):
    """An indexed root of the sample records. Do not change it."""
    return mirror(tmp_path_factory.mktemp("literature") / "root", RECORDS)


@pytest.fixture
def reviews(literature, tmp_path):
    service = Reviews(ReviewStore(tmp_path / "it's [the] reviews é"), SearchSource.of(literature, None), PAGE)
    with service.running():
        yield service


@pytest.fixture
def client(reviews):
    return InProcess(Access.of("127.0.0.1").protect(reviews))
