"""Run kernels in threads, to keep Python responsive to Ctrl-C and to use several cores.

Threads last only as long as one solve. numba's threading layer or a persistent pool would not
survive a fork.
"""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from enum import IntEnum
from threading import Thread
from typing import NamedTuple, Self

import numpy as np

from mdp_gym.utils.progress import ProgressCallback
from mdp_gym.utils.type_aliases import Floats, Indices

from ..jit.decorators import inline_function
from ..jit.intrinsics import increment_atomic, load_atomic
from ..jit.kernel import Kernel
from .sparse_mdp import SparseMDP
from .tuning import (
    CHUNKS_PER_THREAD,
    MAX_THREADS,
    MIN_BACKGROUND_OUTCOMES,
    MIN_OUTCOMES_PER_THREAD,
    PROGRESS_INTERVAL_SECONDS,
)

_RESULTS_PER_CHUNK = 3


class ControlSlot(IntEnum):
    """The indices of the control array, through which Python communicates with a running kernel."""

    STOP = 0  # set by Python; the kernel returns early if it is nonzero
    STATES_DONE = 1  # set by the kernel
    ITERATION = 2  # set by the kernel


def run_interruptibly[Result](
    kernel: Kernel[..., Result], mdp: SparseMDP, *args: object, report: ProgressCallback | None
) -> Result:
    """Call `kernel(mdp, *args, control)`, while reporting progress and handling Ctrl-C.

    `control` is an int64 array that is indexed by `ControlSlot`.
    """
    control = np.zeros(len(ControlSlot), dtype=np.int64)
    if len(mdp.next_state) < MIN_BACKGROUND_OUTCOMES:
        return kernel(mdp, *args, control)
    try:
        future = _start_daemon_thread(kernel.get_dispatcher(), mdp, *args, control)
        while not wait([future], timeout=PROGRESS_INTERVAL_SECONDS).done:
            if report:
                states_done = int(control[ControlSlot.STATES_DONE])
                report(states_done, mdp.num_states, int(control[ControlSlot.ITERATION]))
        return future.result()
    finally:
        control[ControlSlot.STOP] = 1


def _start_daemon_thread[Result](function: Callable[..., Result], *args: object) -> Future[Result]:
    """Call `function(*args)` in a thread that an interrupted program does not wait for."""
    future: Future[Result] = Future()

    def run_function() -> None:
        try:
            with np.errstate(all="ignore"):
                future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run_function, daemon=True).start()
    return future


class SweepSchedule(NamedTuple):
    """Consecutive sweeps over the states, divided into chunks that threads acquire one at a time.

    Each thread starts every sweep at the same chunk, whose data is in its CPU cache. A delayed
    thread acquires fewer chunks, so it does not stall the others on a loaded machine.

    Attributes:
        acquire_counts: The attempts to acquire each chunk of each sweep. Only the first succeeds.
        completed_count: One element: the number of completed chunks over all sweeps.
        abort_flag: One element: nonzero if a thread has failed, so its chunk may never complete.
        results: The results of each chunk, with shape `(sweep count, chunk count, 3)`.
        num_states: The number of states in a sweep.
        first_chunk: The index of the chunk at which this thread starts each sweep.
    """

    acquire_counts: Indices
    completed_count: Indices
    abort_flag: Indices
    results: Floats
    num_states: int
    first_chunk: int


class Chunk(NamedTuple):
    """The states `range(start, stop)` in one sweep.

    Attributes:
        sweep: The index of the sweep, or -1 if no work remains.
        offset: The index of the chunk, relative to the thread's `first_chunk`.
        start: The first state.
        stop: The state after the last.
    """

    sweep: int
    offset: int
    start: int
    stop: int


class SweepExecutor:
    """A context manager that runs sweep kernels on as many threads as the size of an MDP repays."""

    def __init__(self, mdp: SparseMDP) -> None:
        useful_count = min(len(mdp.next_state) // MIN_OUTCOMES_PER_THREAD, MAX_THREADS)
        self._thread_count = 1
        if useful_count > 1:
            self._thread_count = min(useful_count, os.process_cpu_count() or 1)
        self._pool = ThreadPoolExecutor(self._thread_count - 1) if self._thread_count > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def run_sweeps(
        self, sweep_count: int, kernel: Kernel[..., None], mdp: SparseMDP, *args: object
    ) -> Floats:
        """Call `kernel(mdp, *args, schedule)` in each thread.

        The kernel must call `acquire_chunk` once, and then `complete_chunk` until no work remains.
        If it raises in any thread, the other threads stop and the exception propagates.

        Returns:
            An array of shape `(sweep_count, 3)`: the maximum of each result over a sweep's chunks.
        """
        thread_count = min(self._thread_count, len(mdp.next_state) // MIN_OUTCOMES_PER_THREAD)
        chunk_count = CHUNKS_PER_THREAD * thread_count if thread_count > 1 else 1
        schedule = SweepSchedule(
            acquire_counts=np.zeros(sweep_count * chunk_count, dtype=np.int64),
            completed_count=np.zeros(1, dtype=np.int64),
            abort_flag=np.zeros(1, dtype=np.int64),
            results=np.zeros((sweep_count, chunk_count, _RESULTS_PER_CHUNK)),
            num_states=mdp.num_states,
            first_chunk=0,
        )
        if self._pool is None or thread_count <= 1:
            kernel(mdp, *args, schedule)
            return schedule.results[:, 0]
        dispatcher = kernel.get_dispatcher()

        def run_kernel(thread_index: int) -> None:
            first_chunk = CHUNKS_PER_THREAD * thread_index
            try:
                dispatcher(mdp, *args, schedule._replace(first_chunk=first_chunk))
            except BaseException:
                schedule.abort_flag[0] = 1
                raise

        futures = [self._pool.submit(run_kernel, index) for index in range(1, thread_count)]
        run_kernel(0)
        # Without a failure every chunk is complete, so waiting for a delayed worker is unnecessary.
        if schedule.abort_flag[0]:
            for future in futures:
                future.result()
        return np.asarray(schedule.results.max(axis=1))


@inline_function
def acquire_chunk(schedule: SweepSchedule, sweep: int, first_offset: int) -> Chunk:
    """Acquire the next free chunk, searching from `first_offset` in `sweep`.

    Before it moves on to the next sweep, the thread spins until the current one is complete or
    the schedule is aborted.
    """
    sweep_count, chunk_count, _ = schedule.results.shape
    state_count = schedule.num_states
    while sweep < sweep_count:
        for offset in range(first_offset, chunk_count):
            index = (schedule.first_chunk + offset) % chunk_count
            if increment_atomic(schedule.acquire_counts, sweep * chunk_count + index) == 0:
                start = state_count * index // chunk_count
                stop = state_count * (index + 1) // chunk_count
                return Chunk(sweep, offset, start, stop)
        sweep += 1
        first_offset = 0
        while load_atomic(schedule.completed_count, 0) < sweep * chunk_count:
            if load_atomic(schedule.abort_flag, 0):
                return Chunk(-1, 0, 0, 0)
    return Chunk(-1, 0, 0, 0)


@inline_function
def complete_chunk(
    schedule: SweepSchedule,
    chunk: Chunk,
    first_result: float,
    second_result: float,
    third_result: float,
) -> Chunk:
    """Record the results of `chunk`, and acquire the next free chunk."""
    chunk_count = schedule.results.shape[1]
    results = schedule.results[chunk.sweep, (schedule.first_chunk + chunk.offset) % chunk_count]
    results[0] = first_result
    results[1] = second_result
    results[2] = third_result
    increment_atomic(schedule.completed_count, 0)
    return acquire_chunk(schedule, chunk.sweep, chunk.offset + 1)
