"""Manifests, in both of the shapes that OpenAlex has published."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import msgspec

from snapshot_assets.core.errors import InputError, LimitError
from snapshot_assets.core.text import human_bytes

MANIFEST_NAMES = ("manifest.json", "manifest")
MAX_MANIFEST_BYTES = 64_000_000
# No part may start with a dot or hold a backslash or a colon, so a path stays inside its dataset's folder.
_SAFE_PATH = re.compile(r"\w[\w=.+ -]{0,127}(/\w[\w=.+ -]{0,127}){0,7}")
_NUMBERED = re.compile(r"(.*)_\d{3}")
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class SourceFile(msgspec.Struct, frozen=True):
    """One raw file of a release."""

    dataset: str
    path: str
    """Below the dataset's folder, with forward slashes: `updated_date=2026-01-15/part_0000.gz`."""
    size: int
    """From the manifest where there is one, otherwise from the disk."""
    records: int | None = None

    @property
    def name(self) -> str:
        return f"{self.dataset}/{self.path}"

    @property
    def stem(self) -> str:
        """The path without its endings, which names the file's Parquet."""
        return self.path.rpartition(".")[0].removesuffix(".jsonl").removesuffix(".json")

    @property
    def key(self) -> str:
        """The Dagster partition key."""
        return f"{self.name}@{self.size}"


def refuse_shared_outputs(sources: Iterable[SourceFile], split_size: int = 0) -> None:
    """Fail if the Parquet of one of a dataset's files could replace that of another."""
    by_stem: dict[str, SourceFile] = {}
    pairs = [(by_stem.setdefault(source.stem, source), source) for source in sources]
    for stem, source in by_stem.items() if split_size else ():
        numbered = _NUMBERED.fullmatch(stem)
        if numbered and (whole := by_stem.get(numbered[1])) and whole.size > split_size:
            pairs.append((whole, source))
    for first, second in pairs:
        if first is not second:
            raise InputError(
                f"{first.name} and {second.name} would be converted to the same Parquet file. "
                "Rename or remove one of them, in the manifest too."
            )


class Manifest(msgspec.Struct, frozen=True):
    date: str | None
    files: tuple[SourceFile, ...]


def release_of(date: str | None, newest_path: str) -> str:
    """The name of a release: the manifest's date, or failing that, the date of its newest partition."""
    return date or newest_path.partition("updated_date=")[2].partition("/")[0] or "unknown"


class _Meta(msgspec.Struct):
    content_length: _Count
    record_count: _Count | None = None


class _Entry(msgspec.Struct):
    url: str
    meta: _Meta


class _Document(msgspec.Struct):
    date: str | None = None
    files: list[_Entry] | None = None
    entries: list[_Entry] | None = None


def require_manifest_size(origin: object, size: int) -> None:
    if size > MAX_MANIFEST_BYTES:
        raise LimitError(
            f"{origin} has {human_bytes(size)}, and a manifest may have {human_bytes(MAX_MANIFEST_BYTES)}. "
            "Is it the right file?"
        )


def parse_manifest(content: bytes, dataset: str, origin: object) -> Manifest:
    remedy = "Fetch the manifest again."
    try:
        document = msgspec.json.decode(content, type=_Document)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{origin} is not a manifest: {error}. {remedy}") from None
    entries = document.entries if document.files is None else document.files
    if entries is None:
        raise InputError(f"{origin} is not a manifest: it has neither `files` nor `entries`. {remedy}")
    files = {}
    for entry in entries:
        _, found, path = entry.url.rpartition(f"/{dataset}/")
        if not found or "/../" in entry.url or not _SAFE_PATH.fullmatch(path):
            raise InputError(
                f"{origin} lists {entry.url[:300]!r}, which is not a file of {dataset}. {remedy}"
            )
        files[path] = SourceFile(dataset, path, entry.meta.content_length, entry.meta.record_count)
    return Manifest(document.date, tuple(files[path] for path in sorted(files)))


def read_manifest(folder: Path, dataset: str) -> Manifest | None:
    for name in MANIFEST_NAMES:
        if (path := folder / name).is_file():
            require_manifest_size(path, path.stat().st_size)
            return parse_manifest(path.read_bytes(), dataset, path)
    return None
