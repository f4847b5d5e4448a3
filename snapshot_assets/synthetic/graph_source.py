"""Two releases as OpenAlex's Parquet, with values in the `graph` columns only, to try a mirror at scale."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.machine import usable_cores
from snapshot_assets.core.paths import Root
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.synthetic.entities import Entities
from snapshot_assets.synthetic.files import (
    RELEASE_DATE,
    day_of,
    first_rows,
    part_paths,
    spread,
    write_manifest,
)
from snapshot_assets.synthetic.narrow import NarrowCorpus
from snapshot_assets.synthetic.parquet_layout import GROUP_ROWS, write_part
from snapshot_assets.synthetic.release import write_removals
from snapshot_assets.synthetic.text import Ints, Random, as_text, offsets_of, skewed

DATES = (RELEASE_DATE, RELEASE_DATE + timedelta(91))
CHANGED_FILES, DELETED_WORKS = 0.1, 0.002
"""The shares by which the second release differs from the first."""
_FOLDER = Layout.PARQUET.folder("works")


@dataclass(frozen=True)
class GraphSource:
    """Making one touches no disk, so the same arguments describe releases that were written earlier."""

    corpus: NarrowCorpus

    def folder(self, day: date) -> Path:
        """The folder that holds the `data/` of one of `DATES`."""
        return self._root(day).raw.parent

    @cached_property
    def changed_files(self) -> list[int]:
        return list(map(int, self._some(self.corpus.files, CHANGED_FILES)))

    @cached_property
    def deleted_ids(self) -> Ints:
        """The works that the second release's log names. Their records are still there."""
        return self.corpus.ids(self._some(self.corpus.works, DELETED_WORKS))

    def write(self) -> None:
        """Of the changed files, every other one moves to a new day. Both releases link to the unchanged."""
        first, second = DATES
        paths = [path.replace(".gz", ".parquet") for path in part_paths(self.corpus.files, Layout.PARQUET)]
        earlier = self._write_parts(first, dict(enumerate(paths)))
        write_manifest(self._root(first), "works", Layout.PARQUET, earlier.values(), first)

        for part, number in enumerate(self.changed_files[::2]):
            paths[number] = f"updated_date={second}/part_{part:04}.parquet"
        changed = self._write_parts(second, {number: paths[number] for number in self.changed_files})
        for number in earlier.keys() - changed.keys():
            old, new = (self._root(day).raw / _FOLDER / paths[number] for day in DATES)
            new.parent.mkdir(exist_ok=True)
            new.hardlink_to(old)
        write_removals(self._root(second), Layout.PARQUET, self.deleted_ids)
        write_manifest(self._root(second), "works", Layout.PARQUET, (earlier | changed).values(), second)

    def _root(self, day: date) -> Root:
        return Root.at(Path(self.corpus.root_dir, str(day)))

    def _some(self, count: int, share: float) -> Ints:
        random = np.random.default_rng([self.corpus.seed, count])
        return np.sort(random.choice(count, max(1, round(count * share)), replace=False))

    def _write_parts(self, day: date, paths: dict[int, str]) -> dict[int, SourceFile]:
        corpus, folder = self.corpus, self._root(day).raw / _FOLDER
        sizes, pools = spread(corpus.works, corpus.files, corpus.seed), Entities(corpus.works, corpus.seed)
        starts = first_rows(sizes)

        def write(number: int) -> SourceFile:
            random = np.random.default_rng([corpus.seed, day.toordinal(), number])
            positions = corpus.graph.positions(starts[number], sizes[number])
            updated = np.datetime64(day_of(paths[number]), "us")
            groups = np.split(positions, range(GROUP_ROWS, len(positions), GROUP_ROWS))
            tables = (self._table(group, updated, pools, random) for group in groups)
            return write_part(folder / paths[number], folder, tables)

        with ThreadPoolExecutor(usable_cores()) as threads:
            return dict(zip(paths, threads.map(write, paths), strict=True))

    def _table(self, positions: Ints, day: np.datetime64, pools: Entities, random: Random) -> pa.Table:
        """The narrow corpus's works, with co-authors, a venue, pages and dates."""
        columns, size = self.corpus.columns(positions, day, random), len(positions)
        is_online_only = random.random(size) < 0.3

        def in_print(numbers: Ints) -> pa.Array:
            return as_text(pa.array(numbers, mask=is_online_only))

        counts = random.geometric(0.36, size)
        counts[random.random(size) < 0.0005] = 150
        offsets = offsets_of(counts)
        people = size + skewed(random, len(pools.author_names), offsets[-1], 1.5)
        people[offsets[:-1]] = np.arange(size)
        names = pa.concat_arrays([self.corpus.first_authors(positions), pools.author_names]).take(people)
        venues = pools.source_names.take(skewed(random, len(pools.source_names), size))
        new_year = (self.corpus.years(positions) - 1970).astype("datetime64[Y]")
        page = random.integers(1, 1500, size)
        columns |= {
            "authorships": pa.ListArray.from_arrays(
                offsets, _struct(author=_struct(display_name=names), raw_author_name=names)
            ),
            "primary_location": _struct(source=_struct(display_name=venues)),
            "biblio": _struct(
                volume=in_print(random.integers(1, 120, size)),
                issue=in_print(random.integers(1, 13, size)),
                first_page=in_print(page),
                last_page=in_print(page + random.integers(1, 25, size)),
            ),
            "publication_date": new_year + random.integers(365, size=size).astype("timedelta64[D]"),
            "created_date": day - skewed(random, 3000, size).astype("timedelta64[D]"),
            "updated_date": day + random.integers(86_400 * 10**6, size=size),
            "is_paratext": random.random(size) < 0.01,
        }
        return pa.table(columns)


def _struct(**fields: pa.Array) -> pa.Array:
    return pc.make_struct(*fields.values(), field_names=list(fields))
