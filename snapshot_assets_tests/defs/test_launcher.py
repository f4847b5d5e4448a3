import subprocess
import sys

from snapshot_assets.defs.instance.launcher import PRELOAD


def test_the_preloaded_module_imports():
    """The fork server would pass over an ImportError in silence, and every run would start slowly."""
    subprocess.run([sys.executable, "-c", f"import {PRELOAD}"], check=True)
