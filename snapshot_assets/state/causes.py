"""The states of a file, and what can put it in each."""

from enum import StrEnum, auto


class State(StrEnum):
    MISSING = auto()
    NEW = auto()
    STALE = auto()
    FAILED = auto()
    CONVERTED = auto()
    VERIFIED = auto()


class Cause(StrEnum):
    """Why a file is not verified. Decisions are taken from these, and never from their words."""

    SWITCHING = auto()
    AWAITED = auto()
    RAW_ABSENT = auto()
    RELISTED = auto()
    UNCONVERTED = auto()
    RAW_CHANGED = auto()
    INTERRUPTED = auto()
    MISCOUNTED = auto()
    NO_SCHEMA = auto()
    OTHER_COLUMNS = auto()
    OTHER_SCHEMA = auto()
    OUTPUT_MISSING = auto()
    OUTPUT_RESIZED = auto()
    UNREADABLE = auto()
    DAMAGED = auto()
    """The fault may pass, as when a backup is restored, so the file is checked again before its repair."""
    DIFFERS = auto()
    """Only another conversion ends this, since a light check must not overrule a deep one."""
    UNVERIFIED = auto()

    @property
    def state(self) -> State:
        return _MEANINGS[self][0]

    @property
    def words(self) -> str:
        return _MEANINGS[self][1]


_MEANINGS = {
    Cause.SWITCHING: (State.MISSING, "an update is replacing the manifest, or was interrupted at that"),
    Cause.AWAITED: (State.MISSING, "an update has yet to download it"),
    Cause.RAW_ABSENT: (State.MISSING, "the raw file is not here"),
    Cause.RELISTED: (State.MISSING, "the manifest lists another version of the raw file"),
    Cause.UNCONVERTED: (State.NEW, "not converted yet"),
    Cause.RAW_CHANGED: (State.STALE, "the raw file has changed since it was converted"),
    Cause.INTERRUPTED: (State.STALE, "its conversion was interrupted"),
    Cause.MISCOUNTED: (State.STALE, "the manifest lists another number of records"),
    Cause.NO_SCHEMA: (State.STALE, "the dataset's schema is not stored any more"),
    Cause.OTHER_COLUMNS: (State.STALE, "it was converted with another set of columns"),
    Cause.OTHER_SCHEMA: (State.STALE, "it has yet to be rewritten in the dataset's new schema"),
    Cause.OUTPUT_MISSING: (State.STALE, "its Parquet is missing"),
    Cause.OUTPUT_RESIZED: (State.STALE, "its Parquet has another size than it was written with"),
    Cause.UNREADABLE: (State.FAILED, "the raw file could not be converted"),
    Cause.DAMAGED: (State.FAILED, "its Parquet is damaged"),
    Cause.DIFFERS: (State.FAILED, "its Parquet differs from its source"),
    Cause.UNVERIFIED: (State.CONVERTED, "not verified yet"),
}
