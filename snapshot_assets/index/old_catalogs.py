"""What a root from before releases says in its catalogs, which its first release must honour."""

from pathlib import PurePosixPath
from typing import Any

import msgspec

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.remedies import command
from snapshot_assets.index.catalog import Places
from snapshot_assets.state.steps import update_command
from snapshot_assets.state.survey import DatasetState, State


class _Catalog(msgspec.Struct):
    files: list[list[Any]] = []
    logs: dict[str, Any] = {}


class _Envelope(msgspec.Struct):
    format: int = 0
    catalog: _Catalog = msgspec.field(default_factory=_Catalog)


def _read(state: DatasetState) -> _Envelope:
    try:
        return msgspec.json.decode(Places.of(state.root, state.name).catalog.read_bytes(), type=_Envelope)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return _Envelope()


def was_indexed_as_it_is(state: DatasetState) -> bool:
    """Whether the old index was of the files that are verified now. If others are not, that was allowed."""
    receipts = [file.receipt for file in state.having(State.VERIFIED) if file.receipt]
    indexed = [file[0] for file in _read(state).catalog.files]
    return indexed == [output.path for receipt in receipts for output in receipt.outputs]


def refuse_lost_logs(state: DatasetState) -> None:
    """Such a root kept no copy of its logs, and an index without one would bring deleted records back."""
    old = _read(state)
    there = {path.name.removesuffix(".gz") for path in state.removal_logs()}
    lost = [log for log in old.catalog.logs if PurePosixPath(log).name.removesuffix(".gz") not in there]
    if old.format == 1 and lost:
        rebuild = command("build_indexes", root_dir=state.root, datasets=[state.name], rebuild=True)
        raise InputError(
            f"Its index honoured {state.root.raw / lost[0]}, which has gone, so deleted or merged records "
            f"would come back. Put it back, or run `{update_command(state.root, with_source=True)}`. "
            f"To do without it, run `{rebuild}`."
        )
