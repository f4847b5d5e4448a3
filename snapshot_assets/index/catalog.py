"""The catalog: the one file whose renaming publishes a dataset's index, and where the index's files are."""

from enum import StrEnum
from pathlib import Path

import msgspec
import xxhash

from snapshot_assets.core.files import atomic_file, require_format
from snapshot_assets.core.paths import Root

FORMAT = 2
TRAITS = ("publication_year", "type", "language", "is_retracted", "is_pulled", "is_xpac")
"""The columns of works that a search filters by, without reading a record."""


class Table(StrEnum):
    IDS = "ids"
    DOIS = "dois"
    LOCATION_DOIS = "location_dois"
    """The other DOIs that a work has on its locations, such as its preprint's."""
    PMIDS = "pmids"
    TITLES = "titles"
    EXTERNAL_IDS = "external_ids"
    """The ORCIDs, RORs or ISSNs of a dataset that has them."""
    CITERS = "citers"
    """A cited ID to the positions of the works that cite it. The other direction is read from the shards."""
    SURVIVORS = "survivors"
    """A merged ID to the ID at the end of its chain."""
    ALIASES = "aliases"
    """A survivor to the IDs that were merged into it."""


class Part(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A file that holds the keys or positions from `first` to `last`."""

    name: str
    size: int
    first: int
    last: int


class IndexedFile(msgspec.Struct, frozen=True, array_like=True, gc=False):
    path: str
    """Below `parquet/<dataset>/`."""
    rows: int
    size: int
    hash: str


class Log(msgspec.Struct, frozen=True):
    """A deletion or merge log. While its size and time stand, it need not be hashed again."""

    size: int
    changed_ns: int
    hash: str


class Counts(msgspec.Struct, frozen=True):
    records: int = 0
    superseded: int = 0
    removed: int = 0
    """Records whose ID was deleted or merged."""
    without_id: int = 0
    references: int = 0
    unreadable_references: int = 0


class Catalog(msgspec.Struct, frozen=True, kw_only=True):
    fingerprint: str
    generation: str
    """The folder of the merged tables."""
    files: list[IndexedFile]
    logs: dict[str, Log]
    shards: list[Part]
    tables: dict[Table, list[Part]]
    hidden_size: int
    hidden_hash: str
    counts: Counts


class Places:
    """Where a dataset's index is. Making one touches no disk."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.catalog = self.folder / "catalog.json"
        self.shards = self.folder / "shards"

    @classmethod
    def of(cls, root: Root, dataset: str) -> "Places":
        return cls(root.indexes / dataset)

    def tables(self, generation: str) -> Path:
        return self.folder / f"tables-{generation}"

    def hidden(self, generation: str) -> Path:
        """Parquet that lists the rows that views leave out, each as `file number << 32 | row`."""
        return self.tables(generation) / "hidden.parquet"

    def damage(self, generation: str) -> Path:
        """Left by a failed verification, so that readers refuse the index and the next build replaces it."""
        return self.tables(generation) / "damaged"

    def files(self, catalog: Catalog) -> dict[Path, int]:
        """Every file that the catalog names, and its size."""
        tables = self.tables(catalog.generation)
        return {
            **{self.shards / part.name: part.size for part in catalog.shards},
            **{tables / part.name: part.size for parts in catalog.tables.values() for part in parts},
            self.hidden(catalog.generation): catalog.hidden_size,
        }


class _Envelope(msgspec.Struct):
    format: int
    hash: str = ""
    catalog: msgspec.Raw = msgspec.Raw()


def write_catalog(places: Places, catalog: Catalog) -> None:
    content = msgspec.json.encode(catalog)
    envelope = _Envelope(FORMAT, xxhash.xxh3_64_hexdigest(content), msgspec.Raw(content))
    with atomic_file(places.catalog) as path:
        path.write_bytes(msgspec.json.encode(envelope))


def read_catalog(places: Places) -> Catalog | None:
    """None if it is missing, damaged or of an earlier format. The index is then built again."""
    try:
        envelope = msgspec.json.decode(places.catalog.read_bytes(), type=_Envelope)
        require_format(places.catalog, envelope.format, FORMAT)
        whole = (
            envelope.format == FORMAT and xxhash.xxh3_64_hexdigest(bytes(envelope.catalog)) == envelope.hash
        )
        return msgspec.json.decode(envelope.catalog, type=Catalog) if whole else None
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return None
