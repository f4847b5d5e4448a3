"""The shapes of what is asked of the API, and of what it answers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from snapshot_assets.core.identifiers import work_number


class Query(NamedTuple):
    """The works that match any of the values, such as `cites:W1|W2`."""

    kind: str
    values: tuple[str, ...]
    select: str = ""
    """The fields wanted, with commas between them. Default: all."""

    def __str__(self) -> str:
        return f"{self.kind}:{'|'.join(self.values)}"

    def halves(self) -> tuple["Query", "Query"]:
        middle = len(self.values) // 2
        return self._replace(values=self.values[:middle]), self._replace(values=self.values[middle:])

    def singly(self) -> list["Query"]:
        return [self._replace(values=(value,)) for value in self.values]


class ListedWork(msgspec.Struct):
    """The fields that a walk needs. They are taken as they come: the converter judges their types."""

    id: str
    doi: Any = None
    ids: Any = None
    locations: msgspec.Raw = msgspec.Raw(b"null")
    publication_year: Any = None
    type: Any = None
    language: Any = None
    is_retracted: Any = None
    is_pulled: Any = None
    is_xpac: Any = None
    cited_by_count: Any = None
    referenced_works: msgspec.Raw = msgspec.Raw(b"null")

    def references(self) -> list[str]:
        listed = msgspec.json.decode(self.referenced_works)
        return [text for text in listed if isinstance(text, str)] if isinstance(listed, list) else []

    def location_dois(self) -> list[str]:
        try:
            places = msgspec.json.decode(self.locations, type=list[_Location | None] | None)
        except msgspec.ValidationError:
            return []
        return [place.doi for place in places or () if place and isinstance(place.doi, str)]


class _Location(msgspec.Struct):
    doi: Any = None


class _Meta(msgspec.Struct):
    count: int
    next_cursor: str | None = None
    timed_out: bool | None = None


class _List(msgspec.Struct):
    meta: _Meta
    results: list[msgspec.Raw]


class Page(NamedTuple):
    name: str
    """Its file. A single look-up is saved as a list of one work, or of none."""
    meta: _Meta
    records: list[msgspec.Raw]

    @classmethod
    def of(cls, name: str, body: bytes) -> "Page":
        answer = msgspec.json.decode(body, type=_List)
        return cls(name, answer.meta, answer.results)

    def works(self) -> Iterator[tuple[int, ListedWork]]:
        for record in self.records:
            work = msgspec.json.decode(record, type=ListedWork)
            if (number := work_number(work.id)) is None:
                raise msgspec.ValidationError("a result is not a work")
            yield number, work
