"""What became of one file."""

import msgspec

from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.state.receipts import Receipt


class FileOutcome(msgspec.Struct, frozen=True):
    source: SourceFile
    receipt: Receipt | None = None
    worked: bool = False
    """False where the file was already done."""
    problem: str | None = None
    """Starts with the file's name."""

    @classmethod
    def failed(cls, source: SourceFile, cause: str, receipt: Receipt | None = None) -> "FileOutcome":
        return cls(source, receipt, True, f"{source.name}: {cause}")
