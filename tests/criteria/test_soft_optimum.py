"""Tests of `soft_optimum`, against closed forms and dense soft value iteration."""

import math
from decimal import Decimal, localcontext

import gymnasium as gym
import numpy as np
import pytest
from bus_engine import build_bus_engine_matrices
from examples import build_model
from pytest import approx  # noqa: PT013
from scipy.special import logsumexp, softmax
from seed_ranges import make_seed_parameters

import mdp_agents
import mdp_gym
from mdp_agents import UndefinedValueError, soft_optimum


def run_soft_value_iteration(transitions, rewards, discount, temperature, sweep_count):
    """Return the values and the Q values after `sweep_count` sweeps from 0."""
    values = np.zeros(len(transitions))
    for _ in range(sweep_count):
        q_values = rewards + discount * transitions @ values
        values = temperature * logsumexp(q_values / temperature, axis=1)
    return values, q_values


@pytest.mark.parametrize("temperature", [1e-6, 0.3, 1e6])
@pytest.mark.parametrize(("discount", "horizon"), [(0.9, None), (1, None), (1, 6)])
@pytest.mark.parametrize("seed", range(4))
def test_random_models_match_value_iteration(seed, discount, horizon, temperature):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.full(8, 0.3), (8, 3)) * 0.8 + 0.2 * np.eye(8)[-1]
    rewards = rng.normal(size=(8, 3))
    rewards[rng.random(8) < 0.4, 0] = -np.inf
    model = mdp_gym.from_matrices(transitions, rewards, action_axis=1, ends=[7], discount=discount)
    expected_values, expected_q_values = run_soft_value_iteration(
        transitions[:7, :, :7], rewards[:7], discount, temperature, horizon or 200
    )

    solution = soft_optimum(model, temperature, horizon=horizon)
    assert solution.converged
    error = np.abs(solution.values[:7] - expected_values).max()
    assert error <= solution.error_bound + 1e-14 * np.abs(expected_values).max()
    assert solution.q_values[:7] == approx(expected_q_values)
    for state in range(7):
        probabilities = softmax(expected_q_values[state] / temperature)
        expected = {action: probabilities[action] for action in np.flatnonzero(probabilities)}
        assert solution.chances_of(state) == approx(expected, abs=1e-6)
    assert mdp_agents.score(model, solution.policy).value <= solution.start_value + 1e-9


def test_bus_engine_model_matches_newton_kantorovich():
    transitions, rewards = build_bus_engine_matrices()
    state_count = len(rewards)
    discount = 0.9999
    expected_values = np.zeros(state_count)
    for _ in range(30):
        q_values = rewards + discount * transitions @ expected_values
        jacobian = discount * np.einsum("sa,sat->st", softmax(q_values, axis=1), transitions)
        residuals = logsumexp(q_values, axis=1) - expected_values
        expected_values += np.linalg.solve(np.eye(state_count) - jacobian, residuals)

    model = mdp_gym.from_matrices(transitions, rewards, action_axis=1, discount=discount)
    solution = soft_optimum(model, 1)
    assert solution.converged
    assert solution.iterations <= 12
    assert solution.values == approx(expected_values, rel=1e-9)
    replacement_probabilities = solution.policy.table[:, 1]
    assert (np.diff(replacement_probabilities) > 0).all()


@pytest.mark.parametrize("cost", [1, 1e-3, 1e-6])
def test_self_loop_with_small_cost_matches_closed_form(cost):
    model = build_model((0, "stay", 0, 1, -cost), (0, "go", "end", 1, 0))
    solution = soft_optimum(model, 1, tolerance=1e-6)
    assert solution.start_value == approx(-math.log(-math.expm1(-cost)), abs=solution.error_bound)
    assert solution.converged


@pytest.mark.parametrize(
    "problem",
    [
        build_model((0, "stay", 0, 1, 0), (0, "go", "end", 1, 0)),
        build_model((0, "left", 0, 1, -0.5), (0, "right", 0, 1, -0.5), (0, "go", "end", 1, 0)),
        build_model(
            (0, "go", "end", 1, 0), (0, "in", 1, 1, 0), (1, 0, 1, 1, -0.5), (1, 1, 1, 1, -0.5)
        ),
        gym.make("FrozenLake-v1"),
    ],
)
def test_unbounded_entropy_raises(problem):
    with pytest.raises(UndefinedValueError, match="infinite"):
        soft_optimum(problem, 1)


def test_losing_absorbing_and_unreachable_states():
    model = build_model(
        ("start", "exit", "end", 1, 1),
        ("start", "absorb", "absorbing", 1, 2),
        ("start", "lose", "losing", 1, 9),
        ("absorbing", "absorb", "absorbing", 1, 0),
        ("losing", "exit", "losing", 1, -1),
        ("losing", "lose", "losing", 1, -1),
        ("unreachable", "exit", "unreachable", 1, 1),
    )
    solution = soft_optimum(model, 1)
    assert solution.start_value == approx(math.log(math.e + math.e**2))
    assert solution.value_of("losing") == -math.inf
    assert solution.value_of("absorbing") == 0
    assert math.isnan(solution.value_of("unreachable"))
    assert solution.chances_of("start").keys() == {"exit", "absorb"}


def test_values_at_later_steps_include_entropy(dice):
    solution = soft_optimum(dice, 2, horizon=3)
    assert solution.values_at(2)[0] == approx(2 * math.log(math.exp(5) + math.exp(2)))
    assert "temperature 2" in str(solution)


def test_zero_temperature_raises(dice):
    with pytest.raises(ValueError, match="temperature must be greater than 0"):
        soft_optimum(dice, 0)


def back_up_in_decimals(model, values, temperature):
    """Return the soft backup of `values`, and its Jacobian."""
    new_values = np.full(model.num_states, Decimal(0))
    jacobian = np.full((model.num_states, model.num_states), Decimal(0))
    for state in np.flatnonzero(~model.ends):
        q_values = []
        transitions = []
        for action in model.available(state):
            outcomes = model.outcomes(state, action)
            total_probability = sum(Decimal(outcome.prob) for outcome in outcomes)
            row = np.full(model.num_states, Decimal(0))
            reward = 0
            for outcome in outcomes:
                probability = Decimal(outcome.prob) / total_probability
                row[outcome.next_observation] += Decimal(model.discount) * probability
                reward += probability * Decimal(outcome.reward)
            q_values.append(reward + row @ values)
            transitions.append(row)
        weights = np.array([((q - max(q_values)) / temperature).exp() for q in q_values])
        new_values[state] = max(q_values) + temperature * weights.sum().ln()
        jacobian[state] = weights @ np.array(transitions) / weights.sum()
    return new_values, jacobian


def compute_errors_in_decimals(solution):
    """Return the error of each value, by Newton's method or backward induction to 80 digits."""
    model = solution.model
    with localcontext(prec=80):
        temperature = Decimal(solution.temperature)
        found_values = np.array([Decimal(value) for value in solution.values])
        values = found_values * (solution.horizon is None)
        for _ in range(solution.horizon or 6):
            new_values, jacobian = back_up_in_decimals(model, values, temperature)
            if solution.horizon is None:  # Gauss-Jordan elimination
                identity = np.eye(len(values), dtype=object)
                system = np.column_stack([identity - jacobian, new_values - values])
                for pivot in range(len(values)):
                    row = system[pivot] / system[pivot, pivot]
                    system -= np.outer(system[:, pivot], row)
                    system[pivot] = row
                new_values = values + system[:, -1]
            values = new_values
        return np.abs(values - found_values).astype(float)


@pytest.mark.parametrize("seed", make_seed_parameters(150, 30))
def test_each_state_meets_tolerance_at_its_own_scale(seed):
    """States 0 to 2 have loops, and reach the much larger states 3 to 5 only by a costly action."""
    rng = np.random.default_rng(seed)
    scale = 10.0 ** rng.integers(-12, 1)
    large_scale = scale * 10.0 ** rng.integers(3, 13)
    discount, horizon = [(0.9, None), (1 - 1e-8, None), (1, None), (1, 5), (0.99, 9)][seed % 5]
    rows = [(0, "forbidden", 3, 1, -large_scale)]
    for state in range(6):
        first_state, reward_scale = (0, scale) if state < 3 else (3, large_scale)
        for action, exit_probability in enumerate([10.0 ** -rng.integers(1, 9), 0, 1e-7]):
            probabilities = [*rng.dirichlet([1, 1]) * (1 - exit_probability), exit_probability]
            next_states = [*(first_state + rng.integers(3, size=2)).tolist(), "end"]
            rewards = -reward_scale * rng.uniform(1, 3, 3)
            rows += zip([state] * 3, [action] * 3, next_states, probabilities, rewards, strict=True)
    model = build_model(*rows, discount=discount)

    solution = soft_optimum(model, scale * 10.0 ** rng.uniform(-6, -0.1), horizon=horizon)
    errors = compute_errors_in_decimals(solution)
    assert solution.converged
    assert errors.max() <= solution.error_bound
    for states in (range(3), range(3, 6)):
        indices = [model.observation_of(state) for state in states]
        assert errors[indices].max() <= 1e-9 * np.abs(solution.values[indices]).max()


def test_error_bound_accumulates_over_horizon():
    """Once the value exceeds 512, every addition loses the reward's last bit."""
    reward = 1 + 2.0**-44
    model = mdp_gym.from_transitions([(0, 0, 0, 1, reward)], start=0)
    solution = soft_optimum(model, 1, horizon=3000)
    error = abs(Decimal(solution.start_value) - 3000 * Decimal(reward))
    assert error <= solution.error_bound <= 1e-9 * solution.start_value


def test_error_bound_covers_unnormalized_probabilities():
    """The probabilities sum to 1 + 15 * EPS, which a model stores without rescaling."""
    rows = [(0, 0, "end", 0.5, 1), (0, 0, 1, 0.5 + 15 * 2.0**-52, 1), (1, 0, "end", 1, 0)]
    solution = soft_optimum(build_model(*rows), 1, horizon=1)
    assert abs(solution.start_value - 1) <= solution.error_bound


def test_value_that_cancels_to_zero_converges():
    rows = [(0, action, "end", 1, -math.log(2)) for action in range(2)]
    solution = soft_optimum(build_model(*rows), 1)
    assert solution.converged
    assert solution.start_value == approx(0, abs=1e-15)
