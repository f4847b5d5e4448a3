"""What a root from before releases says in its catalogs, which its first release must honour."""

from pathlib import PurePosixPath

import msgspec
import xxhash

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.remedies import command
from snapshot_assets.index.catalog import Places
from snapshot_assets.index.freshness import assess
from snapshot_assets.state.steps import update_command
from snapshot_assets.state.survey import DatasetState, State


class _Log(msgspec.Struct):
    hash: str


class _Catalog(msgspec.Struct):
    fingerprint: str = ""
    logs: dict[str, _Log] = {}


class _Envelope(msgspec.Struct):
    format: int = 0
    catalog: _Catalog = msgspec.field(default_factory=_Catalog)


def _read(state: DatasetState) -> _Envelope:
    try:
        return msgspec.json.decode(Places.of(state.root, state.name).catalog.read_bytes(), type=_Envelope)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return _Envelope()


def was_indexed_as_it_is(state: DatasetState) -> bool:
    """Whether the index is of the files as they are now. If some are not verified, that was allowed then."""
    old = _read(state).catalog
    outputs = [
        (file.source.path, file.receipt.outputs if file.receipt and file.state is State.VERIFIED else None)
        for file in state.files
    ]
    hashed = msgspec.json.encode([1, outputs, {name: log.hash for name, log in old.logs.items()}])
    return old.fingerprint == xxhash.xxh3_128_hexdigest(hashed) or assess(state).status.fresh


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
