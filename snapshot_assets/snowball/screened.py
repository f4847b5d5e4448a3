"""What has been screened already. Each snowball hands that on, so a living review names only the last."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.identifiers import work_url
from snapshot_assets.references.entry import Entry
from snapshot_assets.references.read import read_references
from snapshot_assets.references.spreadsheet_numbers import lost_digits_advice, some
from snapshot_assets.snowball import layout
from snapshot_assets.snowball.folder import SnowballFolder

_SCHEMA = pa.schema([(name, pa.string()) for name in ("openalex_id", "doi", "pmid")])


class Screened(NamedTuple):
    entries: list[Entry]
    warnings: list[str]

    @classmethod
    def read(cls, paths: Sequence[str]) -> "Screened":
        entries: list[Entry] = []
        warnings = []
        for path in map(Path, paths):
            found = _of_snowball(path) if path.is_dir() else read_references(path)
            unusable = [entry.input for entry in found if not entry.has_identifier]
            advice = lost_digits_advice(unusable)
            if found and len(unusable) == len(found):
                raise InputError(
                    f"No entry of {path} has an OpenAlex ID, DOI or PMID to exclude it by.{advice}"
                )
            if unusable:
                warnings.append(
                    f"Entries of {path.name} that exclude nothing, for want of an identifier "
                    f"({len(unusable):,}): {some(unusable)}.{advice}"
                )
            entries += (Entry("", None, e.openalex_id, e.doi, e.pmid) for e in found if e.has_identifier)
        return cls(list(dict.fromkeys(entries)), warnings)

    def write(self, folder: Path) -> None:
        if self.entries:
            columns = {name: [getattr(entry, name) for entry in self.entries] for name in _SCHEMA.names}
            pq.write_table(pa.table(columns, _SCHEMA), folder / layout.SCREENED, compression="zstd")


def _of_snowball(folder: Path) -> list[Entry]:
    """Its nodes, except those that a filter hid from the reviewer, and all that it was told to exclude."""
    stored = SnowballFolder.open(folder)
    with stored.unchanged():
        entries = [Entry("", None, work_url(number)) for number in stored.offered().tolist()]
        if handed_on := stored.table(layout.SCREENED):
            entries += (Entry("", None, *row) for row in zip(*handed_on.to_pydict().values(), strict=True))
    return entries
