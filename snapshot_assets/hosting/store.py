"""The folder of reviews. Each has a folder of its own, with one for each iteration, and can be copied alone.

No path here is made from a visitor's text, except the last part of an upload's, which `file_name` makes safe.
"""

import re
import secrets
import shutil
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, TypeVar

from snapshot_assets.core import files
from snapshot_assets.core.errors import InputError, SnapshotError, explain
from snapshot_assets.hosting.records import FORMAT, HostedSearch, Key, Review, Upload
from snapshot_assets.hosting.screening import Screening, Tally

T = TypeVar("T")

REVIEW_ID = re.compile(r"\d{4}-\d\d-\d\d-[0-9a-f]{8}")
LONGEST_NAME_BYTES = 120
_DEVICES = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d) *(\.|$)")


class NotFoundError(InputError):
    """There is no such review, or it has not come that far."""


class Listed(NamedTuple):
    review: Review
    iterations: dict[Key, HostedSearch]
    tallies: dict[Key, Tally]


class ReviewStore:
    """Making one touches no disk, so a worker can be handed it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().resolve()
        self.scratch = self.folder / ".scratch"
        self.deleted = self.folder / "deleted"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the only server of this folder, and clear what a killed one left."""
        busy = f"Another server is using {self.folder}. Open its page, or choose another folder for reviews."
        with files.locked(self.folder / ".lock", busy):
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir(exist_ok=True)
            yield

    def secret(self) -> bytes:
        """Random bytes that outlast a restart."""
        path = self.folder / ".secret"
        if not path.exists():
            with files.atomic_file(path) as partial:
                partial.touch(0o600)
                partial.write_bytes(secrets.token_bytes(32))
        return path.read_bytes()

    @contextmanager
    def temporary_folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def new_id(self) -> str:
        return f"{datetime.now(UTC):%Y-%m-%d}-{secrets.token_hex(4)}"

    def ids(self) -> list[str]:
        found = (path.parent.name for path in self.folder.glob("*/review.json"))
        return sorted(filter(REVIEW_ID.fullmatch, found))

    def keys(self, review: str) -> list[Key]:
        names = (path.parent.name for path in self.review_folder(review).glob("*/iteration.json"))
        return sorted(Key(review, int(name)) for name in names if name.isdecimal())

    def review_folder(self, review: str) -> Path:
        if not REVIEW_ID.fullmatch(review):
            raise NotFoundError("There is no such review.")
        return self.folder / review

    def iteration_folder(self, key: Key) -> Path:
        return self.review_folder(key.review) / str(key.number)

    def search_folder(self, key: Key) -> Path:
        """An ordinary snowball folder."""
        return self.iteration_folder(key) / "search"

    def pasted_file(self, review: str) -> Path:
        return self.review_folder(review) / "pasted.txt"

    def check_file(self, review: str) -> Path:
        return self.review_folder(review) / "keypapers.json"

    def decisions_file(self, key: Key) -> Path:
        """The decisions on earlier iterations, as they stood when this one was started."""
        return self.iteration_folder(key) / "decisions.csv"

    def upload_path(self, review: str, upload: Upload) -> Path:
        return self.review_folder(review) / "uploads" / upload.token / upload.name

    def screening(self, key: Key) -> Screening:
        return Screening(self.iteration_folder(key) / "screening.sqlite")

    def review(self, review: str) -> Review:
        return self.read(self.review_folder(review) / "review.json", Review)

    def iteration(self, key: Key) -> HostedSearch:
        return self.read(self.iteration_folder(key) / "iteration.json", HostedSearch)

    def read(self, path: Path, kind: type[T]) -> T:
        if (found := files.read_json(path, kind, "Restore it from a backup.", FORMAT)) is None:
            raise NotFoundError("There is no such review or iteration. It may have been deleted.")
        return found

    def save_review(self, review: str, record: Review) -> None:
        files.write_json(self.review_folder(review) / "review.json", record)

    def save_iteration(self, key: Key, record: HostedSearch) -> None:
        files.write_json(self.iteration_folder(key) / "iteration.json", record)

    def keep(self, review: str, field: str, arrived: Path) -> Upload:
        """Move a file that has arrived whole into the review."""
        upload = Upload(field, secrets.token_hex(4), arrived.name)
        target = self.upload_path(review, upload)
        target.parent.mkdir(parents=True)
        files.publish(arrived, target)
        return upload

    def discard(self, review: str, upload: Upload) -> None:
        shutil.rmtree(self.upload_path(review, upload).parent, ignore_errors=True)

    def set_aside(self, folder: Path) -> None:
        """Take a review or an iteration off the page. It stays on the disk, and can be moved back."""
        name = "-iteration-".join(folder.relative_to(self.folder).parts)
        self.deleted.mkdir(exist_ok=True)
        taken = (self.deleted / name).exists()
        folder.rename(self.deleted / (f"{name}-{secrets.token_hex(2)}" if taken else name))

    def listing(self) -> tuple[list[Listed], list[str]]:
        """The reviews, the last used first, and why any others cannot be read."""
        listed, problems = [], []
        for review in self.ids():
            try:
                iterations = {key: self.iteration(key) for key in self.keys(review)}
                done = (key for key, iteration in iterations.items() if iteration.status == "done")
                tallies = {key: self.screening(key).tally() for key in done}
                listed += [Listed(self.review(review), iterations, tallies)] if iterations else []
            except NotFoundError:
                continue
            except (SnapshotError, OSError) as error:
                problems.append(f"The review {review} cannot be shown. {explain(error)}")
        listed.sort(key=lambda entry: max(i.changed_at for i in entry.iterations.values()), reverse=True)
        return listed, problems


def file_name(sent: str) -> str:
    """The name that a browser sent, as one that every system takes and that names no folder."""
    name = unicodedata.normalize("NFC", PureWindowsPath(sent).name)
    name = re.sub(r"[^\w .,()+&'-]", "_", name)
    name = name.encode()[-LONGEST_NAME_BYTES:].decode(errors="ignore").strip(" .") or "file"
    return f"_{name}" if _DEVICES.match(name) else name
