"""Progress of long work. The library reports it; whoever calls the library decides how it is shown."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field

from snapshot_assets.core.text import human_duration

log = logging.getLogger("snapshot_assets")

SECONDS_BETWEEN_LINES = 10

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def phase(name: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """`with phase("Converting", len(files)) as advance:`, then `advance(1)` for each."""
    display = _display.get()
    return display(name, total) if display else nullcontext(lambda steps: None)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


@dataclass(eq=False)
class _Phase:
    name: str
    total: int | None
    done: int = 0
    started: float = field(default_factory=time.monotonic)

    def advance(self, steps: int) -> None:
        self.done += steps

    def __str__(self) -> str:
        seconds = time.monotonic() - self.started
        if not self.total:
            return f"{self.name}: {human_duration(seconds)} so far"
        left = f", about {human_duration(seconds * (self.total / self.done - 1))} left" if self.done else ""
        return f"{self.name}: {self.done:,} of {self.total:,} ({self.done / self.total:.0%}){left}"


def stamped(text: str) -> str:
    return f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {text}"


@contextmanager
def told_in_lines(write: Callable[[str], object]) -> Iterator[None]:
    """Where there is no terminal, write a timestamped line about the open phases, even while they stall."""
    phases: list[_Phase] = []
    ended = threading.Event()

    @contextmanager
    def display(name: str, total: int | None) -> Iterator[Advance]:
        phases.append(begun := _Phase(name, total))
        try:
            yield begun.advance
        finally:
            phases.remove(begun)

    def tell() -> None:
        while not ended.wait(SECONDS_BETWEEN_LINES):
            if text := "; ".join(map(str, phases)):
                write(stamped(text))

    threading.Thread(target=tell, daemon=True).start()
    try:
        with shown_by(display):
            yield
    finally:
        ended.set()


def logged_unless_shown() -> AbstractContextManager[None]:
    """For long work that nobody asked for, whose progress is told even where no front end shows it."""
    return nullcontext() if _display.get() else told_in_lines(log.warning)
