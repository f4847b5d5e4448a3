"""Makes Dagster's own SQLite storage several times cheaper for each event, without changing what it stores.

A release of 2,000 files stores 14,000 events. Dagster opens a database for each query, and closing the last
connection to one waits for the disk. Here each process keeps a connection to those that it used last.
"""

import atexit
import os
import sqlite3
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from weakref import WeakSet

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
MOST_OPEN_DATABASES = 8

_engines: dict[tuple[str, int | None], sqlalchemy.Engine] = {}
"""By URL and inode, since a database may be deleted and made again. The one used last is last."""
_lock = threading.Lock()


def reuse_engines() -> None:
    vars(sql)["ScriptDirectory"] = SimpleNamespace(from_config=lru_cache(8)(ScriptDirectory.from_config))
    for module in STORAGES:
        vars(module)["create_engine"] = _create_engine
    atexit.register(close_databases)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=close_databases)  # SQLite's locks do not survive a fork


def close_databases(keep: int = 0) -> None:
    with _lock:
        while len(_engines) > keep:
            _engines.pop(next(iter(_engines))).pool.dispose()


def _create_engine(url: str, **_: Any) -> sqlalchemy.Engine:
    path, inode = url.removeprefix("sqlite:///"), None
    with suppress(OSError):
        inode = Path(path).stat().st_ino
    if inode is None:
        return _engine(url, poolclass=sqlalchemy.NullPool)
    with _lock:
        known = _engines.pop((url, inode), None)
        engine = _engines[url, inode] = known or _lasting_engine(url, path)
    close_databases(keep=MOST_OPEN_DATABASES)
    return engine


def _lasting_engine(url: str, path: str) -> sqlalchemy.Engine:
    engine = _engine(url, poolclass=sqlalchemy.QueuePool, pool_size=1, max_overflow=-1)
    vars(engine)["dispose"] = lambda: None  # Dagster calls it after each query

    @sqlalchemy.event.listens_for(engine, "before_cursor_execute")
    def note_cursor(connection: sqlalchemy.Connection, cursor: sqlite3.Cursor, *_: object) -> None:
        # Weakly, since Dagster drops some results unread, and an open one would make its commit fail.
        connection.info.setdefault("cursors", WeakSet()).add(cursor)

    @sqlalchemy.event.listens_for(engine, "checkin")
    def as_if_closed(raw: sqlite3.Connection | None, record: Any) -> None:
        if raw is None:
            return
        for cursor in list(record.info.pop("cursors", ())):
            cursor.close()  # one with rows left would keep later queries from seeing what is new
        if raw.total_changes != record.info.get("changes", 0):
            record.info["changes"] = raw.total_changes
            with suppress(OSError):
                os.utime(path)  # a run's page watches this file, and not its log

    return engine


def _engine(url: str, **pool: Any) -> sqlalchemy.Engine:
    engine = sqlalchemy.create_engine(url, connect_args={"timeout": BUSY_SECONDS}, **pool)
    # A power cut can then lose the last writes, which receipts restore, but never the database.
    sqlalchemy.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous = NORMAL"))
    sqlalchemy.event.listen(engine, "first_connect", _log_ahead)
    return engine


def _log_ahead(connection: sqlite3.Connection, _: object) -> None:
    """Dagster turns the write-ahead log on last, so each table of a new run would wait for the disk."""
    with suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA journal_mode = WAL")
