"""Beginning an update: taking the source's manifests and logs, and finding the files that need a step."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

import msgspec

from snapshot_assets.core.errors import LimitError, ServiceError, SnapshotError
from snapshot_assets.core.files import changed_ns, locked, remove_partials
from snapshot_assets.core.progress import log, phase
from snapshot_assets.core.remedies import option
from snapshot_assets.index import kept
from snapshot_assets.index.release import awaits_migration
from snapshot_assets.mirror.guard import guard
from snapshot_assets.mirror.plan import Plan, local_change, plan_dataset, switch
from snapshot_assets.mirror.raw_files import TRY_LATER
from snapshot_assets.mirror.report import PlanReport
from snapshot_assets.mirror.room import Room
from snapshot_assets.mirror.settle_schema import check_columns, reopen_schemas
from snapshot_assets.mirror.workload import Workload
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.source.offers import Offers, read_offers
from snapshot_assets.source.origin import Origin
from snapshot_assets.state.datasets import chosen_layouts, layouts_on_disk
from snapshot_assets.state.downloads import Change, read_ledger
from snapshot_assets.state.goal import Goal, Step, only_copy_error
from snapshot_assets.state.manifests import accept_manifest
from snapshot_assets.state.receipts import file_lock, retire
from snapshot_assets.state.settings import ALL, read_settings, store_settings
from snapshot_assets.state.shrink import Extent, ShrinkError
from snapshot_assets.state.source_notes import Finding, SourceNote, store_notes
from snapshot_assets.state.steps import next_steps
from snapshot_assets.state.survey import DatasetState, FileState, survey, survey_dataset


@dataclass
class Update:
    """What `begin_update` found."""

    goal: Goal
    is_retry: bool = False
    datasets: list[DatasetState] = field(default_factory=list)
    """As they are on disk, so after a dry run, of the release that was there."""
    after: list[DatasetState] = field(default_factory=list)
    """The datasets with the files of the new release."""
    todo: list[FileState] = field(default_factory=list)
    """The files of the new release that need a step, largest first."""
    steps: dict[SourceFile, list[Step]] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    workload: Workload = field(default_factory=Workload)
    disk_bytes: int = 0
    switches: bool = False
    """Whether beginning changes the root: its manifests, logs or ledgers, or by retiring files."""
    retired: list[str] = field(default_factory=list)
    notes: dict[str, SourceNote] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def version(self, file: FileState) -> str:
        """A text that changes whenever the file's content does, even at the same size."""
        ledger = read_ledger(self.goal.root, file.source.dataset) if self.goal.origin else None
        if ledger and (entry := ledger.files.get(file.source.path)):
            return entry.version.strip('"')
        return str(changed_ns(file.raw.stat())) if file.raw.exists() else "absent"

    def as_plan(self) -> PlanReport:
        return PlanReport(
            source=str(self.goal.origin) if self.goal.origin else None,
            changes=tuple(self.changes),
            files_to_download=self.workload.downloads,
            bytes_to_download=self.workload.download_bytes,
            files_to_convert=self.workload.conversions,
            bytes_to_store=max(0, self.workload.written),
            bytes_of_disk=self.disk_bytes,
            problems=tuple(self.problems),
            warnings=tuple(self.warnings),
        )


def begin_update(goal: Goal, dry_run: bool = False, is_retry: bool = False) -> Update:
    """Put the source's manifests and logs in place, and find the files that need a step.

    Nothing is replaced if the guard refuses the release or it will not fit. Calling it again is harmless.
    """
    with phase("Comparing the manifests and logs"):
        return _begin(Update(goal), dry_run=True) if dry_run else _noted(Update(goal, is_retry), False)


def look_at_source(goal: Goal) -> Update:
    """A dry run that leaves a note of what it found, for `status`."""
    return _noted(Update(goal), dry_run=True)


def _noted(update: Update, dry_run: bool) -> Update:
    goal = update.goal
    try:
        return _begin(update, dry_run)
    except SnapshotError:
        if goal.origin and not update.notes and goal.origin == read_settings(goal.root).origin:
            held = goal.datasets or chosen_layouts(goal.root, layouts_on_disk(goal.root), None)
            update.notes = dict.fromkeys(held, SourceNote(Finding.UNREADABLE))
        raise
    finally:
        # What a mistaken source offers says nothing about the root's own.
        if goal.origin and goal.origin == read_settings(goal.root).origin:
            with suppress(OSError):
                store_notes(goal.root, update.notes)


def _begin(update: Update, dry_run: bool) -> Update:
    kept.refuse_release_folder(update.goal.root)
    offers = _offers(update)
    goal = update.goal
    if offers is None:
        update.datasets = survey(goal.root, goal.datasets, goal.source_format)  # before a lock is left there
    writes = not dry_run and bool(goal.steps & {Step.DOWNLOAD, Step.REWRITE, Step.CONVERT})
    if writes and awaits_migration(goal.root):
        from snapshot_assets.index.build import migrate  # it loads Arrow, which only the workers need

        migrate(goal.root)  # so that readers have a release through this update
    with locked(goal.root.update_lock) if writes else nullcontext():
        plans = _plan(update, goal.origin, offers) if goal.origin and offers else []
        planned = {plan.before.name for plan in plans}
        local = [_pruned(goal, state) for state in update.datasets if state.name not in planned]
        update.after = [*local, *(plan.after() for plan in plans)]
        update.changes = [plan.ledger.change for plan in plans if plan.ledger.change]
        update.changes += filter(None, map(local_change, local)) if offers is None else ()
        check_columns(goal, update.after)
        _find_work(update, update.after, measure=dry_run)
        retires = any(may_retire(goal, state) for state in update.after)
        update.switches = retires or any(plan.switches for plan in plans)
        if not (writes or dry_run):
            return update
        room = _admit(update, local, plans, dry_run)
        if dry_run:
            return update
        store_settings(goal.root, goal.settings)
        room.take()
        update.switches |= reopen_schemas(goal, update.after)
        for state in local:
            accept_manifest(goal.root, state.name, state.manifest)
            state.logs.keep(goal.accept_shrink)
        for plan in plans:
            switch(plan)
        _revise_notes(update, plans, Finding.SAME)
    update.retired = retire_departed(goal, update.after)  # now, since a new release needs the room
    if update.switches:
        update.datasets = [state.again() for state in update.datasets]
        _find_work(update, update.datasets)
    _remove_leftovers(update)
    return update


def _remove_leftovers(update: Update) -> None:
    """Of killed conversions that will not be begun again, as when a setting has been changed back."""
    for state in update.datasets:
        folder = state.root.parquet / state.name
        names = (path.relative_to(folder) for path in folder.rglob(".*.parquet.*.partial"))
        stems = {name.with_name(name.name[1:].rpartition(".parquet.")[0]).as_posix() for name in names}
        for source in (file.source for file in state.files if file.source.stem in stems):
            if not {Step.REWRITE, Step.CONVERT} & {*update.steps.get(source, ())}:
                with file_lock(state.root, state.name, source.path):
                    remove_partials((target := folder / source.stem).parent, f"{target.name}.parquet.")


def _admit(update: Update, local: Sequence[DatasetState], plans: Sequence[Plan], dry_run: bool) -> Room:
    """Say what is known to be wrong, and refuse what may not go on. A dry run lists it in `problems`."""
    goal = update.goal
    changing = {plan.before.name for plan in plans if plan.ledger.change}
    changing |= {
        file.dataset for file, steps in update.steps.items() if {Step.REWRITE, Step.CONVERT} & {*steps}
    }
    states = [state for state in update.after if state.name in changing or may_retire(goal, state)]
    room = Room(goal, states, update.workload, update.is_retry)
    for flaw in (f"{flaw}. {TRY_LATER}" for plan in plans for flaw in plan.ledger.flaws.values()):
        if dry_run:
            update.problems.append(flaw)
        else:
            log.warning(f"[download] {flaw}")
    try:
        guard(goal, local, plans)
        if in_place := room.require():
            update.warnings.append(in_place)
            if not dry_run:
                log.warning(f"[update] {in_place}")
    except (ShrinkError, LimitError) as error:
        _revise_notes(update, plans, Finding.REFUSED)
        if not dry_run:
            raise
        update.problems.append(str(error))
    update.disk_bytes = room.needed
    return room


def _revise_notes(update: Update, plans: Sequence[Plan], finding: Finding) -> None:
    """Record what became of the newer releases."""
    for plan in plans:
        if update.notes[plan.before.name].finding is Finding.NEWER:
            update.notes[plan.before.name] = SourceNote(finding, plan.offer.release)


def _find_work(update: Update, states: Sequence[DatasetState], measure: bool = False) -> None:
    files = sorted((file for state in states for file in state.files), key=lambda file: -file.source.size)
    update.steps = {file.source: steps for file in files if (steps := next_steps(file, update.goal))}
    update.todo = [file for file in files if file.source in update.steps]
    update.workload = Workload.of(update.goal, states, update.steps, measure)


def _offers(update: Update) -> Offers | None:
    """What the source has. One that turns out to be the root's own raw files is dropped from the goal."""
    goal, root = update.goal, update.goal.root
    if goal.origin is None:
        return None
    held = chosen_layouts(root, layouts_on_disk(root), goal.source_format)
    asked = None if ALL in goal.settings.datasets else goal.settings.datasets
    by_ranges = [] if goal.settings.kept("works").is_all else ["works"]
    offers = read_offers(goal.origin.store(), goal.datasets, held, goal.source_format, asked, by_ranges)
    folder = goal.origin.folder
    if not any(
        folder
        and (folder / offer.key("")).resolve() == (root.raw / offer.layout.folder(offer.dataset)).resolve()
        for offer in offers.whole
    ):
        return offers
    if Step.DISCARD in goal.steps:
        raise only_copy_error()
    stored = read_settings(root)
    settings = msgspec.structs.replace(goal.settings, source=stored.source, endpoint_url=stored.endpoint_url)
    update.goal = replace(goal.without(Step.DOWNLOAD), origin=None, settings=settings)
    return None


def _plan(update: Update, origin: Origin, offers: Offers) -> list[Plan]:
    """Plans for the datasets that the source offers whole. The others stay as the mirror has them."""
    goal, store, on_disk = update.goal, origin.store(), layouts_on_disk(update.goal.root)
    layouts = chosen_layouts(goal.root, on_disk, goal.source_format)
    layouts |= {offer.dataset: offer.layout for offer in offers.whole}
    states = {
        name: survey_dataset(goal.root, name, layouts[name], on_disk.get(name, ()))
        for name in goal.datasets or sorted(layouts)
        if name in layouts
    }
    plans, unfinished = [], list(offers.unfinished)
    for offer in offers.whole:
        name, before = offer.dataset, states[offer.dataset]
        finding = Finding.HALF_PUBLISHED
        if not offer.published and before.manifest and Extent.of(before.manifest.files).records:
            unfinished.append(name)
        elif not offer.manifest.files and not before.files and not before.manifest:
            del states[name]
            update.problems.append(
                f"The manifest of {name} at {origin} lists no file. Check {option('source')}."
            )
        elif (plan := plan_dataset(before, offer, store)).unsettled:
            update.warnings.append(
                f"{name} is left as it is: {len(plan.unsettled):,} files at {origin} do not match "
                f"their manifest, such as {plan.unsettled[0]}. A release is probably being published."
            )
        else:
            plans.append(plan)
            finding = finding if plan.ledger.flaws else Finding.NEWER if plan.differs else Finding.SAME
        update.notes[name] = SourceNote(finding, offer.release)
    for name in unfinished:
        update.problems.append(f"{origin} has no manifest for {name}. That is written last: try again later.")
        update.notes[name] = SourceNote(Finding.HALF_PUBLISHED)
    for name in offers.absent:
        update.warnings.append(f"{origin} does not have {name}, which is left as it is.")
        if states[name].ledger:
            update.notes[name] = SourceNote(Finding.GONE)
    update.datasets = list(states.values())
    if not states:
        raise ServiceError(" ".join(update.problems))
    return plans


def _pruned(goal: Goal, state: DatasetState) -> DatasetState:
    """The dataset without the files whose raw file has gone, if the user asks and no manifest lists them."""
    if not goal.prune or state.manifest:
        return state
    gone = tuple(file.receipt for file in state.files if file.receipt and not file.has_raw)
    return replace(state, files=tuple(f for f in state.files if f.has_raw), departed=state.departed + gone)


def may_retire(goal: Goal, state: DatasetState) -> bool:
    return bool(state.departed) and Step.CONVERT in goal.steps and not goal.only


def retire_departed(goal: Goal, states: Iterable[DatasetState]) -> list[str]:
    """Remove the Parquet of the files that have left the release, and return their names."""
    departed = [(goal.root, receipt) for s in states if may_retire(goal, s) for receipt in s.departed]
    for root, receipt in departed:
        retire(root, receipt.dataset, receipt.path)
    return [receipt.name for _, receipt in departed]
