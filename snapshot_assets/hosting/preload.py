"""Imported once by the process that workers are forked from, so that no search waits for the libraries."""

import gc
import importlib
import pkgutil

from snapshot_assets.references.read import decoded

for folder in ("parquet", "references", "snowball", "review"):
    package = importlib.import_module(f"snapshot_assets.{folder}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
for name in ("duckdb", "filelock", "numpy.ma", "zoneinfo", "snapshot_assets.hosting.service"):
    importlib.import_module(name)
decoded(b"which loads its library at the first use")

gc.set_threshold(100_000)
gc.freeze()  # a collection would write to every shared page, and so copy it
