"""Derives `edges/` from the nodes of a folder. It needs no snapshot and no network."""

from collections import Counter
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from snapshot_assets.core import duck
from snapshot_assets.core.errors import SnapshotError
from snapshot_assets.core.progress import phase
from snapshot_assets.core.remedies import option
from snapshot_assets.snowball import layout
from snapshot_assets.snowball.provenance import EdgeCounts, Provenance

BATCH_EDGES = 1 << 17
SCHEMA = pa.schema([("from", pa.string()), ("to", pa.string())])


def write_edges(folder: Path, config: duck.DuckDBConfig) -> None:
    """DuckDB's own partitioned writer takes memory in step with the edges, so they stream to Arrow."""
    import duckdb

    provenance = Provenance.read(folder)
    counts: Counter[str] = Counter()
    with ExitStack() as stack:
        advance = stack.enter_context(phase("Finding edges"))
        # Even without a single edge, readers learn the columns from a file.
        writers = {"core": stack.enter_context(_writer(folder, "core", provenance.labels))}
        for batch in stack.enter_context(closing(_typed_edges(folder, config))):
            for name in layout.EDGE_TYPES:
                if edges := batch.select(SCHEMA.names).filter(pc.equal(batch["edge_type"], name)):
                    if name not in writers:
                        writers[name] = stack.enter_context(_writer(folder, name, provenance.labels))
                    writers[name].write_batch(edges)
                    counts[name] += len(edges)
            advance(len(batch))
    versions = provenance.versions | {"duckdb": duckdb.__version__}
    msgspec.structs.replace(provenance, edges=EdgeCounts(**counts), versions=versions).write(folder)


def _typed_edges(folder: Path, config: duck.DuckDBConfig) -> Generator[pa.RecordBatch, None, None]:
    import duckdb

    nodes = duck.parquet_scan(path for _, path in layout.node_files(folder))
    mended = duck.parquet_scan([folder / layout.MENDED]) if (folder / layout.MENDED).exists() else None
    query = Path(__file__).with_name("edges.sql").read_text(encoding="utf-8")
    try:
        with duck.connect(config) as connection:
            connection.execute(f"""
                CREATE VIEW nodes AS SELECT id, is_keypaper, referenced_works FROM {nodes};
                CREATE VIEW mended AS FROM {mended or "nodes WHERE false"}
            """)
            yield from connection.sql(query).to_arrow_reader(BATCH_EDGES)
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        remedy = f"If it lacked memory, raise memory_limit in {option('duckdb_config')}."
        raise SnapshotError(f"DuckDB failed: {str(error).splitlines()[0]}. {remedy}") from None


def _writer(folder: Path, edge_type: str, labels: dict[str, str]) -> pq.ParquetWriter:
    path = layout.edge_file(folder, edge_type)
    path.parent.mkdir(parents=True, exist_ok=True)
    return pq.ParquetWriter(
        path,
        SCHEMA.with_metadata(labels),
        compression="zstd",
        use_dictionary=["from"],
        write_statistics=False,
    )
