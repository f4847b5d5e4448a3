"""What Redis and a triplestore have in common: they say which identifiers Meta holds, or the run fails."""

import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from snapshot_assets.core.errors import ServiceError
from snapshot_assets.core.remedies import option

T = TypeVar("T")
Flags = NDArray[np.bool_]

RETRIES = 4
FIRST_PAUSE_SECONDS = 0.25


class NoAnswer(Exception):
    """A failure that may pass. Its message holds no secret."""


class Backend(ABC):
    """Any number of threads may ask at once."""

    batch_size: int

    def __init__(self, name: str, timeout: float) -> None:
        self.name = name
        """Safe to show."""
        self.timeout = timeout

    def holds(self, identifiers: pl.Series) -> Flags:
        return self._patiently(lambda: self._ask(identifiers))

    def require_identifiers(self) -> None:
        if self._patiently(self._is_empty):
            raise ServiceError(
                f"{self.name} holds no identifiers, so every row would pass as new. "
                f"Check the address and load Meta's identifiers, or use {option('no_lookup', True)}."
            )

    @abstractmethod
    def _ask(self, identifiers: pl.Series) -> Flags: ...

    @abstractmethod
    def _is_empty(self) -> bool: ...

    def _patiently(self, request: Callable[[], T]) -> T:
        deadline = time.monotonic() + 2 * self.timeout
        for attempt in itertools.count():
            try:
                return request()
            except NoAnswer as error:
                cause = str(error).rstrip(".")
            if attempt == RETRIES or time.monotonic() >= deadline:
                break
            time.sleep(FIRST_PAUSE_SECONDS * 2**attempt)
        raise ServiceError(
            f"{self.name} failed {attempt + 1} times: {cause}. Nothing was written. "
            f"Check the server and its address, or raise {option('timeout')} if it is slow."
        )
