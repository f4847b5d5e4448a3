"""Comparing a dataset at the source with the mirror's, and switching the mirror over to it."""

import contextlib
from dataclasses import dataclass, replace

import msgspec

from snapshot_assets.core.files import atomic_file, files_below, remove_partials
from snapshot_assets.core.threads import in_threads
from snapshot_assets.mirror.logs import LogPlan
from snapshot_assets.mirror.raw_files import remove_raw
from snapshot_assets.source.manifest import MANIFEST_NAMES, SourceFile, read_manifest
from snapshot_assets.source.offers import Offer
from snapshot_assets.source.store import TAIL_BYTES, FileVersion, Store, is_etag
from snapshot_assets.source.transfer import CONNECTIONS, hash_from
from snapshot_assets.state.causes import Cause
from snapshot_assets.state.downloads import (
    Change,
    Ledger,
    Stamp,
    read_stamp,
    stamp_folder,
    write_ledger,
    write_stamp,
)
from snapshot_assets.state.manifests import accept_manifest
from snapshot_assets.state.receipts import Fingerprint, file_lock
from snapshot_assets.state.shrink import Extent
from snapshot_assets.state.survey import DatasetState, FileState, State


@dataclass(frozen=True)
class Plan:
    before: DatasetState
    offer: Offer
    store: Store
    ledger: Ledger
    """As it will be after the switch."""
    pending: frozenset[str]
    """Files of which the mirror does not hold the source's version."""
    logs: LogPlan
    adopted: dict[str, Stamp]
    """Files that are here already, although no stamp says so yet."""
    unsettled: list[str]
    """Files that the mirror holds as the manifest lists them, and the source no longer does."""

    same_manifest: bool

    @property
    def differs(self) -> bool:
        """Whether the source has anything that the mirror has not begun to take."""
        begun = self.before.ledger.pending if self.before.ledger else frozenset()
        return self.before.manifest != self.offer.manifest or bool(self.pending - begun or self.logs.changed)

    @property
    def switches(self) -> bool:
        stamps = self.adopted or self.logs.unstamped or self.logs.outdated
        return bool(stamps) or self.ledger != self.before.ledger or not self.same_manifest

    def after(self) -> DatasetState:
        """The dataset as the switch will leave it."""
        before, old = self.before, {file.source.path: file for file in self.before.files}
        files = []
        for source in self.offer.manifest.files:
            file = old.pop(source.path, None) or FileState(before.root, source, before.layout, None, None)
            cause = Cause.AWAITED if source.path in self.pending else file.cause
            files.append(msgspec.structs.replace(file, source=source, cause=cause))
        departed = (*before.departed, *(file.receipt for file in old.values() if file.receipt))
        listed = {source.path for source in self.offer.manifest.files}
        departed = tuple(receipt for receipt in departed if receipt.path not in listed)
        return replace(
            before, manifest=self.offer.manifest, files=tuple(files), departed=departed, ledger=self.ledger
        )


def plan_dataset(before: DatasetState, offer: Offer, store: Store) -> Plan:
    """Find out which files the mirror holds in the source's version. Nothing is written."""
    listed = {source.path: source for source in offer.manifest.files}
    flaws = {path: flaw for path, source in listed.items() if (flaw := _flaw(source, offer, store))}
    wanted = {path: offer.entries[path] for path in listed if path not in flaws}
    held, doubtful = {}, {}
    for file in before.files:
        path = file.source.path
        stamp = read_stamp(before.root, before.name, path) if path in listed else None
        if stamp and path in wanted and stamp.version == wanted[path].version:
            held[path] = wanted[path]
        elif (
            path in listed
            and (own := _own_version(file, stamp))
            and own.fingerprint.size == listed[path].size
        ):
            if path not in flaws:
                doubtful[path] = own
            elif file.state is not State.MISSING:
                held[path] = FileVersion(own.fingerprint.size, own.version)

    def recognise(path: str) -> tuple[str, bool]:
        return path, _same_content(store, offer.key(path), wanted[path], doubtful[path])

    adopted = {
        path: msgspec.structs.replace(doubtful[path], version=wanted[path].version)
        for path, same in in_threads(recognise, doubtful, CONNECTIONS)
        if same
    }
    pending = frozenset(listed.keys() - held.keys() - adopted.keys())
    logs = LogPlan.of(before.root, offer, store, before.ledger.logs if before.ledger else ())
    ledger = Ledger(
        layout=offer.layout,
        base=offer.base,
        manifest_hash=offer.manifest_hash,
        files=held | wanted,
        flaws=flaws,
        logs=tuple(sorted(offer.logs)),
        # Files that have arrived stay in, so the ledger need not be rewritten while an update runs.
        pending=pending.union(listed.keys() & before.ledger.pending) if before.ledger else pending,
        change=_change(before, offer, pending, logs.changed),
    )
    same = read_manifest(before.raw_folder, before.name) == offer.manifest
    same &= not (before.ledger and before.ledger.switching)
    unsettled = sorted(flaws.keys() & held.keys()) if before.manifest == offer.manifest else []
    return Plan(before, offer, store, ledger, pending, logs, adopted, unsettled, same)


def _flaw(source: SourceFile, offer: Offer, store: Store) -> str | None:
    entry = offer.entries.get(source.path)
    if entry and entry.size == source.size:
        return None
    found = f"has {entry.size:,} bytes, and the manifest lists {source.size:,}" if entry else "is not there"
    return f"{store.address(offer.key(source.path))} {found}"


def _own_version(file: FileState, stamp: Stamp | None) -> Stamp | None:
    """What is known of the content that the mirror holds under this name, raw or converted."""
    if stamp and file.is_stamped(stamp):
        return None if stamp.damaged else stamp
    with contextlib.suppress(FileNotFoundError):
        return Stamp(version="", fingerprint=Fingerprint.of(file.raw))
    return Stamp(version="", fingerprint=file.receipt.source) if file.receipt else None


def _same_content(store: Store, key: str, entry: FileVersion, own: Stamp) -> bool:
    """For a file of the same size, whose version at the source is not the stamped one."""
    if own.by_ranges or (is_etag(entry.version) and is_etag(own.version)):
        return False
    # A folder's files can be read whole at little cost. From a bucket, the tail with its CRC has to do.
    if own.hash and not is_etag(entry.version):
        return hash_from(store, key, entry) == own.hash
    return hash_from(store, key, entry, max(0, entry.size - TAIL_BYTES)) == own.fingerprint.tail_hash


def _change(before: DatasetState, offer: Offer, pending: frozenset[str], logs: list[str]) -> Change | None:
    """Counted from the last finished update, however often this one has been interrupted."""
    old = {file.source.path for file in before.files}
    new = {source.path for source in offer.manifest.files}
    earlier = (before.ledger and before.ledger.change) or Change(
        dataset=offer.dataset,
        previous_release=before.release if old else None,
        previous_records=Extent.of([file.source for file in before.files]).records if old else None,
        release=before.release,
        records=None,
    )
    old = (old | set(earlier.removed)) - set(earlier.added)
    changed = (pending | set(earlier.changed)) & old & new
    change = msgspec.structs.replace(
        earlier,
        release=offer.release,
        records=Extent.of(offer.manifest.files).records,
        added=tuple(sorted(new - old)),
        changed=tuple(sorted(changed)),
        removed=tuple(sorted(old - new)),
        unchanged=len(old & new) - len(changed),
        logs=tuple(sorted({*earlier.logs, *logs})),
    )
    return change if change.any or change.release != change.previous_release else None


def switch(plan: Plan) -> None:
    """Put the manifest and the logs in place. From here on, the files that are to come count as missing."""
    root, offer = plan.before.root, plan.offer
    plan.before.logs.keep()  # those that are about to go
    if not plan.switches:
        accept_manifest(root, offer.dataset, offer.manifest)
        return
    for path, stamp in plan.adopted.items():
        with file_lock(root, offer.dataset, path):
            write_stamp(root, offer.dataset, path, stamp)
    plan.logs.stage(plan.store)
    if plan.logs.changed or not plan.same_manifest:
        # Logs that are to go stay named, so that a repeat after a crash still removes them.
        named = (*plan.ledger.logs, *plan.logs.gone)
        write_ledger(root, offer.dataset, msgspec.structs.replace(plan.ledger, switching=True, logs=named))
        _replace_manifest(plan)
    plan.logs.publish()
    plan.before.logs.keep(accept_shrink=True)  # the guard has passed them
    accept_manifest(root, offer.dataset, offer.manifest)
    _remove_departed(plan)
    write_ledger(root, offer.dataset, plan.ledger)


def _replace_manifest(plan: Plan) -> None:
    folder = plan.before.root.raw / plan.offer.layout.folder(plan.offer.dataset)
    remove_partials(folder, "manifest")
    with atomic_file(folder / plan.offer.manifest_name) as partial:
        partial.write_bytes(plan.offer.manifest_text)
    for name in set(MANIFEST_NAMES) - {plan.offer.manifest_name}:
        (folder / name).unlink(missing_ok=True)


def _remove_departed(plan: Plan) -> None:
    root, offer = plan.before.root, plan.offer
    stamped = {name.removesuffix(".json") for name in files_below(stamp_folder(root, offer.dataset), ".json")}
    begun = plan.before.ledger.pending if plan.before.ledger else frozenset()
    for path in sorted((stamped | begun) - {source.path for source in offer.manifest.files}):
        remove_raw(root, offer.dataset, offer.layout, path)


def has_moved(offer: Offer, ledger: Ledger) -> bool:
    """Whether the source now has another whole release than the one in the ledger."""
    # A file of another size under the old manifest is no release yet. One of the same size may be.
    return offer.manifest_hash != ledger.manifest_hash or any(
        (found := offer.entries.get(path)) and found.size == entry.size and found.version != entry.version
        for path, entry in ledger.files.items()
    )


def local_change(state: DatasetState) -> Change | None:
    """What another tool has done to the raw files since they were converted."""
    added = [file.source.path for file in state.having(State.NEW)]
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
