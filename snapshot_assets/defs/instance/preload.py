"""Imported once by the process that runs are forked from, so that no run has to load the libraries."""

import gc

# What executes a run: see the launcher.
import dagster._cli.api  # noqa: F401

import snapshot_assets.convert.verify
import snapshot_assets.defs.graph  # noqa: F401
from snapshot_assets.convert.file import load_kernels
from snapshot_assets.mirror.worker import collect_less

load_kernels()
collect_less()
gc.freeze()  # a collection would write to every shared page, and so copy it
