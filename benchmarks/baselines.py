"""The reference method of converting and verifying: openalex-snapshot 0.5's, in DuckDB."""

import json
from pathlib import Path

import duckdb

# Keys such as `as` and `As` collide in a struct, so the index is read as a map.
ABSTRACT = """
array_to_string(list_transform(list_sort(flatten(list_transform(map_entries(abstract_inverted_index),
    lambda entry: list_transform(entry.value, lambda place: {'place': place, 'word': entry.key})))),
    lambda pair: pair.word), ' ')
"""
CITATION = """
authorships[1].author.display_name
|| CASE len(authorships) WHEN 1 THEN '' WHEN 2 THEN ' & ' || authorships[2].author.display_name
   ELSE ' et al.' END
|| ' (' || coalesce(publication_year::VARCHAR, 'n.d.') || ')'
"""
SCALARS = {
    "text": "VARCHAR",
    "unknown": "VARCHAR",
    "json": "JSON",
    "int": "BIGINT",
    "float": "DOUBLE",
    "bool": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
}
OPTIONS = "FORMAT parquet, COMPRESSION snappy, ROW_GROUP_SIZE 100000"


def sql_type(shape):
    if isinstance(shape, dict):
        return "STRUCT(" + ", ".join(f'"{name}" {sql_type(inner)}' for name, inner in shape.items()) + ")"
    return f"{sql_type(shape[0])}[]" if isinstance(shape, list) else SCALARS[shape]


def convert_reference(gz, parquet, columns=None, enrich=True):
    """One file on one core: `read_json` with a fixed schema, the abstract in SQL, and `COPY`."""
    if columns is None:
        from snapshot_assets.convert.works import WORKS as columns
    types = {name: sql_type(shape) for name, shape in columns.items()}
    added = ""
    if enrich:
        types["abstract_inverted_index"] = "MAP(VARCHAR, BIGINT[])"
        added = f", {ABSTRACT} AS abstract, {CITATION} AS citation"
    source = "read_json($gz, columns = $types, format = 'newline_delimited', hive_partitioning = false)"
    with duckdb.connect(config={"threads": 1}) as connection:
        statement = f"COPY (SELECT *{added} FROM {source}) TO $parquet ({OPTIONS})"
        connection.execute(statement, {"gz": str(gz), "types": types, "parquet": str(parquet)})


def verify_reference(gz, parquet):
    """Parses the source again, to compare the count and a hash of the IDs."""
    facts = "SELECT count(*), bit_xor(hash(id)) FROM "
    with duckdb.connect(config={"threads": 1}) as connection:
        source = facts + "read_json(?, columns = {id: 'VARCHAR'}, hive_partitioning = false)"
        stored = facts + "read_parquet(?, hive_partitioning = false)"
        found = [
            connection.execute(*query).fetchone() for query in ((source, [str(gz)]), (stored, [str(parquet)]))
        ]
    assert found[0] == found[1]


def copy_parquet(source, parquet):
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET enable_progress_bar = false")
        statement = f"COPY (FROM read_parquet($source, hive_partitioning = false)) TO $parquet ({OPTIONS})"
        connection.execute(statement, {"source": str(source), "parquet": str(parquet)})


def on_files(step, root, dataset, output, workers="1"):
    """A step on each raw file of a root, with the columns that we gave it if we have converted it."""
    from concurrent.futures import ThreadPoolExecutor

    record = Path(root) / "openalex-snapshot_metadata" / "datasets" / f"{dataset}.json"
    columns = json.loads(record.read_text())["columns"] if record.exists() else None
    steps = {
        "convert": lambda raw, parquet: convert_reference(raw, parquet, columns),
        "copy": lambda raw, parquet: convert_reference(raw, parquet, columns, enrich=False),
        "copy-parquet": copy_parquet,
        "verify": verify_reference,
    }
    files = sorted((Path(root) / "snapshot").glob(f"**/{dataset}/*/part_*"))
    targets = [Path(output) / f"{number}.parquet" for number in range(len(files))]
    with ThreadPoolExecutor(int(workers)) as pool:
        list(pool.map(steps[step], files, targets))
