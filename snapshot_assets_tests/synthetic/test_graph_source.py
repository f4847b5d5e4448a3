import pyarrow.compute as pc

import snapshot_assets as sa
from snapshot_assets.synthetic.graph_source import DATES, GraphSource
from snapshot_assets.synthetic.narrow import NarrowCorpus


def test_both_releases_are_mirrored_with_a_value_in_every_graph_column(tmp_path):
    source, root = GraphSource(NarrowCorpus(tmp_path / "source", 3000, files=20)), tmp_path / "root"
    source.write()
    tables = []
    for day in DATES:
        assert sa.run_all(root, source=str(source.folder(day)), datasets=["works"], columns="graph").ok
        with sa.connect(root) as connection:
            tables.append(connection.sql("FROM works").to_arrow_table())
    first, second = tables
    assert (len(first), len(second), len(source.deleted_ids)) == (3000, 2994, 6)
    leaves = first.drop_columns("_extra").flatten().flatten()
    assert [name for name in leaves.column_names if leaves[name].null_count == len(leaves)] == [
        "ids.mag",
        "ids.pmcid",
    ]
    assert 2.5 < pc.mean(pc.list_value_length(first["authorships"])).as_py() < 3.2
    assert pc.max(first["updated_date"]).as_py().date() < pc.max(second["updated_date"]).as_py().date()
