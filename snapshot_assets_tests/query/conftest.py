from snapshot_assets_tests.index.conftest import _mirror, root  # noqa: F401 - fixtures
