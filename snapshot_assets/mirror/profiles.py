"""Performance profiles: how many files of each size are converted at once, and in how much memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.machine import LEAST_WORKER_MB, usable_cores, usable_memory_mb
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.progress import log
from snapshot_assets.core.remedies import option
from snapshot_assets.core.settings import read_yaml, require_workers, typed

PERFORMANCE_FILE = Path("openalex-snapshot.performance.yaml")
AUTO_WORKER_MB = 1000
MB = 1 << 20

Count = Annotated[int, msgspec.Meta(ge=1)]
Memory = Annotated[int, msgspec.Meta(ge=LEAST_WORKER_MB)]
Amount = Annotated[float, msgspec.Meta(gt=0)]


class StratumSpec(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    max_file_mb: Amount | None = None
    workers: Count
    per_worker_mb: Memory


class ProfileSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A profile as the performance file states it."""

    description: str | None = None
    min_ram_gb: Amount | None = None
    kind: Literal["stratified", "safe"] = "stratified"
    strata: tuple[StratumSpec, ...] = ()
    budget_mb: Memory | None = None
    """For all strata together. Default: what the hungriest stratum takes with all its workers."""
    max_workers: Count | None = None
    """For all strata together. Default: the most that one stratum has."""

    def __post_init__(self) -> None:
        bounds = [stratum.max_file_mb or 0 for stratum in self.strata]
        if self.kind == "stratified" and (not bounds or bounds[-1] or not all(bounds[:-1])):
            raise ValueError("`strata` must end with one stratum, and only one, that has no `max_file_mb`")
        if sorted(set(bounds[:-1])) != bounds[:-1]:
            raise ValueError("`max_file_mb` must rise from one stratum to the next")
        if self.budget_mb and any(stratum.per_worker_mb > self.budget_mb for stratum in self.strata):
            raise ValueError("`budget_mb` is below a stratum's `per_worker_mb`")


class Stratum(NamedTuple):
    name: str
    max_file_mb: float | None
    workers: int
    per_worker_mb: int


class Claim(NamedTuple):
    """What a worker or a run holds while it works."""

    stratum: str
    memory_mb: int


class Profile(NamedTuple):
    name: str
    strata: tuple[Stratum, ...]
    """Smallest files first."""
    budget_mb: int
    max_workers: int
    flat: bool

    def stratum_of(self, size_bytes: int) -> Stratum:
        return next(s for s in self.strata if s.max_file_mb is None or size_bytes < s.max_file_mb * MB)

    def claim_for(self, size_bytes: int) -> Claim:
        stratum = self.stratum_of(size_bytes)
        return Claim(stratum.name, stratum.per_worker_mb)

    def admits(self, running: Sequence[Claim], claim: Claim) -> bool:
        """The one rule of the worker pool and the run coordinator. Work alone is always admitted."""
        workers = next((s.workers for s in self.strata if s.name == claim.stratum), self.max_workers)
        return not running or (
            len(running) < self.max_workers
            and sum(other.stratum == claim.stratum for other in running) < workers
            and sum(other.memory_mb for other in running) + claim.memory_mb <= self.budget_mb
        )


def stratified_for(ram_gb: int) -> ProfileSpec:
    """`stratified-36`, scaled to a host's memory."""
    strata = []
    for bound, workers, memory in ((400, 4, 4800), (600, 3, 6400), (800, 2, 9600), (None, 1, 13000)):
        scaled = max(1, round(workers * ram_gb / 36))
        each = max(LEAST_WORKER_MB, workers * memory * ram_gb // 36 // scaled // 100 * 100)
        strata.append(StratumSpec(max_file_mb=bound, workers=scaled, per_worker_mb=each))
    return ProfileSpec(f"Tuned for ~{ram_gb} GB RAM", max(1, ram_gb * 8 // 9), strata=tuple(strata))


def _auto() -> ProfileSpec:
    budget, cores = max(LEAST_WORKER_MB, usable_memory_mb() * 3 // 4), usable_cores()
    # Memory does not grow with a file's size, so these strata only set the order and the batching.
    each = min(AUTO_WORKER_MB, budget, max(600, budget // cores))
    workers = min(cores, budget // each)
    strata = (
        StratumSpec(max_file_mb=bound, workers=workers, per_worker_mb=each) for bound in (16, 128, 512, None)
    )
    return ProfileSpec(
        "From the cores and memory that this process may use", strata=tuple(strata), budget_mb=budget
    )


def known_profiles(performance_config: StrPath | None = None) -> dict[str, ProfileSpec]:
    """The built-in profiles, overridden and extended by the performance file."""
    profiles = {
        "auto": _auto(),
        "safe": ProfileSpec("One worker with generous memory", kind="safe"),
        "stratified-36": stratified_for(36),
    }
    path = Path(performance_config or PERFORMANCE_FILE).expanduser()
    if performance_config or path.exists():
        document = read_yaml(path)
        if unknown := document.keys() - {"profiles"}:
            raise InputError(f"{path}: unknown key `{min(unknown)}`. The only top-level key is `profiles`.")
        for name, spec in typed(document.get("profiles") or {}, dict[str, object], path, "profiles").items():
            profiles[name] = typed(spec, ProfileSpec, path, f"profiles.{name}")
    return profiles


def load_profile(
    name: str = "auto",
    performance_config: StrPath | None = None,
    workers: int | None = None,
    max_memory_mb: int | None = None,
) -> Profile:
    profiles = known_profiles(performance_config)
    if name not in profiles:
        raise InputError(f"There is no profile {name!r}. Choose from: {', '.join(profiles)}.")
    require_workers(workers)
    if max_memory_mb is not None and max_memory_mb < LEAST_WORKER_MB:
        raise InputError(
            f"A worker cannot run in {max_memory_mb} MB. "
            f"Give {option('max_memory_mb', LEAST_WORKER_MB)} or more."
        )
    spec = profiles[name]
    if spec.min_ram_gb and spec.min_ram_gb * 1024 > usable_memory_mb():
        log.warning(
            f"The profile {name} is meant for {spec.min_ram_gb:g} GB of memory or more; there is less here."
        )
    return resolve(name, spec, workers, max_memory_mb)


def resolve(
    name: str, spec: ProfileSpec, workers: int | None = None, max_memory_mb: int | None = None
) -> Profile:
    specs, flat = spec.strata, spec.kind == "safe" or workers is not None
    if spec.kind == "safe":
        workers = min(workers or 1, 2)
        share = usable_memory_mb() * 45 // 100
        each = min(max(share, 8 << 10), 24 << 10) if workers == 1 else max(LEAST_WORKER_MB, share // 2)
        specs = (StratumSpec(workers=workers, per_worker_mb=each),)
    elif workers:
        specs = (StratumSpec(workers=workers, per_worker_mb=specs[-1].per_worker_mb),)
    lower_bounds = [0, *(stratum.max_file_mb or 0 for stratum in specs[:-1])]
    strata = tuple(
        Stratum(
            _stratum_name(lower, s.max_file_mb), s.max_file_mb, s.workers, max_memory_mb or s.per_worker_mb
        )
        for lower, s in zip(lower_bounds, specs, strict=True)
    )
    budget = max(stratum.workers * stratum.per_worker_mb for stratum in strata)
    if spec.budget_mb and not flat:
        budget = spec.budget_mb
    return Profile(name, strata, budget, workers or spec.max_workers or max(s.workers for s in strata), flat)


def _stratum_name(lower: float, upper: float | None) -> str:
    """Made of the characters that a Dagster tag can hold."""
    if upper is None:
        return f"from-{lower:g}MB" if lower else "all"
    return f"{lower:g}-{upper:g}MB" if lower else f"under-{upper:g}MB"
