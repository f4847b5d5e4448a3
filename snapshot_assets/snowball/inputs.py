"""Reads all that a search is given, and opens the mirror or the API for it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import Root
from snapshot_assets.core.remedies import option
from snapshot_assets.snowball.history import History
from snapshot_assets.snowball.keypapers import Keypapers
from snapshot_assets.snowball.options import Options
from snapshot_assets.snowball.screened import Screened

if TYPE_CHECKING:
    from snapshot_assets.snowball.api.pages import Pages


class Inputs(NamedTuple):
    """Each includes what the earlier iterations hand on."""

    options: Options
    keypapers: Keypapers
    screened: Screened
    history: History

    @classmethod
    def read(cls, options: Options) -> "Inputs":
        history = History.read(options)
        options = history.inherited_by(options)
        if options.release and not options.snapshot:
            raise InputError(
                f"{option('release')} names a release of a mirror. Give {option('snapshot')} too."
            )
        given, screened = Keypapers.read(options), Screened.read(options.exclude)
        return cls(
            options,
            given._replace(entries=[*given.entries, *history.keypapers]),
            screened._replace(inherited=[*screened.inherited, *history.exclusions]),
            history,
        )


@contextmanager
def api_pages(options: Options, folder: Path, keys: Mapping[str, str]) -> Iterator["Pages"]:
    from snapshot_assets.snowball.api.client import Client
    from snapshot_assets.snowball.api.pages import Pages

    with Client(options.endpoint, keys=keys) as client:
        yield Pages(client, folder, options.corpus, options.workers)


def refuse_output_around_inputs(options: Options) -> None:
    output, remedy = Path(options.output).resolve(), f"Choose another {option('output')}."
    folders = [options.continue_from, options.snapshot and str(Root.at(options.snapshot).parquet)]
    inputs = (*options.keypapers_files, *options.excluded_paths, *options.decisions, *filter(None, folders))
    for path in map(Path, inputs):
        if any(place.is_relative_to(output) for place in (path.resolve(), path.parent.resolve() / path.name)):
            raise InputError(f"The output {output} holds the input {path}. {remedy}")
    if options.snapshot:
        root = Root.at(Path(options.snapshot).resolve())
        own = (root.raw, root.parquet, root.indexes, root.releases, root.metadata)
        if any(map(output.is_relative_to, own)):
            raise InputError(f"The output {output} is among the mirror's own files. {remedy}")
