"""Remedies in Dagster's terms: a key of the run config, a setting, or a job.

Worker processes load this, so it imports nothing of Dagster.
"""

import os
from collections.abc import Mapping

import yaml

from snapshot_assets.core.remedies import SHELL, Wording

_SETTINGS = {
    *("root", "datasets", "source_format", "columns", "keep"),
    *("source", "endpoint_url", "aws_profile", "discard_raw"),
    *("profile", "performance_config", "max_memory_mb", "split_size"),
}
_RENAMED = {"root_dir": "root"}
_PHRASES = {
    "snapshot": "`source: mirror`",
    "sparql_endpoint": "SNAPSHOT_ASSETS_SPARQL_ENDPOINT",
    "redis_password": "SNAPSHOT_ASSETS_REDIS_PASSWORD",
}
_ASSET_OF_KEY = {
    "accept_shrink": "release",
    "prune": "release",
    "allow_partial": "indexes",
    "rebuild": "indexes",
}
_JOBS = {
    "begin_update": "begin_release",
    "download": "process_files",
    "convert": "process_files",
    "verify_convert": "verify_files",
    "build_indexes": "build_indexes",
    "verify_index": "verify_indexes",
    "snowball": "snowball",
    "preprocess": "preprocess",
}
_SHOWN_ARGUMENTS = ("columns", "allow_partial", "rebuild", "accept_shrink", "deep", "resume", "overwrite")


class DagsterWording(Wording):
    def option(self, name: str, value: object = None) -> str:
        if name in _PHRASES:
            return _PHRASES[name]
        name = _RENAMED.get(name, name)
        key = f"`{name}`" if value is None else f"`{_pair(name, value)}`"
        if name in _ASSET_OF_KEY:
            return f"{key} in the run config of `{_ASSET_OF_KEY[name]}`"
        return f"the setting {key}" if name in _SETTINGS else key

    def command(self, function: str, arguments: Mapping[str, object]) -> str:
        if function != "run_all" and function not in _JOBS:  # only a terminal can do it
            return SHELL.command(function, arguments)
        action = f"the job {_JOBS[function]}" if function in _JOBS else "Materialize all"
        config = [_pair(name, value) for name, value in arguments.items() if name in _SHOWN_ARGUMENTS]
        return f"{action} with {' and '.join(config)}" if config else action


def _pair(name: str, value: object) -> str:
    plain = os.fspath(value) if isinstance(value, os.PathLike) else value
    return yaml.safe_dump({name: plain}, default_flow_style=True, allow_unicode=True, width=1000).strip()[
        1:-1
    ]


DAGSTER = DagsterWording()
