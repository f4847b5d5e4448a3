"""The parts of a Dagster instance that we replace, and the only place that uses Dagster's private names.

Each private import says why no public name will do, and `test_private_names.py` pins what is relied on.
"""

from snapshot_assets.defs.instance.sqlite import reuse_engines

reuse_engines()
