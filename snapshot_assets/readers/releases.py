"""`releases` and `diff`, for a root of any age."""

from typing import TYPE_CHECKING, Any

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import StrPath
from snapshot_assets.index.manage import ReleasesReport, manage_releases
from snapshot_assets.readers import open_release, prepare

if TYPE_CHECKING:
    from snapshot_assets.query.diff import DiffReport


def releases(root_dir: StrPath, *, use: str | None = None, drop: str | None = None) -> ReleasesReport:
    """List the releases that a root keeps. `use` makes one the current release, and `drop` removes one."""
    prepare(root_dir)
    return manage_releases(root_dir, use=use, drop=drop)


def diff(
    root_dir: StrPath, old: str, new: str, output: StrPath | None = None, **options: Any
) -> "DiffReport":
    """Count the records that were added, removed or changed between two kept releases.

    `output` gets the `id` and `change` of each. The options are `datasets`, `format`, `overwrite`, `workers`
    and `max_memory_mb`.
    """
    from snapshot_assets.query.diff import compare

    before, after = open_release(root_dir, old), open_release(root_dir, new)
    for name, release in ((old, before), (new, after)):
        if release.name != name:
            raise InputError(f"Of {name}, only the works are kept, as part of {release.name}.")
    return compare(before, after, output, **options)
