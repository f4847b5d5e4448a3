"""Creating and listing performance profiles."""

import textwrap
from pathlib import Path

import msgspec
import yaml

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import atomic_file
from snapshot_assets.core.machine import usable_memory_mb
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.mirror.profiles import PERFORMANCE_FILE, known_profiles, resolve, stratified_for


class CreatedProfiles(Report, frozen=True, kw_only=True):
    profile: str
    text: str
    path: Path | None

    def notes(self) -> list[str]:
        return [
            f"Wrote {self.path}. Use it with --profile {self.profile}." if self.path else self.text.rstrip()
        ]


class ListedProfiles(Report, frozen=True, kw_only=True):
    title = "Profiles"

    strata: tuple[dict[str, Figure], ...]

    def rows(self) -> list[dict[str, Figure]]:
        return list(self.strata)


def create_profiles(
    path: StrPath | None = None, *, write: bool = True, overwrite: bool = False
) -> CreatedProfiles:
    ram_gb = max(1, round(usable_memory_mb() / 1024))
    text = (
        f"# Performance profiles for snapshot-assets. A stratum takes the files below its max_file_mb,\n"
        f"# and the last one takes the rest.\nprofiles:\n{_entry(ram_gb, '  ')}"
        f"\n  # For a host with half the memory:\n{_entry(max(1, ram_gb // 2), '  # ')}"
        f"\n  # For a host with twice the memory:\n{_entry(ram_gb * 2, '  # ')}"
    )
    target = Path(path or PERFORMANCE_FILE).expanduser()
    if write:
        if target.exists() and not overwrite:
            raise InputError(
                f"{target} exists. Add --overwrite to replace it, or --stdout to only see the new one."
            )
        with atomic_file(target) as partial:
            partial.write_text(text, encoding="utf-8")
    return CreatedProfiles(profile=f"stratified-{ram_gb}", text=text, path=target if write else None)


def _entry(ram_gb: int, prefix: str) -> str:
    spec = msgspec.json.decode(msgspec.json.encode(stratified_for(ram_gb)))
    entry = {f"stratified-{ram_gb}": {"kind": "stratified", **spec}}
    return textwrap.indent(yaml.safe_dump(entry, sort_keys=False), prefix)


def list_profiles(path: StrPath | None = None) -> ListedProfiles:
    return ListedProfiles(
        strata=tuple(
            {
                "profile": name,
                "stratum": stratum.name,
                "workers": stratum.workers,
                "per_worker_mb": stratum.per_worker_mb,
                "description": "" if place else spec.description or "",
            }
            for name, spec in known_profiles(path).items()
            for place, stratum in enumerate(resolve(name, spec).strata)
        )
    )
