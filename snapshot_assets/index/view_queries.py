"""The SQL of a release's views, which `sql`, `connect`, the Dagster resource and `views.sql` share."""

import glob
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from snapshot_assets.core.duck import identifier, literal, parquet_scan
from snapshot_assets.core.errors import StaleIndexError
from snapshot_assets.core.files import atomic_file
from snapshot_assets.core.identifiers import OPENALEX, PLACEHOLDER
from snapshot_assets.index.release import PublishedDataset, Release

NO_ROWS = "no-rows.parquet"
"""Stands for the files of a dataset that has none."""
SURVIVORS = "survivors.parquet"
"""Each merged work that is cited, and the work that it became."""
PLACE = "(file_index::BIGINT << 32) + file_row_number"
MACROS = {
    "full_id(id)": f"""CASE WHEN id LIKE 'http%' THEN id
        WHEN regexp_full_match(id, '[a-zA-Z][0-9]+') THEN '{OPENALEX}' || upper(id)
        ELSE '{OPENALEX}' || id END""",
    "short_id(id)": f"replace(id, '{OPENALEX}', '')",
}


class FlatView(NamedTuple):
    """One row for each element of a list in works."""

    lists: tuple[str, ...]
    """The path of the list, after those of the lists that it lies in."""
    columns: dict[str, str]
    """By column, its field's path. A mirror that lacks the field lacks the column."""


def _below(path: str, *names: str, **renamed: str) -> dict[str, str]:
    columns = renamed | {name: name for name in names}
    return {column: f"{path}.{field}" for column, field in columns.items()}


_AUTHOR = _below("authorships.author", author_id="id", author_name="display_name")
FLAT_VIEWS = {
    "authorships": FlatView(
        ("authorships",),
        _AUTHOR
        | _below("authorships.author", "orcid")
        | _below("authorships", "author_position", "is_corresponding", "raw_author_name", "countries"),
    ),
    "affiliations": FlatView(
        ("authorships", "authorships.institutions"),
        _AUTHOR
        | _below(
            "authorships.institutions",
            *("ror", "country_code", "lineage"),
            institution_id="id",
            institution_name="display_name",
            institution_type="type",
        ),
    ),
    "locations": FlatView(
        ("locations",),
        _below("locations.source", "issn_l", source_id="id", source_name="display_name", source_type="type")
        | _below("locations", "doi", "is_oa", "landing_page_url", "pdf_url", "license", "version"),
    ),
    "work_topics": FlatView(
        ("topics",),
        _below("topics", "score", topic_id="id", topic_name="display_name")
        | {
            f"{level}_{column}": f"topics.{level}.{field}"
            for level in ("subfield", "field", "domain")
            for column, field in (("id", "id"), ("name", "display_name"))
        },
    ),
}
VIEWS_OF_WORKS = ("citations", *FLAT_VIEWS)


def view_names(dataset: str, taken: Iterable[str] = ()) -> list[str]:
    """A dataset's views, each after those that it reads. A name that is `taken` stays another dataset's."""
    flat = [name for name in VIEWS_OF_WORKS if name not in taken] if dataset == "works" else []
    return [dataset, f"{dataset}_raw", *flat]


def view_query(dataset: PublishedDataset, view: str, spell: Callable[[Path], str] = str) -> str | None:
    """The query of a view, or None if the mirror lacks its fields. `spell` writes a path."""
    catalog = dataset.catalog
    if view in (dataset.name, f"{dataset.name}_raw"):
        folder = spell(dataset.parquet)
        files = [f"{folder}/{file.path}" for file in catalog.files] or [spell(dataset.own.folder / NO_ROWS)]
        query = f"SELECT * FROM {parquet_scan(files)}"
        if view == dataset.name and catalog.counts.records < sum(file.rows for file in catalog.files):
            # NOT IN is a mark join, whose sides DuckDB never swaps. An anti join could hash the wide records.
            hidden = parquet_scan([spell(dataset.places.hidden(catalog.generation))])
            query += f"\nWHERE {PLACE} NOT IN (SELECT place FROM {hidden})"
        if dataset.contents.in_place:  # so that it fails once an update has withdrawn the release
            there = f"EXISTS (FROM glob({literal(glob.escape(spell(dataset.own.catalog)))}))"
            gone = literal(f"{dataset.name} was updated since these views were made. Connect again.")
            query = f"FROM ({query}) WHERE CASE WHEN {there} THEN true ELSE error({gone}) END"
        return query
    if view == "citations":
        survivors = dataset.own.folder / SURVIVORS
        return _citations(parquet_scan([spell(survivors)]) if survivors.exists() else None)
    return _flat(FLAT_VIEWS[view], dataset.contents.fields)


def _citations(survivors: str | None) -> str:
    """The same pairs as the index gives. Only the few that name a merged work have to be made distinct."""
    listed = f"""(
    SELECT id AS "from", unnest(list_distinct(referenced_works)) AS "to", referenced_works
    FROM works WHERE id <> '{OPENALEX}W{PLACEHOLDER}'
)"""
    query = f"""SELECT "from", "to" FROM {listed} WHERE starts_with("to", '{OPENALEX}W')"""
    if survivors:
        query += f""" AND "to" NOT IN (SELECT id FROM {survivors})
UNION ALL SELECT DISTINCT "from", survivor FROM {listed} JOIN {survivors} ON id = "to"
WHERE NOT list_contains(referenced_works, survivor)"""
    return query


def _flat(view: FlatView, fields: list[str]) -> str | None:
    columns = {name: path for name, path in view.columns.items() if path in fields}
    if not any(path.startswith(f"{view.lists[-1]}.") for path in columns.values()):
        return None

    def value(path: str) -> str:
        inside = next((name for name in reversed(view.lists) if path.startswith(f"{name}.")), None)
        return f"{identifier(f'one of {inside}')}{path[len(inside) :]}" if inside else path

    outer = view.lists[0]
    query = (
        f"SELECT id AS work_id, publication_year, generate_subscripts({outer}, 1) AS position, "
        f"unnest({outer}) AS {identifier(f'one of {outer}')} FROM works"
    )
    for path in view.lists[1:]:
        query = f"SELECT *, unnest({value(path)}) AS {identifier(f'one of {path}')} FROM ({query})"
    chosen = ",\n    ".join(f"{value(path)} AS {identifier(name)}" for name, path in columns.items())
    return f"SELECT work_id, publication_year, position,\n    {chosen}\nFROM ({query})"


def write_views_file(release: Release) -> None:
    """Write `views.sql`, whose paths start from the release's folder."""

    def relative(path: Path) -> str:
        return Path(os.path.relpath(path, release.folder)).as_posix()

    statements = [f"CREATE OR REPLACE MACRO {head} AS {body}" for head, body in MACROS.items()]
    for name in release.datasets:
        with suppress(StaleIndexError):  # a damaged dataset holds up no other
            statements += [
                f"CREATE OR REPLACE VIEW {identifier(view)} AS {query}"
                for view in view_names(name, release.datasets)
                if (query := view_query(release.dataset(name), view, relative))
            ]
    head = f"-- OpenAlex release {release.name}. From inside this folder: duckdb -init views.sql\n"
    notices = [f"-- {found.partial}\n" for found in release.contents.datasets.values() if found.partial]
    with atomic_file(release.folder / "views.sql") as path:
        path.write_text(head + "".join(notices) + "".join(f"\n{text};\n" for text in statements), "utf-8")
