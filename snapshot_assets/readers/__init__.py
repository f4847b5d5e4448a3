"""The entry points that read a mirror.

`query/` reads releases and knows nothing of the writer. Two things need both, and are joined here: giving
a root from before releases its first one, and showing the rows of a dataset that was never published.
"""

from typing import TYPE_CHECKING

from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.progress import log
from snapshot_assets.core.remedies import command
from snapshot_assets.index import release as published
from snapshot_assets.query.views import LooseFiles, Views, attach

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def prepare(root_dir: StrPath) -> None:
    """Publish the first release of a root from before releases. Any other root is left as it is."""
    if published.awaits_migration(root := published.root_of(root_dir)):
        from snapshot_assets.index.build import migrate

        report = migrate(root)
        for problem in report.problems if report else ():
            log.warning(problem)


def open_release(root_dir: StrPath, name: str | None = None) -> published.Release:
    """The current release of a root, or the kept one of this name."""
    prepare(root_dir)
    return published.open_release(root_dir, name)


def attach_views(connection: "DuckDBPyConnection", root_dir: StrPath, release: str | None = None) -> Views:
    """Make temporary views of a release, which stays on disk while the result is held."""
    return attach(
        connection, open_release(root_dir, release), unpublished=None if release else converted_files
    )


def converted_files(root: Root, dataset: str) -> LooseFiles | None:
    """The Parquet that has been converted so far, verified or not."""
    from snapshot_assets.state.survey import State, survey

    (state,) = survey(root, [dataset])
    files = state.having(State.CONVERTED, State.VERIFIED)
    outputs = [output for file in files if file.receipt for output in file.receipt.outputs]
    if not outputs:
        return None
    share = f"partial: {len(state.files) - len(files):,} of {len(state.files):,} files are not converted, and"
    return LooseFiles(
        [root.parquet / dataset / output.path for output in outputs],
        f"{dataset}_raw is {share + ' it is ' if len(files) < len(state.files) else ''}in no release yet. "
        f"Run `{command('run_all', root_dir=root.path)}`.",
    )
