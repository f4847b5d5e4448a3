"""`releases`: lists a root's releases, rolls back to one, or drops one."""

from typing import ClassVar

from msgspec.structs import replace

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.remedies import command, option
from snapshot_assets.core.report import Figure, Report
from snapshot_assets.core.text import human_bytes
from snapshot_assets.index import kept
from snapshot_assets.index.kept import KeptRelease
from snapshot_assets.index.release import is_release_folder, not_kept, root_of
from snapshot_assets.index.release_files import PendingUpdate, Pointer, name_of, read_updates


class ReleasesReport(Report, frozen=True, kw_only=True):
    title: ClassVar[str] = "Releases"

    release: str | None
    """The current one."""
    releases: tuple[KeptRelease, ...]
    """The oldest first."""
    updates: dict[str, PendingUpdate]
    """By dataset, the update that has begun and is not published."""
    dropped: str | None = None

    def rows(self) -> list[dict[str, Figure]]:
        return [
            {
                "Release": one.name + (" (partial)" if one.partial else ""),
                "Current": "yes" if one.current else "",
                "Records": one.records,
                "Size": human_bytes(one.bytes),
                "Not shared": human_bytes(one.own_bytes),
                "Folder": one.path,
            }
            for one in self.releases
        ]

    def notes(self) -> list[str]:
        return [
            *([f"Dropped {self.dropped}."] if self.dropped else []),
            *([] if self.releases else ["No release is published yet."]),
            *(
                f"In {one.name}, these are of {date}: {_datasets_of(one, date)}."
                for one in self.releases
                for date in sorted(set(one.datasets.values()) - {one.name})
            ),
            *(f"The update of {name} to {u.release}: {u.stage}." for name, u in self.updates.items()),
        ]


def _datasets_of(release: KeptRelease, date: str) -> str:
    return ", ".join(name for name, own in release.datasets.items() if own == date)


def manage_releases(root_dir: StrPath, *, use: str | None = None, drop: str | None = None) -> ReleasesReport:
    root, warnings = root_of(root_dir), []
    if not (root.metadata.exists() or root.releases.exists() or root.raw.exists() or is_release_folder(root)):
        raise InputError(f"{root} holds no mirror. Check {option('root_dir')}.")
    if use or drop:
        kept.refuse_release_folder(root)
        with kept.changing(root) as pointer:
            using, dropping = (_folder(root, pointer, name) if name else None for name in (use, drop))
            if using:
                newest = pointer.kept[-1]
                declined = name_of(newest) if using != newest else None
                pointer = replace(pointer, current=using, declined=declined)
            if dropping == pointer.current:
                raise InputError(
                    f"{drop} is the current release, which readers use. "
                    f"Make another one current first, with {option('use')}."
                )
            if using:
                kept.switch(root, pointer)
            if dropping:
                warnings = _drop(root, pointer, dropping)
    releases = kept.list_releases(root)
    return ReleasesReport(
        release=next((one.name for one in releases if one.current), None),
        releases=tuple(releases),
        updates=read_updates(root),
        dropped=drop,
        warnings=tuple(warnings),
    )


def _folder(root: Root, pointer: Pointer, name: str) -> str:
    for folder in pointer.kept:
        if name_of(folder) == name:
            return folder
    raise not_kept(root, name, map(name_of, pointer.kept))


def _drop(root: Root, pointer: Pointer, folder: str) -> list[str]:
    """Its files go first, since a full disk has no room for a new pointer."""
    name, warnings = name_of(folder), []
    if not kept.remove_unless_held(root, folder):
        warnings.append(f"{name} is still being read. The next update or `index` after that frees its space.")
    if folder == pointer.kept[-1]:
        warnings.append(
            f"The root's own files are still those of {name}, until a newer release replaces them. "
            f"`{command('run_all', root_dir=root)}` publishes it again, without making it current."
        )
    kept.switch(root, replace(pointer, kept=[other for other in pointer.kept if other != folder]))
    return warnings
