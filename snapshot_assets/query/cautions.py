"""Python warnings, for results that have no report to carry them."""

import warnings
from collections.abc import Iterable


class MirrorWarning(UserWarning):
    """Something to know about a result, such as that a newer release is waiting or has failed."""


class PartialMirrorWarning(MirrorWarning):
    """A result comes from an index that leaves files out."""


def caution(texts: Iterable[str], partial: str | None, stacklevel: int = 3) -> None:
    for text in texts:
        warnings.warn(
            text, PartialMirrorWarning if partial and text in partial else MirrorWarning, stacklevel
        )
