"""Loads the index's kernels for a large job. Readers and small jobs get the same results from NumPy."""

import importlib
from types import ModuleType

from snapshot_assets.core.titles import WORTH_A_KERNEL

kernels: ModuleType | None = None
"""`index.kernels`, once it is loaded. It then serves arrays of any length."""


def load_kernels_for(records: int) -> None:
    global kernels
    if records >= WORTH_A_KERNEL:
        importlib.import_module("snapshot_assets.core.title_kernel")
        kernels = importlib.import_module("snapshot_assets.index.kernels")
