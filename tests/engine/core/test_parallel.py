"""Sweeps on several threads."""

import os
from concurrent.futures import Future
from threading import Thread

import numpy as np
import pytest

import mdp_gym
from mdp_agents.engine.core import parallel
from mdp_agents.engine.core.parallel import SweepExecutor, acquire_chunk, complete_chunk
from mdp_agents.engine.core.sparse_mdp import build_sparse_mdp
from mdp_agents.engine.core.tuning import CHUNKS_PER_THREAD
from mdp_agents.engine.jit.intrinsics import increment_atomic, load_atomic
from mdp_agents.engine.jit.kernel import kernel

SWEEP_COUNT = 3
THREAD_COUNT = 2
TIMEOUT_SECONDS = 120  # includes compilation


@pytest.fixture
def mdp(monkeypatch):
    """Return a small MDP whose sweeps run on `THREAD_COUNT` threads."""
    monkeypatch.setattr(parallel, "MIN_OUTCOMES_PER_THREAD", 1)
    monkeypatch.setattr(os, "process_cpu_count", lambda: THREAD_COUNT)
    return build_sparse_mdp(mdp_gym.FlakyTramMDP().model, 1.0)


@kernel
def count_visits(mdp, visit_counts, schedule):
    chunk = acquire_chunk(schedule, 0, 0)
    while chunk.sweep >= 0:
        for state in range(chunk.start, chunk.stop):
            visit_counts[state] += 1
        chunk = complete_chunk(schedule, chunk, chunk.sweep, chunk.stop, 0.0)


@kernel
def fail_in_one_thread(mdp, failing_first_chunk, has_acquired, schedule):
    """Raise in one thread after it has acquired a chunk, which then never completes."""
    if schedule.first_chunk == failing_first_chunk:
        acquire_chunk(schedule, 0, 0)
        increment_atomic(has_acquired, 0)
        raise RuntimeError("kernel failure")
    while not load_atomic(has_acquired, 0):
        pass
    chunk = acquire_chunk(schedule, 0, 0)
    while chunk.sweep >= 0:
        chunk = complete_chunk(schedule, chunk, 0.0, 0.0, 0.0)


def run_sweeps_with_timeout(sweep_kernel, mdp, *args):
    future = Future()

    def run_sweeps():
        try:
            with SweepExecutor(mdp) as executor:
                results = executor.run_sweeps(SWEEP_COUNT, sweep_kernel, mdp, *args)
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(results)

    Thread(target=run_sweeps, daemon=True).start()
    return future.result(TIMEOUT_SECONDS)


def test_each_sweep_visits_each_state_once(mdp):
    visit_counts = np.zeros(mdp.num_states, dtype=np.int64)
    results = run_sweeps_with_timeout(count_visits, mdp, visit_counts)
    assert (visit_counts == SWEEP_COUNT).all()
    assert results.tolist() == [[sweep, mdp.num_states, 0] for sweep in range(SWEEP_COUNT)]


@pytest.mark.parametrize("thread_index", [0, 1], ids=["caller", "worker"])
def test_kernel_exception_propagates_from_any_thread(mdp, thread_index):
    failing_first_chunk = CHUNKS_PER_THREAD * thread_index
    has_acquired = np.zeros(1, dtype=np.int64)
    with pytest.raises(RuntimeError, match="kernel failure"):
        run_sweeps_with_timeout(fail_in_one_thread, mdp, failing_first_chunk, has_acquired)
