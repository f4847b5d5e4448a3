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


def show(report: Report, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(report.as_dict(), indent=2))
    else:
        if figures := report.figures():
            print_table([{"Metric": label, "Value": value} for label, value in figures.items()], report.title)
        if rows := report.rows():
            print_table(rows, "" if figures else report.title)
        for note in report.notes():
            click.echo(note)
    _print_lines("Warning", "yellow", report.warnings)
    _print_lines("Failed", "red", report.problems)


def print_table(rows: Sequence[Mapping[str, object]], title: str = "") -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(title=Text(title) if title else None)
    for name, value in rows[0].items():
        numeric = isinstance(value, int | float) and name != "Value"
        table.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(name, value)) for name, value in row.items()))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def _cell(name: str, value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}"
    if type(value) is int and "year" not in name.lower():
        return f"{value:,}"
    return "" if value is None else printable(str(value))


def _print_lines(label: str, colour: str, lines: Sequence[str]) -> None:
    for line in lines[:MOST_LINES]:
        click.echo(f"{click.style(label + ':', fg=colour)} {line}", err=True)
    if len(lines) > MOST_LINES:
        click.echo(f"… and {len(lines) - MOST_LINES:,} more. --json lists them all.", err=True)


class _LogLines(logging.Handler):
    def __init__(self, to_stderr: bool) -> None:
        super().__init__()
        self.to_stderr = to_stderr

    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stderr if self.to_stderr or record.levelno > logging.INFO else sys.stdout
        print(record.getMessage(), file=stream, flush=True)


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
        task = bars.add_task(name, total=total)
        try:
            yield lambda steps: bars.advance(task, steps)
        finally:
            bars.remove_task(task)

    with bars:
        yield display
