"""A seeded, made-up OpenAlex release, for the demo, tests and benchmarks."""

import gzip
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from isal import igzip

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import atomic_file
from snapshot_assets.core.machine import usable_cores
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.progress import phase
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.synthetic import entities
from snapshot_assets.synthetic.files import (
    RELEASE_DATE,
    day_of,
    first_rows,
    part_paths,
    spread,
    write_manifest,
)
from snapshot_assets.synthetic.identity import StoryGraph
from snapshot_assets.synthetic.text import Ints
from snapshot_assets.synthetic.works import WorkBatch

DATASETS = ("works", *entities.DATASETS)
BATCH_WORKS = 2000
TYPICAL_FILE_WORKS = 200_000


@dataclass(frozen=True)
class SyntheticRelease:
    """What a release holds. It follows from the sizes and the seed, without the files."""

    sizes: tuple[int, ...]
    """The rows of each works file, oldest first."""
    seed: int = 0
    mean_references: float = StoryGraph.mean_references

    @classmethod
    def of(
        cls, works: int = 2000, *, seed: int = 0, files: int | None = None, sizes: Sequence[int] | None = None
    ) -> "SyntheticRelease":
        if (sum(sizes) if sizes else works) < 2 or min([seed, *(sizes or ())]) < 0:
            raise InputError("A synthetic release needs at least 2 works, and no negative seed or size.")
        usual = min(works, max(8, works // TYPICAL_FILE_WORKS))
        return cls(tuple(sizes or spread(works, files or usual, seed)), seed)

    @property
    def graph(self) -> StoryGraph:
        return StoryGraph(sum(self.sizes), self.seed, self.mean_references)

    @property
    def work_ids(self) -> Ints:
        """Every work that has a record and is not deleted, ascending."""
        return np.sort(self.graph.ids(self._live()))

    @property
    def superseded_ids(self) -> Ints:
        """Works of the newest file that also have an older record, with other references."""
        return self.graph.ids(self._repeats()[2])

    @property
    def deleted_ids(self) -> Ints:
        """Works that the deletion log names although their records are still there."""
        return self.graph.ids(self._deleted())

    def keypapers(self, count: int) -> list[str]:
        """Short IDs of works taken at random."""
        return [f"W{number}" for number in self.graph.ids(self._sample(count))]

    def write_ris(self, path: StrPath, count: int | None = None) -> Path:
        """A reference file of the first five works on city bees, or of `count` works taken at random."""
        graph = self.graph
        positions = np.arange(graph.story_start, graph.works)[:5] if count is None else self._sample(count)
        columns = graph.titles(positions).to_pylist(), graph.dois(positions).to_pylist()
        with atomic_file(Path(path)) as partial, partial.open("w", encoding="utf-8") as file:
            for title, doi, year, number in zip(
                *columns, graph.years(positions), graph.ids(positions), strict=True
            ):
                link = f"DO  - {doi}" if doi else f"UR  - https://openalex.org/W{number}"
                file.write(f"TY  - JOUR\nTI  - {title}\nPY  - {year}\n{link}\nER  - \n\n")
        return Path(path)

    def positions_in(self, file: int) -> Ints:
        positions = self.graph.positions(first_rows(self.sizes)[file], self.sizes[file])
        older_file, displaced, repeated = self._repeats()
        if file == older_file:
            positions[np.isin(positions, displaced)] = repeated
        return positions

    def _repeats(self) -> tuple[int, Ints, Ints]:
        """The largest older file, the works left out of it, and those of the newest file in their place."""
        graph, last = self.graph, len(self.sizes) - 1
        older = int(np.argmax(self.sizes[:-1])) if last else 0
        starts = first_rows(self.sizes)
        heads = [graph.positions(starts[file], min(self.sizes[file], self._few)) for file in (older, last)]
        displaced, repeated = (head[~graph.in_story(head)] for head in heads)
        count = min(len(displaced), len(repeated)) if last else 0
        return older, displaced[:count], repeated[:count]

    @property
    def _few(self) -> int:
        return 3 + sum(self.sizes) // 5000

    def _deleted(self) -> Ints:
        ordinary = self.graph.story_start
        chosen = np.random.default_rng(self.seed).choice(
            ordinary, min(self._few, ordinary // 4), replace=False
        )
        return np.setdiff1d(chosen, np.concatenate(self._repeats()[1:]))

    def _live(self) -> Ints:
        return np.delete(np.arange(self.graph.works), np.concatenate([self._repeats()[1], self._deleted()]))

    def _sample(self, count: int) -> Ints:
        return np.random.default_rng([self.seed, 1]).permutation(self._live())[:count]


def write_release(
    root_dir: StrPath,
    works: int = 2000,
    *,
    seed: int = 0,
    files: int | None = None,
    sizes: Sequence[int] | None = None,
    datasets: Iterable[str] = DATASETS,
    layout: Layout = Layout.JSONL,
    workers: int | None = None,
    mean_references: float = StoryGraph.mean_references,
) -> SyntheticRelease:
    """Write raw files, manifests and a log of removed works under a root.

    `works` rows are spread over `files` files as in a real release, or `sizes` gives the rows of each.
    The same arguments give the same bytes.
    """
    root, datasets = Root.at(root_dir), list(datasets)
    if layout is Layout.PARQUET or not set(datasets) <= set(DATASETS):
        raise InputError(f"A synthetic release is JSON Lines, and its datasets are {', '.join(DATASETS)}.")
    release = SyntheticRelease.of(works, seed=seed, files=files, sizes=sizes)
    release = replace(release, mean_references=mean_references)
    pools = entities.Entities(release.graph.works, seed)
    for dataset in datasets:
        if dataset == "works":
            sources = _write_works(root, layout, release, pools, workers or usable_cores())
            write_removals(root, layout, release.deleted_ids, release.work_ids[-1])
        else:
            [path] = part_paths(1, layout)
            sources = [_write_part(root, layout, dataset, path, [pools.lines(dataset, day_of(path))])]
        write_manifest(root, dataset, layout, sources)
    return release


def _write_works(
    root: Root, layout: Layout, release: SyntheticRelease, pools: entities.Entities, workers: int
) -> list[SourceFile]:
    paths = part_paths(len(release.sizes), layout)

    def batches(file: int) -> Iterator[pa.Array]:
        positions, random = release.positions_in(file), np.random.default_rng([release.seed, 2, file])
        for start in range(0, len(positions), BATCH_WORKS):
            batch = WorkBatch(release.graph, pools, positions[start : start + BATCH_WORKS], random)
            yield batch.lines(day_of(paths[file]))

    def write(file: int) -> SourceFile:
        return _write_part(root, layout, "works", paths[file], batches(file))

    # Arrow and ISA-L let go of the interpreter lock, so threads are enough.
    with phase("Making up works", len(paths)) as advance, ThreadPoolExecutor(workers) as threads:
        sources = []
        for source in threads.map(write, np.argsort(release.sizes)[::-1].tolist()):
            sources.append(source)
            advance(1)
    return sorted(sources, key=lambda source: source.path)


def _write_part(
    root: Root, layout: Layout, dataset: str, path: str, batches: Iterable[pa.Array]
) -> SourceFile:
    target, records = root.raw / layout.folder(dataset) / path, 0
    with (
        atomic_file(target) as partial,
        partial.open("wb") as file,
        igzip.IGzipFile("", "wb", compresslevel=2, fileobj=file, mtime=0) as packed,
    ):
        for lines in batches:
            _, offsets, text = lines.buffers()
            packed.write(text[: np.frombuffer(offsets, np.int32)[len(lines)]])
            records += len(lines)
    return SourceFile(dataset, path, target.stat().st_size, records)


def write_removals(root: Root, layout: Layout, removed: Ints, survivor: int = 0) -> None:
    """Today's releases log deletions. Older ones log merges, here all into one work."""
    if layout is Layout.LEGACY:
        target = root.raw / "merged_ids" / "works" / f"{RELEASE_DATE}.csv.gz"
        rows = [
            "merge_date,id,merge_into_id",
            *(f"{RELEASE_DATE},W{n},W{survivor}" for n in removed),
        ]
    else:
        target = root.raw / layout.folder("works") / "deleted_ids.csv.gz"
        rows = [
            "work_id,deleted_date",
            *(f"https://openalex.org/W{n},{RELEASE_DATE}" for n in removed),
        ]
    with atomic_file(target) as partial:
        partial.write_bytes(gzip.compress("".join(f"{row}\n" for row in rows).encode(), mtime=0))
