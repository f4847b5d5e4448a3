"""From the settings of a review, as they were typed, to the options of its search."""

import re
from typing import Any

import msgspec

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.remedies import option
from snapshot_assets.hosting.records import Refusals, TypedOptions
from snapshot_assets.snowball.options import Options

_YEAR = (r"[1-9][0-9]{3}", "a year with four digits, such as 2015")
_COUNT = (r"[0-9]{1,3}(?:[, ]?[0-9]{3}){0,2}", "a whole number, such as 200")
_NUMBERS = {"from_year": _YEAR, "to_year": _YEAR, "indirect": _COUNT, "max_results": _COUNT}


def options_of(settings: TypedOptions) -> tuple[dict[str, Any], Refusals]:
    """The options that can be used, and why each of the others cannot."""
    options: dict[str, Any] = {}
    refusals: Refusals = {}
    for field, typed in msgspec.structs.asdict(settings).items():
        if not typed:
            continue
        try:
            added = _option(field, typed, options)
            Options.of(output=".", **(options | added))
            options |= added
        except InputError as error:
            refusals[field] = [str(error)]
    return options, refusals


def _option(field: str, typed: Any, earlier: dict[str, Any]) -> dict[str, Any]:
    if field == "other_languages":
        return {"languages": [*earlier.get("languages", ()), *re.split(r"[\s,;]+", typed)]}
    if field not in _NUMBERS:
        return {field: typed}
    pattern, wanted = _NUMBERS[field]
    if not re.fullmatch(pattern, typed):
        raise InputError(f"{option(field)} takes {wanted}, or nothing.")
    return {field: int(re.sub("[, ]", "", typed))}
