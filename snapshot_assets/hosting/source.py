"""Where a server's searches go. Whoever starts the server chooses it, and no visitor can."""

from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from snapshot_assets.core.errors import SnapshotError, explain
from snapshot_assets.hosting.records import Stop
from snapshot_assets.readers import open_release
from snapshot_assets.snowball.api.client import BudgetSpentError
from snapshot_assets.snowball.options import PUBLIC_ENDPOINT, Options


class SearchSource(NamedTuple):
    root_dir: Path | None = None
    endpoint: str | None = None
    fetch_abstracts: bool = False

    @classmethod
    def of(cls, root_dir: Path | None, endpoint: str | None, fetch_abstracts: bool = False) -> "SearchSource":
        """Refuses at once what no search could use."""
        checked = Options.of(output=".", snapshot=root_dir, endpoint=endpoint)
        source = cls(
            Path(checked.snapshot).resolve() if checked.snapshot else None, endpoint, fetch_abstracts
        )
        source.name()
        return source

    def arguments(self) -> dict[str, Any]:
        """They name the source, so that an iteration never inherits that of an earlier server."""
        api: dict[str, Any] = {"endpoint": self.endpoint or PUBLIC_ENDPOINT}
        if self.root_dir is None:
            return api
        return {"snapshot": self.root_dir} | (api | {"fetch_abstracts": True} if self.fetch_abstracts else {})

    def name(self) -> str:
        """As it is now, since a mirror may be updated while the server runs."""
        if self.root_dir is None:
            return source_name(self.endpoint or PUBLIC_ENDPOINT)
        works = open_release(self.root_dir).dataset("works")
        return source_name(None, works.name_of_release, bool(works.partial))


def stop_for(error: SnapshotError) -> Stop:
    """The cause alone, without the search's advice on how to go on: the page has a button for that."""
    if isinstance(error, BudgetSpentError):
        return Stop(budget_spent=True, resets_at=error.resets_at)
    return Stop(explain(error.__cause__ if isinstance(error.__cause__, SnapshotError | OSError) else error))


def source_name(endpoint: str | None, release: str | None = None, partial: bool = False) -> str:
    if endpoint:
        return f"the live OpenAlex API at {urlsplit(endpoint).hostname}"
    dated = f"release {release}" if release else "of an unknown date"
    return f"a copy of OpenAlex, {dated}{', which lacks some of its files' * partial}"
