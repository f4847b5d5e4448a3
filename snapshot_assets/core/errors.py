"""Errors that a user can act on. Each message names the cause and the remedy."""

import errno

from snapshot_assets.core.remedies import option

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


class SnapshotError(Exception):
    """The parent of every error that this package raises on purpose."""


class InputError(SnapshotError):
    """A file, argument or setting cannot be used as it is."""


class LimitError(SnapshotError):
    """The job is beyond a stated limit, or plainly will not fit."""


class ServiceError(SnapshotError):
    """A bucket, API or database did not give a whole answer."""


class StaleIndexError(SnapshotError):
    """An index is missing, or no longer matches the files."""


EXPLAINED = (SnapshotError, OSError, MemoryError)
"""The errors that end in a message, and not in a traceback."""


def explain(error: Exception) -> str:
    """One line for a person, with a remedy for the system errors that have an obvious one."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return f"The memory ran out. Finished work is kept: try again with fewer {option('workers')}."
    if not isinstance(error, OSError):
        return str(error)
    cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if error.errno in DISK_FULL:
        return f"{cause}. Free some disk space and try again."
    if error.errno in READ_ONLY:
        return f"{cause}. Check the permissions, or choose a place that you may use."
    return cause
