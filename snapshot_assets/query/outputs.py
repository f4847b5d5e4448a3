"""The format of a result's file, and whether it may be written."""

from pathlib import Path

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import Root
from snapshot_assets.core.remedies import option

SUFFIXES = {".parquet": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv"}


def format_of(target: Path, format: str | None) -> str:
    name = format.lower() if format else SUFFIXES.get(target.suffix.lower(), "")
    if name not in SUFFIXES.values():
        problem = f"There is no format {format!r}" if format else f"The name {target.name} tells no format"
        raise InputError(
            f"{problem}. Use .parquet, .jsonl or .csv, or give {option('format')} as parquet, jsonl or csv."
        )
    return name


def refuse_to_replace(path: Path, root: Root, overwrite: bool) -> None:
    ours = (root.raw, root.parquet, root.indexes, root.releases, root.metadata)
    if any(path.resolve().is_relative_to(folder.resolve()) for folder in ours):
        raise InputError(f"{path} is among the mirror's own files. Write somewhere else.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass {option('overwrite', True)}.")
