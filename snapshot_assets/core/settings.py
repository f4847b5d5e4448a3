"""YAML settings files, whose errors name the file and the key."""

import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from snapshot_assets.core.errors import InputError

T = TypeVar("T")
LARGEST_FILE = 1 << 20
# Text that was copied from a web page often has these where YAML needs a space.
_NO_BREAK_SPACE = re.compile(rb"^ *(?:- +)?(?:-|[\w-]+:)?\xc2\xa0", re.MULTILINE)


def read_yaml(path: Path, *, as_typed: bool = False) -> dict[str, Any]:
    """`as_typed` leaves values as text, where YAML would make False of `no` and 2026.1 of `2026.10`."""
    import yaml

    class Loader(yaml.SafeLoader):
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
            seen = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    raise InputError(
                        f"{path}: `{key.value}` is given twice (line {key.start_mark.line + 1}). Keep one."
                    )
                seen.add(key.value)
            return {str(key): value for key, value in super().construct_mapping(node, deep).items()}

    for kind in ("bool", "int", "float", "timestamp") if as_typed else ():
        Loader.add_constructor(f"tag:yaml.org,2002:{kind}", lambda loader, node: node.value)
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(f"{path} is larger than 1 MB, the limit for a settings file. Is it the right file?")
    content = path.read_bytes()
    if found := _NO_BREAK_SPACE.search(content):
        line = content.count(b"\n", 0, found.end()) + 1
        raise InputError(f"{path}: line {line} has a no-break space. Type a plain space there.")
    try:
        document = yaml.load(content, Loader)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply for a settings file. Is it the right file?") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict | None):
        raise InputError(f"{path} must hold `key: value` pairs.")
    return document or {}


def typed(value: object, kind: type[T], path: Path, key: str) -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, below = str(error).partition(" - at `$")
        raise InputError(f"{path}: `{key}{below.rstrip('`')}`: {cause}.") from None


def require_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}. Give 1 or more.")


def parse_size(size: str | int) -> int:
    """Bytes from `256mb`, `1.5 GiB` or a plain number. A megabyte is 2**20 bytes."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?", str(size).strip().lower())
    if not found:
        raise InputError(f"{size!r} is not a size. Write it like 256mb or 1gb, or 0 for none.")
    return int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " "))
