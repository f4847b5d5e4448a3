"""The counts of a search: what each round found, and the flow of records that a review reports."""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

C = TypeVar("C", bound=msgspec.Struct)


class Removed(msgspec.Struct, frozen=True):
    """Nodes by their `excluded_by`. Each counts once, under the first of these that applies."""

    year: int = 0
    type: int = 0
    language: int = 0
    retracted: int = 0
    screened: int = 0

    @property
    def total(self) -> int:
        return sum(msgspec.structs.astuple(self))


class Round(msgspec.Struct, frozen=True, kw_only=True):
    """`found_citing + found_cited - duplicates == citing + cited == removed.total + candidates`."""

    round: int
    expanded: int
    """The works whose citers and references were followed."""
    raw_citing: int | None = None
    """Their citers, counted once for each of them that they cite. None where it was not recorded."""
    raw_cited: int | None = None
    found_citing: int
    """Distinct works that cite one of them, whether they were nodes already or not."""
    found_cited: int
    found_both: int | None = None
    citing: int
    """New nodes with this relation."""
    cited: int
    removed: Removed

    @property
    def duplicates(self) -> int:
        return self.found_citing + self.found_cited - self.citing - self.cited

    @property
    def candidates(self) -> int:
        return self.citing + self.cited - self.removed.total


class Indirect(msgspec.Struct, frozen=True):
    """The works that were added for their indirect links. All of them are candidates."""

    co_cited: int = 0
    co_citing: int = 0
    considered: int = 0
    """The works with any indirect link to a keypaper, from which those were chosen."""
    common_references: int = 0
    """References of keypapers that too many works cite for them to count as a link."""


class Decided(msgspec.Struct, frozen=True):
    """The reviewer's decisions on one iteration's candidates, as later iterations were told them."""

    included: int = 0
    excluded: int = 0


class Flow(msgspec.Struct, frozen=True, kw_only=True):
    """The numbers of a flow diagram, for one iteration or for a whole review.

    `identified - duplicates - removed.total - earlier == candidates == included + excluded + undecided`
    """

    raw_citing: int | None
    """Forward: a citer counts once for each work that it was found through. None where not recorded."""
    raw_cited: int | None
    found_citing: int
    """Forward, without those repeats."""
    found_cited: int
    found_both: int | None
    co_cited: int
    co_citing: int
    duplicates: int
    """Found both ways, found in an earlier round, or a keypaper."""
    removed: Removed
    """Only works that no earlier iteration reached, so `screened` counts the exclusions alone."""
    earlier: int
    """Left out because an earlier iteration had dealt with them."""
    candidates: int
    included: int
    excluded: int

    @property
    def identified(self) -> int:
        return self.found_citing + self.found_cited + self.co_cited + self.co_citing

    @property
    def undecided(self) -> int:
        return self.candidates - self.included - self.excluded


def summed(parts: Iterable[C]) -> C:
    """Field by field. A count that one part did not record is unknown for the whole."""
    first, *rest = parts
    return type(first)(
        **{name: total([getattr(part, name) for part in (first, *rest)]) for name in first.__struct_fields__}
    )


def total(values: list[Any]) -> Any:
    if None in values:
        return None
    return summed(values) if values and isinstance(values[0], msgspec.Struct) else sum(values)
