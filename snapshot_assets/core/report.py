"""What an operation returns. Python hands it over, the CLI prints it, and an asset attaches it."""

from collections.abc import Iterable
from datetime import UTC, datetime
from html import escape
from pathlib import Path
from typing import ClassVar

import msgspec

from snapshot_assets.core.files import write_json
from snapshot_assets.core.paths import Root

Figure = str | int | float
NOTEBOOK_ROWS = 50


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """Subclasses repeat `frozen=True, kw_only=True`, add their facts, and label them in `figures`."""

    title: ClassVar[str] = ""
    may_be_wide: ClassVar[bool] = False
    """Whether its rows can have any number of columns."""

    problems: tuple[str, ...] = ()
    """Work that failed. Any entry makes the exit code 1."""
    warnings: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def was_streamed(self) -> bool:
        """Whether the result has gone to standard output, where nothing may follow it."""
        return False

    def figures(self) -> dict[str, Figure]:
        """The headline facts, by label."""
        return {}

    def rows(self) -> list[dict[str, Figure]]:
        """A short table of detail, where there is one."""
        return []

    def notes(self) -> list[str]:
        """Closing lines, such as the next command to run."""
        return []

    def as_dict(self) -> dict[str, object]:
        return {"ok": self.ok, **msgspec.to_builtins(self, enc_hook=str)}

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        figures, rows = self.figures(), self.rows()
        parts = [f"<h4>{escape(self.title)}</h4>"] if self.title else []
        if figures:
            parts.append(_table(f"{_tags('th', [label])}{_tags('td', [v])}" for label, v in figures.items()))
        if rows:
            shown = (_tags("td", row.values()) for row in rows[:NOTEBOOK_ROWS])
            parts.append(_table([_tags("th", rows[0]), *shown]))
        more = [f"The first {NOTEBOOK_ROWS} of {len(rows):,} rows."] if len(rows) > NOTEBOOK_ROWS else []
        warnings = [f"Warning: {text}" for text in self.warnings]
        problems = [f"Failed: {text}" for text in self.problems]
        return "".join(parts) + _tags("p", [*more, *self.notes(), *warnings, *problems])

    def save(self, root: Root, command: str) -> Path:
        """Keep the report for people to read. No decision is ever taken from a saved report."""
        path = root.reports / f"{command}-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z.json"
        write_json(path, self.as_dict())
        return path


def _tags(name: str, values: Iterable[Figure]) -> str:
    texts = (v if isinstance(v, str) else f"{v:,}" if isinstance(v, int) else f"{v:,.2f}" for v in values)
    return "".join(f'<{name} style="text-align: left">{escape(text)}</{name}>' for text in texts)


def _table(rows: Iterable[str]) -> str:
    # The classes keep Jupyter from reading the text between two dollar signs as mathematics.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'
    )
