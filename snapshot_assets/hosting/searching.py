"""Runs the search of one iteration, in a worker."""

from typing import Any

from snapshot_assets.core.errors import SnapshotError
from snapshot_assets.core.progress import phase
from snapshot_assets.hosting.checking import read_check
from snapshot_assets.hosting.records import Key, Summary
from snapshot_assets.hosting.source import SearchSource, source_name, stop_for
from snapshot_assets.hosting.store import ReviewStore
from snapshot_assets.hosting.typed_options import options_of
from snapshot_assets.review import counts
from snapshot_assets.review.bundle import CANDIDATES
from snapshot_assets.review.search import snowball

LEAST_MB = 400
WORKS_PER_MB = 80


def memory_mb(works: int) -> int:
    """What a search or an export of so many works may take."""
    return LEAST_MB + works // WORKS_PER_MB


def search(store: ReviewStore, source: SearchSource, key: Key, memory_mb: int) -> dict[str, Any]:
    """Run the search, or go on with it, and make its candidates ready to screen."""
    folder = store.search_folder(key)
    try:
        # With both flags, a search that is unfinished goes on, unless its release has been replaced.
        report = snowball(
            **_arguments(store, key),
            **source.arguments(),
            output=folder,
            select=["screening"],  # all that any export shows, in a fraction of the time
            resume=True,
            overwrite=True,
            duckdb_config={"memory_limit": f"{memory_mb // 2}MiB", "temp_directory": str(store.scratch)},
        )
    except SnapshotError as error:
        return {"status": "stopped", "stop": stop_for(error)}
    with phase("Preparing the candidates for screening"):
        store.screening(key).create(folder / CANDIDATES)
    made = report.provenance
    summary = Summary(
        searched_at=made.created_at,
        source=source_name(made.endpoint, made.release, made.partial),
        keypapers=len(made.keypapers),
        identified=counts.identified(made, made.flow),
        removed=counts.removed(made, made.flow),
        candidates=made.flow.candidates,
        warnings=report.warnings,
    )
    return {"status": "done", "summary": summary, "expected_works": made.nodes}


def _arguments(store: ReviewStore, key: Key) -> dict[str, Any]:
    if key.number > 1:
        decisions = store.decisions_file(key)
        return {
            "continue_from": store.search_folder(key._replace(number=key.number - 1)),
            "decisions": [decisions] if store.iteration(key).kind == "next" else None,
        }
    review = store.review(key.review)
    options, _ = options_of(review.settings)
    return options | {
        "keypapers": [keypaper.entry for keypaper in read_check(store, key.review).kept],
        "exclude": [
            store.upload_path(key.review, file) for file in review.uploads if file.field == "exclude"
        ],
    }
