from hypothesis import given
from hypothesis import strategies as st

from snapshot_assets.mirror.admission import PATIENCE_SECONDS, Waiting, admit
from snapshot_assets.mirror.batches import MOST_FILES_IN_A_RUN, batches, size_of
from snapshot_assets.mirror.profiles import MB, Claim, resolve, stratified_for

PROFILE = resolve("stratified-36", stratified_for(36))
SMALL, MEDIUM, LARGE, HUGE = (megabytes * MB for megabytes in (10, 500, 700, 900))


def waiting(size, seconds=0):
    return Waiting(PROFILE.claim_for(size), size, seconds)


@given(st.lists(st.sampled_from([SMALL, MEDIUM, LARGE, HUGE]), max_size=25), st.randoms())
def test_every_run_starts_and_no_limit_is_ever_passed(sizes, random):
    queue, running = [waiting(size, random.choice([0, 1000])) for size in sizes], []
    while queue:
        for claim in admit(PROFILE, running, queue):
            queue.remove(next(run for run in queue if run.claim == claim))
            running.append(claim)
        assert 0 < sum(claim.memory_mb for claim in running) <= PROFILE.budget_mb
        for stratum in PROFILE.strata:
            assert sum(claim.stratum == stratum.name for claim in running) <= stratum.workers
        running.pop(random.randrange(len(running)))


def test_the_largest_goes_first_and_a_full_stratum_holds_no_other_back():
    queue = [waiting(SMALL), waiting(HUGE), waiting(HUGE), waiting(SMALL)]
    assert admit(PROFILE, [], queue) == [PROFILE.claim_for(HUGE), PROFILE.claim_for(SMALL)]


def test_small_runs_do_not_take_the_memory_that_a_large_one_waits_for():
    running = [PROFILE.claim_for(SMALL)] * 2
    assert admit(PROFILE, running, [waiting(SMALL)]) == [PROFILE.claim_for(SMALL)]
    assert admit(PROFILE, running, [waiting(SMALL), waiting(HUGE)]) == []


def test_a_stratum_that_has_long_had_no_worker_gets_the_next():
    searches = [Waiting(Claim("other", 4000), 10**15, 0)] * 9
    assert PROFILE.claim_for(SMALL) not in admit(PROFILE, [], [waiting(SMALL), *searches])
    assert admit(PROFILE, [], [waiting(SMALL, PATIENCE_SECONDS + 1), *searches])[0] == PROFILE.claim_for(
        SMALL
    )


@given(st.lists(st.tuples(st.integers(1, 50), st.booleans()), max_size=300), st.integers(0, 10_000))
def test_batches_are_ranges_that_cover_the_wanted_keys(files, most_bytes):
    order = [f"works/{number}.gz@{size}" for number, (size, _) in enumerate(files)]
    wanted = [key for key, (_, want) in zip(order, files, strict=True) if want]
    cut = list(batches(order, set(wanted), most_bytes))
    assert [key for batch in cut for key in batch] == wanted
    for batch in cut:
        assert batch == order[order.index(batch[0]) : order.index(batch[-1]) + 1]
        assert len(batch) == 1 or (
            len(batch) <= MOST_FILES_IN_A_RUN and sum(map(size_of, batch)) <= most_bytes
        )
