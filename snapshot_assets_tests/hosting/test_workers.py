from functools import partial

import psutil
import pytest

from snapshot_assets.core.errors import SnapshotError
from snapshot_assets.core.remedies import SHELL
from snapshot_assets.hosting.workers import CRASHED, KILLED, Progress, Workers
from snapshot_assets_tests.hosting import tasks
from snapshot_assets_tests.support import wait_for


@pytest.fixture
def workers():
    yield (workers := Workers(memory_mb=1000, most_at_once=3, wording=SHELL))
    workers.close()


def test_tasks_wait_their_turn_for_memory_and_one_that_needs_it_all_runs_alone(workers, tmp_path):
    sizes = {"first": 600, "second": 400, "huge": 5000, "small": 1}
    jobs = {
        name: workers.submit(partial(tasks.wait_for_file, tmp_path / name), mb) for name, mb in sizes.items()
    }

    def places_after(name):
        (tmp_path / name).touch()
        assert jobs[name].result.result(60) == name
        return [workers.place(jobs["huge"]), workers.place(jobs["small"])]

    assert [workers.place(job) for job in jobs.values()] == [0, 0, 1, 2]
    assert [places_after(name) for name in sizes] == [[1, 2], [0, 1], [0, 0], [0, 0]]


def test_cancelling_ends_the_process_and_lets_the_next_one_start(workers, tmp_path):
    running, waiting = (workers.submit(partial(tasks.wait_for_file, tmp_path / "never"), 900) for _ in "ab")
    last = workers.submit(int, 900)
    wait_for(lambda: running.progress == Progress("Waiting", 0, 7))
    workers.cancel(waiting)
    workers.cancel(running)
    assert not psutil.pid_exists(running.process.pid) and waiting.process is None
    assert running.result.cancelled() and waiting.result.cancelled() and last.result.result(60) == 0


@pytest.mark.parametrize(
    ("task", "message"), [(tasks.refuse, "Change --from-year."), (tasks.crash, CRASHED), (tasks.die, KILLED)]
)
def test_a_failure_is_a_message_and_frees_its_memory(workers, task, message):
    failing, following = workers.submit(task, 1000), workers.submit(int, 1000)
    error = failing.result.exception(60)
    assert isinstance(error, SnapshotError) and str(error) == message
    assert following.result.result(60) == 0
