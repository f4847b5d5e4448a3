import pytest

from snapshot_assets_tests.index.mirrors import publish
from snapshot_assets_tests.support import copy_root, part, work, write_dataset

FILES = {
    part(1): [work(1, [2, 3]), work(2, [3], ids={"pmid": "https://pubmed.ncbi.nlm.nih.gov/77"})],
    part(2): [work(3), work(4, [1, 99]), work(9, [1])],
    part(3): [work(5, [1], title="=1+1", authorships=[{"author": {"display_name": 'Ø "Q", B'}}])],
}


@pytest.fixture(scope="session")
def _mirror(tmp_path_factory):
    root = tmp_path_factory.mktemp("index") / "root"
    write_dataset(root, {part(): [{"id": "https://openalex.org/A1", "display_name": "Ada"}]}, "authors")
    countries = [{"id": f"https://openalex.org/countries/{code}"} for code in ("US", "DE")]
    write_dataset(root, {part(): countries}, "countries")
    publish(root, FILES, deleted=[9])
    return root


@pytest.fixture
def root(_mirror, tmp_path):
    """A private indexed mirror of `FILES`, an author and two countries, at an awkward path. W9 is deleted."""
    return copy_root(_mirror, tmp_path / "Zoë's [mirror] *")
