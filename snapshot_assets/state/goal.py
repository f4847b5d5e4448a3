"""What a command or a run asks of a root: which steps its files may take, and with which settings."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Any

from msgspec.structs import replace as with_fields

from snapshot_assets.core.column_sets import ColumnSet
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.remedies import option
from snapshot_assets.core.settings import parse_size
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.source.origin import Origin
from snapshot_assets.state.settings import ALL, RootSettings, read_settings
from snapshot_assets.state.survey import dataset_names


class Step(StrEnum):
    """What can be done to a file, in the order in which it is done."""

    RECHECK = auto()
    """See whether damage has passed. Every goal allows it."""
    DOWNLOAD = auto()
    REWRITE = auto()
    """Bring the Parquet into a new schema, without the raw file."""
    CONVERT = auto()
    VERIFY = auto()
    DISCARD = auto()


@dataclass(frozen=True)
class Goal:
    root: Root
    steps: frozenset[Step]
    settings: RootSettings
    """The root's, with the given ones over them. Beginning an update stores them."""
    origin: Origin | None = None
    """Only a source that was given. A stored one never starts a download."""
    datasets: tuple[str, ...] = ()
    source_format: str | None = None
    resplit: bool = False
    """Convert files again that were split in another way."""
    deep: bool = False
    recheck: bool = False
    """Verify verified files again."""
    repair: bool = True
    only: frozenset[SourceFile] = frozenset()
    """These files and no others, where there are any."""
    accept_shrink: bool = False
    prune: bool = False
    """Retire the files of a dataset with no manifest whose raw file has gone."""

    @classmethod
    def of(
        cls,
        root_dir: StrPath,
        datasets: Iterable[str] = (),
        steps: Iterable[Step] = Step,
        *,
        source: StrPath | None = None,
        endpoint_url: str | None = None,
        aws_profile: str | None = None,
        discard_raw: bool | None = None,
        columns: str | Iterable[str] | None = None,
        split_size: int | str | None = None,
        keep: int | None = None,
        **fields: Any,
    ) -> "Goal":
        """A setting that is None keeps its stored value. With no source, no step needs one."""
        root, names = Root.at(root_dir), [datasets] if isinstance(datasets, str) else list(datasets)
        stored = read_settings(root)
        if keep is not None and keep < 1:
            raise InputError(f"{option('keep')} is {keep}. Give 1 or more.")
        given: dict[str, Any] = {"discard_raw": discard_raw, "keep": keep}
        given["columns"] = None if columns is None else ColumnSet.of(columns).name
        given["split_size"] = None if split_size is None else parse_size(split_size)
        settings = with_fields(stored, **{name: value for name, value in given.items() if value is not None})
        origin = Origin.of(source, endpoint_url, aws_profile)
        if origin and origin.location == stored.source:
            reach = origin.endpoint or stored.endpoint_url, origin.aws_profile or stored.aws_profile
            origin = Origin(origin.location, *reach)
        allowed = {Step.RECHECK, *steps} - (set() if settings.discard_raw else {Step.DISCARD})
        resplit = split_size is not None
        goal = cls(
            root, frozenset(allowed), settings, origin, tuple(dataset_names(names)), resplit=resplit, **fields
        )
        if origin is None or origin.lies_in(root.path):
            if discard_raw:
                raise only_copy_error()
            goal = goal.without(Step.DISCARD)
        if origin is None:
            return goal.without(Step.DOWNLOAD)
        asked = {*stored.datasets, *(names or stored.datasets or [ALL])}
        place = {
            "source": origin.location,
            "endpoint_url": origin.endpoint,
            "aws_profile": origin.aws_profile,
        }
        return replace(goal, settings=with_fields(settings, datasets=tuple(sorted(asked)), **place))

    def reads_ranges(self, dataset: str, layout: Layout) -> bool:
        """Whether files are converted straight from the source, of which only the kept columns are read."""
        return self.origin is not None and layout is Layout.PARQUET and not self.settings.kept(dataset).is_all

    def without(self, *steps: Step) -> "Goal":
        return replace(self, steps=self.steps - set(steps))

    def limited_to(self, *steps: Step) -> "Goal":
        return replace(self, steps=self.steps & {Step.RECHECK, *steps})


def only_copy_error() -> InputError:
    return InputError(
        f"{option('discard_raw')} needs a {option('source')} outside the root, from which a raw file can be "
        "fetched again. Without one it would remove your only copy."
    )
