import pytest

from snapshot_assets.source.manifest import parse_manifest


@pytest.mark.parametrize(("name", "date"), [("sources-2026-06", "2026-06-26"), ("works-2023-09", None)])
def test_real_manifests_of_both_shapes(real_data, name, date):
    content = (real_data / "manifests" / f"{name}.json").read_bytes()
    manifest = parse_manifest(content, name.partition("-")[0], name)
    assert (manifest.date, len(manifest.files)) == (date, content.count(b'"url"'))
    assert all(file.path.startswith("updated_date=") and file.records is not None for file in manifest.files)
