import dagster as dg
import pytest
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteJobOrigin, RemoteRepositoryOrigin
from hypothesis import given
from hypothesis import strategies as st

from snapshot_assets.defs import runs
from snapshot_assets.defs.coordinator import PATIENCE_SECONDS, Waiting, admit
from snapshot_assets.defs.partitions import FILES, MOST_FILES_IN_A_RUN, batches, range_tags, size_of
from snapshot_assets.mirror.profiles import MB, Claim, resolve, stratified_for

PROFILE = resolve("stratified-36", stratified_for(36))
REPOSITORY = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("snapshot_assets"), "__repository__")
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
    searches = [Waiting(Claim(runs.OTHER, 4000), 10**15, 0)] * 9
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


@pytest.fixture
def submit(graph_on, tmp_path, monkeypatch):
    monkeypatch.setenv("SNAPSHOT_ASSETS_PROFILE", "stratified-36")
    instance = graph_on(tmp_path).instance

    def submit(job="process_files", tags=None):
        run = instance.add_run(
            dg.DagsterRun(job, tags=tags, remote_job_origin=RemoteJobOrigin(REPOSITORY, job))
        )
        return instance.run_coordinator.submit_run(dg.SubmitRunContext(run, None))

    submit.instance = instance
    return submit


def test_a_run_is_tagged_by_its_largest_file_whatever_it_brought_along(submit):
    keys = [f"works/a.gz@{SMALL}", f"works/b.gz@{LARGE}", f"works/c.gz@{MEDIUM}", f"works/d.gz@{HUGE}"]
    submit.instance.add_dynamic_partitions(FILES, keys)
    tags = submit(tags=range_tags(keys[:3]) | {runs.STRATUM_TAG: "from-a-parent-run"}).tags
    assert (tags[runs.STRATUM_TAG], tags[runs.MEMORY_TAG]) == ("600-800MB", "9600")
    assert tags[runs.PRIORITY_TAG] == str(LARGE)
    assert submit(runs.INDEX_JOB).tags[runs.STRATUM_TAG] == runs.INDEXING
    assert submit("snowball", range_tags(["a search@5"])).tags[runs.STRATUM_TAG] == runs.OTHER


def test_the_limits_given_to_the_daemon_keep_the_budget(submit):
    keys = [f"works/{n}.gz@{size}" for n, size in enumerate([HUGE, HUGE, MEDIUM, SMALL])]
    submit.instance.add_dynamic_partitions(FILES, keys)
    for key in keys:
        submit(tags=range_tags([key]))
    limits = submit.instance.get_concurrency_config().run_queue_config.tag_concurrency_limits
    assert {limit["value"]: limit["limit"] for limit in limits if limit["limit"]} == {"from-800MB": 1}


def test_runs_share_the_cores_that_no_other_run_wants(submit, monkeypatch):
    monkeypatch.setattr(runs, "usable_cores", lambda: 8)
    shares = []
    for _ in range(6):
        submit()
        shares.append(runs.share_of_cores(submit.instance, PROFILE))
    assert shares == [8, 4, 2, 2, 2, 2]
