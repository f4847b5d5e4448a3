"""The run launcher that a cluster's configuration names. It needs the extra `cluster`."""

from snapshot_assets.defs.instance.celery import ClusterRunLauncher

__all__ = ["ClusterRunLauncher"]
