"""A search in another format, as one file to download."""

import shutil
from pathlib import Path
from typing import Any

from snapshot_assets import formats
from snapshot_assets.core.errors import InputError

ENDINGS = {
    "ris": ".ris",
    "xlsx": ".xlsx",
    "csv": ".csv",
    "bibtex": ".bib",
    "graphml": ".graphml",
    "vosviewer": ".json",
    "prisma": ".svg",
    "meta": "",
}
STEMS = {"vosviewer": "vosviewer", "prisma": "prisma", "graphml": "graph", "meta": "opencitations-meta"}


def export(search: Path, folder: Path, format: str, options: dict[str, Any]) -> Path:
    """Write into the empty `folder`. An export that comes as several files is zipped."""
    if format not in ENDINGS:
        raise InputError("Choose one of the formats in the list.")
    stem = STEMS.get(format, "candidates")
    (written := folder / "export").mkdir()
    formats.export(search, written / f"{stem}{ENDINGS[format]}", format, **options)
    paths = list(written.iterdir())
    if len(paths) == 1 and paths[0].is_file():
        return paths[0]
    return Path(shutil.make_archive(str(folder / stem), "zip", written))
