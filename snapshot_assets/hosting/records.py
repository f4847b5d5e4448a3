"""What is stored about a review: what was asked for, and how far each iteration has come."""

from datetime import datetime
from typing import Literal, NamedTuple

import msgspec

FORMAT = 1

Kind = Literal["first", "next", "update"]
Status = Literal["draft", "checking", "checked", "searching", "stopped", "done"]
Refusals = dict[str, list[str]]
"""Why something cannot be used, by the name of the field that holds it."""


class Key(NamedTuple):
    """Names one iteration of one review."""

    review: str
    number: int


class TypedOptions(msgspec.Struct, frozen=True, kw_only=True):
    """The options of a search as they were typed, so that a refused one can be shown again."""

    direction: str = "both"
    from_year: str = ""
    to_year: str = ""
    types: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()
    other_languages: str = ""
    exclude_retracted: bool = False
    indirect: str = ""
    max_results: str = ""


class Upload(msgspec.Struct, frozen=True):
    field: str
    token: str
    """The name of its own folder, so that two files may have one name."""
    name: str


class Review(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str = ""
    created_at: datetime
    settings: TypedOptions = TypedOptions()
    uploads: tuple[Upload, ...] = ()


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """What a finished search found."""

    searched_at: datetime
    source: str
    keypapers: int
    identified: list[tuple[str, int]]
    """The records found each way, by the report's labels."""
    removed: list[tuple[str, int]]
    candidates: int
    warnings: tuple[str, ...] = ()


class Stop(msgspec.Struct, frozen=True):
    """Why a check or a search is not running. With nothing set, it was cancelled."""

    problem: str = ""
    budget_spent: bool = False
    resets_at: datetime | None = None


class HostedSearch(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    kind: Kind = "first"
    status: Status = "draft"
    changed_at: datetime
    is_checked: bool = True
    """Whether its keypapers are settled, so that what goes on after a stop is the search."""
    expected_works: int = 0
    refusals: Refusals = {}
    unusable: tuple[str, ...] = ()
    """The tokens of the uploads that were refused."""
    stop: Stop | None = None
    summary: Summary | None = None
