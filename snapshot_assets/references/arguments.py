"""Tells the names of files from the identifiers and titles that are given in the same list."""

import glob
import os
import re
from pathlib import Path

from snapshot_assets.references.entry import entry_from_text

_FILE_NAME = re.compile(
    r"\.(?:ris|bib|bibtex|nbib|enw|ciw|xml|json|jsonl|csv|tsv|txt|xlsx?|ods|docx?|pdf|zip)$", re.I
)


def names_a_file(text: str) -> bool:
    """A file that is missing counts too, so that it is reported as one and never taken for a study."""
    if not text.strip() or entry_from_text(text).has_identifier or "://" in text:
        return False
    return bool(_FILE_NAME.search(text)) or os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111


def files_matching(pattern: str | os.PathLike[str]) -> list[str]:
    """The absolute path, or those of a pattern such as `db/*.ris` that no shell has expanded."""
    path = Path(pattern).expanduser().absolute()
    matching = [] if os.path.exists(path) else sorted(glob.glob(str(path)))  # noqa: PTH110, PTH207
    return matching or [str(path)]
