"""Where things are under a root folder."""

import os
from dataclasses import dataclass
from pathlib import Path

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Root:
    """The folder that holds a mirror. Making one touches no disk."""

    path: Path

    @classmethod
    def at(cls, folder: StrPath) -> "Root":
        return cls(Path(folder).expanduser().absolute())

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def raw(self) -> Path:
        return self.path / "snapshot" / "data"

    @property
    def parquet(self) -> Path:
        return self.path / "parquet"

    @property
    def indexes(self) -> Path:
        return self.path / "indexes"

    @property
    def releases(self) -> Path:
        return self.path / "releases"

    @property
    def metadata(self) -> Path:
        return self.path / "openalex-snapshot_metadata"

    @property
    def receipts(self) -> Path:
        return self.metadata / "receipts"

    @property
    def reports(self) -> Path:
        return self.metadata / "reports"

    @property
    def locks(self) -> Path:
        return self.metadata / "locks"

    @property
    def update_lock(self) -> Path:
        return self.locks / "update.lock"

    @property
    def settings(self) -> Path:
        return self.metadata / "settings.json"

    @property
    def spill(self) -> Path:
        return self.metadata / "duckdb_tmp"
