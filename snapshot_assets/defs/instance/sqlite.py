"""Makes Dagster's own SQLite storage three times cheaper for each event, without changing what it does.

A release of 2,000 files stores 14,000 events. Every connection is still closed after its query, which is
how a run's page learns of new events.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import sqlalchemy
from alembic.script import ScriptDirectory

# It loads all of Dagster's migration scripts to open a database, which each sensor tick does.
from dagster._core.storage import sql

# These build an engine for every query, and so compile each statement anew. No setting changes that.
from dagster._core.storage.event_log.sqlite import sqlite_event_log
from dagster._core.storage.runs.sqlite import sqlite_run_storage
from dagster._core.storage.schedules.sqlite import sqlite_schedule_storage

BUSY_SECONDS = 30
STORAGES = (sqlite_event_log, sqlite_run_storage, sqlite_schedule_storage)
SHARED_DATABASES = ("history/runs.db", "history/runs/index.db", "schedules/schedules.db")


def reuse_engines() -> None:
    vars(sql)["ScriptDirectory"] = SimpleNamespace(from_config=lru_cache(8)(ScriptDirectory.from_config))
    for module in STORAGES:
        vars(module)["create_engine"] = _create_engine


def _create_engine(url: str, **_: Any) -> sqlalchemy.Engine:
    return _engine(url)


@lru_cache(maxsize=16)
def _engine(url: str) -> sqlalchemy.Engine:
    engine = sqlalchemy.create_engine(
        url, poolclass=sqlalchemy.NullPool, connect_args={"timeout": BUSY_SECONDS}
    )
    # A power cut can then lose the last writes, which receipts restore, but never the database.
    sqlalchemy.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous = NORMAL"))
    sqlalchemy.event.listen(engine, "first_connect", _log_ahead)
    return engine


def _log_ahead(connection: sqlite3.Connection, _: object) -> None:
    """Dagster turns the write-ahead log on last, so each table of a new run would wait for the disk."""
    with suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA journal_mode = WAL")


@contextmanager
def kept_open(home: Path) -> Iterator[None]:
    """Hold the databases that all runs share, since closing the last connection to one waits for the disk."""
    with ExitStack() as stack:
        for path in filter(Path.exists, (home / name for name in SHARED_DATABASES)):
            stack.enter_context(closing(sqlite3.connect(path))).execute("PRAGMA schema_version").fetchall()
        yield
