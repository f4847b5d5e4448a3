"""Beginning and finishing an update. Its state is on disk, so each half may run in another process."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from snapshot_assets.core.errors import InputError, LimitError, ServiceError
from snapshot_assets.core.files import changed_ns, locked, require_space
from snapshot_assets.core.paths import Root
from snapshot_assets.core.threads import in_threads
from snapshot_assets.mirror.file import Step, needs_work
from snapshot_assets.mirror.plan import Plan, has_moved, plan_dataset, switch
from snapshot_assets.mirror.report import PlanReport, UpdateReport
from snapshot_assets.mirror.workload import Workload
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.source.offers import Catalogue, read_catalogue
from snapshot_assets.source.origin import Origin
from snapshot_assets.source.transfer import CONNECTIONS
from snapshot_assets.state.datasets import chosen_layouts, layouts_on_disk
from snapshot_assets.state.downloads import Change, read_ledger, write_ledger
from snapshot_assets.state.receipts import retire
from snapshot_assets.state.shrink import Extent, ShrinkError, guard_shrink, refuse_shrunk
from snapshot_assets.state.survey import (
    DatasetState,
    FileState,
    State,
    dataset_names,
    survey,
    survey_dataset,
)

_ONLY_COPY = (
    "--discard-raw needs a --source outside the root, from which a raw file can be fetched again. "
    "Without one it would remove your only copy."
)


@dataclass
class Update:
    """What `begin_update` found. After a dry run, `datasets` and `todo` are of the release that was there."""

    origin: Origin | None
    datasets: list[DatasetState] = field(default_factory=list)
    todo: list[FileState] = field(default_factory=list)
    """The files that need a step, largest first."""
    changes: list[Change] = field(default_factory=list)
    workload: Workload = field(default_factory=Workload)
    switches: bool = False
    """Whether beginning changes the root: its manifests, logs or ledgers, or by retiring files."""
    retired: int = 0
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def version(self, source: SourceFile) -> str:
        """Changes whenever the file's content does, even at the same size."""
        state = self._by_name[source.dataset]
        if self.origin and state.ledger and (entry := state.ledger.files.get(source.path)):
            return entry.version.strip('"')
        try:
            stat = (state.root.raw / state.layout.folder(state.name) / source.path).stat()
        except FileNotFoundError:
            return "absent"
        return str(changed_ns(stat))

    @cached_property
    def _by_name(self) -> dict[str, DatasetState]:
        return {state.name: state for state in self.datasets}

    def as_plan(self) -> PlanReport:
        return PlanReport(
            source=str(self.origin) if self.origin else None,
            changes=tuple(self.changes),
            files_to_download=self.workload.downloads,
            bytes_to_download=self.workload.download_bytes,
            files_to_convert=self.workload.conversions,
            bytes_of_disk=self.workload.disk_bytes,
            problems=tuple(self.problems),
            warnings=tuple(self.warnings),
        )


def begin_update(
    root: Root,
    origin: Origin | None,
    datasets: Iterable[str] = (),
    *,
    steps: Collection[Step],
    source_format: str | None = None,
    accept_shrink: bool = False,
    dry_run: bool = False,
) -> Update:
    """Put the source's manifests and logs in place, and find the files that need one of `steps`.

    Nothing is replaced if the release shrinks suspiciously or will not fit. Calling it again is harmless.
    """
    names, discards = dataset_names(datasets), Step.DISCARD in steps
    if discards and (origin is None or _lies_in_root(root, origin)):
        raise InputError(_ONLY_COPY)
    layouts = chosen_layouts(root, layouts_on_disk(root), source_format) if origin else {}
    catalogue = read_catalogue(origin.store(), names, layouts, source_format) if origin else None
    if origin and catalogue and _is_the_mirror(root, origin, catalogue):
        if discards:
            raise InputError(_ONLY_COPY)
        origin = None
    update = Update(origin)
    with _update_lock(root) if origin and not dry_run else nullcontext():
        plans = []
        if origin and catalogue:
            plans = _plan(root, origin, catalogue, layouts, names, steps, update)
        else:
            update.datasets = survey(root, names, source_format)
        planned = {plan.before.name for plan in plans}
        local = [state for state in update.datasets if state.name not in planned]
        update.changes = [plan.ledger.change for plan in plans if plan.ledger.change]
        update.changes += filter(None, map(_local_change, local)) if origin is None else ()
        update.workload = Workload.of(plans, local, steps)
        try:
            listed = [(plan.before, plan.offer.manifest) for plan in plans] + [(s, s.manifest) for s in local]
            refuse_shrunk(listed, accept_shrink)
            require_space(root.path, update.workload.disk_bytes, "This update")
        except (ShrinkError, LimitError) as error:
            if not dry_run:
                raise
            update.problems.append(str(error))
        switching = [plan for plan in plans if plan.switches]
        retires = Step.CONVERT in steps and any(state.departed for state in update.datasets)
        update.switches = bool(switching) or retires
        if not dry_run:
            guard_shrink(local, accept=True)
            for plan in switching:
                switch(plan)
    if not dry_run:
        switched = {plan.before.name for plan in switching}
        update.datasets = [state.again() if state.name in switched else state for state in update.datasets]
        if Step.CONVERT in steps:  # now, since a new release needs the room
            update.retired = _retire(update.datasets)
    waiting = (file for state in update.datasets for file in state.files if needs_work(root, file, steps))
    update.todo = sorted(waiting, key=lambda file: -file.source.size)
    return update


def _update_lock(root: Root) -> AbstractContextManager[None]:
    return locked(root.locks / "update.lock")


def _lies_in_root(root: Root, origin: Origin) -> bool:
    return origin.folder is not None and origin.folder.resolve().is_relative_to(root.path.resolve())


def _is_the_mirror(root: Root, origin: Origin, catalogue: Catalogue) -> bool:
    """Whether the source's files are the root's own raw files, if only through a link."""
    return any(
        (origin.folder / offer.key("")).resolve() == (root.raw / offer.layout.folder(offer.dataset)).resolve()
        for offer in catalogue.offers
        if origin.folder
    )


def _plan(
    root: Root,
    origin: Origin,
    catalogue: Catalogue,
    layouts: dict[str, Layout],
    names: Sequence[str],
    steps: Collection[Step],
    update: Update,
) -> list[Plan]:
    """Plans for the datasets that the source offers whole. The others stay as the mirror has them."""
    store, on_disk = origin.store(), layouts_on_disk(root)
    flags = (*origin.flags(), *(["--discard-raw"] if Step.DISCARD in steps else []))
    layouts = layouts | {offer.dataset: offer.layout for offer in catalogue.offers}
    states = {
        name: survey_dataset(root, name, layouts[name], on_disk.get(name, ()))
        for name in names or sorted(layouts)
        if name in layouts
    }
    update.datasets = list(states.values())
    plans, unfinished = [], list(catalogue.unfinished)
    for offer in catalogue.offers:
        before = states[offer.dataset]
        if not offer.published and before.manifest and Extent.of(before.manifest.files).records:
            unfinished.append(offer.dataset)
        elif not offer.manifest.files and not before.files and not before.manifest:
            update.datasets.remove(before)
            update.problems.append(
                f"The manifest of {offer.dataset} at {origin} lists no file. Check --source."
            )
        elif (plan := plan_dataset(before, offer, store, flags)).unsettled:
            update.warnings.append(
                f"{offer.dataset} is left as it is: {len(plan.unsettled):,} files at {origin} do not match "
                f"their manifest, such as {plan.unsettled[0]}. A release is probably being published."
            )
        else:
            plans.append(plan)
    update.problems += [
        f"{origin} has no manifest for {name}. That is written last: try again later." for name in unfinished
    ]
    update.warnings += [
        f"{origin} does not have {name}, which is left as it is." for name in catalogue.absent
    ]
    if not update.datasets:
        raise ServiceError(" ".join(update.problems))
    return plans


def _local_change(state: DatasetState) -> Change | None:
    """What another tool has done to the raw files since they were converted."""
    added = [file.source.path for file in state.files if file.receipt is None and file.has_raw]
    changed = [file.source.path for file in state.having(State.STALE)]
    change = Change(
        dataset=state.name,
        previous_release=None,
        release=state.release,
        previous_records=None,
        records=Extent.of([file.source for file in state.files]).records,
        added=tuple(added),
        changed=tuple(changed),
        removed=tuple(receipt.path for receipt in state.departed),
        unchanged=len(state.files) - len(added) - len(changed),
    )
    return change if change.any else None


def _retire(states: Iterable[DatasetState]) -> int:
    departed = [(state.root, receipt) for state in states for receipt in state.departed]
    for root, receipt in departed:
        retire(root, receipt.dataset, receipt.path)
    return len(departed)


def finish_update(
    root: Root, origin: Origin | None, datasets: Iterable[str] = (), *, source_format: str | None = None
) -> UpdateReport:
    """Check that the release has not moved meanwhile, and report the datasets that have fully arrived."""
    return finish_datasets(root, origin, survey(root, datasets, source_format), retire_departed=True)


def finish_datasets(
    root: Root, origin: Origin | None, states: Sequence[DatasetState], *, retire_departed: bool
) -> UpdateReport:
    """`finish_update` for a caller that has a current survey."""
    retiring = [state for state in states if retire_departed and state.departed]
    guard_shrink(retiring)  # another tool may have synced since the update began
    retired = _retire(retiring)
    moved = _moved(origin, states) if origin else []
    whole = [state for state in states if state.name not in moved and not state.having(State.MISSING)]
    open_ones = [s for s in whole if s.ledger and s.ledger.is_open]
    report = UpdateReport(
        source=str(origin) if origin else None,
        changes=tuple(state.ledger.change for state in open_ones if state.ledger and state.ledger.change),
        moved=tuple(moved),
        missing=sum(len(state.having(State.MISSING)) for state in states),
        retired=retired,
        problems=tuple(
            f"The release of {name} changed at {origin} during the update. Run the same command again."
            for name in moved
        ),
    )
    if open_ones:
        with _update_lock(root):
            if report.changes:
                report.save(root, "update")
            for state in open_ones:
                if state.ledger and read_ledger(root, state.name) == state.ledger:
                    done = msgspec.structs.replace(state.ledger, pending=frozenset(), change=None)
                    write_ledger(root, state.name, done)
    return report


def _moved(origin: Origin, states: Sequence[DatasetState]) -> list[str]:
    """Only an update that is under way can have been overtaken."""

    ledgers = {state.name: state.ledger for state in states if state.ledger and state.ledger.is_open}

    def overtaken(name: str) -> str | None:
        return name if has_moved(origin.store(), name, ledgers[name]) else None

    return sorted(filter(None, in_threads(overtaken, ledgers, CONNECTIONS)))
