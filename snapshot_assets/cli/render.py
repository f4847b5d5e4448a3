"""Reports, log lines and progress bars on the terminal. Text from data is never read as markup."""

import json
import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import click

from snapshot_assets.core import progress
from snapshot_assets.core.report import Report
from snapshot_assets.core.text import printable

MOST_LINES = 30
NARROWEST = 32
"""A table that would fold a column to fewer characters is printed a row at a time."""


def lines(text: str) -> str:
    """A message as it may reach a terminal. Any message can quote data."""
    return printable(text, keep="\n")


def show(report: Report, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(report.as_dict(), indent=2))
    elif not report.was_streamed:
        if figures := report.figures():
            print_table([{"Metric": label, "Value": value} for label, value in figures.items()], report.title)
        if rows := report.rows():
            print_table(rows, "" if figures else report.title, report.may_be_wide)
        for note in report.notes():
            click.echo(lines(note))
    _print_lines("Warning", "yellow", report.warnings)
    _print_lines("Failed", "red", report.problems)


def print_table(rows: Sequence[Mapping[str, object]], title: str = "", may_be_wide: bool = False) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(width=None if sys.stdout.isatty() else 200)
    cells = [{printable(name): _cell(name, value) for name, value in row.items()} for row in rows]
    widths = (max(len(name), *(min(len(row[name]), NARROWEST) for row in cells)) + 3 for name in cells[0])
    if may_be_wide and sum(widths) > console.width:
        label = max(map(len, cells[0]))
        for number, texts in enumerate(cells, 1):
            click.echo(click.style(f"Row {number:,}", bold=True))
            click.echo("".join(f"  {name:{label}}  {cell}".rstrip() + "\n" for name, cell in texts.items()))
        return
    table = Table(title=Text(title) if title else None)
    for name, value in rows[0].items():
        numeric = isinstance(value, int | float) and name != "Value"
        table.add_column(Text(printable(name)), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(name, value)) for name, value in row.items()))
    console.print(table)


def _cell(name: str, value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}"
    if type(value) is int and "year" not in name.lower():
        return f"{value:,}"
    return "" if value is None else printable(str(value))


def _print_lines(label: str, colour: str, texts: Sequence[str]) -> None:
    for text in texts[:MOST_LINES]:
        click.echo(f"{click.style(label + ':', fg=colour)} {lines(text)}", err=True)
    if len(texts) > MOST_LINES:
        click.echo(f"… and {len(texts) - MOST_LINES:,} more. --json lists them all.", err=True)


class _LogLines(logging.Handler):
    def __init__(self, to_stderr: bool) -> None:
        super().__init__()
        self.to_stderr = to_stderr

    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stderr if self.to_stderr or record.levelno > logging.INFO else sys.stdout
        print(lines(record.getMessage()), file=stream, flush=True)


@contextmanager
def activity(to_stderr: bool) -> Iterator[None]:
    """Print the library's log lines and its progress: as bars on a terminal, and elsewhere as lines."""
    handler = _LogLines(to_stderr)
    progress.log.addHandler(handler)
    progress.log.setLevel(logging.INFO)
    with ExitStack() as stack:
        stack.callback(progress.log.removeHandler, handler)
        if sys.stderr.isatty():
            stack.enter_context(progress.shown_by(stack.enter_context(_bars())))
        else:
            stack.enter_context(progress.told_in_lines(lambda line: click.echo(line, err=True)))
        yield


@contextmanager
def _bars() -> Iterator[progress.Display]:
    from rich import progress as rich
    from rich.console import Console

    bars = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeElapsedColumn(),
        rich.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )

    @contextmanager
    def display(name: str, total: int | None) -> Iterator[progress.Advance]:
        task = bars.add_task(printable(name), total=total)
        try:
            yield lambda steps: bars.advance(task, steps)
        finally:
            bars.remove_task(task)

    with bars:
        yield display
