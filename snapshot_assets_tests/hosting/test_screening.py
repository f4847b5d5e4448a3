from hypothesis import given
from hypothesis import strategies as st

from snapshot_assets.hosting.screening import Screening

RANKS = range(1, 6)
DECISIONS = st.sampled_from(["include", "exclude"])
MARK = st.tuples(st.integers(0, 6), DECISIONS | st.none())
UPLOAD = st.dictionaries(st.integers(0, 6), DECISIONS)


@given(st.lists(MARK | UPLOAD, max_size=5))
def test_the_last_decision_on_each_candidate_is_what_is_stored(tmp_path_factory, steps):
    folder, made = tmp_path_factory.mktemp("screening"), dict.fromkeys(RANKS)
    (folder / "candidates.csv").write_text("id,title\n" + "".join(f"W{n},'=title {n}\n" for n in RANKS))
    screening = Screening(folder / "it's a file?.sqlite")
    screening.create(folder / "candidates.csv")
    for step in steps:
        if isinstance(step, dict):
            known = {rank: decision for rank, decision in step.items() if rank in RANKS}
            before = {f"W{rank}": made[rank] or "" for rank in known}
            assert screening.merge({f"W{rank}": step[rank] for rank in step}) == before
            made |= known
        else:
            assert screening.decide(*step) == (step[0] in RANKS)
            made |= dict([step] * (step[0] in RANKS))
    for shown, decision in (("include", "include"), ("exclude", "exclude"), ("undecided", None)):
        titles = [candidate.title for candidate in screening.candidates(shown, 1, 9)]
        assert titles == [f"=title {rank}" for rank in RANKS if made[rank] == decision]
    assert screening.tally() == (5, *map([*made.values()].count, ("include", "exclude")))
