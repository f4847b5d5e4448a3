"""The forgiving path: rewrite a line that the strict reader refuses into one that it takes.

A value is coerced where that loses nothing, and otherwise set aside for `_extra`.
"""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Raw

from snapshot_assets.convert.shapes import INDEX, Columns, Shape, field_path, pointer_step
from snapshot_assets.convert.strict_json import LONGEST_DOCUMENT
from snapshot_assets.core.errors import InputError

EXACT_FLOATS = 2**53
"""Above this, float64 cannot hold every integer."""
DEEPEST_VALUE = 100

_ESCAPES = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)
_SURROGATE = re.compile(rb"\\u[dD]")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_FIELDS = msgspec.json.Decoder(dict[str, Raw])
_VALUES = msgspec.json.Decoder(float_hook=lambda text: n if math.isfinite(n := float(text)) else Raw(text))
_STRICT_SCALARS: dict[str, Any] = {
    "int": Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)],
    "float": Annotated[float, msgspec.Meta(gt=-EXACT_FLOATS, lt=EXACT_FLOATS)],
    "bool": bool,
    "json": None,
}
_encode = msgspec.json.encode


class BadLineError(InputError):
    """A line that is no JSON object."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(row, cause)
        self.row, self.cause = row, cause

    def __str__(self) -> str:
        return f"record {self.row + 1} cannot be read: {self.cause}"


@dataclass
class Oddities:
    """What a block's rows hold that the schema has no place for."""

    extras: dict[int, dict[str, Any]] = field(default_factory=dict)
    drift: Counter[str] = field(default_factory=Counter)
    surrogates: int = 0
    changed_rows: int = 0

    def keep(self, row: int, path: tuple[str | int, ...], value: object) -> None:
        steps = [pointer_step(step) if isinstance(step, str) else None for step in path]
        pointer = "".join(step or f"/{place}" for step, place in zip(steps, path, strict=True))
        if pointer not in (kept := self.extras.setdefault(row, {})):
            kept[pointer] = value
            self.drift["".join(step or "/*" for step in steps)] += 1


def replace_surrogates(line: bytes) -> tuple[bytes, int]:
    """The line with each lone surrogate as U+FFFD, and their number."""
    if not _SURROGATE.search(line):
        return line, 0
    count = sum(map(bool, _ESCAPES.findall(line)))
    return _ESCAPES.sub(lambda match: b"\\ufffd" if match[1] else match[0], line), count


def decode_record(line: bytes) -> Any:
    return _VALUES.decode(replace_surrogates(line)[0])


class Mender:
    def __init__(self, columns: Columns, narrowed: frozenset[str] = frozenset()) -> None:
        self._columns, self._narrowed = columns, narrowed
        self._checks = {name: _check(_encode(shape), name, narrowed) for name, shape in columns.items()}

    def mend(self, lines: list[bytes], odd: Oddities, thorough: bool) -> list[bytes]:
        """Lines that fit the schema, with `json` columns as text.

        Only fields that fail a quick type check are walked. `thorough` walks all, to find repeated keys.
        """
        mended = []
        for row, source in enumerate(lines):
            line, surrogates = replace_surrogates(source)
            odd.surrogates += surrogates
            try:
                fields, was_odd = self._mend_line(line, _Fitter(odd, row, self._narrowed), thorough)
                # The reader would find a repeated key, but it does not get to see a long line.
                if len(encoded := _encode(fields)) > LONGEST_DOCUMENT and not thorough:
                    encoded = _encode(self._mend_line(line, _Fitter(odd, row, self._narrowed), True)[0])
            except (msgspec.DecodeError, ValueError) as error:
                raise BadLineError(row, str(error)) from None
            except RecursionError:
                raise BadLineError(row, f"it is nested more than {DEEPEST_VALUE} deep") from None
            mended.append(encoded)
            odd.changed_rows += was_odd or bool(surrogates)
        return mended

    def _mend_line(self, line: bytes, fitter: "_Fitter", thorough: bool) -> tuple[dict[str, Any], bool]:
        if not line.isascii():
            line.decode()
        fields: dict[str, Any] = _FIELDS.decode(line)
        # Decoding keeps the last of a repeated key, which shows as fewer quotes.
        repeats = _quotes(_encode(fields)) != _quotes(line)
        was_odd = False
        for name, raw in list(fields.items()):
            shape = self._columns.get(name)
            if shape is None and self._narrowed:
                del fields[name]
                continue
            if shape == "json":
                text = bytes(raw).decode()
                # An abstract index that came as text is that text; `read_abstract` compacts the others.
                fields[name] = raw if text == "null" or (name == INDEX and text[0] == '"') else text
                was_odd |= name != INDEX and text != "null"
                continue
            if shape is not None and not thorough:
                try:
                    self._checks[name](raw)
                    continue
                except msgspec.ValidationError:
                    pass
            was_odd = True
            value = _VALUES.decode(raw)
            repeats |= _quotes(_encode(value)) != _quotes(bytes(raw))
            fields[name] = fitter.fit(value, shape, (name,))
            if shape is None:
                del fields[name]
        if repeats:
            fitter.odd.keep(fitter.row, (), line.decode().strip())
        return fields, was_odd or repeats


@dataclass
class _Fitter:
    odd: Oddities
    row: int
    narrowed: frozenset[str]

    def fit(self, value: Any, shape: Shape | None, path: tuple[str | int, ...]) -> Any:
        kind = type(value)
        if value is None:
            return None
        if kind is dict and type(shape) is dict:
            fitted = {}
            if self.narrowed and ".".join(step for step in path if isinstance(step, str)) in self.narrowed:
                value = {name: inner for name, inner in value.items() if name in shape}
            for name, inner in value.items():
                place = shape.get(name)
                if place != "text" or type(inner) is not str:
                    inner = self.fit(inner, place, (*path, name))
                if inner is not None:
                    fitted[name] = inner
            return fitted
        if kind is list and type(shape) is list:
            return [self.fit(item, shape[0], (*path, place)) for place, item in enumerate(value)]
        _require_depth(value, DEEPEST_VALUE - len(path))
        if type(shape) is str and (coerced := _coerce(value, shape)) is not None:
            return coerced
        self.odd.keep(self.row, path, value)
        return None


def _coerce(value: Any, shape: str) -> Any:
    """The value as that type, or None where that would change it."""
    kind = type(value)
    if shape == "json":
        return _encode(value).decode()
    if shape == "int":
        if (kind is float and value.is_integer()) or (kind is str and _INTEGER.fullmatch(value)):
            value, kind = int(value), int
        return value if kind is int and -(2**63) <= value < 2**63 else None
    if shape == "float":
        if kind is float or (kind is int and abs(value) <= EXACT_FLOATS):
            return value
        return float(value) if kind is str and _DECIMAL.fullmatch(value) else None
    if shape == "bool":
        return value if kind is bool else None
    return value if kind is str else str(value) if shape == "text" and kind in (int, float) else None


def _require_depth(value: Any, levels: int) -> None:
    if isinstance(value, dict | list):
        if levels <= 0:
            raise RecursionError
        for inner in value.values() if isinstance(value, dict) else value:
            _require_depth(inner, levels - 1)


def _quotes(text: bytes) -> int:
    return text.count(b'"')


@lru_cache(maxsize=1024)
def _check(shape: bytes, path: str, narrowed: frozenset[str]) -> Callable[[Raw], object]:
    return msgspec.json.Decoder(_strict(msgspec.json.decode(shape), path, narrowed)).decode


def _strict(shape: Shape, path: str, narrowed: frozenset[str]) -> Any:
    """A msgspec type that takes only what the reader takes exactly."""
    if isinstance(shape, dict):
        names = {f"f{place}": name for place, name in enumerate(shape)}
        kinds = [_strict(inner, field_path(path, name), narrowed) for name, inner in shape.items()]
        fields = [(field, kind, None) for field, kind in zip(names, kinds, strict=True)]
        whole = path not in narrowed
        return msgspec.defstruct("Fields", fields, rename=names, forbid_unknown_fields=whole, gc=False) | None
    if isinstance(shape, list):
        return list[_strict(shape[0], path, narrowed)] | None  # type: ignore[misc]
    scalar = _STRICT_SCALARS.get(shape, str)
    return scalar and scalar | None
