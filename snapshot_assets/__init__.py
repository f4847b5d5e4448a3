"""Own a copy of OpenAlex and search its citations. Importing this package loads no Dagster."""

import importlib
from typing import TYPE_CHECKING, Any

# Names load on first use, so that `snapshot-assets --help` does not wait for Arrow.
_HOMES = {
    "Corpus": "readers.corpus",
    "SnapshotError": "core.errors",
    "build_indexes": "index.build",
    "connect": "readers.sql",
    "convert": "mirror.convert",
    "diff": "readers.releases",
    "download": "mirror.download",
    "export": "formats",
    "extract": "formats",
    "preprocess": "opencitations.preprocess",
    "rank": "review.ranking",
    "read_references": "references.read",
    "read_snowball": "snowball.folder",
    "releases": "readers.releases",
    "run_all": "mirror.pipeline",
    "schema": "mirror.schema",
    "snowball": "review.search",
    "sql": "readers.sql",
    "status": "mirror.status",
    "verify_convert": "mirror.convert",
    "verify_download": "mirror.download",
    "verify_index": "index.verify",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:
    # Python binds a subpackage to its name once, at its first import. Two functions need those names.
    for _name in ("convert", "snowball"):
        importlib.import_module(f"{__name__}.{_name}")
        del globals()[_name]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
