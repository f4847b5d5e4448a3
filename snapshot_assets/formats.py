"""`export` and `extract` in every format. OpenCitations Meta's is written here, beyond their own folders."""

from typing import TYPE_CHECKING, Any

from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.report import Report

if TYPE_CHECKING:
    from snapshot_assets.query.resolve_identifiers import Identifiers


def export(
    snowball_dir: StrPath, output: StrPath, format: str | None = None, overwrite: bool = False, **options: Any
) -> Report:
    """Write a snowball in another format, chosen by `format` or by the extension of `output`."""
    if _is_meta(format):
        from snapshot_assets.opencitations.export import export_meta

        return export_meta(snowball_dir, output, overwrite=overwrite, **options)
    from snapshot_assets.review.export import export

    return export(snowball_dir, output, format, overwrite, **options)


def extract(
    root_dir: StrPath,
    ids: "Identifiers" = (),
    output: StrPath | None = None,
    *,
    format: str | None = None,
    **options: Any,
) -> Report:
    """Write the records of any dataset by ID, or works by DOI."""
    from snapshot_assets.readers import prepare

    prepare(root_dir)
    if _is_meta(format):
        from snapshot_assets.opencitations.export import extract_meta

        return extract_meta(root_dir, ids, output, **options)
    from snapshot_assets.query.extract import extract

    return extract(root_dir, ids, output, format=format, **options)


def _is_meta(format: str | None) -> bool:
    return (format or "").lower() == "meta"
