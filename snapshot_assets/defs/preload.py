"""Imported once by the process that runs are forked from, so that no run has to load the libraries."""

import gc

import dagster._cli.api  # noqa: F401
from numba.core.registry import cpu_target

import snapshot_assets.convert.kernels.abstract
import snapshot_assets.convert.kernels.tape
import snapshot_assets.convert.verify
import snapshot_assets.defs.graph
import snapshot_assets.defs.storage  # noqa: F401
from snapshot_assets.convert import file
from snapshot_assets.convert.worker import collect_less

cpu_target.target_context.refresh()  # most of the cost of loading a kernel
file.KERNEL_PAYS_BYTES = 0  # so the kernels pay from a run's first file
collect_less()
gc.freeze()  # a collection would write to every shared page, and so copy it
