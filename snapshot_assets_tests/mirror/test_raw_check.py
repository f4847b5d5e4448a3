import gzip

from hypothesis import given, settings
from hypothesis import strategies as st

from snapshot_assets.mirror import raw_check as integrity


@settings(max_examples=300)
@given(st.lists(st.sampled_from([b"{}", b"\n", b"}\n", b"\r\n", b" "])).map(b"".join), st.integers(1, 9))
def test_lines_are_counted_alike_wherever_the_blocks_are_cut(tmp_path_factory, text, block_bytes):
    path = tmp_path_factory.getbasetemp() / "lines.gz"
    path.write_bytes(gzip.compress(text))
    assert integrity.count_lines(path, block_bytes) == sum(bool(line.strip()) for line in text.split(b"\n"))
