"""Chooses the reader of JSON Lines: simdjson's tape where it is known to work, and Arrow's elsewhere."""

from functools import cache, lru_cache
from importlib import import_module

import pyarrow as pa

from snapshot_assets.convert.strict_json import ArrowReader, JsonReader

SIMDJSON_VERSION = "3.8.0"
"""The kernel reads simdjson's memory, whose layout may change with any version."""

_KNOWN_RECORD = b'{"text":"a\\u00e9","items":[{"count":-7,"share":0.5,"flag":true},null]}'
_KNOWN_SCHEMA = pa.schema(
    {
        "text": pa.string(),
        "items": pa.list_(pa.struct({"count": pa.int64(), "share": pa.float64(), "flag": pa.bool_()})),
    }
)


@cache
def tape_works() -> bool:
    """Whether simdjson is installed, is the version that the kernel knows, and reads a record rightly."""
    try:
        if getattr(import_module("cysimdjson"), "SIMDJSON_VERSION", None) != SIMDJSON_VERSION:
            return False
        from snapshot_assets.convert.tape import TapeReader

        read = TapeReader(_KNOWN_SCHEMA).read(_KNOWN_RECORD)
    except (ImportError, AttributeError, OSError, pa.ArrowInvalid):
        return False
    return bool(read.equals(ArrowReader(_KNOWN_SCHEMA).read(_KNOWN_RECORD)))


@lru_cache(maxsize=8)
def strict_reader(schema: pa.Schema, compiled: bool, narrowed: frozenset[str] = frozenset()) -> JsonReader:
    """`narrowed` has the paths of the objects whose other keys are passed over."""
    if not (compiled and tape_works()):
        return ArrowReader(schema, skips_unknown=bool(narrowed))
    from snapshot_assets.convert.tape import TapeReader

    return TapeReader(schema, narrowed)
