import time

import dagster as dg
import pytest
from dagster._core.remote_origin import RemoteJobOrigin

from snapshot_assets.defs import runs, tags
from snapshot_assets.defs.instance import coordinator
from snapshot_assets.defs.partitions import FILES, range_tags
from snapshot_assets.mirror.profiles import MB, resolve, stratified_for
from snapshot_assets_tests.defs.support import REPOSITORY

PROFILE = resolve("stratified-36", stratified_for(36))
SMALL, MEDIUM, LARGE, HUGE = (megabytes * MB for megabytes in (10, 500, 700, 900))


@pytest.fixture
def submit(graph_on, tmp_path, monkeypatch):
    monkeypatch.setenv("SNAPSHOT_ASSETS_PROFILE", "stratified-36")
    monkeypatch.setattr(coordinator, "_is_the_web_server", lambda: False)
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
    given = submit(tags=range_tags(keys[:3]) | {tags.STRATUM: "from-a-parent-run"}).tags
    assert (given[tags.STRATUM], given[tags.MEMORY]) == ("600-800MB", "9600")
    assert given[tags.PRIORITY] == str(LARGE)
    assert submit(runs.INDEX_JOB).tags[tags.STRATUM] == runs.INDEXING
    assert submit("snowball", range_tags(["a search@5"])).tags[tags.STRATUM] == runs.OTHER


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


def test_people_are_shown_what_an_idle_stratum_is_allowed(submit, monkeypatch):
    monkeypatch.setattr(coordinator, "_is_the_web_server", lambda: True)
    limits = submit.instance.get_concurrency_config().run_queue_config.tag_concurrency_limits
    assert [limit["limit"] for limit in limits] == [4, 4, 4, 3, 2, 1]


def test_the_queue_has_room_once_a_run_has_ended_and_none_waits(submit):
    instance, began = submit.instance, time.time()
    assert not runs.has_room_since(instance, began)
    first, second = submit(), submit()
    instance.report_run_failed(first)
    assert not runs.has_room_since(instance, began)
    instance.report_run_canceled(second)
    assert runs.has_room_since(instance, began)
    assert not runs.has_room_since(instance, time.time())
