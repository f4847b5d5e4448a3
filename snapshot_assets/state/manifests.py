"""The manifest that a root last accepted for each dataset. It outlives the raw files and guards the next."""

from pathlib import Path

import msgspec

from snapshot_assets.core.files import read_json, write_json
from snapshot_assets.core.paths import Root
from snapshot_assets.source.manifest import Manifest

FORMAT = 1


class _Stored(msgspec.Struct):
    format: int
    manifest: Manifest


def accepted_manifest(root: Root, dataset: str) -> Manifest | None:
    stored = read_json(_path(root, dataset), _Stored, "Delete it and run the command again.", FORMAT)
    return stored.manifest if stored else None


def accept_manifest(root: Root, dataset: str, manifest: Manifest | None) -> None:
    if manifest is None:
        _path(root, dataset).unlink(missing_ok=True)
    elif accepted_manifest(root, dataset) != manifest:
        write_json(_path(root, dataset), _Stored(FORMAT, manifest))


def _path(root: Root, dataset: str) -> Path:
    return root.metadata / "manifests" / f"{dataset}.json"
