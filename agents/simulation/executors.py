"""Execution of independent calls on an optional executor."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor


def map_calls[*Arguments, Result](
    function: Callable[[*Arguments], Result],
    argument_tuples: Iterable[tuple[*Arguments]],
    executor: Executor | None,
) -> Iterator[Result]:
    """Yield `function(*arguments)` for each of `argument_tuples`, in order.

    If `executor` is None, the calls run in the calling thread. If a call raises or the iterator is
    closed, the calls that have not started are cancelled.
    """
    if executor is None:
        yield from (function(*arguments) for arguments in argument_tuples)
        return
    futures = [executor.submit(function, *arguments) for arguments in argument_tuples]
    completed_count = 0
    try:
        for future in futures:
            yield future.result()
            completed_count += 1
    finally:
        for future in futures[completed_count:]:
            future.cancel()
