"""Classes of models on which other solvers have been reported to return wrong results."""

import math

import numpy as np
import pytest
from examples import build_model, get_action_label, get_state_value
from families import make_grid, make_lake

import mdp_agents
import mdp_gym
from mdp_agents import AccuracyWarning, UndefinedValueError, policy_evaluation

TWO_SELF_LOOPS = [("A", "stay", "A", 1, 1), ("A", "move", "B", 1, 0), ("B", "stay", "B", 1, 2)]


@pytest.mark.parametrize("discount", [0.9, 0.999, 1 - 1e-9])
def test_delayed_higher_reward_cycle_is_preferred(planner, discount):
    solution = planner(build_model(*TWO_SELF_LOOPS, discount=discount))
    expected_values = np.array([2 * discount, 2]) / (1 - discount)
    assert solution.values[:2] == pytest.approx(expected_values, rel=1e-9)


@pytest.mark.parametrize("max_iters", [1, 2, 5])
@pytest.mark.parametrize("case", [make_grid(9, 0.999), make_grid(9, 1.0), make_lake(12, 0.2)])
def test_reaching_max_iters_warns_and_keeps_valid_bound(case, max_iters):
    model = case.build_model()
    with pytest.warns(AccuracyWarning, match="max_iters"):
        solution = mdp_agents.value_iteration(model, max_iters=max_iters)
    assert not solution.converged
    assert solution.iterations == len(solution.distances) == max_iters
    error = np.abs(solution.values - mdp_agents.solve(model).values).max()
    assert 0 < error <= solution.error_bound < math.inf


def test_acyclic_model_converges_in_one_iteration():
    solution = mdp_agents.value_iteration(build_model(*TWO_SELF_LOOPS, discount=0.999), max_iters=1)
    assert solution.converged
    assert solution.values[:2] == pytest.approx([1998, 2000])


@pytest.mark.parametrize(("reward", "discount", "expected"), [(3, 0.9, 30), (0, 0.9, 0), (0, 1, 0)])
@pytest.mark.parametrize("next_states", ["AB", "BA"])
def test_constant_value_function(planner, reward, discount, expected, next_states):
    rows = [("A", 0, next_states[0], 1, reward), ("B", 0, next_states[1], 1, reward)]
    solution = planner(build_model(*rows, discount=discount))
    assert solution.values[:2] == pytest.approx([expected, expected])


@pytest.mark.parametrize(("reward_a", "reward_b"), [(1, 5), (-4, 5), (0, 1e-30), (1, 2**-40 - 1)])
@pytest.mark.parametrize("sign", [1, -1])
def test_cycle_with_nonzero_gain_has_infinite_value(planner, reward_a, reward_b, sign):
    model = build_model(("A", 0, "B", 1, sign * reward_a), ("B", 0, "A", 1, sign * reward_b))
    assert planner(model).values[:2].tolist() == [sign * math.inf] * 2


def test_small_positive_gain_is_detected_among_large_rewards(planner):
    large_rows = [("a", "x", "b", 1, 1e12), ("b", "x", "a", 1, -1e12 - 1), ("a", "y", "c", 1, 0)]
    small_rows = [("c", "x", "a", 1, -1), ("c", "y", "d", 1, 1e-6), ("d", "y", "c", 1, -0.9e-6)]
    assert planner(build_model(*large_rows, *small_rows)).start_value == math.inf


def test_first_actions_form_improper_policy(planner):
    self_loops = [("A", 0, "A", 1, -1), ("B", 0, "B", 1, -1)]
    model = build_model(*self_loops, ("A", 1, "B", 1, -1), ("B", 1, "end", 1, 6))
    assert planner(model).values[:2] == pytest.approx([5, 6])
    assert policy_evaluation(model, [0, 0, 0]).values[:2].tolist() == [-math.inf] * 2


@pytest.mark.parametrize("probability", [1e-3, 1e-9, 1e-15])
@pytest.mark.parametrize("retry_state", ["A", "B"])
def test_rare_reward_is_preferred_to_smaller_immediate_reward(planner, probability, retry_state):
    model = build_model(
        ("A", "stop", "end", 1, 0.5),
        ("A", "wait", "end", probability, 1),
        ("A", "wait", retry_state, 1 - probability, 0),
        ("B", "wait", "A", 1, 0),
    )
    solution = planner(model)
    assert solution.start_value == pytest.approx(1, abs=1e-9)
    assert get_action_label(solution, "A") == "wait"


def test_tie_breaking_rejects_faster_policy_with_lower_value(planner):
    """The loss of the fast action is below the rounding error of one step, but adds up."""
    fast_rows = [("A", "fast", "A", 1 - 2**-20, 0), ("A", "fast", "end", 2**-20, 1 - 2**-35)]
    slow_rows = [("A", "slow", "A", 1 - 2**-21, 0), ("A", "slow", "end", 2**-21, 1)]
    assert get_action_label(planner(build_model(*fast_rows, *slow_rows)), "A") == "slow"


@pytest.mark.parametrize(("wait_action", "exit_action"), [(0, 1), (1, 0)])
def test_tied_zero_reward_self_loop_is_not_chosen(planner, wait_action, exit_action):
    solution = planner(build_model(("A", wait_action, "A", 1, 0), ("A", exit_action, "end", 1, 1)))
    assert solution.start_value == 1
    assert solution.policy(0) == exit_action


@pytest.mark.parametrize("probability", [0.25, 1 / 3, 1e-12])
def test_cost_of_geometric_episode_length(planner, probability):
    model = build_model(("A", 0, "A", 1 - probability, -3), ("A", 0, "end", probability, -3))
    assert planner(model).start_value == pytest.approx(-3 / probability, rel=1e-12)


@pytest.mark.parametrize(
    ("reward_b", "reward_c", "expected_value"),
    [(-1, -1, -math.inf), (0, 0, 0), (1, 1, math.inf), (1, -1, math.nan)],
)
def test_unvisited_cycle_does_not_affect_start_value(reward_b, reward_c, expected_value):
    cycle = [("B", 0, "C", 1, reward_b), ("C", 0, "B", 1, reward_c)]
    model = build_model(("A", 0, "end", 1, 2), ("A", 1, "B", 1, 0), *cycle)
    solution = policy_evaluation(model, lambda observation: 0)
    assert solution.start_value == 2
    np.testing.assert_equal(get_state_value(solution, "B"), expected_value)


def test_cycle_whose_rewards_cancel_up_to_rounding_is_undefined(planner):
    model = build_model(("A", 0, "B", 1, 0.1), ("B", 0, "C", 1, 0.2), ("C", 0, "A", 1, -0.3))
    with pytest.raises(UndefinedValueError, match=r"'A', 'B', 'C'.*discount below 1, or a horizon"):
        planner(model)


def test_start_distribution_over_both_infinities_is_undefined():
    rows = [("up", 0, "up", 1, 1), ("down", 0, "down", 1, -1)]
    with pytest.raises(UndefinedValueError, match="'up'"):
        mdp_agents.solve(mdp_gym.from_transitions(rows, start={"up": 0.5, "down": 0.5}))


def test_overflow_raises_instead_of_returning_infinity(planner):
    with pytest.raises(OverflowError, match="scale the rewards"):
        planner(build_model(("A", 0, "A", 0.999, 1e308), ("A", 0, "end", 0.001, 0)))


def test_value_that_cancels_to_zero_is_certified():
    rows = [(0, action, 1, 1, reward) for action, reward in enumerate([-4, 1, 3])]
    model = mdp_gym.from_transitions(rows, start=0, ends=[1])
    solution = policy_evaluation(model, mdp_agents.random_policy(model))
    assert solution.converged
    assert abs(solution.start_value) <= solution.error_bound < 1e-13
