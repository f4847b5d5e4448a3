"""How a made-up dataset is cut into files, and the manifest that lists them."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta

import numpy as np

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import write_json
from snapshot_assets.core.paths import Root
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.manifest import SourceFile

RELEASE_DATE = date(2026, 6, 26)
PARTS_PER_DAY = 3
# Deciles of the records in real works files, relative to the largest: a few tiny files, and the rest alike.
SIZE_DECILES = (0, 0.00002, 0.29, 0.33, 0.38, 0.47, 0.58, 0.65, 0.75, 0.82, 1)


def spread(works: int, files: int, seed: int) -> list[int]:
    """The rows of each file, at least one."""
    if not 1 <= files <= works:
        raise InputError(f"{works:,} works cannot fill {files:,} files. Ask for more works or fewer files.")
    weights = np.interp((np.arange(files) + 0.5) / files, np.linspace(0, 1, 11), SIZE_DECILES)
    ends = np.cumsum(np.random.default_rng(seed).permutation(weights))
    return [int(rows) + 1 for rows in np.diff(np.rint(ends / ends[-1] * (works - files)), prepend=0)]


def part_paths(files: int, layout: Layout) -> list[str]:
    """Oldest first. The last file has the newest day to itself."""
    days = (files + PARTS_PER_DAY - 2) // PARTS_PER_DAY
    slots = [divmod(number, PARTS_PER_DAY) for number in range(files - 1)] + [(days, 0)]
    digits = 3 if layout is Layout.LEGACY else 4
    return [
        f"updated_date={RELEASE_DATE - timedelta(1 + days - day)}/part_{part:0{digits}}.gz"
        for day, part in slots
    ]


def day_of(path: str) -> str:
    return path.removeprefix("updated_date=").partition("/")[0]


def first_rows(sizes: Sequence[int]) -> list[int]:
    return [0, *np.cumsum(sizes[:-1], dtype=np.int64).tolist()]


def write_manifest(
    root: Root, dataset: str, layout: Layout, sources: Iterable[SourceFile], day: date = RELEASE_DATE
) -> None:
    folder, listed = layout.folder(dataset), list(sources)
    entries = [
        {
            "url": f"s3://openalex/data/{folder}/{source.path}",
            "meta": {"content_length": source.size, "record_count": source.records},
        }
        for source in listed
    ]
    totals = {
        "record_count": sum(source.records or 0 for source in listed),
        "content_length": sum(source.size for source in listed),
    }
    if layout is Layout.LEGACY:
        write_json(root.raw / folder / "manifest", {"entries": entries, "meta": totals})
    else:
        heading = {"date": day, "format": layout.source_format, "entity": dataset}
        write_json(root.raw / folder / "manifest.json", {**heading, **totals, "files": entries})
