"""Check the strategies that only large models use, against closed forms and scipy."""

import math
from dataclasses import replace

import families
import gymnasium as gym
import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import spsolve

import mdp_agents
import mdp_gym

CASES = {
    "grid": families.make_grid(60, 1.0),
    "discounted grid": families.make_grid(60, 0.99),
    "low-discount grid": families.make_grid(60, 0.9),
    "permuted grid": families.permute_states(families.make_grid(60, 1.0, slip=0.6)),
    "garnet": families.make_garnet(600, 0.99),
    "sparse garnet": families.make_garnet(3000, 0.999, actions=4, branching=2),
    "high-discount garnet": families.make_garnet(600, 1 - 1e-7),
    "inventory": families.permute_states(families.make_inventory(300, 0.99, 40, 8)),
    "queues": families.make_queues(70, 0.9999),
    "low-discount queues": families.make_queues(70, 0.8),
    "rooms": families.make_rooms(300, 1.0),
    "large rooms": families.make_rooms(20, 1.0, width=100),
    "corridor": families.make_corridor(3000, 1.0),
    "protocol": families.make_protocol(12, 8),
    "protocol with retries": families.make_protocol(12, 8, reachability=True),
    "lake": families.make_lake(60, 0.15),
}


def assert_optimal(case, solution):
    """Evaluate the policy with scipy, and assert that no action improves on its values."""
    state, action, next_state, probability, reward = case.columns
    state_count = len(solution.values)
    is_chosen = action == solution.policy.table[state]
    transitions = csr_array(
        (probability[is_chosen], (state[is_chosen], next_state[is_chosen])),
        (state_count, state_count),
    )
    mean_rewards = np.bincount(state[is_chosen], (probability * reward)[is_chosen], state_count)
    values = spsolve((eye_array(state_count) - case.discount * transitions).tocsc(), mean_rewards)
    max_error = np.abs(values).max() * 1e-9
    assert solution.error_bound <= max_error
    np.testing.assert_allclose(solution.values, values, rtol=0, atol=3 * max_error)
    td_errors = reward + case.discount * values[next_state] - values[state]
    advantages = np.bincount(state * (action.max() + 1) + action, probability * td_errors)
    assert advantages.max() <= max_error / 100


def build_undiscounted_model(*blocks, terminal_states):
    return families.build_case(blocks, terminal_states, 1.0).build_model()


@pytest.mark.parametrize("name", CASES)
def test_benchmark_family_is_solved_optimally(planner, name):
    model = CASES[name].build_model()
    solution = planner(model)
    assert_optimal(CASES[name], solution)
    assert_optimal(CASES[name], mdp_agents.policy_evaluation(model, solution.policy))


def test_duration_of_long_symmetric_walk(planner):
    length = 100_000
    states = np.arange(length + 1)
    walk = (states, 0, np.clip([states - 1, states + 1], 0, length), 0.5, -1.0)
    solution = planner(build_undiscounted_model(walk, terminal_states=[0, length]))
    error = np.abs(solution.values + states * (length - states)).max()
    assert error <= solution.error_bound <= 1e-9 * length**2 / 4


@pytest.mark.slow
def test_long_symmetric_walk_with_zero_reward_self_loops(planner):
    """A naive end component search removes only one state per pass from this model."""
    length = 100_000
    states = np.arange(length + 1)
    next_states = np.clip([states - 1, states + 1], 0, length)
    wait = (states, 0, states, 1.0, 0.0)
    walk = (states, 1, next_states, 0.5, 1.0 * (next_states == length))
    solution = planner(build_undiscounted_model(wait, walk, terminal_states=[0, length]))
    assert solution.values[:-1] == pytest.approx(states[:-1] / length, abs=1e-9)
    assert solution.policy.table[1:-1].all()


def test_negative_infinity_propagates_along_long_chain():
    states = np.arange(1, 100_000)
    negative_self_loop = (0, 0, 0, 1.0, -1.0)
    walk = (states, 0, [states - 1, states + 1], 0.5, 0.0)
    model = build_undiscounted_model(negative_self_loop, walk, terminal_states=[100_000])
    assert (mdp_agents.solve(model).values[:-1] == -math.inf).all()


@pytest.mark.parametrize(("negative_reward", "expected_value"), [(-1.01, 0), (-0.99, math.inf)])
@pytest.mark.parametrize("offsets", [[[1]], [[1], [-1]]])
def test_gain_sign_of_long_cycle_with_mixed_rewards(negative_reward, expected_value, offsets):
    length = 20_000
    states = np.arange(length)
    rewards = np.where(states < length / 2, 1, negative_reward)
    cycle = (states, 0, (states + np.array(offsets)) % length, 1 / len(offsets), rewards)
    exit_action = (0, 1, length, 1.0, 0.0)
    model = build_undiscounted_model(cycle, exit_action, terminal_states=[length])
    assert mdp_agents.solve(model).start_value == pytest.approx(expected_value, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("side", "hole_fraction"), [(300, 0), (150, 0.07)])
def test_lake_with_large_equal_value_classes(side, hole_fraction):
    model = families.make_lake(side, hole_fraction).build_model()
    solution = mdp_agents.solve(model)
    assert solution.error_bound <= 1e-9
    score = mdp_agents.score(model, solution.policy)
    assert score.value == pytest.approx(solution.start_value, abs=1e-9)
    assert score.value > 0.9
    assert score.expected_steps < 1e6


def test_unreachable_large_value_does_not_loosen_tolerance():
    case = families.make_grid(40, 0.999)
    unreachable_row = (1600, 0, 0, 1.0, 1e15)
    columns = families.Columns._make(map(np.append, case.columns, unreachable_row, strict=True))
    values = mdp_agents.solve(replace(case, columns=columns).build_model()).values
    expected_values = mdp_agents.solve(case.build_model(), tolerance=1e-12).values
    np.testing.assert_allclose(values[:-1], expected_values, atol=1e-6)


def test_tram_with_million_locations():
    solution = mdp_agents.solve(gym.make("FlakyTram-v0", num_locs=1_000_000))
    assert solution.start_value == pytest.approx(-200 / 3)
    assert "999,980 more states" in str(solution)


def test_protocol_object_with_long_path():
    class LineMDP:
        def start_state(self):
            return 0

        def successors(self, state):
            yield mdp_gym.Step("advance", 1, -1, state + 1)

        def is_end(self, state):
            return state == 100_000

        def discount(self):
            return 1

    assert mdp_agents.solve(LineMDP()).start_value == -100_000
