"""Imported once by the process that workers are forked from, so that no search waits for the libraries."""

import gc
import importlib
import pkgutil

for package in ("snapshot_assets.references", "snapshot_assets.snowball", "snapshot_assets.review"):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)
for name in ("duckdb", "filelock", "snapshot_assets.formats", "snapshot_assets.hosting.service"):
    importlib.import_module(name)

gc.set_threshold(100_000)
gc.freeze()  # a collection would write to every shared page, and so copy it
