"""Mirroring the deletion and merge logs, which no manifest lists. Paths count from `snapshot/data/`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec

from snapshot_assets.core.files import hash_file, publish
from snapshot_assets.core.paths import Root
from snapshot_assets.core.threads import in_threads
from snapshot_assets.source.offers import Offer
from snapshot_assets.source.store import Store
from snapshot_assets.source.transfer import CONNECTIONS, fetch, hash_from, unfinished_path
from snapshot_assets.state.downloads import Stamp, read_stamp, write_stamp
from snapshot_assets.state.receipts import Fingerprint

# Their stamps lie where those of a dataset of this name would, which no source can offer.
_LOGS = "_logs"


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
            write_stamp(self.root, _LOGS, path, stamp)
        for path in self.gone:
            (self.root.raw / path).unlink(missing_ok=True)


def _stamped_version(root: Root, path: str) -> str | None:
    stamp, file = read_stamp(root, _LOGS, path), root.raw / path
    return stamp.version if stamp and not stamp.damaged and file.is_file() and stamp.describes(file) else None


def damaged_logs(root: Root, mirrored: Iterable[str]) -> Iterator[str]:
    """The logs that are not as they were downloaded. They are marked, and `download` replaces them."""
    for path in mirrored:
        stamp, file = read_stamp(root, _LOGS, path), root.raw / path
        if not file.is_file():
            yield path
        elif stamp and hash_file(file) != stamp.hash:
            write_stamp(root, _LOGS, path, msgspec.structs.replace(stamp, damaged=True))
            yield path
