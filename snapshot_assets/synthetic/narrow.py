"""A converted and verified root of narrow works, made without raw files, to try indexes at scale."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.convert.citations import citations
from snapshot_assets.convert.schema import arrow_schema
from snapshot_assets.convert.shapes import Columns, declared_columns, schema_version
from snapshot_assets.core.files import atomic_file, hash_file
from snapshot_assets.core.machine import usable_cores
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.parquet.writer import ParquetSink
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.state.datasets import DatasetRecord, write_record
from snapshot_assets.state.receipts import Fingerprint, Output, Receipt, read_receipts, write_receipt
from snapshot_assets.synthetic.files import (
    RELEASE_DATE,
    day_of,
    first_rows,
    part_paths,
    spread,
    write_manifest,
)
from snapshot_assets.synthetic.graph import SyntheticGraph
from snapshot_assets.synthetic.text import Ints, Random, fill, offsets_of, pick, skewed
from snapshot_assets.synthetic.words import GIVEN_NAMES, VOCABULARY_SIZE, stems
from snapshot_assets.synthetic.works import LANGUAGES, TYPES

KEPT = """id doi title publication_year ids language type cited_by_count is_retracted is_pulled is_xpac
    referenced_works updated_date"""
COLUMNS: Columns = {
    name: shape for name, shape in declared_columns("works").items() if name in KEPT.split()
} | {
    "authorships": [{"author": {"display_name": "text"}, "raw_author_name": "text"}],
    "locations": [{"doi": "text"}],
}
SCHEMA = arrow_schema("works", COLUMNS)
BATCH_WORKS = 16_384
COMMON_TITLES = ["Editorial", "Introduction", "Book reviews", "Table of contents", "Letter to the editor"]


@dataclass(frozen=True)
class NarrowCorpus:
    """Making one touches no disk, so the same arguments describe a root that was written earlier."""

    root_dir: StrPath
    works: int
    files: int = 2000
    references: float = 6
    """The mean for one work."""
    seed: int = 0

    @cached_property
    def graph(self) -> SyntheticGraph:
        return SyntheticGraph(self.works, self.seed, self.references)

    def ids(self, positions: npt.ArrayLike) -> Ints:
        """The IDs of works 0 to `works - 1`. The lower the position, the older and more cited the work."""
        return self.graph.ids(np.asarray(positions, np.int64))

    def titles(self, positions: npt.ArrayLike) -> pa.Array:
        """Eleven words that no other work is likely to have, or for one work in fifty, a common title."""
        trait = partial(self.graph.trait, np.asarray(positions, np.int64))
        first, second, third = (_phrases().take(trait(salt, VOCABULARY_SIZE)) for salt in (5, 6, 7))
        common = trait(8, 50 * len(COMMON_TITLES))
        return pc.coalesce(
            pc.take(COMMON_TITLES, pa.array(common, mask=common >= len(COMMON_TITLES))),
            fill("<first> of <second> in <third>", first=first, second=second, third=third),
        )

    def years(self, positions: npt.ArrayLike) -> Ints:
        return self.graph.years(np.asarray(positions, np.int64))

    def first_authors(self, positions: npt.ArrayLike) -> pa.Array:
        """Each is a given name and a family name."""
        return _names().take(self.graph.trait(np.asarray(positions, np.int64), 9, VOCABULARY_SIZE))

    def replace(self, share: float = 0.01, generation: int = 1) -> list[str]:
        """Give that share of the files new references and dates, as a release would. Returns their paths."""
        random = np.random.default_rng([self.seed, generation])
        chosen = random.choice(self.files, max(1, round(self.files * share)), replace=False)
        return self.write(sorted(chosen.tolist()), generation)

    def write(self, numbers: Iterable[int], generation: int = 0) -> list[str]:
        root = Root.at(self.root_dir)
        paths, sizes = part_paths(self.files, Layout.JSONL), spread(self.works, self.files, self.seed)
        starts = first_rows(sizes)

        def write_one(number: int) -> str:
            random = np.random.default_rng([self.seed, generation, number])
            positions = self.graph.positions(starts[number], sizes[number])
            day = str(RELEASE_DATE + timedelta(generation)) if generation else day_of(paths[number])
            batches = np.split(positions, range(BATCH_WORKS, len(positions), BATCH_WORKS))
            tables = (self._table(batch, np.datetime64(day, "us"), random) for batch in batches)
            return _write_verified(root, paths[number], tables)

        write_record(root, "works", _record())
        with ThreadPoolExecutor(usable_cores()) as threads:
            written = list(threads.map(write_one, numbers))
        receipts = read_receipts(root, "works").values()
        sources = (SourceFile("works", r.path, r.listed_size, r.rows) for r in receipts)
        write_manifest(root, "works", Layout.JSONL, sources)
        return written

    def _table(self, positions: Ints, day: np.datetime64, random: Random) -> pa.Table:
        columns, nothing = self.columns(positions, day, random), pa.nulls(len(positions), pa.string())
        return pa.table([columns.get(name, nothing) for name in SCHEMA.names], schema=SCHEMA)

    def columns(self, positions: Ints, day: np.datetime64, random: Random) -> dict[str, Any]:
        """Those works as they were on that day."""
        graph, size = self.graph, len(positions)
        counts, cited = graph.references(positions, random)
        urls, cited_urls = (fill("https://openalex.org/W<n>", n=graph.ids(p)) for p in (positions, cited))
        dois = fill("https://doi.org/<doi>", doi=graph.dois(positions))
        pmids = fill("https://pubmed.ncbi.nlm.nih.gov/<pmid>", pmid=graph.pmids(positions))
        nothing = pa.nulls(size, pa.string())
        known = {"openalex": urls, "doi": dois, "pmid": pmids}
        each, years = np.arange(size + 1), pa.array(graph.years(positions))
        author = pc.make_struct(self.first_authors(positions), field_names=["display_name"])
        authorships = pa.ListArray.from_arrays(
            each, pc.make_struct(author, nothing, field_names=["author", "raw_author_name"])
        )
        preprints = fill("https://doi.org/10.1101/<n>", n=pa.array(positions, mask=positions % 30 > 0))
        locations = pc.make_struct(pc.coalesce(preprints, dois), field_names=["doi"])
        return {
            "id": urls,
            "doi": dois,
            "title": self.titles(positions),
            "publication_year": years,
            "authorships": authorships,
            "citation": citations(authorships, years),
            "locations": pa.ListArray.from_arrays(each, locations),
            "ids": pc.make_struct(
                *(known.get(k, nothing) for k in COLUMNS["ids"]), field_names=COLUMNS["ids"]
            ),
            "language": pick(random, LANGUAGES, size, 6),
            "type": pick(random, TYPES, size, 5),
            "cited_by_count": graph.expected_citations(positions),
            "is_retracted": random.random(size) < 0.002,
            "is_pulled": random.random(size) < 0.002,
            "is_xpac": random.random(size) < 0.15,
            "referenced_works": pa.ListArray.from_arrays(offsets_of(counts), cited_urls),
            "updated_date": np.full(size, day),
        }


def write_narrow(
    root_dir: StrPath, works: int, *, files: int = 2000, references: float = 6, seed: int = 0
) -> NarrowCorpus:
    """A root as `all --discard-raw` would leave it before indexing, if works had a dozen columns."""
    corpus = NarrowCorpus(root_dir, works, files, references, seed)
    corpus.write(range(files))
    return corpus


@cache
def _phrases() -> pa.Array:
    words = stems().take(skewed(np.random.default_rng(0), VOCABULARY_SIZE, 2 * VOCABULARY_SIZE))
    return fill("<own> <a> <b>", own=stems(), a=words[:VOCABULARY_SIZE], b=words[VOCABULARY_SIZE:])


@cache
def _names() -> pa.Array:
    given = pick(np.random.default_rng(0), GIVEN_NAMES, VOCABULARY_SIZE)
    return fill("<given> <family>", given=given, family=pc.utf8_capitalize(stems()))


def _record() -> DatasetRecord:
    return DatasetRecord(layout=Layout.JSONL, schema_version=schema_version(COLUMNS), columns=COLUMNS)


def _write_verified(root: Root, path: str, tables: Iterable[pa.Table]) -> str:
    name = path.removesuffix(".gz") + ".parquet"
    target = root.parquet / "works" / name
    with atomic_file(target) as hidden, ParquetSink(hidden, SCHEMA) as sink:
        for table in tables:
            sink.write(table)
    output = Output(name, sink.rows, target.stat().st_size, hash_file(target))
    receipt = Receipt(
        dataset="works",
        path=path,
        source=Fingerprint(output.size, output.hash, changed_ns=0),  # of a raw file that never was
        listed_size=output.size,
        schema_version=schema_version(COLUMNS),
        result="verified",
        outputs=(output,),
        source_rows=output.rows,
        discarded=True,
    )
    return write_receipt(root, receipt).path
