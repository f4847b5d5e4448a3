"""`all`: every file as far as it goes, and then the indexes."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial

from snapshot_assets.convert.file import needs_converting
from snapshot_assets.convert.outcome import FileOutcome
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.progress import log
from snapshot_assets.core.settings import parse_size
from snapshot_assets.index.build import build_indexes
from snapshot_assets.mirror.convert import conversion_warnings, log_plan, refuse_split_clashes
from snapshot_assets.mirror.file import Step, process_file, steps_for
from snapshot_assets.mirror.pool import run_files
from snapshot_assets.mirror.profiles import Profile, load_profile
from snapshot_assets.mirror.report import MirrorReport, PlanReport, UpdateReport
from snapshot_assets.mirror.tally import Tally
from snapshot_assets.mirror.update import Update, begin_update
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.source.origin import Origin
from snapshot_assets.state.survey import FileState, State, dataset_names


def run_all(
    root_dir: StrPath,
    datasets: Iterable[str] = (),
    *,
    source: StrPath | None = None,
    endpoint_url: str | None = None,
    aws_profile: str | None = None,
    source_format: str | None = None,
    discard_raw: bool = False,
    accept_shrink: bool = False,
    dry_run: bool = False,
    retry: int = 1,
    deep: bool = False,
    allow_partial: bool = False,
    index: bool = True,
    profile: str = "auto",
    performance_config: StrPath | None = None,
    workers: int | None = None,
    max_memory_mb: int | None = None,
    split_size: int | str = 0,
) -> MirrorReport | PlanReport:
    """Download (only with `source`), convert, verify, repair what failed up to `retry` times, and index.

    A file that fails is one of the report's `problems`. The other files and datasets go on.
    """
    if retry < 0:
        raise InputError(f"retry is {retry}. Give 0 or more.")
    root, origin = Root.at(root_dir), Origin.of(source, endpoint_url, aws_profile)
    steps = steps_for(origin, discard_raw)
    plan = load_profile(profile, performance_config, workers, max_memory_mb)
    work = _Work(root, steps, parse_size(split_size), deep)
    begin = partial(
        begin_update,
        root,
        origin,
        dataset_names(datasets),
        steps=steps,
        source_format=source_format,
        accept_shrink=accept_shrink,
    )
    if dry_run:
        return begin(dry_run=True).as_plan()
    tally = Tally(root, steps)
    first = update = begin()
    finished = work.run(update, plan, tally)
    for attempt in range(1, retry + 1):
        if tally.source_is_down or not (tally.failures or finished.moved):
            break
        log.info(f"[all] retry {attempt}/{retry}: failed={len(tally.failures)}")
        update = begin()
        finished = work.run(update, plan, tally)

    warnings = list(conversion_warnings(first.datasets, list(tally.outcomes.values())))
    problems, indexed = [], []
    names = [state.name for state in update.datasets if state.name not in finished.moved]
    if index and names:
        memory_mb = plan.budget_mb if max_memory_mb else None
        built = build_indexes(
            root, names, allow_partial=allow_partial, workers=workers, max_memory_mb=memory_mb
        )
        problems, indexed = list(built.problems), [done.dataset for done in built.datasets if done.built]
        warnings += built.warnings
    report = tally.report(update, finished, indexed=indexed, problems=problems, warnings=warnings)
    if tally.outcomes or report.changes or indexed:
        report.save(root, "all")
    return report


@dataclass(frozen=True)
class _Work:
    """One pass over the files of an update."""

    root: Root
    steps: Collection[Step]
    split_size: int
    deep: bool

    def run(self, update: Update, profile: Profile, tally: Tally) -> UpdateReport:
        refuse_split_clashes(update.datasets, self.split_size)
        tally.begin(update)
        todo = self._todo(update)
        for state in update.datasets:
            if sources := [file.source for file in todo if file.source.dataset == state.name]:
                log_plan(profile, state.name, sources)
        task = partial(self._one, update.origin, {state.name: state.layout for state in update.datasets})
        label = "Downloading and converting" if update.workload.downloads else "Converting"
        tally.count(todo, run_files(profile, [file.source for file in todo], task, label=label))
        return tally.finish(update)

    def _todo(self, update: Update) -> list[FileState]:
        todo = {file.source: file for file in update.todo}
        for state in update.datasets:
            resplit = [f for f in state.having(State.VERIFIED) if needs_converting(f, self.split_size)]
            todo |= {file.source: file for file in (*resplit, *state.touched())}
        return list(todo.values())

    def _one(
        self, origin: Origin | None, layouts: dict[str, Layout], source: SourceFile, memory_mb: int
    ) -> FileOutcome:
        return process_file(
            self.root,
            source,
            layouts[source.dataset],
            steps=self.steps,
            origin=origin,
            memory_mb=memory_mb,
            split_size=self.split_size,
            deep=self.deep,
            recheck=True,
        )
