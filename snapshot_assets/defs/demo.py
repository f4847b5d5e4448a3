"""A small synthetic release, taken through the whole asset graph in this process."""

import csv
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import dagster as dg

from snapshot_assets.core.errors import InputError, ServiceError
from snapshot_assets.core.files import locked, write_json
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.progress import log
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.core.text import command_line
from snapshot_assets.defs import jobs
from snapshot_assets.defs.disk import catch_up
from snapshot_assets.defs.graph import build_definitions
from snapshot_assets.defs.home import open_instance
from snapshot_assets.defs.partitions import FILES, SEARCHES, range_tags
from snapshot_assets.defs.resources import Mirror, Performance, Source
from snapshot_assets.defs.searches import search_folder
from snapshot_assets.snowball.provenance import Provenance
from snapshot_assets.synthetic.release import write_release

WORKS = 2000
SEARCH = "demo"
REFERENCES = "included.ris"
SHOWN_CANDIDATES = 5


class DemoReport(Report, frozen=True, kw_only=True):
    title: ClassVar[str] = "The demo's snowball"

    root_dir: str
    output: str
    files: int
    provenance: Provenance
    likeliest: tuple[dict[str, Figure], ...]

    def figures(self) -> dict[str, Figure]:
        edges = self.provenance.edges
        return {
            "Files converted, verified and indexed": self.files,
            f"Keypapers, from {REFERENCES}": len(self.provenance.keypapers),
            "Nodes": self.provenance.nodes,
            "Core edges": edges.core if edges else 0,
            "Extended edges": edges.extended if edges else 0,
            "Outside edges": edges.outside if edges else 0,
        }

    def rows(self) -> list[dict[str, Figure]]:
        return list(self.likeliest)

    def notes(self) -> list[str]:
        return [
            f"Open the report:    {Root.at(self.output).path / 'report.html'}",
            f"See it in Dagster:  {command_line('ui', '--root-dir', self.root_dir)}",
            f"To search and screen in a browser, drop {Path(self.root_dir, REFERENCES)} on the web page.",
            f"Start the web page: {command_line('serve', '--root-dir', self.root_dir)}",
        ]


def demo(root_dir: StrPath = "demo") -> DemoReport:
    root = Root.at(root_dir)
    _claim(root)
    mirror = Mirror(root=str(root))
    definitions = build_definitions(mirror, Source(), Performance())
    with locked(root.locks / "demo.lock"):
        log.info(f"Writing a synthetic release of {WORKS:,} works to {root}")
        write_release(root, WORKS).write_ris(root.path / REFERENCES)
        with open_instance(root) as instance:

            def run(job: str, tags: dict[str, str] | None = None, **ops: dict[str, Any]) -> None:
                log.info(f"Dagster runs {job}")
                execute(definitions, instance, job, tags, **ops)

            run(jobs.begin_release.name)
            keys = instance.get_dynamic_partitions(FILES)
            run(jobs.process_files.name, range_tags(keys))
            run(jobs.build_indexes.name)
            instance.add_dynamic_partitions(SEARCHES, [SEARCH])
            search = {"keypapers_files": [REFERENCES], "overwrite": True}
            run(jobs.snowball.name, range_tags([SEARCH]), snowball_nodes=search)
            run("snowball_to_meta", range_tags([SEARCH]), meta_preprocessed={"no_lookup": True})
            exported = {"input_dir": str(search_folder(mirror, SEARCH) / "meta"), "overwrite": True}
            run("preprocess", meta_preprocessed_folder=exported | {"no_lookup": True})
            catch_up(instance, mirror)

    folder = search_folder(mirror, SEARCH)
    with (folder / "candidates.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(islice(csv.DictReader(file), SHOWN_CANDIDATES))
    return DemoReport(
        root_dir=str(root_dir),
        output=str(folder),
        files=len(keys),
        provenance=Provenance.read(folder),
        likeliest=tuple({"Likeliest candidates": row["title"], "Year": row["year"]} for row in rows),
    )


def execute(
    definitions: dg.Definitions,
    instance: dg.DagsterInstance,
    job: str,
    tags: dict[str, str] | None = None,
    **ops: dict[str, Any],
) -> None:
    """Run a job in this process, with no console log. A failure is an error with its reason."""
    config = {
        "ops": {name: {"config": values} for name, values in ops.items()},
        "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
    }
    result = definitions.resolve_job_def(job).execute_in_process(
        config, instance=instance, tags=tags, raise_on_error=False
    )
    if not result.success:
        failures = [event.step_failure_data for event in result.get_step_failure_events()]
        reasons = [failure.error_display_string.partition("\nStack Trace")[0].strip() for failure in failures]
        raise ServiceError("\n".join([f"The job {job} failed.", *reasons]))


def _claim(root: Root) -> None:
    """The demo writes only to a folder that is empty, or its own."""
    marker = root.metadata / "demo.json"
    if not marker.exists():
        if any(not path.is_dir() and not path.name.startswith(".") for path in root.path.rglob("*")):
            raise InputError(
                f"{root} holds other files than the demo's. Choose a new folder with --root-dir."
            )
        write_json(marker, {"format": 1})
