"""Span iteration must not affect the soundness or the reproducibility of a result."""

import numpy as np
import pytest
from families import make_garnet, make_queues

import mdp_agents
from mdp_agents.engine.methods.span_iteration import SpanIteration


def test_unsound_action_elimination_is_caught_by_certificate(monkeypatch):
    model = make_garnet(400, 0.95).build_model()
    expected = mdp_agents.solve(model)
    # With a cumulative span of 0, an eliminated action is never reconsidered.
    constant_zero = property(lambda self: 0.0, lambda self, value: None)
    monkeypatch.setattr(SpanIteration, "_cumulative_span", constant_zero, raising=False)
    solution = mdp_agents.solve(model)
    error = np.abs(solution.values - expected.values).max()
    assert error <= solution.error_bound + expected.error_bound


def test_results_are_independent_of_thread_count(monkeypatch):
    model = make_garnet(16_000, 0.95).build_model()

    def solve_with_threads(thread_count):
        monkeypatch.setattr("os.process_cpu_count", lambda: thread_count)
        finite_horizon = mdp_agents.solve(model, horizon=5)
        return [mdp_agents.solve(model).values, finite_horizon.values, *finite_horizon.policy.table]

    np.testing.assert_array_equal(solve_with_threads(3), solve_with_threads(1))


def test_constant_rewards_have_span_of_zero():
    model = make_queues(100, 1.0).build_model()
    hours = np.random.default_rng(0).random(model.action_mask.shape) + 0.5
    result = mdp_agents.average_reward(model.with_measures(hours=hours), duration="hours")
    assert result.measure_gains["hours"] == pytest.approx(1)
