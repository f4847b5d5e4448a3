import html

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snapshot_assets.review.bibliography import FIELDS, bibliography
from snapshot_assets.review.markup import plain_text
from snapshot_assets.review.names import family_first, inverted
from snapshot_assets_tests.review.samples import by

NAMES = {
    "Ada B. Lovelace": "Lovelace, Ada B.",
    "Carmen Andújar": "Andújar, Carmen",
    "Ofélia Silva": "Silva, Ofélia",
    "Théo Forêt": "Forêt, Théo",
    "Nguyen The Anh": "Anh, Nguyen The",
    "Hindle P": "Hindle, P",
    "Smith JA": "Smith, JA",
    "van der Berg J. A.": "van der Berg, J. A.",
    "Öztürk İ": "Öztürk, İ",
    "JA Smith": "Smith, JA",
    "Wei LI": "LI, Wei",
    "Anne ROY": "ROY, Anne",
    "Carlo La Vecchia": "La Vecchia, Carlo",
    "Jan van der Berg": "van der Berg, Jan",
    "A. Van Der Kolk": "Van Der Kolk, A.",
    "Eva Kist-van Holthe": "Kist-van Holthe, Eva",
    "José Ortega y Gasset": "Ortega y Gasset, José",
    "Van Morrison": "Morrison, Van",
    "Xiao Bin Li": "Li, Xiao Bin",
    "Martin King Jr.": "King Jr., Martin",
    "Martin King, Jr.": "King Jr., Martin",
    "Eli C Lewis (64532)": "Lewis, Eli C",
    "王 小明": "王, 小明",
    "Иванова Мария Петровна": "Иванова, Мария Петровна",
    "Jane R. Center": "Center, Jane R.",
    **{name: name for name in ("Roe, R.", "Aristotle", "World Health Organization", "World Bank")},
    " ": None,
}


def test_names_are_inverted_as_reference_managers_want_them():
    table = bibliography(pa.table({"authorships": [None, by(*NAMES), []]}))
    assert table["authors"].to_pylist() == [[], list(NAMES.values()), []]
    assert table["first_author"].to_pylist() == [None, "Lovelace, Ada B.", None]
    assert table.schema == pa.schema({name: kind for name, (kind, _) in FIELDS.items()})


WORDS = ["Ada", "Éva", "Li", "J.", "JA", "van", "La", "Group", "Bank", "Jr.", "Neto", "y", "and", "Müller"]


@given(st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(" ".join), max_size=30))
def test_a_column_of_names_is_inverted_as_each_name_is_and_loses_no_word(names):
    turned = family_first(pa.array(names, pa.string())).to_pylist()
    assert turned == list(map(inverted, names))
    assert [sorted(name.replace(",", "").split()) for name in turned] == [sorted(n.split()) for n in names]


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        ("Effect of<i>Apis mellifera</i>on <i>t</i>-tests", "Effect of Apis mellifera on t-tests"),
        ("<h2>Abstract</h2><h3>Aim</h3>To count.<p>Done.</p>", "Abstract Aim To count. Done."),
        ("<jats:p><jats:bold>Aim:</jats:bold>Bees</jats:p>", "Aim: Bees"),
        ("&lt;b&gt;&lt;i&gt;Aim:&lt;/i&gt;&lt;/b&gt; p&amp;lt;0.05 &amp;amp; R&amp;D", "Aim: p<0.05 & R&D"),
        ("CO<sub>2</sub>uptake by H<sub>2</sub>SO<sub>4</sub>", "CO2 uptake by H2SO4"),
        ("10<sup>5</sup> cells/m<sup>2</sup>, <i>Eco</i>RI", "10^5 cells/m2, EcoRI"),
        ("age<mml:math><mml:mi>n</mml:mi><mml:mo>=</mml:mo><mml:mn>7</mml:mn></mml:math>y", "age n=7 y"),
        ("listed:&#13;\\n1. na&iuml;ve&nbsp;bees", "listed: 1. naïve bees"),
        *((text, text) for text in ("p<0.05 and n>3", "a<b and c>d", "R&D; ?a=1&copy=2", r"$m_\nu$ <sic>")),
    ],
)
def test_markup_becomes_plain_text(marked, plain):
    table = bibliography(pa.table({"title": [marked], "abstract": [marked]}), ["title", "abstract"])
    assert table.to_pylist() == [{"title": plain, "abstract": plain}]


@given(st.lists(st.tuples(st.sampled_from(["i", "p", "sub", "jats:sc"]), st.text("abAB1>&é ", max_size=6))))
def test_no_character_but_markup_is_lost(parts):
    marked = "".join(f"<{tag}>{html.escape(text)}</{tag}>" for tag, text in parts)
    assert plain_text(marked).replace(" ", "") == "".join(text for _, text in parts).replace(" ", "")


def test_a_pulled_work_counts_as_retracted_and_a_missing_flag_is_unknown():
    flags = {"is_retracted": [True, False, None, False], "is_pulled": [False, True, True, None]}
    assert bibliography(pa.table(flags))["is_retracted"].to_pylist() == [True, True, True, False]
    assert bibliography(pa.table({"id": ["W1"]}))["is_retracted"].to_pylist() == [None]


def test_control_characters_go():
    table = bibliography(pa.table({"abstract": ["wild\x00bees \x98The\x9c\nend\x00", "\x00"]}))
    assert table["abstract"].to_pylist() == ["wild bees The\nend", None]
