"""One iteration's candidates in rank order, each with the reviewer's decision, in a SQLite file."""

import csv
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from snapshot_assets.core.errors import SnapshotError
from snapshot_assets.core.files import atomic_file
from snapshot_assets.core.text import FORMULA_STARTS

Decision = Literal["include", "exclude"]
Shown = Literal["all", "undecided", "include", "exclude"]

LONGEST_CELL = 1 << 30
_WHERE = {
    "all": "true",
    "undecided": "decision = ''",
    "include": "decision = 'include'",
    "exclude": "decision = 'exclude'",
}


class Candidate(NamedTuple):
    """Its fields are columns of `candidates.csv`, and are empty where they are unknown."""

    rank: int
    decision: str
    id: str
    doi: str
    title: str
    authors: str
    year: str
    venue: str
    reason: str
    is_retracted: str
    likely_duplicate_of: str
    oa_url: str
    abstract: str


class Tally(NamedTuple):
    total: int
    included: int
    excluded: int

    @property
    def undecided(self) -> int:
        return self.total - self.included - self.excluded


class Screening:
    def __init__(self, path: Path) -> None:
        self._path = path

    def create(self, candidates_csv: Path) -> None:
        texts = Candidate._fields[2:]
        columns = ", ".join(texts)
        csv.field_size_limit(LONGEST_CELL)
        with (
            atomic_file(self._path) as partial,
            candidates_csv.open(encoding="utf-8-sig", newline="") as file,
            closing(sqlite3.connect(partial)) as database,
        ):
            database.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                f"CREATE TABLE candidates (rank INTEGER PRIMARY KEY, decision DEFAULT '', {columns});"
                "CREATE INDEX by_decision ON candidates (decision); CREATE INDEX by_id ON candidates (id);"
            )
            database.executemany(
                f"INSERT INTO candidates ({columns}) VALUES ({', '.join('?' * len(texts))})",
                ([_as_written(row.get(name, "")) for name in texts] for row in csv.DictReader(file)),
            )
            database.commit()

    def candidates(self, shown: Shown, first_rank: int, most: int) -> list[Candidate]:
        with self._opened() as database:
            query = f"SELECT * FROM candidates WHERE {_WHERE[shown]} AND rank >= ? ORDER BY rank LIMIT ?"
            return [Candidate(*row) for row in database.execute(query, (first_rank, most))]

    def rank_before(self, shown: Shown, rank: int, places: int) -> int | None:
        """The rank that lies so many of the shown candidates before `rank`, or the first, if any does."""
        with self._opened() as database:
            query = (
                f"SELECT rank FROM candidates WHERE {_WHERE[shown]} AND rank < ? ORDER BY rank DESC LIMIT ?"
            )
            return min((row[0] for row in database.execute(query, (rank, places))), default=None)

    def decided(self) -> list[tuple[str, str, str, str, str]]:
        """`id`, `decision`, `doi`, `year` and `title` of each candidate that has a decision."""
        with self._opened() as database:
            query = "SELECT id, decision, doi, year, title FROM candidates WHERE decision > '' ORDER BY +rank"
            return database.execute(query).fetchall()

    def tally(self) -> Tally:
        count = "(SELECT count(*) FROM candidates WHERE decision = ?)"
        with self._opened() as database:
            query = f"SELECT coalesce(max(rank), 0), {count}, {count} FROM candidates"
            return Tally(*database.execute(query, ("include", "exclude")).fetchone())

    def decide(self, rank: int, decision: Decision | None) -> bool:
        """Store a decision, or clear it. Returns whether there is such a candidate."""
        with self._opened() as database:
            query = "UPDATE candidates SET decision = ? WHERE rank = ?"
            return bool(database.execute(query, (decision or "", rank)).rowcount)

    def merge(self, decisions: Mapping[str, str]) -> dict[str, str]:
        """Store decisions by work ID. Returns the decision that each of these candidates had before."""
        with self._opened() as database:
            held = database.execute("SELECT id, decision FROM candidates")
            before = {work: decision for work, decision in held if work in decisions}
            query = "UPDATE candidates SET decision = ? WHERE id = ?"
            database.executemany(query, ((decisions[work], work) for work in before))
        return before

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """One transaction, which is on the disk when the block ends."""
        try:
            address = f"{self._path.as_uri()}?mode=rw"
            with closing(sqlite3.connect(address, uri=True, timeout=30)) as database, database:
                yield database
        except sqlite3.DatabaseError as error:
            raise SnapshotError(f"The decisions of this review cannot be read or saved: {error}.") from None


def _as_written(cell: str) -> str:
    """Without the quote that keeps a spreadsheet from running the cell."""
    return cell[1:] if cell[:1] == "'" and cell[1:2] in FORMULA_STARTS else cell
