"""Work spread over threads, which start at once. Arrow, NumPy, disks and sockets all release the GIL."""

from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from itertools import count
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_threads(task: Callable[[T], R], items: Collection[T], workers: int) -> Iterator[R]:
    """Results as they finish. The threads are daemons, so Ctrl-C does not wait for a silent server."""
    if len(items) < 2 or workers < 2:
        yield from map(task, items)
        return
    from multiprocessing.pool import ThreadPool

    with ThreadPool(min(workers, len(items))) as pool:
        yield from pool.imap_unordered(_in_this_context(task), items)


def in_order(
    work: Callable[[T], R], tasks: Iterable[T], workers: int, ahead: int = 2
) -> Generator[R, None, None]:
    """Like `map`, with at most `ahead` results a worker waiting. Closing it waits for the running tasks."""
    pool, work = ThreadPoolExecutor(workers), _in_this_context(work)
    waiting: deque[Future[R]] = deque()
    try:
        for task in tasks:
            waiting.append(pool.submit(work, task))
            if len(waiting) >= workers * ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterable[T]) -> Generator[T, None, None]:
    """The same items, none of which is None, made by another thread a little before they are needed."""
    source = iter(items)
    with closing(in_order(lambda _: next(source, None), count(), workers=1)) as made:
        while (item := next(made)) is not None:
            yield item


def _in_this_context(task: Callable[[T], R]) -> Callable[[T], R]:
    """The same task, with the caller's wording of remedies in whichever thread it runs."""
    context = copy_context()
    return lambda item: context.copy().run(task, item)
