"""A whole search: nodes, edges and the files for screening, published together."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from snapshot_assets.core.duck import DuckDBConfig
from snapshot_assets.core.paths import StrPath
from snapshot_assets.snowball import steps
from snapshot_assets.snowball.options import Options
from snapshot_assets.snowball.report import SnowballReport


def snowball(
    keypapers: StrPath | Iterable[StrPath] = (),
    *,
    output: StrPath,
    snapshot: StrPath | None = None,
    **options: Any,
) -> SnowballReport:
    """Find the works that cite the keypapers and those that they cite, and write them to `output`.

    `keypapers` are OpenAlex IDs, DOIs, PMIDs, titles, reference files and entries, in any mix. With
    `snapshot` (a root or its `parquet/` folder) the search is offline, and otherwise it asks the API.
    The other `options` are the fields of `snapshot_assets.snowball.options.Options`, such as `direction`,
    `from_year`, `exclude` and `review=False`, which leaves out the report and the screening files.

    Pass all the keypapers to one call: the cost lies in the files opened, which searches share.
    """
    checked = Options.of(keypapers=keypapers, output=output, snapshot=snapshot, **options)
    later = {**steps.edges_stage(checked.duckdb_config), **_review_stage(checked.review)}
    return steps.search(checked, later)


def finish_snowball(
    output: StrPath, *, review: bool = True, duckdb_config: Mapping[str, Any] | DuckDBConfig | None = None
) -> SnowballReport:
    """Add the edges and the review files to what `snowball.steps.nodes_step` wrote."""
    return steps.edges_step(output, duckdb_config, then=_review_stage(review))


def _review_stage(wanted: bool) -> steps.Stages:
    def write(folder: Path) -> list[str]:
        from snapshot_assets.review.bundle import write_review

        return write_review(folder)

    return {"review": write} if wanted else {}
