"""Reads a posted form. Files go straight to the disk, and the limits hold while they arrive."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import BinaryIO
from urllib.parse import parse_qsl

from multipart import MultipartError, MultipartSegment, PushMultipartParser, parse_options_header
from starlette.exceptions import HTTPException
from starlette.requests import Request

from snapshot_assets.core.text import human_bytes
from snapshot_assets.hosting.records import Refusals
from snapshot_assets.hosting.store import file_name
from snapshot_assets.references.read import LARGEST_FILE

LARGEST_FORM = 500_000_000
LARGEST_SMALL_FORM = 100_000
LONGEST_PASTE = 2_000_000
LONGEST_VALUE = 2_000
MOST_PARTS = 300

FILE_TOO_LARGE = (
    f"is larger than the limit of {human_bytes(LARGEST_FILE)}. "
    "Export it without abstracts, or in several files."
)
FORM_TOO_LARGE = f"These files are together larger than the limit of {human_bytes(LARGEST_FORM)}."
TEXT_TOO_LONG = "This text is too long, and only its start was kept. Shorten it, or give it as a file."


@dataclass
class Form:
    values: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    files: defaultdict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    refusals: Refusals = field(default_factory=dict)
    """What was past a limit. The rest of the form is still read."""

    def __getitem__(self, name: str) -> str:
        return "".join(self.values[name][:1]).strip()


async def read_form(request: Request, folder: Path | None = None) -> Form:
    """Files are written below `folder`. Without one, the form is a small one."""
    limit = LARGEST_FORM if folder else LARGEST_SMALL_FORM
    too_large = HTTPException(
        413, FORM_TOO_LARGE if folder else "That text is too long.", {"Connection": "close"}
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    kind, parameters = parse_options_header(request.headers.get("content-type", ""))
    form, size, body = Form(), 0, bytearray()
    try:
        with ExitStack() as stack:
            parts = None
            if kind == "multipart/form-data":
                parts = _Parts(form, folder, stack, parameters.get("boundary", ""))
            async for chunk in request.stream():
                if (size := size + len(chunk)) > (limit if parts else min(limit, LONGEST_PASTE)):
                    raise too_large
                if parts:
                    parts.take(chunk)
                else:
                    body += chunk
        for name, value in parse_qsl(body.decode(errors="replace"), max_num_fields=MOST_PARTS):
            _keep_text(form, name, value)
    except (MultipartError, ValueError):
        raise HTTPException(
            400, "The form did not arrive whole, or has too many files. Send it again."
        ) from None
    return form


def _longest(name: str) -> int:
    return LONGEST_PASTE if name == "pasted" else LONGEST_VALUE


def _keep_text(form: Form, name: str, text: str) -> None:
    if len(text) > _longest(name):
        form.refusals[name] = [TEXT_TOO_LONG]
    form.values[name].append(text[: _longest(name)].replace("\r\n", "\n").replace("\0", ""))


class _Parts:
    def __init__(self, form: Form, folder: Path | None, stack: ExitStack, boundary: str) -> None:
        self._form, self._folder, self._stack = form, folder, stack
        self._parser = stack.enter_context(PushMultipartParser(boundary, max_segment_count=MOST_PARTS))
        self._count = 0

    def take(self, chunk: bytes) -> None:
        for event in self._parser.parse(chunk) if chunk else ():
            if isinstance(event, MultipartSegment):
                self._begin(event)
            elif event is None:
                self._end()
            else:
                self._sink.write(event[: max(0, self._room)])
                self._room -= len(event)

    def _begin(self, part: MultipartSegment) -> None:
        self._field, self._path = part.name or "", None
        self._sink: BinaryIO = BytesIO()
        if self._folder and part.filename:
            self._count += 1
            self._path = self._folder / str(self._count) / file_name(part.filename)
            self._path.parent.mkdir()
            self._sink, self._room = self._stack.enter_context(self._path.open("wb")), LARGEST_FILE
        else:
            # A character takes up to four bytes. Only a field's first value may be a long one.
            self._room = 4 * (_longest("" if self._form.values[self._field] else self._field) + 1)

    def _end(self) -> None:
        if isinstance(self._sink, BytesIO):
            _keep_text(self._form, self._field, self._sink.getvalue().decode(errors="replace"))
        self._sink.close()
        if self._path and self._room < 0:
            self._form.refusals.setdefault(self._field, []).append(f"{self._path.name} {FILE_TOO_LARGE}")
            self._path.unlink()
        elif self._path:
            self._form.files[self._field].append(self._path)
