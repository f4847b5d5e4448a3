"""Dagster's web server, which also serves the files of searches and fits "Materialize all" to the mirror."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dagster as dg

# Dagster has no public way to add a route, or to take part in launching a backfill.
from dagster_webserver import app, cli
from dagster_webserver.webserver import DagsterWebserver
from starlette.routing import Mount

from snapshot_assets.defs import materialize_all
from snapshot_assets.defs.partitions import file_partitions
from snapshot_assets.defs.resources import Mirror, Source
from snapshot_assets.defs.searches import FILES_URL, search_folder
from snapshot_assets.web.search_files import search_files


class Webserver(DagsterWebserver[Any, Any]):
    def build_routes(self) -> list[Any]:
        files = search_files(partial(search_folder, Mirror.from_environment()))
        return [Mount(FILES_URL, files), *super().build_routes()]  # type: ignore[no-untyped-call]

    def build_graphql_schema(self) -> Any:
        schema = super().build_graphql_schema()
        launch = schema.graphql_schema.mutation_type.fields["launchPartitionBackfill"]
        preview = schema.graphql_schema.query_type.fields["assetBackfillPreview"]
        launch.resolve, preview.resolve = partial(_launch, launch.resolve), partial(_preview, preview.resolve)
        return schema


def _launch(plain: Callable[..., Any], root: Any, info: Any, backfillParams: dict[str, Any]) -> Any:
    selected = _selected(info, backfillParams)
    if backfillParams.get("allPartitions") and materialize_all.is_an_update(selected):
        materialize_all.prepare(info.context.instance, Mirror.from_environment(), Source.from_environment())
        kept = [{"path": key.path} for key in selected if materialize_all.covers(key, selected[key])]
        backfillParams = {**backfillParams, "assetSelection": kept}
    return plain(root, info, backfillParams=backfillParams)


def _preview(plain: Callable[..., Any], root: Any, info: Any, params: dict[str, Any]) -> Any:
    """Dagster's own answer is an error whenever the backfill is of all partitions."""
    if params["partitionNames"]:
        return plain(root, info, params=params)
    selected, instance = _selected(info, params), info.context.instance
    is_an_update = materialize_all.is_an_update(selected)
    mirror, source = Mirror.from_environment(), Source.from_environment()
    files = materialize_all.files(instance, mirror, source) if is_an_update else []

    def targets(key: dg.AssetKey, partitions: Any) -> Sequence[str]:
        """The page shows a few keys as they are, and more as their count."""
        if is_an_update and not materialize_all.covers(key, partitions):
            return ["Left out"]
        if is_an_update and partitions == file_partitions:
            return files
        return partitions.get_partition_keys(None, instance) if partitions else ["The whole asset"]

    return [
        {"assetKey": {"path": key.path}, "partitions": {"partitionKeys": targets(key, partitions)}}
        for key, partitions in selected.items()
    ]


def _selected(info: Any, params: dict[str, Any]) -> materialize_all.Selection:
    graph = info.context.asset_graph
    keys = (dg.AssetKey(asset["path"]) for asset in params.get("assetSelection") or ())
    return {key: graph.get(key).partitions_def if graph.has(key) else None for key in keys}


if __name__ == "__main__":
    vars(app)["DagsterWebserver"] = Webserver
    cli.main()  # type: ignore[no-untyped-call]
