import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snapshot_assets.core import title_kernel  # noqa: F401  (once loaded, it serves columns of any length)
from snapshot_assets.core.titles import plain_title, title_stem, title_stems

PIECES = [
    *"abcZ19 -.:[<>&\\αßé—–ﬁ™深한ж\u0301\u200b𝛼＜\0",
    "<i>",
    "&amp;",
    "RETRACTED: ",
    "[Withdrawn] ",
    "Removed: ",
    "moss growth ",
    "ﷺ",
]


@pytest.mark.parametrize(
    "one, other",
    [
        ("Moss growth on slate roofs", "[MOSS GROWTH ON SLATE-ROOFS]."),
        ("Moss growth on slate roofs", "Moss growth on slate roofs - a survey"),
        ("Moss growth on slate roofs", "RETRACTED ARTICLE: Moss growth on slate roofs: a survey"),
        ("TNF-α & <i>Bryum</i> in São Tomé", "TNF alpha and Bryum in Sao Tome"),
        ("Randomised study of haemorrhage", "Randomized study of hemorrhage"),
        ("Мох на крышах домов", "МОХ НА КРЫШАХ ДОМОВ: обзор"),
    ],
)
def test_titles_as_databases_change_them_share_a_stem(one, other):
    first, second, third = title_stems(pa.array([one, other, "Tidal ponds"])).to_pylist()
    assert first == second != third


def test_the_stems_that_indexes_store_do_not_change():
    titles = ["Moss: growth on 40 roofs. A survey", "β-Carotene in " + "moss " * 20, "?", None]
    expected = ["mssgrwthn40rfs", "btcrtnn" + "mss" * 7 + "ms", None, None]
    assert title_stems(pa.array(titles)).to_pylist() == expected


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.none() | st.text() | st.lists(st.sampled_from(PIECES), max_size=40).map("".join)))
def test_the_kernel_gives_what_python_gives(titles):
    column = pa.array(["first", *titles], pa.string())[1:]
    assert title_stems(column).to_pylist() == [title_stem(plain_title(t or "")) or None for t in titles]
