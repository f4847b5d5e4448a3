"""Finishing an update, which another process may have begun."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from snapshot_assets.core.files import locked
from snapshot_assets.core.threads import in_threads
from snapshot_assets.index import kept
from snapshot_assets.mirror.guard import guard
from snapshot_assets.mirror.plan import has_moved, plan_dataset, switch
from snapshot_assets.mirror.report import UpdateReport
from snapshot_assets.mirror.update import may_retire, retire_departed
from snapshot_assets.source.offers import read_offer
from snapshot_assets.source.transfer import CONNECTIONS
from snapshot_assets.state.downloads import read_ledger, write_ledger
from snapshot_assets.state.goal import Goal
from snapshot_assets.state.survey import DatasetState, State, survey


def finish_update(goal: Goal, states: Sequence[DatasetState] | None = None) -> UpdateReport:
    """Check that the release has not moved meanwhile, and report the datasets that have fully arrived.

    `states` spares a survey to a caller that has a current one.
    """
    root = goal.root
    states = survey(root, goal.datasets, goal.source_format) if states is None else states
    retiring = [state for state in states if may_retire(goal, state)]
    guard(replace(goal, accept_shrink=False), retiring)  # another tool may have synced since the update began
    retired = retire_departed(goal, retiring)
    under_way = [state for state in states if state.ledger and state.ledger.is_open]
    moved = sorted(filter(None, in_threads(lambda state: _look_again(goal, state), under_way, CONNECTIONS)))
    arrived = {
        state.name: ledger
        for state in under_way
        if state.name not in moved
        and not state.having(State.MISSING)
        and (ledger := read_ledger(root, state.name))
        if state.ledger and ledger.manifest_hash == state.ledger.manifest_hash and not ledger.switching
    }
    report = UpdateReport(
        source=str(goal.origin) if goal.origin else None,
        changes=tuple(ledger.change for ledger in arrived.values() if ledger.change),
        moved=tuple(moved),
        missing=sum(len(state.having(State.MISSING)) for state in states),
        retired=len(retired),
        problems=tuple(
            f"The release of {name} changed at {goal.origin} during the update. Run the update again."
            for name in moved
        ),
    )
    for state in states:
        if state.having(State.FAILED):
            kept.note_update(root, state.name, state.release, failed=True)
    if arrived:
        with locked(goal.root.update_lock):
            if report.changes:
                report.save(root, "update")
            for name, ledger in arrived.items():
                if read_ledger(root, name) == ledger:
                    write_ledger(
                        root, name, msgspec.structs.replace(ledger, pending=frozenset(), change=None)
                    )
    return report


def _look_again(goal: Goal, state: DatasetState) -> str | None:
    """The dataset's name, if the source has moved on. A log that came after its manifest is taken."""
    if not (goal.origin and state.ledger):
        return None
    store = goal.origin.store()
    offer = read_offer(store, state.ledger.base, state.name, state.layout)
    if has_moved(offer, state.ledger):
        return state.name
    with locked(goal.root.update_lock):
        if (plan := plan_dataset(state.again(), offer, store)).logs.changed and not plan.unsettled:
            guard(goal, [], [plan])
            switch(plan)
    return None
