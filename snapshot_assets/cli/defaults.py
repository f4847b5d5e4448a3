"""`openalex-snapshot.yaml`: each flag is a key under its command's section."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.settings import read_yaml

SHARED = "defaults"
"""The section whose keys go to every command that has such a flag."""


def read_defaults(
    path: Path, ctx: click.Context, commands: dict[str, click.Command]
) -> dict[str, dict[str, Any]]:
    """Click's `default_map`. Every section is checked, whichever command runs."""
    defaults: dict[str, dict[str, Any]] = {name: {} for name in commands}
    for section, values in sorted(
        read_yaml(path, as_typed=True).items(), key=lambda item: _key(item[0]) != SHARED
    ):
        name = _key(section)
        if not isinstance(values, dict | None):
            raise InputError(
                f"{path}: `{section}` is not a section. Put flags under a command, such as `convert:`."
            )
        if name not in (*commands, SHARED):
            warning = f"Warning: {path}: there is no command `{section}`, so its section is ignored."
            click.echo(warning + _hint(name, commands), err=True)
            continue
        flags = {other: _flags(command) for other, command in commands.items() if name in (other, SHARED)}
        spellings: dict[str, str] = {}
        for key, value in (values or {}).items():
            place = f"{path}: `{section}.{key}`"
            if (first := spellings.setdefault(_key(key), key)) != key:
                raise InputError(f"{place} is given twice, once as `{first}`. Keep one.")
            takers = {other: known[_key(key)] for other, known in flags.items() if _key(key) in known}
            if not takers:
                hint = _hint(_key(key), {spelling for known in flags.values() for spelling in known})
                raise InputError(
                    f"{place} is not a flag of {'any command' if name == SHARED else name}.{hint}"
                )
            for other, option in takers.items() if value is not None else ():
                try:
                    defaults[other][option.name] = _value(option, _key(key), value, ctx)
                except click.BadParameter as error:
                    # Another command's input file need not exist now.
                    if other == ctx.invoked_subcommand or not isinstance(option.type, click.Path):
                        raise InputError(f"{place}: {error.message}") from None
    return defaults


def _flags(command: click.Command) -> dict[str, click.Option]:
    return {
        _key(spelling): option
        for option in command.params
        if isinstance(option, click.Option)
        for spelling in (option.name, *option.opts, *option.secondary_opts)
        if len(spelling.lstrip("-")) > 1
    }


def _value(option: click.Option, key: str, value: object, ctx: click.Context) -> object:
    items = value if isinstance(value, list) and option.multiple else [value]
    if any(isinstance(item, dict | list) for item in items):
        raise click.BadParameter(f"it takes {'plain values' if option.multiple else 'one value'}.")
    # Each value passes the same check as on the command line.
    if not option.is_flag:
        texts = [str(item) for item in items]
        for text in texts:
            option.type.convert(text, option, ctx)
        return texts if option.multiple else texts[0]
    given = click.BOOL.convert(str(value), option, ctx)
    switches_off = key != option.name and (
        key in map(_key, option.secondary_opts) or option.flag_value is False
    )
    return given != switches_off


def _key(spelling: str) -> str:
    return spelling.lstrip("-").lower().replace("-", "_")


def _hint(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), 1)
    return f" Did you mean `{close[0]}`?" if close else ""
