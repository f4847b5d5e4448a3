"""Cuts files into the batches that a queue runs. A file is named by its key, `<dataset>/<path>@<bytes>`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from snapshot_assets.mirror.profiles import MB, Profile, Stratum

MOST_FILES_IN_A_RUN = 50
MOST_BYTES_IN_A_RUN = 256 * MB
# The queue stores several events for each file of a run, so a tick tops it up and no more.
MOST_FILES_IN_A_TICK = 200
MOST_RUNS_IN_A_TICK = 8


def size_of(key: str) -> int:
    """The bytes in a key. One that someone made up has none."""
    size = key.rpartition("@")[2]
    return int(size) if size.isdecimal() else 0


def dataset_of(key: str) -> str:
    return key.partition("/")[0]


def batches(order: Iterable[str], wanted: set[str], most_bytes: float) -> Iterator[list[str]]:
    """Cut the wanted keys into ranges of `order`. A file above `most_bytes` goes alone."""
    batch: list[str] = []
    size = 0
    for key in order:
        full = len(batch) == MOST_FILES_IN_A_RUN or size + size_of(key) > most_bytes
        if batch and (full or key not in wanted):
            yield batch
            batch, size = [], 0
        if key in wanted:
            batch.append(key)
            size += size_of(key)
    if batch:
        yield batch


def next_batches(
    profile: Profile,
    order: Sequence[str],
    todo: set[str],
    held: set[str],
    queued: Mapping[str, int],
    reached: dict[str, str],
) -> list[list[str]]:
    """Enough batches of each stratum that no worker waits for the next tick, largest files first.

    Runs have the `held` files, and `queued` counts those that wait in each stratum. `reached` has each
    stratum's last key that was given out, and is advanced, so that a file that fails is given out once.
    """
    offers = []
    for stratum in reversed(profile.strata):
        own = {key for key in todo if profile.stratum_of(size_of(key)) == stratum}
        start = order.index(reached[stratum.name]) + 1 if reached.get(stratum.name) in order else 0
        cut = list(batches(order[start:], own - held, _batch_bytes(profile, stratum, own)))
        room = max(0, 2 * stratum.workers - queued.get(stratum.name, 0))
        offers += [(turn, stratum.name, batch) for turn, batch in enumerate(cut[:room])]
    chosen: list[list[str]] = []
    for _, name, batch in sorted(offers, key=lambda offer: offer[0]):
        if len(chosen) == MOST_RUNS_IN_A_TICK or sum(map(len, chosen)) + len(batch) > MOST_FILES_IN_A_TICK:
            break
        chosen.append(batch)
        reached[name] = batch[-1]
    return sorted(chosen, key=lambda batch: -max(map(size_of, batch)))


def _batch_bytes(profile: Profile, stratum: Stratum, todo: set[str]) -> float:
    """The largest stratum's files go alone. Others share runs, but every worker gets one.

    `todo` includes the files that runs already hold, or each tick would halve the rest again.
    """
    if stratum == profile.strata[-1] and len(profile.strata) > 1:
        return 0
    sizes = [size_of(key) for key in todo]
    return min(MOST_BYTES_IN_A_RUN, sum(sizes) / stratum.workers + max(sizes, default=0) / 2)
