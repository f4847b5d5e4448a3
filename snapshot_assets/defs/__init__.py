"""Dagster only: assets, checks, sensors, jobs, resources, the coordinator and the launchers."""

import warnings

# Partitioned checks are a preview feature, which is why Dagster's version is held to one minor.
warnings.filterwarnings("ignore", message="Specifying a partitions_def on an AssetCheckSpec")
