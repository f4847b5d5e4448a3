"""Takes each review from its form to its last iteration. Every step is on the disk before it is shown."""

import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from snapshot_assets.core.errors import InputError, SnapshotError, explain
from snapshot_assets.core.files import atomic_file
from snapshot_assets.core.machine import usable_cores, usable_memory_mb
from snapshot_assets.core.remedies import Wording
from snapshot_assets.hosting import checking, decisions, exports, searching
from snapshot_assets.hosting.records import HostedSearch, Key, Kind, Refusals, Review, Stop, TypedOptions
from snapshot_assets.hosting.source import SearchSource
from snapshot_assets.hosting.store import ReviewStore
from snapshot_assets.hosting.workers import Job, Progress, Workers

T = TypeVar("T")

SHARE_OF_MEMORY = 0.75
SHARE_FOR_SEARCHES = 0.7
"""The rest is for checks and exports, which a person is waiting for and so have a queue of their own."""
JOBS_PER_CORE = 2
"""Above one, since a job also waits for the disk or the network, and a short one should pass a long one."""


class Reviews:
    def __init__(
        self, store: ReviewStore, source: SearchSource, wording: Wording, memory_mb: int | None = None
    ) -> None:
        self.store, self.source = store, source
        memory_mb = memory_mb or int(usable_memory_mb() * SHARE_OF_MEMORY)
        for_searches, at_once = int(memory_mb * SHARE_FOR_SEARCHES), JOBS_PER_CORE * usable_cores()
        self._searches = Workers(for_searches, at_once, wording)
        self._errands = Workers(memory_mb - for_searches, at_once, wording)
        self._jobs: dict[Key, tuple[Workers, Job[Any]]] = {}
        self._locks: defaultdict[str, threading.RLock] = defaultdict(threading.RLock)
        self._unsaved: dict[Key, HostedSearch] = {}
        """How jobs ended that a full disk kept from saying so."""

    @contextmanager
    def running(self) -> Iterator[None]:
        """Take up what the last server left unfinished. What runs at the end is left for the next."""
        with self.store.claimed():
            try:
                self.errand(int)  # waits until the libraries are loaded
                iterations = [
                    pair for review in self.store.listing()[0] for pair in review.iterations.items()
                ]
                for key, iteration in sorted(iterations, key=lambda pair: pair[1].changed_at):
                    self._launch(key, iteration)
                yield
            finally:
                self._searches.close()
                self._errands.close()

    def iteration(self, key: Key) -> HostedSearch:
        return self._unsaved.get(key) or self.store.iteration(key)

    def progress(self, key: Key) -> tuple[int, Progress]:
        """Its place in the queue, which is 0 once it runs, and what it is doing."""
        workers, job = self._jobs.get(key, (None, None))
        return (workers.place(job), job.progress) if workers and job else (0, Progress())

    def errand(self, task: Callable[[], T], memory_mb: int = searching.LEAST_MB) -> T:
        """Run a short task in a worker, and wait for it."""
        return self._errands.submit(task, memory_mb).result.result()

    def submit(
        self,
        review: str | None,
        *,
        name: str,
        settings: TypedOptions,
        pasted: str,
        arrived: Mapping[str, Sequence[Path]],
        removed: Collection[str] = (),
        refusals: Refusals,
    ) -> Key:
        """Store the form of a new review, or of one that has not been searched, and check its keypapers.

        `arrived` holds new files by their field, and `removed` the tokens of earlier ones.
        """
        key = Key(review or self.store.new_id(), 1)
        with self._locks[key.review]:
            if review and self.iteration(key).status in ("searching", "done"):
                raise InputError("This search has been started meanwhile, so it can no longer be changed.")
            if review:
                self.cancel(key)
            record = self.store.review(review) if review else Review(created_at=datetime.now(UTC))
            new = [self.store.keep(key.review, field, path) for field in arrived for path in arrived[field]]
            uploads = tuple(upload for upload in (*record.uploads, *new) if upload.token not in removed)
            with atomic_file(self.store.pasted_file(key.review)) as partial_file:
                partial_file.write_text(pasted, "utf-8")
            # The iteration comes first, so that a check of the old form is never taken for the new one's.
            draft = self._save(
                key, HostedSearch(changed_at=record.created_at, is_checked=False, refusals=refusals)
            )
            self.store.save_review(key.review, replace(record, name=name, settings=settings, uploads=uploads))
            for upload in set(record.uploads) - set(uploads):
                self.store.discard(key.review, upload)
            if not refusals:
                self._launch(key, self._save(key, draft, status="checking"))
        return key

    def copy(self, review: str) -> Key:
        """A new review with the same form and corrections, ready to be changed."""
        key, record = Key(self.store.new_id(), 1), self.store.review(review)
        shutil.copytree(
            original := self.store.review_folder(review),
            self.store.review_folder(key.review),
            ignore=lambda folder, names: [
                name
                for name in names
                if Path(folder) == original and (name.isdecimal() or name == "review.json")
            ],
        )
        now = datetime.now(UTC)
        self._save(key, HostedSearch(changed_at=now, is_checked=False))
        self.store.save_review(
            key.review, replace(record, created_at=now, name=f"{record.name} (copy)".strip())
        )
        return key

    def correct(self, review: str, change: checking.EntryChange) -> None:
        with self._locks[review]:
            key = Key(review, 1)
            if (iteration := self.iteration(key)).status != "checked":
                raise InputError("This search has been started or changed meanwhile. Reload the page.")
            works = self.errand(partial(checking.correct, self.store, self.source, review, change))
            self._save(key, iteration, expected_works=works)

    def search(self, key: Key) -> None:
        """Start a search whose keypapers were checked, or go on with what stopped."""
        with self._locks[key.review]:
            if (iteration := self.iteration(key)).status in ("checked", "stopped"):
                status = "searching" if iteration.is_checked else "checking"
                self._launch(key, self._save(key, iteration, status=status, stop=None))

    def cancel(self, key: Key) -> None:
        with self._locks[key.review]:
            if key in self._jobs:
                workers, job = self._jobs.pop(key)
                workers.cancel(job)
            if (iteration := self.iteration(key)).status == "checking":
                self._save(key, iteration, status="draft")
            elif iteration.status == "searching":
                self._save(key, iteration, status="stopped", stop=Stop())

    def carry_on(self, last: Key, kind: Kind) -> Key:
        """Start the iteration after `last`, unless a second click or another person has done so."""
        key = Key(last.review, last.number + 1)
        with self._locks[key.review]:
            if key in self.store.keys(key.review):
                return key
            if (earlier := self.iteration(last)).summary is None:
                raise InputError("The last search has not finished yet.")
            added = decisions.hand_on(self.store, key) if kind == "next" else 0
            works = earlier.expected_works * (1 + added / max(1, earlier.summary.keypapers))
            first = HostedSearch(kind=kind, changed_at=earlier.changed_at, expected_works=int(works))
            self._launch(key, self._save(key, first, status="searching"))
        return key

    def export(self, key: Key, format: str, **options: Any) -> tuple[Path, Callable[[], None]]:
        """A file to download, and a function that removes it."""
        with ExitStack() as stack:
            folder = stack.enter_context(self.store.temporary_folder())
            task = partial(exports.export, self.store.search_folder(key), folder, format, options)
            path = self.errand(task, searching.memory_mb(self.iteration(key).expected_works))
            return path, stack.pop_all().close

    def delete(self, key: Key) -> None:
        """Set the last iteration aside, or with the first, the whole review."""
        with self._locks[key.review]:
            self.iteration(key)
            keys = self.store.keys(key.review)
            if key.number > 1 and key != keys[-1]:
                raise InputError("A later iteration builds on this one. Delete that one first.")
            self.cancel(keys[-1])
            whole = self.store.review_folder(key.review)
            self.store.set_aside(self.store.iteration_folder(key) if key.number > 1 else whole)

    def without_paths(self, message: str) -> str:
        """A visitor is told a file's name, and not where the server keeps it."""
        for folder, name in (
            (self.store.folder, "the reviews' folder"),
            (self.source.root_dir, "the mirror"),
        ):
            if folder:
                parents = re.escape(str(folder)) + r"(?:[/\\][\w.=-]+)*[/\\]"
                message = re.sub(parents, "", message).replace(str(folder), name)
        return message

    def _save(self, key: Key, iteration: HostedSearch, **changes: Any) -> HostedSearch:
        iteration = replace(iteration, changed_at=datetime.now(UTC), **changes)
        self.store.save_iteration(key, iteration)
        self._unsaved.pop(key, None)
        return iteration

    def _launch(self, key: Key, iteration: HostedSearch) -> None:
        job: Job[dict[str, Any]]
        if iteration.status == "checking":
            workers, needed = self._errands, checking.memory_mb(self.store, key.review)
            job = workers.submit(partial(checking.check, self.store, self.source, key.review), needed)
        elif iteration.status == "searching":
            workers = self._searches
            needed = min(searching.memory_mb(iteration.expected_works), workers.memory_mb)
            job = workers.submit(partial(searching.search, self.store, self.source, key, needed), needed)
        else:
            return
        self._jobs[key] = workers, job
        job.result.add_done_callback(lambda _: self._record_end(key, iteration, job))

    def _record_end(self, key: Key, iteration: HostedSearch, job: Job[dict[str, Any]]) -> None:
        """A job's value is what it changes in its iteration."""

        def failed(error: SnapshotError | OSError) -> dict[str, Any]:
            return {"status": "stopped", "stop": Stop(explain(error))}

        with self._locks[key.review]:
            if job.cancelled:
                return
            del self._jobs[key]
            try:
                changes = job.result.result()
            except SnapshotError as error:
                changes = failed(error)
            try:
                self._save(key, iteration, **changes)
            except OSError as error:
                self._unsaved[key] = replace(iteration, **failed(error))
