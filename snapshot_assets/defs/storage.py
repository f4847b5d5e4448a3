"""Dagster's SQLite storage, with its connections kept open.

Dagster builds a new SQLAlchemy engine for every query, and so compiles each statement anew. It also loads all
its migration scripts to open a database, which each sensor tick does. That takes a fifth of a core.

The `has_` methods that return True spare a look at the schema before each query. They ask about migrations
that are years older than any database of this package.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, lru_cache
from typing import Any, Self

import dagster as dg
import sqlalchemy
import yaml
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage import sqlite_storage
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.schedules import SqliteScheduleStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS, create_db_conn_string
from dagster._serdes import ConfigurableClassData

OPEN_SHARDS = 8


def _open(url: str) -> sqlalchemy.Engine:
    engine = sqlalchemy.create_engine(
        url, max_overflow=-1, connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS}
    )
    # A power cut can then lose the last writes, which receipts restore, but never the database.
    sqlalchemy.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous = NORMAL"))
    return engine


def _is_set_up(engine: sqlalchemy.Engine) -> bool:
    """Dagster stamps a database once it has made the tables."""
    try:
        with engine.connect() as connection:
            return connection.exec_driver_sql("SELECT 1 FROM alembic_version").first() is not None
    except sqlalchemy.exc.OperationalError:
        return False


def _log_ahead(engine: sqlalchemy.Engine) -> None:
    """Dagster turns the write-ahead log on last, so each table of a new run waits for a busy disk."""
    with suppress(sqlalchemy.exc.OperationalError), engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()


class PooledEventLog(SqliteEventLogStorage):
    def __init__(self, base_dir: str) -> None:
        self._engine = lru_cache(OPEN_SHARDS)(lambda shard: _open(self.conn_string_for_shard(shard)))
        self._tables: list[str] = []
        super().__init__(base_dir)

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._db_lock:
            engine = self._engine(shard)
            if shard not in self._initialized_dbs:
                if not _is_set_up(engine):
                    _log_ahead(engine)
                    self._initdb(engine)
                self._initialized_dbs.add(shard)
            with engine.begin() as connection:
                yield connection

    def has_table(self, table_name: str) -> bool:
        if table_name not in self._tables:  # without the lock, which the caller may hold
            self._tables = sqlalchemy.inspect(self._engine("index")).get_table_names()
        return table_name in self._tables

    def _has_asset_key_index_cols_on_connection(self, conn: sqlalchemy.Connection) -> bool:
        return True

    def dispose(self) -> None:
        self._engine.cache_clear()
        super().dispose()


class _OneDatabase:
    _conn_string: str

    @cached_property
    def engine(self) -> sqlalchemy.Engine:
        return _open(self._conn_string)

    def connect(self) -> AbstractContextManager[sqlalchemy.Connection]:
        return self.engine.begin()

    def dispose(self) -> None:
        self.engine.dispose()


class PooledRuns(_OneDatabase, SqliteRunStorage):  # type: ignore[misc]
    def has_run_stats_index_cols(self) -> bool:
        return True


class PooledSchedules(_OneDatabase, SqliteScheduleStorage):  # type: ignore[misc]
    def _has_instigators_table(self, conn: sqlalchemy.Connection) -> bool:
        return True

    def has_secondary_index_table(self) -> bool:
        return True


def _opened(kind: type[PooledRuns | PooledSchedules], folder: str, name: str) -> Any:
    storage = kind(create_db_conn_string(folder, name))
    if not _is_set_up(storage.engine):
        kind.from_local(folder).dispose()
    return storage


class PooledSqliteStorage(sqlite_storage.DagsterSqliteStorage):
    def __init__(self, base_dir: str, inst_data: ConfigurableClassData | None = None) -> None:
        self.base_dir, self._inst_data = base_dir, inst_data
        self._run_storage = _opened(PooledRuns, sqlite_storage._runs_directory(base_dir), "runs")
        self._event_log_storage = PooledEventLog(sqlite_storage._event_logs_directory(base_dir))
        self._schedule_storage = _opened(
            PooledSchedules, sqlite_storage._schedule_directory(base_dir), "schedules"
        )
        super(sqlite_storage.DagsterSqliteStorage, self).__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData, config_value: Mapping[str, Any]) -> Self:
        return cls.from_local(inst_data=inst_data, **config_value)


class PooledInstance(dg.DagsterInstance):
    """Makes that storage the default, wherever the instance's folder is."""

    @classmethod
    def config_schema(cls) -> Mapping[str, Any]:
        return {}

    @staticmethod
    def config_defaults(base_dir: str) -> Mapping[str, ConfigurableClassData | None]:
        storage = ConfigurableClassData(__name__, "PooledSqliteStorage", yaml.dump({"base_dir": base_dir}))
        return {**InstanceRef.config_defaults(base_dir), "storage": storage}
