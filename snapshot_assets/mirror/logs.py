"""Mirroring the deletion and merge logs, which no manifest lists. Paths count from `snapshot/data/`."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import hash_file, publish
from snapshot_assets.core.paths import Root
from snapshot_assets.core.threads import in_threads
from snapshot_assets.source.layout import MERGED_IDS, is_deletion_log
from snapshot_assets.source.offers import Offer
from snapshot_assets.source.store import Store
from snapshot_assets.source.transfer import CONNECTIONS, fetch, hash_from, unfinished_path
from snapshot_assets.state.downloads import LOG_STAMPS, Stamp, read_stamp, write_stamp
from snapshot_assets.state.logs import RemovalLogs, count_rows
from snapshot_assets.state.receipts import Fingerprint
from snapshot_assets.state.survey import DatasetState


@dataclass(frozen=True)
class LogPlan:
    root: Root
    offer: Offer
    outdated: list[str]
    unstamped: list[str]
    """Here already, although no stamp says so yet."""
    gone: list[str]

    @classmethod
    def of(cls, root: Root, offer: Offer, store: Store, mirrored: Iterable[str]) -> "LogPlan":
        def is_here(path: str) -> tuple[str, bool]:
            file, entry = root.raw / path, offer.logs[path]
            same_size = file.is_file() and file.stat().st_size == entry.size
            return path, same_size and hash_from(store, offer.base + path, entry) == hash_file(file)

        doubtful = [
            path for path, entry in offer.logs.items() if _stamped_version(root, path) != entry.version
        ]
        here = dict(in_threads(is_here, doubtful, CONNECTIONS))
        outdated, unstamped = ([path for path in doubtful if here[path] is same] for same in (False, True))
        return cls(root, offer, outdated, unstamped, [path for path in mirrored if path not in offer.logs])

    @property
    def changed(self) -> list[str]:
        return [*self.outdated, *self.gone]

    def losses(self, store: Store) -> Iterator[str]:
        """How the source's logs have vanished or collapsed. A cumulative log may stand in for dated ones."""
        cumulative = {is_deletion_log(path) for path in self.offer.logs if not path.startswith(MERGED_IDS)}
        if vanished := [path for path in self.gone if is_deletion_log(path) not in cumulative]:
            yield f"has lost a log ({vanished[0]})"

        def obtain(path: str, folder: str) -> Path:
            file, entry = Path(folder, Path(path).name), self.offer.logs[path]
            fetch(store, self.offer.base + path, entry, file)
            return unfinished_path(file, entry).replace(file)

        held = RemovalLogs(self.root, self.offer.dataset, self.offer.layout)
        for path in self.outdated:
            with tempfile.TemporaryDirectory() as folder:
                if lost := held.loss(path, self.offer.logs[path].size, partial(obtain, path, folder)):
                    yield lost

    def stage(self, store: Store) -> None:
        """Fetch the new logs to beside their places."""

        def stage(path: str) -> None:
            fetch(store, self.offer.base + path, self.offer.logs[path], self.root.raw / path)

        list(in_threads(stage, self.outdated, CONNECTIONS))

    def publish(self) -> None:
        for path in (*self.outdated, *self.unstamped):
            file, entry = self.root.raw / path, self.offer.logs[path]
            if path in self.outdated:
                publish(unfinished_path(file, entry), file)
            stamp = Stamp(version=entry.version, fingerprint=Fingerprint.of(file), hash=hash_file(file))
            write_stamp(self.root, LOG_STAMPS, path, stamp)
        for path in self.gone:
            (self.root.raw / path).unlink(missing_ok=True)


def _stamped_version(root: Root, path: str) -> str | None:
    stamp, file = read_stamp(root, LOG_STAMPS, path), root.raw / path
    return stamp.version if stamp and not stamp.damaged and file.is_file() and stamp.describes(file) else None


def damaged_logs(state: DatasetState) -> Iterator[str]:
    """What is wrong with a dataset's logs. A downloaded one is marked, and the next download replaces it."""
    root, counting = state.root, state.logs.current()
    for path in dict.fromkeys([*(state.ledger.logs if state.ledger else ()), *counting]):
        stamp, raw = read_stamp(root, LOG_STAMPS, path), root.raw / path
        if state.ledger and path in state.ledger.logs:
            if not raw.is_file():
                yield f"{path}: the log is missing"
                continue
            if stamp and hash_file(raw) != stamp.hash:
                write_stamp(root, LOG_STAMPS, path, msgspec.structs.replace(stamp, damaged=True))
                yield f"{path}: the log has changed since it was downloaded"
                continue
        copy = state.logs.copies / path
        if counting.get(path) == copy and state.logs.is_kept(path) and hash_file(copy) != hash_file(raw):
            copy.unlink()
            yield f"{path}: the root's copy of the log was damaged. The next update copies it again"
            continue
        try:
            count_rows(raw if raw.is_file() else copy)
        except InputError as error:
            yield f"{path}: {error}"
