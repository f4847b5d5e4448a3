"""The folders of searches, `snowballs/<name>/` in the root, and how Dagster shows one."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import dagster as dg

from snapshot_assets.core.errors import InputError, SnapshotError
from snapshot_assets.defs.events import ROWS
from snapshot_assets.defs.metadata import Metadata, preview, report_metadata
from snapshot_assets.defs.partitions import EDGES, NODES
from snapshot_assets.defs.resources import Mirror
from snapshot_assets.snowball import layout
from snapshot_assets.snowball.report import SnowballReport

SEARCH_NAME = re.compile(r"\w([\w .+-]{0,98}\w)?")
FILES_URL = "/searches"
"""With no host or port, so that a link works through any tunnel."""
REVIEW_FILES = {"Report": "report.html", "Screening file": "screening.ris", "Candidates": "candidates.csv"}


def searches_folder(mirror: Mirror) -> Path:
    return mirror.paths().path / "snowballs"


def search_folder(mirror: Mirror, name: str) -> Path:
    if not SEARCH_NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a folder. Name the search with letters, digits, - and _.")
    return searches_folder(mirror) / name


def stored_searches(mirror: Mirror) -> list[str]:
    """The names of the folders that hold nodes."""
    folders = sorted(searches_folder(mirror).glob("*/"))
    return [path.name for path in folders if SEARCH_NAME.fullmatch(path.name) and layout.node_files(path)]


def search_metadata(asset: dg.AssetKey, report: SnowballReport) -> Metadata:
    """The links to a search's report and files, and then its figures."""
    folder = report.output
    base = f"{FILES_URL}/{quote(folder.name)}/"
    links = {label: base + name for label, name in REVIEW_FILES.items() if (folder / name).exists()}
    metadata: Metadata = {
        label: dg.MetadataValue.url(url) for label, url in (links | {"All files": base}).items()
    }
    metadata |= report_metadata(report)
    if not report.seconds:
        metadata.pop("Seconds", None)
    if asset == NODES:
        return metadata | {
            "dagster/uri": str(folder / layout.NODES),
            ROWS: report.provenance.nodes,
            "Keypapers preview": preview(layout.node_files(folder)[0][1], ("id", "citation", "title")),
        }
    if files := layout.edge_files(folder):
        metadata["Preview"] = preview(files[0][1], ("from", "to"))
    return metadata | {"dagster/uri": str(folder / layout.EDGES)}


def stored_report(folder: Path) -> SnowballReport:
    """The report of a search that is on the disk. It is an error unless that is whole."""
    from snapshot_assets.snowball.folder import SnowballFolder

    made = SnowballFolder.open(folder).provenance
    return SnowballReport(output=folder, provenance=made, files=(), seconds=0, warnings=made.warnings)


def as_stored(folder: Path) -> Iterator[dg.AssetMaterialization]:
    """A materialization for each whole part of a search that is on the disk."""
    try:
        report = stored_report(folder)
    except (SnapshotError, OSError):
        return
    for asset in (NODES, EDGES) if layout.edge_files(folder) else (NODES,):
        yield dg.AssetMaterialization(asset, partition=folder.name, metadata=search_metadata(asset, report))
