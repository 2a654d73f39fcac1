"""Tests of improbable execution paths, and of failures that involve symbolic draws."""

from decimal import Decimal

import numpy as np
import pytest
from custom_envs import CallbackEnv
from scipy import stats

from mdp_agents import solve
from mdp_gym.exploration.exceptions import NotEnumerableError
from mdp_gym.exploration.randomness.choice_sequence import ChoiceSequence
from mdp_gym.exploration.randomness.loop_instrumentation import LoopMonitor
from mdp_gym.exploration.randomness.path_enumeration import PathEnumerator
from mdp_gym.exploration.randomness.scripted_generators import ScriptedGenerator


@pytest.mark.parametrize(
    "draw_count", [lambda rng: rng.poisson(3), lambda rng: rng.poisson(2) + rng.poisson(1)]
)
def test_termination_in_poisson_tail_gives_finite_value(draw_count):
    def step(env, action):
        return 0, 1.0, draw_count(env.np_random) > 60

    solution = solve(CallbackEnv(lambda env: 0, step, 1, 1))
    assert solution.start_value == pytest.approx(1 / stats.poisson.sf(60, 3))


def check_symbolic_draws(function, error_type):
    """Check the runs of `function(rng)`, some of which must raise `error_type`."""
    choices = ChoiceSequence()
    rng = ScriptedGenerator(choices)
    loop_monitor = LoopMonitor(choices, compute_fingerprint=len)
    enumerator = PathEnumerator(choices, loop_monitor, 1000, lambda fraction: None)

    def run_function():
        try:
            function(rng)
        except error_type:
            return "failure"
        return "success"

    with loop_monitor.install():
        assert "failure" in enumerator.compute_distribution(run_function)
        enumerator.check_symbolic_draws(run_function, "failure")


def convert_after_rejection_loop(rng):
    while rng.integers(3) == 0 or rng.random() < 0.3:
        pass
    return Decimal(rng.random())


@pytest.mark.parametrize(
    ("function", "error_type"),
    [
        (lambda rng: Decimal(rng.random()), TypeError),
        (lambda rng: [Decimal(rng.random()) for _ in range(2)], TypeError),
        (lambda rng: rng.random().is_integer(), AttributeError),
        (lambda rng: np.isnan(rng.random(2)), TypeError),
        (convert_after_rejection_loop, TypeError),
    ],
)
def test_failure_that_floats_avoid_is_reported_as_continuous_draw(function, error_type):
    with pytest.raises(NotEnumerableError, match="continuous"):
        check_symbolic_draws(function, error_type)


@pytest.mark.parametrize(
    ("function", "error_type"),
    [
        (lambda rng: {0: 0}[rng.integers(2)], KeyError),
        (lambda rng: rng.random() > 0.9 and rng.integers(3) == 2 and len(None), TypeError),
        (lambda rng: range(rng.random()), TypeError),
    ],
)
def test_failure_that_floats_reproduce_is_not_reported(function, error_type):
    check_symbolic_draws(function, error_type)
