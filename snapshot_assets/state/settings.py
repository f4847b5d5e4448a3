"""The settings that a root stores, so that a flag that is left out keeps its value."""

import msgspec

from snapshot_assets.core.column_sets import EVERYTHING, ColumnSet
from snapshot_assets.core.files import read_json, write_json
from snapshot_assets.core.paths import Root
from snapshot_assets.source.origin import Origin
from snapshot_assets.state.datasets import recorded_datasets
from snapshot_assets.state.receipts import read_receipts

FORMAT = 1
ALL = "all"
_REMEDY = "Delete it, and give the root's source and other settings again."


class RootSettings(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    source: str | None = None
    endpoint_url: str | None = None
    aws_profile: str | None = None
    datasets: tuple[str, ...] = ()
    """What has been asked of the source. `all` stands for whatever it offers."""
    discard_raw: bool = False
    columns: str = EVERYTHING.name
    split_size: int = 0
    keep: int = 1

    def kept(self, dataset: str) -> ColumnSet:
        return ColumnSet(self.columns) if dataset == "works" else EVERYTHING

    @property
    def origin(self) -> Origin | None:
        return Origin(self.source, self.endpoint_url, self.aws_profile) if self.source else None


def read_settings(root: Root) -> RootSettings:
    return read_json(root.settings, RootSettings, _REMEDY, FORMAT) or _recovered(root)


def store_settings(root: Root, settings: RootSettings) -> None:
    if read_json(root.settings, RootSettings, _REMEDY, FORMAT) != settings:
        write_json(root.settings, settings)


class _FirstLedger(msgspec.Struct):
    flags: list[str] = []


def _recovered(root: Root) -> RootSettings:
    """Read the settings of a root from before they were stored, out of its receipts and format 1 ledgers."""
    paths = sorted((root.metadata / "downloads").glob("*.json"), key=lambda path: path.stat().st_mtime_ns)
    ledger = read_json(paths[-1], _FirstLedger, "Delete it, and download again.") if paths else None
    flags = ledger.flags if ledger else []
    values = dict(zip(flags[::2], flags[1::2], strict=False))
    receipts = [receipt for name in recorded_datasets(root) for receipt in read_receipts(root, name).values()]
    # The receipt of a very large file holds a larger size than was asked for.
    size = min((receipt.split_size for receipt in receipts if receipt.split_size), default=0)
    split = [bool(receipt.split_size) for receipt in receipts if receipt.source.size > size]
    return RootSettings(
        source=values.get("--source"),
        endpoint_url=values.get("--endpoint-url"),
        aws_profile=values.get("--aws-profile"),
        discard_raw="--discard-raw" in flags,
        split_size=size if 2 * sum(split) >= len(split) else 0,
    )
