"""Runs a search stage by stage, so that it can be resumed, and publishes it whole."""

import copy
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from snapshot_assets.core.duck import DuckDBConfig
from snapshot_assets.core.errors import InputError, LimitError, SnapshotError, explain
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.progress import log
from snapshot_assets.core.remedies import option
from snapshot_assets.core.text import public_url
from snapshot_assets.snowball import resume
from snapshot_assets.snowball.assembly import assemble
from snapshot_assets.snowball.edges import write_edges
from snapshot_assets.snowball.inputs import Inputs, api_pages, refuse_output_around_inputs
from snapshot_assets.snowball.keypapers import NoKeypaperError
from snapshot_assets.snowball.options import PUBLIC_ENDPOINT, Options, duckdb_settings
from snapshot_assets.snowball.provenance import Provenance, Question
from snapshot_assets.snowball.report import SnowballReport
from snapshot_assets.snowball.snapshot import SnapshotSource
from snapshot_assets.snowball.workspace import PublishedSearch, SearchRun, Workspace

Stages = Mapping[str, Callable[[Path], list[str] | None]]
"""By name and in order. Each adds files to the folder that it is given, and may return warnings."""


def nodes_step(options: Options, keys: Mapping[str, str] = os.environ) -> SnowballReport:
    """Everything but the edges. It replaces a finished search only with `overwrite`.

    `keys` holds the API's keys under the names of their environment variables.
    """
    return search(options, {}, keys=keys)


def edges_step(
    output: StrPath, duckdb_config: Mapping[str, Any] | DuckDBConfig | None = None, then: Stages | None = None
) -> SnowballReport:
    """Add the edges to a folder of nodes, or derive them again."""
    started, folder = time.perf_counter(), Path(output).expanduser().absolute()
    stages = {**edges_stage(duckdb_settings(duckdb_config)), **(then or {})}
    Provenance.read(folder)
    with Workspace.claim(folder) as space:
        if (published := space.published()) is None:
            raise InputError(f"{folder} was not written by the nodes step. Run that first.")
        return _report(space, started, _extend(space, published, stages))


def edges_stage(config: DuckDBConfig) -> Stages:
    return {"edges": partial(write_edges, config=config)}


def search(options: Options, later: Stages, keys: Mapping[str, str] = os.environ) -> SnowballReport:
    """The nodes stage and then the `later` ones."""
    started = time.perf_counter()
    inputs = Inputs.read(options)
    options = inputs.options
    refuse_output_around_inputs(options)
    inputs.keypapers.require_some()
    mirror = _mirror(options.snapshot, options) if options.snapshot else None
    endpoint = public_url(options.endpoint).rstrip("/")
    question = mirror.question if mirror else Question(**options.settings, mode="api", endpoint=endpoint)
    asked = resume.describe_run(inputs, question)
    warnings = [line for line in mirror.graph.warnings if line not in mirror.warnings] if mirror else []
    online = not mirror or (options.fetch_abstracts and "abstract" not in mirror.schema.names)
    if not online and not options.fetch_abstracts and options.endpoint != PUBLIC_ENDPOINT:
        warnings.append(f"{option('endpoint')} was ignored, since the search ran on a snapshot.")

    def nodes_stage(folder: Path) -> None:
        if mirror and not online:
            return assemble(folder, mirror, inputs, question, run.started_at)
        from snapshot_assets.snowball.api.abstracts import FetchedAbstracts
        from snapshot_assets.snowball.api.source import ApiSource

        with api_pages(options, space.pages, keys) as pages:
            if mirror:
                return assemble(
                    folder, mirror, inputs, question, run.started_at, FetchedAbstracts(pages, mirror.schema)
                )
            cutting = replace(options, workers=run.workers, chunk_limit=run.chunk_limit)
            return assemble(folder, ApiSource(pages, cutting), inputs, question, run.started_at)

    with Workspace.claim(Path(options.output)) as space:
        if resume.is_finished(space, asked, options) and (published := space.published()):
            if later.keys() - set(published.stages):
                warnings += _extend(space, published, later)
            return _report(space, started, warnings)
        run = resume.begin(space, asked, options)
        stages = {"nodes": nodes_stage, **later}
        space.drop_undone()
        space.staging.mkdir(exist_ok=True)
        with _resumable(space, run, list(stages), resume.how_to_resume(options)):
            for name, stage in stages.items():
                if not space.is_done(name):
                    warnings += stage(space.staging) or []
                    space.mark_done(name)
            if options.keep_intermediates:
                space.stage_pages()
            warnings += space.publish(run, list(stages))
        space.clear()
        return _report(space, started, warnings)


def _mirror(root_dir: str, options: Options) -> SnapshotSource:
    """A search that goes on keeps the release that it began with, as long as the mirror does."""
    if not options.release and (begun := resume.release_begun_with(options)):
        with suppress(SnapshotError):
            return SnapshotSource(root_dir, replace(options, release=begun))
    return SnapshotSource(root_dir, options)


@contextmanager
def _resumable(space: Workspace, run: SearchRun, stages: list[str], advice: str) -> Iterator[None]:
    """On a failure, keep the work that is whole, and say where the search stopped and how to go on."""
    try:
        yield
    except (SnapshotError, OSError, MemoryError, KeyboardInterrupt) as error:
        done = [name for name in stages if space.is_done(name)]
        refused = isinstance(error, InputError | LimitError) and not done
        with suppress(OSError):
            if not done and (isinstance(error, NoKeypaperError) or not space.has_pages):
                space.clear()
            elif done != stages:
                space.drop_undone()
                space.note(replace(run, refused=refused and isinstance(error, LimitError)))
        if refused:
            raise
        stage = next((name for name in stages if name not in done), "publish")
        pages = " The pages fetched so far are kept." if space.has_pages else ""
        where = (
            f"The search in {space.output} stopped in the stage '{stage}'. "
            f"Finished stages: {', '.join(done) or 'none'}.{pages} {advice}"
        )
        if isinstance(error, KeyboardInterrupt):
            log.warning(where)
            raise
        stop = copy.copy(error) if isinstance(error, SnapshotError) else SnapshotError()
        stop.args = (f"{explain(error)}\n{where}",)
        raise stop from error


def _extend(space: Workspace, published: PublishedSearch, stages: Stages) -> list[str]:
    try:
        space.stage_published_nodes()
        warnings = [warning for stage in stages.values() for warning in stage(space.staging) or []]
    except BaseException:
        space.clear_staging()
        raise
    return warnings + space.publish(published.run, ["nodes", *stages])


def _report(space: Workspace, started: float, warnings: Sequence[str]) -> SnowballReport:
    provenance = Provenance.read(space.output)
    return SnowballReport(
        output=space.output,
        provenance=provenance,
        files=tuple(sorted({"".join(name.partition("/")[:2]) for name in space.published_files})),
        seconds=round(time.perf_counter() - started, 3),
        warnings=(*provenance.warnings, *warnings),
    )
