"""DuckDB connections, each with a memory limit and a spill folder of its own."""

import glob
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import locked
from snapshot_assets.core.machine import usable_cores, usable_memory_mb

if TYPE_CHECKING:
    import duckdb

Positive = Annotated[int, msgspec.Meta(ge=1)]


class DuckDBConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A field left as None takes its default."""

    memory_limit: str | None = None
    """Default: half of the usable memory, divided by `concurrency`."""
    threads: Positive | None = None
    temp_directory: str | None = None
    """The parent of the private spill folders. Default: the system's temporary folder."""
    preserve_insertion_order: bool | None = None
    concurrency: Positive | None = None
    """How many such jobs you run on this machine at once."""

    @classmethod
    def resolve(cls, *layers: "Mapping[str, Any] | DuckDBConfig | None") -> "DuckDBConfig":
        """Merge field by field. The first layer that sets a field wins."""
        merged: dict[str, Any] = {}
        for layer in reversed(layers):
            fields = msgspec.to_builtins(layer) if isinstance(layer, DuckDBConfig) else layer or {}
            merged |= {name: value for name, value in fields.items() if value is not None}
        try:
            return msgspec.convert(merged, cls, strict=False)
        except msgspec.ValidationError as error:
            known = ", ".join(cls.__struct_fields__)
            raise InputError(f"DuckDB settings: {error}. The settings are {known}.") from None

    def settings(self, spill: str) -> dict[str, Any]:
        """The `config` of `duckdb.connect`."""
        share = self.concurrency or 1
        return {
            "memory_limit": self.memory_limit or f"{usable_memory_mb() // 2 // share}MiB",
            "threads": self.threads or max(1, usable_cores() // share),
            "temp_directory": spill,
            "preserve_insertion_order": bool(self.preserve_insertion_order),
        }


@contextmanager
def spill_folder(config: DuckDBConfig) -> Iterator[str]:
    """Outside the system's temporary folder, each has a lock, so that the next job clears a killed one's."""
    if not config.temp_directory:
        with tempfile.TemporaryDirectory(prefix="spill-") as folder:
            yield folder
        return
    parent = Path(config.temp_directory)
    for lock in parent.glob(f"spill-{'[0-9a-f]' * 16}.lock"):
        with suppress(InputError, OSError), _clearing(lock, busy="in use"):
            pass
    with _clearing(parent / f"spill-{secrets.token_hex(8)}.lock") as own:
        own.mkdir(0o700)
        yield str(own)


@contextmanager
def _clearing(lock: Path, busy: str | None = None) -> Iterator[Path]:
    """Hold a spill folder's lock, and then remove both."""
    with locked(lock, busy):
        try:
            yield lock.with_suffix("")
        finally:
            shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
            with suppress(OSError):  # Windows keeps a file that is open
                lock.unlink()


def open_connection(config: DuckDBConfig, spill: str) -> "duckdb.DuckDBPyConnection":
    import duckdb

    try:
        connection = duckdb.connect(config=config.settings(spill))
    except duckdb.Error as error:
        raise InputError(f"DuckDB refused its settings: {error}") from None
    return connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")


@contextmanager
def connect(config: DuckDBConfig | None = None) -> Iterator["duckdb.DuckDBPyConnection"]:
    import duckdb

    config = config or DuckDBConfig()
    with spill_folder(config) as spill, open_connection(config, spill) as connection:
        try:
            yield connection
        except Exception as error:
            # DuckDB reports Ctrl-C as a failed query.
            if isinstance(error, duckdb.InterruptException) or str(error) == "Query interrupted":
                raise KeyboardInterrupt from None
            raise


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def parquet_scan(files: Iterable[Path | str], options: str = "") -> str:
    """SQL that reads exactly these files, whatever characters their paths hold.

    Hive partitioning is off, or the folder name `updated_date=` would replace that column.
    """
    # DuckDB binds one long text ten times as fast as a list of thousands. No path holds two slashes.
    listed = literal(glob.escape(" // ".join(map(str, files))))
    rest = f", {options}" if options else ""
    return f"read_parquet(string_split({listed}, ' // '), hive_partitioning = false{rest})"
