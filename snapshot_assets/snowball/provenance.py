"""`snowball_meta.parquet`: one row that says how a snowball was made, and what each round found."""

from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import inspect

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import atomic_file, require_format
from snapshot_assets.snowball.layout import META
from snapshot_assets.snowball.options import CorpusName, Direction

FORMAT = 1


class Removed(msgspec.Struct, frozen=True):
    """Nodes by their `excluded_by`. Each counts once, under the first of these that applies."""

    year: int = 0
    type: int = 0
    language: int = 0
    retracted: int = 0
    screened: int = 0

    @property
    def total(self) -> int:
        return sum(msgspec.structs.astuple(self))


class Round(msgspec.Struct, frozen=True, kw_only=True):
    """`found_citing + found_cited - duplicates == citing + cited == removed.total + candidates`."""

    round: int
    expanded: int
    """The works whose citers and references were followed."""
    found_citing: int
    """Distinct works that cite one of those, whether they were nodes already or not."""
    found_cited: int
    citing: int
    """New nodes with this relation."""
    cited: int
    removed: Removed

    @property
    def duplicates(self) -> int:
        return self.found_citing + self.found_cited - self.citing - self.cited

    @property
    def candidates(self) -> int:
        return self.citing + self.cited - self.removed.total


class Stopped(msgspec.Struct, frozen=True):
    """A work whose citers were not followed, because of `max_results`. Round 0 holds the keypapers."""

    id: str
    citers: int
    round: int


class Entries(msgspec.Struct, frozen=True):
    """The rows of `keypapers.csv`, by status."""

    resolved: int = 0
    ambiguous: int = 0
    not_found: int = 0
    invalid: int = 0


class EdgeCounts(msgspec.Struct, frozen=True):
    core: int = 0
    extended: int = 0
    outside: int = 0


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    mode: Literal["snapshot", "api"]
    snapshot: str | None = None
    """A local path: keep it out of anything that is passed on."""
    release: str | None = None
    """The date of the release that offline results are frozen at."""
    index_fingerprint: str | None = None
    partial: bool = False
    """The mirror lacked files of its release."""
    endpoint: str | None = None


class Provenance(Origin, frozen=True, kw_only=True):
    format: int = FORMAT
    created_at: datetime
    versions: dict[str, str]
    """By package: snapshot-assets, pyarrow, duckdb."""

    keypapers: tuple[str, ...]
    """The resolved keypapers, as long-form IDs in order."""
    entries: Entries
    direction: Direction = "both"
    corpus: CorpusName = "all"
    rounds: int = 1
    """As asked for. `per_round` is shorter where nothing was left to expand."""
    max_results: int | None = None
    max_nodes: int = 1_000_000
    select: tuple[str, ...] = ()
    from_year: int | None = None
    to_year: int | None = None
    types: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()
    exclude_retracted: bool = False
    exclude: tuple[str, ...] = ()
    """The names of the excluded files and folders, without their paths."""

    per_round: tuple[Round, ...] = ()
    stopped: tuple[Stopped, ...] = ()
    edges: EdgeCounts | None = None
    """None until the edges step has run."""
    warnings: tuple[str, ...] = ()

    @property
    def nodes(self) -> int:
        return len(self.keypapers) + sum(step.citing + step.cited for step in self.per_round)

    @property
    def caveats(self) -> tuple[str, ...]:
        """What every export of the search must warn of."""
        return ("This search ran on a partial mirror, so works may be missing.",) if self.partial else ()

    @property
    def candidates(self) -> int:
        """The nodes that are left to screen."""
        return sum(step.candidates for step in self.per_round)

    @property
    def removed(self) -> Removed:
        counts = (msgspec.structs.astuple(step.removed) for step in self.per_round)
        return Removed(*map(sum, zip(*counts, strict=True)))

    def write(self, folder: Path) -> None:
        row = msgspec.to_builtins(self, builtin_types=[datetime])
        schema = pa.schema(_arrow_type(inspect.type_info(Provenance)))
        with atomic_file(folder / META) as partial:
            pq.write_table(pa.Table.from_pylist([row], schema), partial)

    @classmethod
    def read(cls, folder: Path) -> "Provenance":
        path = folder / META
        if not path.is_file():
            raise InputError(f"{folder} is not a finished snowball: it has no {META}.")
        try:
            with pq.ParquetFile(path) as file:
                row = file.read().to_pylist(maps_as_pydicts="strict")[0]
            require_format(path, row.get("format", FORMAT), FORMAT)
            return msgspec.convert(row, cls)
        except (pa.ArrowInvalid, msgspec.ValidationError, IndexError) as error:
            raise InputError(
                f"{path} is damaged, or comes from another tool ({error}). Run the search again."
            ) from None


def _arrow_type(kind: inspect.Type) -> pa.DataType:
    """Declared rather than inferred, so that empty and missing values keep their types."""
    match kind:
        case inspect.StructType(fields=fields):
            return pa.struct([(field.name, _arrow_type(field.type)) for field in fields])
        case inspect.UnionType(types=types):
            return _arrow_type(next(one for one in types if not isinstance(one, inspect.NoneType)))
        case inspect.VarTupleType(item_type=item):
            return pa.list_(_arrow_type(item))
        case inspect.DictType(value_type=value):
            return pa.map_(pa.string(), _arrow_type(value))
        case inspect.DateTimeType():
            return pa.timestamp("us", "UTC")
        case inspect.IntType():
            return pa.int64()
        case inspect.BoolType():
            return pa.bool_()
    return pa.string()
