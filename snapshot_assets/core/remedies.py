"""How a message names an option or a command: in the terms of the front end that will show it.

The library names both as its Python functions do. A remedy is never stored, since another front end may
read it.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from snapshot_assets.core.text import command_line

_COMMANDS = {"run_all": "all", "build_indexes": "index"}
_FLAGS = {
    "datasets": "--dataset",
    "input_files": "--input-file",
    "keypapers_files": "--keypapers-file",
    "languages": "--language",
    "snapshot": "--root-dir",
    "types": "--type",
}


class Wording:
    """Python's terms. Each other front end has a subclass."""

    def option(self, name: str, value: object = None) -> str:
        shown = os.fspath(value) if isinstance(value, os.PathLike) else value
        return f"`{name}`" if value is None else f"{name}={shown!r}"

    def command(self, function: str, arguments: Mapping[str, object]) -> str:
        return f"sa.{function}({', '.join(self.option(*pair) for pair in arguments.items())})"


class ShellWording(Wording):
    """Flags and commands, as they are typed."""

    def option(self, name: str, value: object = None) -> str:
        return " ".join(self.words(name, True if value is None else value))

    def command(self, function: str, arguments: Mapping[str, object]) -> str:
        name = _COMMANDS.get(function, function)
        words = [word for pair in arguments.items() for word in self.words(*pair)]
        return command_line(name, *words) if words else name

    def words(self, name: str, value: object) -> list[str]:
        flag = _FLAGS.get(name) or f"--{name.replace('_', '-')}"
        if isinstance(value, bool):
            return [flag if value else f"--no-{flag[2:]}"]
        values = value if isinstance(value, list | tuple) else [value]
        return [word for item in values for word in (flag, str(item))]


PYTHON, SHELL = Wording(), ShellWording()
_wording: ContextVar[Wording] = ContextVar("wording", default=PYTHON)


def option(name: str, value: object = None) -> str:
    """`option("overwrite", True)` is `--overwrite` on the command line and `overwrite=True` in Python."""
    return _wording.get().option(name, value)


def command(function: str, **arguments: object) -> str:
    """A call of one of the package's functions. Arguments that are unset, false or empty are left out."""
    return _wording.get().command(function, {name: value for name, value in arguments.items() if value})


def current_wording() -> Wording:
    return _wording.get()


@contextmanager
def worded_by(wording: Wording) -> Iterator[None]:
    token = _wording.set(wording)
    try:
        yield
    finally:
        _wording.reset(token)
