"""Tests of `average_reward`, and of the gain of policies whose total reward is infinite."""

import math
from fractions import Fraction

import families
import fraction_oracle as oracle
import numpy as np
import pytest
from examples import PROJECT_ROOT, build_model
from pytest import approx  # noqa: PT013
from scipy.sparse import csr_array
from tiny_models import sample_model, sample_policy

import mdp_agents
import mdp_gym
from mdp_agents import average_reward, score, solve

FAST_SEED_COUNT = 40


def mark_slow_seeds(seeds):
    """Return `seeds` as test parameters, with all but the first few marked as slow."""
    slow_seeds = [pytest.param(seed, marks=pytest.mark.slow) for seed in seeds[FAST_SEED_COUNT:]]
    return [*seeds[:FAST_SEED_COUNT], *slow_seeds]


def build_oracle_chain(transitions, policy):
    return {state: transitions[state][policy(state)] for state in transitions}


def assert_gains_within_bound(result, expected_gains):
    assert result.converged
    for state, expected_gain in expected_gains.items():
        assert abs(Fraction(result.gain[state]) - expected_gain) <= result.error_bound


def build_policy_matrices(model, policy):
    """Return the policy's transition matrix, and its mean reward in each state."""
    states, actions = model.compute_outcome_sources()
    table = policy.table
    action_probabilities = table[states, actions] if table.ndim == 2 else table[states] == actions
    probabilities = model.prob * action_probabilities
    matrix = csr_array((probabilities, (states, model.next_state)), (model.num_states,) * 2)
    return matrix, np.bincount(states, probabilities * model.reward, model.num_states)


@pytest.mark.parametrize("seed", mark_slow_seeds(range(400)))
def test_gains_match_oracle(seed):
    transitions, model = sample_model(seed)
    all_gains = [oracle.compute_gains(chain) for chain in oracle.enumerate_chains(transitions)]
    optimal_gains = {state: max(gains[state] for gains in all_gains) for state in transitions}
    optimum = average_reward(model)
    assert_gains_within_bound(optimum, optimal_gains)
    optimal_chain = build_oracle_chain(transitions, optimum.policy)
    assert_gains_within_bound(optimum, oracle.compute_gains(optimal_chain))

    policy, chain = sample_policy(seed, transitions, model)
    result = average_reward(model, policy)
    assert_gains_within_bound(result, oracle.compute_gains(chain))

    matrix, rewards = build_policy_matrices(model, result.policy)
    scale = np.abs(result.bias).max() + np.abs(model.reward).max()
    np.testing.assert_allclose(
        result.gain + result.bias, rewards + matrix @ result.bias, atol=1e-11 * scale
    )
    frequencies = result.shares.sum(axis=1)
    np.testing.assert_allclose(frequencies @ matrix, frequencies, atol=1e-12)
    assert frequencies @ rewards == approx(result.start_gain, abs=1e-12 * scale)
    assert frequencies @ result.bias == approx(0, abs=1e-11 * scale)


@pytest.mark.parametrize("seed", mark_slow_seeds(range(400, 1000)))
def test_solve_maximizes_gain_where_value_is_infinite(seed):
    transitions, model = sample_model(seed)
    optimal_values = oracle.compute_optimal_values(transitions, 1)
    start_value = optimal_values[0]
    if any(map(math.isnan, optimal_values.values())) or math.isfinite(start_value):
        assert math.isnan(sum(optimal_values.values())) or solve(model, discount=1).gain[0] == 0
        return
    expected_gain = max(
        oracle.compute_gains(chain)[0]
        for chain in oracle.enumerate_chains(transitions)
        if oracle.evaluate_chain(chain, 1)[0] == start_value
    )
    solution = solve(model, discount=1)
    chain = build_oracle_chain(transitions, solution.policy)
    assert oracle.evaluate_chain(chain, 1)[0] == start_value
    assert solution.gain[0] == approx(expected_gain, rel=1e-9)
    assert oracle.compute_gains(chain)[0] == approx(expected_gain, rel=1e-9)
    assert score(model, solution.policy, discount=1).regret == 0


def test_documented_inventory_gain(planner):
    model = mdp_gym.read_csv(PROJECT_ROOT / "docs" / "inventory.csv")
    optimum = average_reward(model)
    assert optimum.gain == approx([-2.9] * 4, rel=1e-12)
    assert optimum.shares.sum(axis=1) == approx([0.45, 0.4, 0.15, 0])
    solution = planner(model)
    assert average_reward(model, solution.policy).start_gain == approx(-2.9)
    assert "-2.9 per step" in str(solution)
    assert score(model, optimum.policy).regret == 0
    assert score(model, 0).regret == math.inf


def test_periodic_chain_gain_and_bias():
    result = average_reward(build_model(("a", 0, "b", 1, 1), ("b", 0, "a", 1, 3)))
    assert result.gain[:2] == approx([2, 2])
    assert result.bias[:2] == approx([-0.5, 0.5])


def test_multichain_gain_depends_on_state():
    model = build_model(
        ("start", "x", "low", 1, 9),
        ("start", "y", "high", 1, 0),
        ("low", "x", "low", 1, 1),
        ("high", "x", "high", 1, 2),
    )
    assert average_reward(model).gain[:3] == approx([2, 1, 2])


def test_gain_ties_are_broken_by_transient_reward(tram):
    assert score(tram, average_reward(tram).policy).regret == approx(0)


def test_gain_that_depends_on_rare_transitions():
    """Use a birth-death chain that takes about 3^60 steps to cross between its two halves.

    The upper half has one more state, and therefore 3/4 of the stationary probability.
    """
    states = np.arange(122)
    up_probabilities = np.where(states < 60, 0.25, np.where(states == 60, 0.5, 0.75))
    next_states = np.clip([states + 1, states - 1], 0, 121)
    probabilities = np.array([up_probabilities, 1 - up_probabilities])
    rewards = 1.0 * (states > 60)
    case = families.build_case([(states, 0, next_states, probabilities, rewards)], [], 1.0)
    assert average_reward(case.build_model()).start_gain == approx(0.75, rel=1e-9)


@pytest.mark.parametrize(
    "case",
    [
        families.make_garnet(3000, 1.0, branching=3),
        families.make_queues(40, 1.0),
        families.make_inventory(150, 1.0, 40, 8),
    ],
)
def test_large_models_satisfy_optimality_equation(case):
    model = case.build_model()
    optimum = average_reward(model)
    q_values = mdp_agents.q_values(model, optimum.bias)
    np.testing.assert_allclose(q_values.max(axis=1), optimum.gain + optimum.bias, atol=1e-6)
    matrix, rewards = build_policy_matrices(model, optimum.policy)
    frequencies = optimum.shares.sum(axis=1)
    np.testing.assert_allclose(frequencies @ matrix, frequencies, atol=1e-11)
    assert frequencies.sum() == approx(1, rel=1e-8)
    assert frequencies @ rewards == approx(optimum.start_gain, rel=1e-8)


def test_zero_gain_that_is_tied_with_cancelling_rewards_converges():
    model = build_model(
        ("a", "rest", "a", 1, 0), ("a", "bet", "a", 0.25, 3), ("a", "bet", "a", 0.75, -1)
    )
    assert average_reward(model).start_gain == approx(0, abs=1e-14)
