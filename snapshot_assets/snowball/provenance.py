"""`snowball_meta.parquet`: one row that says how a snowball was made, and what its review has found."""

from datetime import datetime
from operator import sub
from pathlib import Path
from typing import Any, Literal

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import inspect
from msgspec.structs import asdict, astuple

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import atomic_file, require_format
from snapshot_assets.snowball.account import Decided, Flow, Indirect, Removed, Round, summed, total
from snapshot_assets.snowball.layout import META
from snapshot_assets.snowball.options import SearchSettings

FORMAT = 2


class Stopped(msgspec.Struct, frozen=True):
    """A work whose citers were not followed, because of `max_results`. Round 0 holds the keypapers."""

    id: str
    citers: int
    round: int


class Entries(msgspec.Struct, frozen=True):
    """The rows of `keypapers.csv` or `exclusions.csv`, by status."""

    resolved: int = 0
    ambiguous: int = 0
    not_found: int = 0
    invalid: int = 0
    by_title: int = 0
    """Of the resolved."""

    @property
    def unmatched(self) -> int:
        return self.not_found + self.invalid

    @property
    def total(self) -> int:
        return self.resolved + self.ambiguous + self.unmatched


class EdgeCounts(msgspec.Struct, frozen=True):
    core: int = 0
    extended: int = 0
    outside: int = 0


class Question(SearchSettings, frozen=True, kw_only=True):
    """The settings of a search, and the data that it asks."""

    mode: Literal["snapshot", "api"]
    snapshot: str | None = None
    """A local path: keep it out of anything that is passed on."""
    release: str | None = None
    """The name of the release that offline results are frozen at."""
    index_fingerprint: str | None = None
    partial: bool = False
    """The mirror lacked files of its release."""
    endpoint: str | None = None

    @property
    def labels(self) -> dict[str, str]:
        """The metadata that names the release in each Parquet file."""
        return {"release": self.release} if self.release else {}


class Iteration(Question, frozen=True, kw_only=True):
    """One search of a review. None stands for what was not checked or recorded."""

    created_at: datetime
    versions: dict[str, str]
    """By package: snapshot-assets, pyarrow, duckdb."""

    keypapers: tuple[str, ...]
    """The resolved keypapers, as long-form IDs in order."""
    entries: Entries
    without_references: tuple[str, ...] | None = None
    """The keypapers for which OpenAlex holds no reference list."""
    max_nodes: int = 1_000_000
    exclude: tuple[str, ...] = ()
    """The names of the excluded files and folders, without their paths."""
    exclusions: Entries | None = None

    per_round: tuple[Round, ...] = ()
    """Shorter than `rounds` where nothing was left to expand."""
    indirect_found: Indirect = Indirect()
    met_before: Removed = Removed()
    """Of `removed`, the nodes that an earlier iteration had offered or removed already."""
    decided: Decided = Decided()
    retracted: tuple[str, ...] | None = None
    """Every node that is retracted, withdrawn or removed, whatever columns the nodes keep."""
    retracted_candidates: int | None = None
    lacks_abstracts: bool = False
    """The mirror keeps none, and none were fetched."""
    stopped: tuple[Stopped, ...] = ()
    edges: EdgeCounts | None = None
    """None until the edges step has run."""
    warnings: tuple[str, ...] = ()

    @property
    def indirect_nodes(self) -> int:
        return self.indirect_found.co_cited + self.indirect_found.co_citing

    @property
    def nodes(self) -> int:
        return len(self.keypapers) + self.candidates + self.removed.total

    @property
    def caveats(self) -> tuple[str, ...]:
        """What every export of the search must warn of."""
        return ("This search ran on a partial mirror, so works may be missing.",) if self.partial else ()

    @property
    def candidates(self) -> int:
        """The nodes that are left to screen."""
        return sum(step.candidates for step in self.per_round) + self.indirect_nodes

    @property
    def removed(self) -> Removed:
        return summed([Removed(), *(step.removed for step in self.per_round)])

    @property
    def retracted_keypapers(self) -> tuple[str, ...] | None:
        if self.retracted is None:
            return None
        return tuple(filter(set(self.retracted).__contains__, self.keypapers))

    @property
    def flow(self) -> Flow:
        names = ("raw_citing", "raw_cited", "found_citing", "found_cited", "found_both", "duplicates")
        return Flow(
            **{name: total([getattr(step, name) for step in self.per_round]) for name in names},
            co_cited=self.indirect_found.co_cited,
            co_citing=self.indirect_found.co_citing,
            removed=Removed(*map(sub, astuple(self.removed), astuple(self.met_before))),
            earlier=self.met_before.total,
            candidates=self.candidates,
            **asdict(self.decided),
        )


class Provenance(Iteration, frozen=True, kw_only=True):
    """A search, with the earlier iterations of its review."""

    format: int = FORMAT
    earlier: tuple[Iteration, ...] = ()

    @property
    def iterations(self) -> tuple[Iteration, ...]:
        """Oldest first. The last is this search."""
        return (*self.earlier, self)

    def as_earlier(self) -> tuple[Iteration, ...]:
        """The iterations as the next one stores them."""
        return (
            *self.earlier,
            Iteration(**{name: getattr(self, name) for name in Iteration.__struct_fields__}),
        )

    @property
    def total(self) -> Flow:
        """The whole review."""
        return summed(one.flow for one in self.iterations)

    def write(self, folder: Path) -> None:
        row = msgspec.to_builtins(self, builtin_types=[datetime])
        schema = pa.schema(_arrow_type(inspect.type_info(Provenance)))
        with atomic_file(folder / META) as partial:
            pq.write_table(pa.Table.from_pylist([row], schema), partial)

    @classmethod
    def read(cls, folder: Path) -> "Provenance":
        return cls.of_row(folder, stored_row(folder))

    @classmethod
    def of_row(cls, folder: Path, row: dict[str, Any] | None) -> "Provenance":
        if row is None:
            raise InputError(f"{folder} is not a finished snowball: it has no {META}.")
        try:
            return msgspec.convert(row, cls)
        except msgspec.ValidationError as error:
            raise _unreadable(folder, error) from None


def stored_row(folder: Path) -> dict[str, Any] | None:
    """The provenance as it is stored, whichever tool wrote it."""
    if not (folder / META).is_file():
        return None
    try:
        with pq.ParquetFile(folder / META) as file:
            row: dict[str, Any] = file.read().to_pylist(maps_as_pydicts="strict")[0]
    except (pa.ArrowInvalid, IndexError) as error:
        raise _unreadable(folder, error) from None
    require_format(folder / META, row.get("format", FORMAT), FORMAT)
    return row


def _unreadable(folder: Path, error: Exception) -> InputError:
    return InputError(
        f"{folder / META} is damaged, or comes from another tool ({error}). Run the search again."
    )


def _arrow_type(kind: inspect.Type) -> pa.DataType:
    """Declared rather than inferred, so that empty and missing values keep their types."""
    match kind:
        case inspect.Metadata(type=inner):
            return _arrow_type(inner)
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
