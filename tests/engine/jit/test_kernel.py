"""The switch from interpreted to compiled execution."""

from itertools import count

import numpy as np
import pytest
from subprocesses import run_python

from mdp_agents.engine.jit import kernel as kernel_module
from mdp_agents.engine.jit.kernel import Kernel


@pytest.fixture
def add_random_numbers(monkeypatch):
    """Return a new kernel that starts interpreted, with a clock that takes 10 ms per iteration."""
    ticks = count()
    monkeypatch.setattr(kernel_module, "perf_counter", lambda: next(ticks) / 100)
    monkeypatch.setattr(Kernel, "is_eager", False)
    monkeypatch.setattr(Kernel, "total_interpreted_seconds", 0.0)

    @kernel_module.kernel
    def add_random_numbers(numbers, rng, scale=1.0):
        for index in range(len(numbers)):
            numbers[index] += scale * rng.random()

    return add_random_numbers


def test_call_that_exceeds_time_limit_is_repeated_compiled(add_random_numbers):
    add_random_numbers(np.zeros(3), np.random.default_rng(0))
    assert add_random_numbers._dispatcher is None
    numbers = np.zeros(1000)
    add_random_numbers(numbers, np.random.default_rng(0))
    assert add_random_numbers._dispatcher.signatures
    assert numbers.tolist() == np.random.default_rng(0).random(1000).tolist()


@pytest.mark.slow
def test_small_problem_compiles_and_logs_nothing(tmp_path):
    program = """if True:
        import gymnasium as gym, mdp_agents
        print(round(mdp_agents.solve(gym.make("FrozenLake8x8-v1")).start_value, 9))
    """
    process = run_python("-c", program, NUMBA_CACHE_DIR=str(tmp_path))
    assert process.stdout == "1.0\n"
    assert process.stderr == ""
    assert not list(tmp_path.rglob("*.nbc"))


def test_interpreted_call_receives_keyword_arguments(add_random_numbers):
    numbers = np.zeros(3)
    add_random_numbers(numbers, np.random.default_rng(0), scale=2.0)
    assert add_random_numbers._dispatcher is None
    assert numbers.tolist() == (2 * np.random.default_rng(0).random(3)).tolist()


def test_interrupted_call_restores_keyword_arguments(add_random_numbers):
    numbers = np.zeros(1000)
    add_random_numbers(numbers=numbers, rng=np.random.default_rng(0))
    assert add_random_numbers.interpreted_seconds > 0
    assert add_random_numbers._dispatcher.signatures
    assert numbers.tolist() == np.random.default_rng(0).random(1000).tolist()


def test_large_keyword_argument_is_not_interpreted(add_random_numbers, monkeypatch):
    monkeypatch.setattr(kernel_module, "_MAX_INTERPRETED_BYTES", 16)
    add_random_numbers(numbers=np.zeros(3), rng=np.random.default_rng(0))
    assert add_random_numbers.interpreted_seconds == 0
