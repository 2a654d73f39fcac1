"""Compare all four planners with the exact oracle on seeded random models."""

import math
from fractions import Fraction
from functools import partial

import fraction_oracle as oracle
import numpy as np
import pytest
from seed_ranges import make_seed_parameters
from tiny_models import build_induced_chain, sample_model, sample_policy

import mdp_agents

SEEDS = make_seed_parameters(400, fast_count=60)


def check_planner(run_planner, expected_values, graph):
    """Check the values and bounds of `run_planner()`, with reachability taken from `graph`.

    Returns:
        The solution, or None if the planner correctly raised `UndefinedValueError`.
    """

    def get_reachable_values(state):
        reachable_states = oracle.find_reachable_states(graph, state)
        return [expected_values.get(target, 0) for target in reachable_states]

    if any(map(math.isnan, get_reachable_values(0))):
        with pytest.raises(mdp_agents.UndefinedValueError):
            run_planner()
        return None
    solution = run_planner()
    assert solution.converged
    for state, expected in expected_values.items():
        if math.isfinite(expected):
            scale = max(map(abs, filter(math.isfinite, get_reachable_values(state))))
            error = abs(Fraction(solution.values[state]) - expected)
            assert error <= solution.error_bound
            assert error <= 1e-9 * scale + 1e-25
        else:
            np.testing.assert_equal(solution.values[state], expected)
    max_abs_value = np.abs(solution.values[np.isfinite(solution.values)]).max()
    assert solution.error_bound <= 1e-9 * max_abs_value + 1e-25
    return solution


def build_chain(transitions, policy):
    return {state: actions[policy(state)] for state, actions in transitions.items()}


@pytest.mark.parametrize("seed", SEEDS)
def test_values_are_optimal_and_attained_by_policy(seed):
    transitions, model = sample_model(seed)
    expected_values = oracle.compute_optimal_values(transitions, model.discount)
    graph = build_induced_chain(transitions, lambda state, action: 1)
    for planner in (mdp_agents.solve, mdp_agents.value_iteration, mdp_agents.policy_iteration):
        solution = check_planner(partial(planner, model), expected_values, graph)
        if solution is None:
            continue
        chain = build_chain(transitions, solution.policy)
        policy_values = oracle.evaluate_chain(chain, model.discount)
        for state, expected in expected_values.items():
            policy_value = policy_values[state]
            if not math.isnan(expected):
                assert float(policy_value) == pytest.approx(float(expected), rel=1e-9, abs=0)
            if math.isfinite(expected):
                assert Fraction(solution.values[state]) - policy_value <= solution.error_bound


@pytest.mark.parametrize("seed", SEEDS)
def test_stochastic_policy_values(seed):
    transitions, model = sample_model(seed)
    policy, chain = sample_policy(seed, transitions, model)
    expected_values = oracle.evaluate_chain(chain, model.discount)
    check_planner(partial(mdp_agents.policy_evaluation, model, policy), expected_values, chain)


@pytest.mark.slow
def test_policy_minimizes_expected_steps_among_optimal_policies():
    tied_model_count = 0
    for transitions, model in map(sample_model, range(1200)):
        if model.discount < 1 or np.abs(model.reward).max() > 10:
            continue
        optimal_values = oracle.compute_optimal_values(transitions, 1)
        if not all(map(math.isfinite, optimal_values.values())):
            continue
        step_counts = {
            oracle.compute_expected_steps(chain)[0]
            for chain in oracle.enumerate_chains(transitions)
            if oracle.evaluate_chain(chain, 1) == optimal_values
        }
        chain = build_chain(transitions, mdp_agents.solve(model).policy)
        assert oracle.compute_expected_steps(chain)[0] == min(step_counts)
        tied_model_count += len(step_counts) > 1
    assert tied_model_count > 30


def compute_q_value(outcomes, discount, values):
    return sum(
        probability * (reward + discount * values.get(next_state, 0))
        for probability, next_state, reward in outcomes
    )


@pytest.mark.parametrize("seed", make_seed_parameters(60, fast_count=28))
def test_finite_horizon_values(seed):
    transitions, model = sample_model(seed)
    horizon = seed % 7
    discount = Fraction(model.discount)
    expected_values = dict.fromkeys(transitions, 0)
    for _ in range(horizon):
        expected_values = {
            state: max(
                compute_q_value(outcomes, discount, expected_values)
                for outcomes in actions.values()
            )
            for state, actions in transitions.items()
        }
    optimum = mdp_agents.solve(model, horizon=horizon)
    evaluation = mdp_agents.policy_evaluation(model, optimum.policy, horizon=horizon)
    for solution in (optimum, evaluation):
        for state, expected in expected_values.items():
            assert abs(Fraction(solution.values[state]) - expected) <= solution.error_bound
