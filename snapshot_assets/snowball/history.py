"""What a review's earlier iterations hand to the next: settings, keypapers, exclusions and decisions."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec.structs import replace

from snapshot_assets.core.arrays import among, distinct, ints
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.identifiers import work_url
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.remedies import option
from snapshot_assets.index.keys import work_numbers, work_urls
from snapshot_assets.references.entry import Entry, entry_from_text
from snapshot_assets.references.read import read_decisions
from snapshot_assets.references.spreadsheet_numbers import some
from snapshot_assets.references.work_table import match_table
from snapshot_assets.snowball import layout
from snapshot_assets.snowball.account import Decided
from snapshot_assets.snowball.folder import SnowballFolder, was_seen
from snapshot_assets.snowball.options import (
    OTHER_KEY_VARIABLE,
    PUBLIC_ENDPOINT,
    Filters,
    Options,
    SearchSettings,
)
from snapshot_assets.snowball.outcomes import read_outcomes, write_csv
from snapshot_assets.snowball.provenance import Iteration
from snapshot_assets.snowball.source import NO_IDS, Ids, WorkSource, union

SCHEMA = pa.schema(
    {"id": pa.int64(), "iteration": pa.int64(), "publication_year": pa.int64()}
    | dict.fromkeys(("relation", "excluded_by", "decision", "doi", "pmid", "title", "citation"), pa.string())
)
"""A row for each work that a review has reached, in the order of `id`, as it was when first let through."""
_INHERITED = [name for name in SearchSettings.__struct_fields__ if name != "fetch_abstracts"]
"""A search on a mirror uses the network only when it is told to."""


class Decisions(NamedTuple):
    by_work: dict[int, str]
    """`include` or `exclude`, by work number."""
    unmatched: list[Entry]
    """Decided entries that name none of the review's works."""
    disputed: list[int]
    """Works that one entry includes and another excludes. They count as included."""


def match_decisions(folder: StrPath, files: Sequence[StrPath]) -> Decisions:
    """What these files decide about the works of a search and of its earlier iterations."""
    return _matched(_works_so_far(SnowballFolder.open(folder)), files)


@dataclass(frozen=True)
class History:
    """Empty for a review's first search."""

    iterations: tuple[Iteration, ...] = ()
    works: pa.Table = field(default_factory=SCHEMA.empty_table)
    keypapers: Sequence[Entry] = ()
    exclusions: Sequence[Entry] = ()
    warnings: Sequence[str] = ()

    @classmethod
    def read(cls, options: Options) -> "History":
        if not options.continue_from:
            return cls()
        last = SnowballFolder.open(options.continue_from)
        with last.unchanged():
            works, exclusions = _works_so_far(last), last.exclusions()
        decisions = _matched(works, options.decisions)
        works = _with_decisions(works, decisions.by_work)
        rejected = distinct([number for number, word in decisions.by_work.items() if word == "exclude"])
        held = work_numbers(pa.array(last.provenance.keypapers))
        included = ints([number for number, word in decisions.by_work.items() if word == "include"])
        keypapers = [
            entry_from_text(work_url(number))
            for number in union(held[~among(held, rejected)], included).tolist()
        ]
        keypapers += _never_found(last.path / layout.KEYPAPERS)
        for entry in decisions.unmatched:
            (keypapers if entry.decision == "include" else exclusions).append(entry._replace(decision=None))
        named = {
            "Keypapers that the decisions exclude, and that are keypapers no longer": [
                f"W{number}" for number in held[among(held, rejected)].tolist()
            ],
            "Works that are both included and excluded, and count as included": [
                f"W{number}" for number in decisions.disputed
            ],
            "Decisions on records that this review never offered, taken as keypapers or exclusions": [
                entry.input for entry in decisions.unmatched
            ],
        }
        warnings = [f"{what} ({len(names):,}): {some(names)}." for what, names in named.items() if names]
        return cls(last.provenance.as_earlier(), works, keypapers, exclusions, warnings)

    def inherited_by(self, options: Options) -> Options:
        """The options, with the last iteration's settings and source wherever none were given."""
        if not self.iterations:
            return options
        last, own = self.iterations[-1], {*options.given, *Filters.__struct_fields__ * options.reset_filters}
        taken = {name: getattr(last, name) for name in (*_INHERITED, "max_nodes") if name not in own}
        if own.isdisjoint(("snapshot", "endpoint")):
            remedy = f"Name the source with {option('snapshot')} or {option('endpoint')}."
            if last.snapshot and not Path(last.snapshot).is_dir():
                raise InputError(
                    f"The last iteration searched a mirror that is not on this machine. {remedy}"
                )
            # A folder can come from anybody, so it never chooses who gets a key.
            if last.endpoint not in (None, PUBLIC_ENDPOINT) and os.environ.get(OTHER_KEY_VARIABLE):
                raise InputError(
                    f"The last iteration asked {last.endpoint}, which would get your key. {remedy}"
                )
            taken |= {"snapshot": last.snapshot, "endpoint": last.endpoint or PUBLIC_ENDPOINT}
        return replace(options, **taken)

    def reached(self, source: WorkSource, nodes: Ids) -> tuple[Ids, Ids]:
        """Every work of the earlier iterations, and those that the reviewer has seen, under today's IDs."""
        ids = self._ids()
        gone = self.works.filter(~among(ids, nodes)).select(["id", "doi"]).drop_null().to_pydict()
        # The API tells of a merge only when asked, and a DOI that has moved to a node gives reason to ask.
        moved = zip(gone["id"], source.local.by_doi(gone["doi"]), strict=True)
        source.existing(ints([number for number, holders in moved if holders and number not in holders]))
        today = source.survivors(ids)
        return distinct(today), distinct(today[was_seen(self.works)])

    def indirect_of_the_same(self, keypapers: Ids) -> Ids:
        """The indirect works that were offered for just these keypapers, which keep their places."""
        urls, since = tuple(map(work_url, keypapers.tolist())), len(self.iterations)
        while since and self.iterations[since - 1].keypapers == urls:
            since -= 1
        indirect = pc.is_in(self.works["relation"], pa.array(layout.INDIRECT_RELATIONS))
        recent = np.asarray(pc.and_(indirect, pc.greater(self.works["iteration"], since)), bool)
        return ints(self._ids()[recent])

    def sound_since(self, number: int) -> datetime | None:
        """When the review met this work, if no iteration since has found it retracted."""
        met = self.works.filter(pc.field("id") == number)["iteration"].to_pylist()
        since = self.iterations[met[0] - 1 :] if met else ()
        sound = since and all(i.retracted is not None and work_url(number) not in i.retracted for i in since)
        return since[0].created_at if sound else None

    def write(
        self, folder: Path, keypapers: Ids, settings: SearchSettings
    ) -> tuple[tuple[Iteration, ...], list[str]]:
        """Returns the earlier iterations with their decisions counted, and what to warn of."""
        if not self.iterations:
            return (), []
        chosen = self._ids()[among(self._ids(), keypapers)]
        works = _with_decisions(self.works, dict.fromkeys(chosen.tolist(), "include"))
        pq.write_table(works, folder / layout.HISTORY, compression="zstd")
        offered = works.filter((pc.field("relation") != "keypaper") & pc.field("excluded_by").is_null())
        offered = offered.sort_by("iteration")
        shown = {
            "iteration": offered["iteration"],
            "id": work_urls(offered["id"].to_numpy()),
            **{name: offered[name] for name in ("doi", "title")},
            "decision": offered["decision"].fill_null("undecided"),
        }
        cells = {name: column.to_pylist() for name, column in shown.items()}
        write_csv(folder / layout.EARLIER, list(cells), zip(*cells.values(), strict=True))
        counts = Counter(zip(cells["iteration"], cells["decision"], strict=True))
        iterations = tuple(
            replace(one, decided=Decided(counts[number, "include"], counts[number, "exclude"]))
            for number, one in enumerate(self.iterations, 1)
        )
        warnings = [*_changes(self.iterations[-1], settings), *self.warnings]
        if undecided := offered.filter(pc.field("decision").is_null())["id"].to_pylist():
            warnings.append(
                "Earlier records with no decision, which are neither followed nor offered again "
                f"({len(undecided):,}): {some(f'W{n}' for n in undecided)}. See {layout.EARLIER}."
            )
        return iterations, warnings

    def _ids(self) -> Ids:
        return ints(self.works["id"].to_numpy()) if self.works else NO_IDS


def _works_so_far(last: SnowballFolder) -> pa.Table:
    """The folder's history and its own nodes. A work counts from when it was first let through."""
    tables = [last.table(layout.HISTORY) or SCHEMA.empty_table()]
    for batch in last.node_batches({*SCHEMA.names, "ids.pmid"}):
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        columns["id"] = pa.array(work_numbers(batch["id"]))
        columns["iteration"] = pa.repeat(len(last.provenance.iterations), len(batch))
        if "ids" in columns:
            columns["pmid"] = pc.struct_field(batch["ids"], "pmid")
        blank = pa.nulls(len(batch))
        tables.append(
            pa.table([columns.get(one.name, blank).cast(one.type) for one in SCHEMA], schema=SCHEMA)
        )
    works = pa.concat_tables(tables)
    ids = works["id"].to_numpy()
    order = np.lexsort((works["iteration"].to_numpy(), ~was_seen(works), ids))
    return works.take(order[np.unique(ids[order], return_index=True)[1]])


def _matched(works: pa.Table, files: Sequence[StrPath]) -> Decisions:
    entries = [
        entry._replace(file=Path(path).name)
        for path in files
        for entry in read_decisions(path)
        if entry.decision in ("include", "exclude")
    ]
    matches = match_table(entries, works) if entries else []
    included, excluded = (
        {number for match in matches if match.entry.decision == word for number in match.works}
        for word in ("include", "exclude")
    )
    by_work = dict.fromkeys(sorted(excluded), "exclude") | dict.fromkeys(sorted(included), "include")
    return Decisions(by_work, [m.entry for m in matches if not m.works], sorted(included & excluded))


def _with_decisions(works: pa.Table, decisions: dict[int, str]) -> pa.Table:
    at = pc.index_in(works["id"], pa.array(decisions.keys(), pa.int64()))
    new = pa.array(decisions.values(), pa.string()).take(at)
    return works.set_column(
        SCHEMA.get_field_index("decision"), "decision", pc.coalesce(new, works["decision"])
    )


def _never_found(path: Path) -> list[Entry]:
    """OpenAlex may have gained them since. The table is for people, so one that was spoilt is passed over."""
    try:
        lost = [row for row in read_outcomes(path) if row.status == "not_found"]
    except (OSError, ValueError):
        return []
    return [
        entry_from_text(row.input)._replace(
            doi=row.doi or None, title=row.title or None, year=row.year, author=row.author or None
        )
        for row in lost
    ]


def _changes(last: SearchSettings, now: SearchSettings) -> list[str]:
    def shown(value: object) -> str:
        if isinstance(value, tuple):
            return ", ".join(sorted(value)) or "not set"
        return "not set" if value is None else {"True": "yes", "False": "no"}.get(str(value), str(value))

    values = ((name, shown(getattr(last, name)), shown(getattr(now, name))) for name in _INHERITED)
    return [
        f"The {'filter' if name in Filters.__struct_fields__ else 'setting'} {name.replace('_', '-')} "
        f"has changed since the last iteration: it was {before}, and is now {after}."
        for name, before, after in values
        if before != after
    ]
