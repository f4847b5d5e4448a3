"""Tasks for workers, which must be able to import them."""

import os
import signal
import time

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.progress import phase
from snapshot_assets.core.remedies import option


def wait_for_file(path):
    with phase("Waiting", 7):
        while not path.exists():
            time.sleep(0.02)
    return path.name


def refuse():
    raise InputError(f"Change {option('from_year')}.")


def crash():
    raise KeyError("a detail")


def die():
    os.kill(os.getpid(), signal.SIGKILL)
