"""Text as it is shown to people."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

PROGRAM = "snapshot-assets"
SOURCE_FORMS = "s3://BUCKET[/PREFIX], http(s)://HOST/BUCKET[/PREFIX], or a folder that holds data/."
FORMULA_STARTS = ("=", "+", "-", "@")


def human_bytes(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def human_duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(0, seconds):.0f} s"


def public_url(url: str) -> str:
    """The URL without its user info and query, where secrets travel."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def spreadsheet_text(cell: str) -> str:
    """The cell as text that no spreadsheet runs as a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell


def command_line(*arguments: object) -> str:
    """A `snapshot-assets` command that can be pasted into this platform's shell."""
    # From a virtual environment that is not active, only the path that started this process works.
    off_path = Path(sys.argv[0]).stem == PROGRAM and not shutil.which(PROGRAM)
    words = [sys.argv[0] if off_path else PROGRAM, *map(str, arguments)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def printable(text: str, keep: str = "") -> str:
    """With a space for each character that could steer a terminal, other than those to `keep`."""
    return "".join(character if character.isprintable() or character in keep else " " for character in text)
