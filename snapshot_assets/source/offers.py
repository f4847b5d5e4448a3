"""What a source offers: its layout, and for each dataset the manifest, the files and the logs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
import xxhash

from snapshot_assets.core.errors import InputError, ServiceError
from snapshot_assets.core.remedies import option
from snapshot_assets.core.threads import in_threads
from snapshot_assets.source.layout import MERGED_IDS, PREFERENCE, Layout, is_log, is_part, marks_dataset
from snapshot_assets.source.manifest import (
    MANIFEST_NAMES,
    Manifest,
    parse_manifest,
    refuse_shared_outputs,
    release_of,
    require_manifest_size,
)
from snapshot_assets.source.store import FileVersion, MovedError, Store
from snapshot_assets.source.transfer import CONNECTIONS, read_from

# The public bucket has data/, a root has snapshot/data/, and the paid copies start at jsonl/ and parquet/.
BASES = ("data/", "snapshot/data/", "")
_DATASET = re.compile(r"[A-Za-z0-9][\w-]{0,99}/", re.ASCII)
ON_REQUEST = ("references",)
"""Datasets so large, and so seldom wanted, that they are fetched only by name."""


@dataclass(frozen=True)
class Offer:
    """One dataset at the source."""

    dataset: str
    layout: Layout
    base: str
    entries: dict[str, FileVersion]
    """Below the dataset's folder."""
    logs: dict[str, FileVersion]
    """Below the base."""
    manifest_name: str
    manifest_text: bytes
    manifest: Manifest
    published: bool
    """False where the source has no manifest, and this one was made from its listing."""

    @property
    def manifest_hash(self) -> str:
        return xxhash.xxh3_128_hexdigest(self.manifest_text)

    @property
    def release(self) -> str:
        return release_of(self.manifest.date, self.manifest.files[-1].path if self.manifest.files else "")

    def key(self, path: str) -> str:
        return f"{self.base}{self.layout.folder(self.dataset)}/{path}"


@dataclass(frozen=True)
class Offers:
    whole: list[Offer]
    unfinished: list[str]
    """Datasets that have files but no manifest, which a publisher writes last."""
    absent: list[str]
    """Datasets of the mirror that the source does not have."""


def read_offers(
    store: Store,
    datasets: Sequence[str],
    held: Mapping[str, Layout],
    source_format: str | None,
    asked: Sequence[str] | None = None,
    by_ranges: Sequence[str] = (),
) -> Offers:
    """Read the named datasets, or else those that the mirror holds and has `asked` for, by default all.

    `held` gives the layouts that the mirror cannot change. Those in `by_ranges` prefer Parquet.
    """
    base, found = _find_datasets(store)
    # From inside, such a folder looks like the pre-2026 layout, which the root would then keep for good.
    if not base and store.name in (Layout.JSONL, Layout.PARQUET) and Layout.LEGACY not in held.values():
        raise InputError(
            f"{store.address('')} is one format of a release. "
            f"Give {option('source')} without its /{store.name}, "
            f"and {option('source_format', store.name)}."
        )
    known = {layout.source_format for name, layout in held.items() if name not in by_ranges}
    offered = {layout.source_format for layouts in found.values() for layout in layouts}
    wanted = source_format or min(known & offered or offered)  # jsonl before parquet
    chosen = {}
    usual = {*held, *(found.keys() - ON_REQUEST if asked is None else asked)}
    for name in datasets or sorted(usual & found.keys()):
        if name not in found:
            there = ", ".join(sorted(found))
            raise InputError(f"{store.address('')} does not have the dataset {name!r}. It has: {there}.")
        usable = [layout for layout in found[name] if layout.source_format == wanted]
        if name in held:
            chosen[name] = _same_layout(store, name, held[name], found[name], source_format)
        elif name in by_ranges and not source_format and Layout.PARQUET in found[name]:
            chosen[name] = Layout.PARQUET
        elif usable:
            chosen[name] = usable[0]
        elif datasets:
            raise InputError(
                f"{store.address('')} does not have {name} as {wanted}. Check {option('source_format')}."
            )
    if not chosen:
        raise InputError(f"{store.address('')} has no dataset as {wanted}. Check {option('source_format')}.")
    has_merges = f"{MERGED_IDS}/" in store.children(base)
    offers = in_threads(
        lambda name: read_offer(store, base, name, chosen[name], has_merges), chosen, CONNECTIONS
    )
    by_name = {offer.dataset: offer for offer in offers}
    # Copies of old releases often come without any manifest. Elsewhere, a missing one means "not yet".
    bare = not any(offer.published or offer.layout is not Layout.LEGACY for offer in by_name.values())
    ready = [name for name in chosen if by_name[name].published or (bare and by_name[name].manifest.files)]
    absent = [] if datasets else sorted(set(held) - set(found))
    return Offers([by_name[name] for name in ready], [n for n in chosen if n not in ready], absent)


def _same_layout(store: Store, name: str, held: Layout, found: list[Layout], wanted: str | None) -> Layout:
    if wanted not in (None, held.source_format):
        raise InputError(
            f"This root holds {name} as {held.source_format}, and stays so. "
            f"Leave out {option('source_format')}, or download {wanted} into another root."
        )
    if held not in found:
        raise InputError(
            f"This root holds {name} in the {held} layout, and {store.address('')} has it only as "
            f"{' and '.join(found)}. Download that release into another root."
        )
    return held


def _find_datasets(store: Store) -> tuple[str, dict[str, list[Layout]]]:
    for base in BASES:
        found: dict[str, list[Layout]] = {}
        top = store.children(base)
        for layout in PREFERENCE:
            if layout is Layout.LEGACY:
                names = _folders(top) - {Layout.JSONL, Layout.PARQUET, MERGED_IDS}
                names = {name for name in names if any(map(marks_dataset, store.children(f"{base}{name}/")))}
            else:
                names = _folders(store.children(base + layout.folder())) if layout.folder() in top else set()
                # Beside snapshot/, a root has parquet/, which holds converted files and no release.
                if not base and "openalex-snapshot_metadata/" in top:
                    names = set()
            for name in names:
                found.setdefault(name, []).append(layout)
        if found:
            return base, found
    raise InputError(
        f"{store.address('')} holds no OpenAlex release: it is empty, or in an unknown layout. Expected "
        f"data/jsonl/<dataset>/manifest.json, or the same below data/parquet/ or data/. "
        f"Check {option('source')}."
    )


def _folders(children: set[str]) -> set[str]:
    return {name[:-1] for name in children if _DATASET.fullmatch(name)}


def read_offer(store: Store, base: str, dataset: str, layout: Layout, has_merges: bool = True) -> Offer:
    folder, merges = f"{layout.folder(dataset)}/", f"{MERGED_IDS}/{dataset}/"
    entries = store.entries(base + folder)
    found = {folder + path: entry for path, entry in entries.items()}
    found |= (
        {merges + path: entry for path, entry in store.entries(base + merges).items()} if has_merges else {}
    )
    logs = {path: entry for path, entry in found.items() if is_log(path, dataset, layout)}
    published = next((name for name in MANIFEST_NAMES if name in entries), None)
    name = published or MANIFEST_NAMES[-1]
    if published:
        text = _read_manifest(store, base + folder + name, entries[name])
    else:
        text = _manifest_of_listing(folder, layout, entries)
    address = store.address(base + folder + name)
    manifest = parse_manifest(text, dataset, address)
    if alien := next((file.path for file in manifest.files if not is_part(file.path, layout)), None):
        raise InputError(
            f"{address} lists {alien!r}, which is not a {layout.suffix} part. Check {option('source')}."
        )
    refuse_shared_outputs(manifest.files)
    return Offer(dataset, layout, base, entries, logs, name, text, manifest, bool(published))


def _read_manifest(store: Store, key: str, entry: FileVersion) -> bytes:
    require_manifest_size(store.address(key), entry.size)
    try:
        return b"".join(read_from(store, key, entry))
    except MovedError:
        raise ServiceError(f"{store.address(key)} changed while it was read. Try again.") from None


def _manifest_of_listing(folder: str, layout: Layout, entries: dict[str, FileVersion]) -> bytes:
    """With a manifest of its own, the mirror knows what it still lacks."""
    files = [
        {"url": f"data/{folder}{path}", "meta": {"content_length": entry.size}}
        for path, entry in sorted(entries.items())
        if is_part(path, layout)
    ]
    return msgspec.json.encode({"entries": files})
