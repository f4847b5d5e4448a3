"""Which fields of works a mirror keeps: `graph`, `screening`, `all`, or a list.

A field is named by its path, with dots and no mark for lists: `authorships.author.display_name`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.remedies import option

INDEXED = (
    *("id", "doi", "ids.doi", "ids.pmid", "locations.doi", "title", "referenced_works", "updated_date"),
    *("publication_year", "type", "language", "is_retracted", "is_pulled", "is_xpac"),
)
"""What the indexes are built from. A list always gets these too."""
AUTHOR_NAMES = ("authorships.author.display_name", "authorships.raw_author_name")
GRAPH = (
    *INDEXED,
    *AUTHOR_NAMES,
    *("ids", "publication_date", "created_date", "is_paratext", "cited_by_count", "biblio", "citation"),
    "primary_location.source.display_name",
)
SCREENING = (
    *GRAPH,
    *("display_name", "abstract", "keywords.display_name", "authorships.author.orcid"),
    *("primary_location.landing_page_url", "open_access.oa_url"),
    "mesh.descriptor_name",
    *(
        f"primary_location.source.{name}"
        for name in ("id", "type", "issn_l", "issn", "host_organization_name")
    ),
)
"""Every field that an export shows."""
SETS = {"graph": GRAPH, "screening": SCREENING}
ALL = "all"

_PATH = re.compile(r"[\w@$-]+(\.[\w@$-]+)*")


@dataclass(frozen=True)
class ColumnSet:
    name: str = ALL
    """The choice in one spelling, such as `graph` or `fwci,graph`. This is what a root stores."""

    @classmethod
    def of(cls, choice: str | Iterable[str] | None) -> Self:
        """From a set's name, or from fields and sets given as a list or with commas between them."""
        text = choice if isinstance(choice, str) else ",".join(choice or [ALL])
        words = set(text.replace("[]", "").replace(",", " ").lower().split())
        if not words or not all(map(_PATH.fullmatch, words)):
            raise InputError(
                f"{option('columns')} is {text!r}. Give graph, screening, all, or columns of works, "
                f"as in {option('columns', 'graph,fwci,topics.display_name')}."
            )
        return cls(ALL if ALL in words else ",".join(sorted(words)))

    @property
    def is_all(self) -> bool:
        return self.name == ALL

    @property
    def listed(self) -> list[str]:
        """The fields that were named one by one."""
        return [word for word in self.name.split(",") if word not in (ALL, *SETS)]

    @cached_property
    def paths(self) -> frozenset[str]:
        """The fields that are kept whole. It has no meaning for `all`."""
        paths = {path for word in self.name.split(",") for path in SETS.get(word, [word])}
        return frozenset([*INDEXED, *paths, *(AUTHOR_NAMES if "citation" in paths else ())])

    def holds(self, path: str) -> bool:
        """Whether this field is kept, with everything below it."""
        return self.is_all or any(f"{path}.".startswith(f"{kept}.") for kept in self.paths)

    def widened(self, path: str) -> str:
        """A choice that keeps this field too, by the smallest set that has it, or else by its name."""
        added = path if (whole := set_holding(path)) == ALL else whole
        more = ColumnSet(added)
        rest = [word for word in self.name.split(",") if not all(map(more.holds, SETS.get(word, [word])))]
        return ",".join([*rest, added])


EVERYTHING = ColumnSet()


def set_holding(path: str) -> str:
    """The name of the smallest set that keeps this field whole."""
    return next(name for name in (*SETS, ALL) if ColumnSet(name).holds(path))
