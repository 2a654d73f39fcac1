"""The start value of a policy from the states near the start, and the soundness of its bound."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from dense_chains import build_sparse_system, make_dense_problem, make_slippery_grid
from scipy.sparse.linalg import spsolve

import mdp_agents
import mdp_gym
from mdp_agents.planning.start_value import evaluate_from_start
from mdp_agents.task import resolve_task


def evaluate_table(model, table):
    return evaluate_from_start(resolve_task(model), mdp_agents.TabularPolicy(table).rules)


def compute_exact_value(model, policy):
    """Solve the policy's equations by Gauss-Jordan elimination in fractions."""
    size = model.num_states
    rows = [[Fraction(row == column) for column in range(size + 1)] for row in range(size)]
    for state, row in enumerate(rows):
        for action in model.available(state):
            outcomes = model.outcomes(state, action)
            weight = Fraction(policy[state, action]) / sum(map(Fraction, policy[state]))
            weight /= sum(Fraction(outcome.prob) for outcome in outcomes)
            for probability, next_state, reward, _ in outcomes:
                row[-1] += weight * Fraction(probability) * Fraction(reward)
                row[next_state] -= weight * Fraction(probability) * Fraction(model.discount)
    for index, pivot_row in enumerate(rows):
        pivot_row[:] = [entry / pivot_row[index] for entry in pivot_row]
        for row in rows:
            if row is not pivot_row:
                row[:] = [
                    entry - row[index] * other for entry, other in zip(row, pivot_row, strict=True)
                ]
    return sum(Fraction(start) * row[-1] for start, row in zip(model.start, rows, strict=True))


@pytest.mark.parametrize("discount", [0, 0.9, 1])
@pytest.mark.parametrize("reward_scale", [1e-150, 1, 1e150])
@pytest.mark.parametrize("seed", range(3))
def test_small_chain_bound_contains_exact_value(seed, reward_scale, discount):
    problem = make_dense_problem(seed, discount, reward_scale=reward_scale)
    value, error_bound = evaluate_table(problem.model, problem.policy)
    assert abs(Fraction(value) - compute_exact_value(problem.model, problem.policy)) <= error_bound
    assert error_bound <= 1e-9 * abs(value)


@pytest.mark.parametrize("exit_probability", [1e-3, 1e-8, 1e-15, 1e-200])
def test_score_is_accurate_for_rare_termination(exit_probability):
    rows = [("a", "go", "b", 1, 1), ("b", "go", "a", 1 - exit_probability, 2)]
    rows.append(("b", "go", "end", exit_probability, 2))
    model = mdp_gym.from_transitions(rows, start="a", ends=["end"])
    assert mdp_agents.score(model, [0] * 3).value == pytest.approx(3 / exit_probability, rel=1e-9)


def test_nonterminating_chain_is_left_to_the_general_solver():
    model = mdp_gym.from_transitions([("a", "go", "b", 1, -1), ("b", "go", "a", 1, 0)], start="a")
    assert evaluate_table(model, [0, 0]) is None
    assert mdp_agents.score(model, [0, 0]).value == -np.inf


@pytest.mark.parametrize("row", [[0.5, 0.5, 0], [0, 0.5, 0.4], [0, 1.5, -0.5], [0, np.nan, 1]])
def test_invalid_distribution_is_rejected(row):
    problem = make_dense_problem(0, 0.9)
    policy = problem.policy
    policy[1] = row
    with pytest.raises(ValueError, match="state 1"):
        mdp_agents.score(problem.model, policy)


def test_discount_is_not_cached():
    model = mdp_gym.from_transitions([("a", "go", "a", 1, 1)], start="a")
    values = [
        mdp_agents.score(model, [0], discount=discount).value for discount in (0.5, 0.75, 0.5)
    ]
    assert values == [2, 4, 2]


def test_threads_do_not_share_buffers():
    model = make_slippery_grid(8, 0.9)
    policies = np.random.default_rng(0).integers(4, size=(40, model.num_states))
    expected = [evaluate_table(model, policy) for policy in policies]
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(lambda table: evaluate_table(model, table), policies)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_stochastic", [False, True])
def test_truncation_bound_contains_value(seed, is_stochastic):
    model = make_slippery_grid(120, 0.9)
    rng = np.random.default_rng(seed)
    actions = rng.integers(4, size=model.num_states)
    policy = rng.dirichlet(np.ones(4), model.num_states) if is_stochastic else np.eye(4)[actions]
    value, error_bound = evaluate_table(model, policy if is_stochastic else actions)
    assert abs(value - spsolve(*build_sparse_system(model, policy))[0]) <= error_bound
    assert error_bound <= 1e-9 * abs(value)


@pytest.mark.slow
@pytest.mark.parametrize("near_reward", [0, 1])
def test_distant_rewards_are_not_truncated(near_reward):
    rewards = np.full(100 * 100 - 1, float(near_reward))
    rewards[-200:] = 1e40
    model = make_slippery_grid(100, 0.9, rewards)
    policy = np.full((model.num_states, 4), 0.25)
    expected = mdp_agents.policy_evaluation(model, policy).start_value
    assert mdp_agents.score(model, policy).value == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.slow
def test_optimal_policy_has_no_regret_on_a_large_model():
    model = make_slippery_grid(120, 0.8)
    policy = mdp_agents.solve(model).policy
    assert evaluate_table(model, policy.table) is not None
    assert mdp_agents.score(model, policy).regret == 0
