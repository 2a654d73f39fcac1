"""The extracted model does not depend on how the env stores its state or samples its outcomes."""

from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass

import env_variants
import gymnasium as gym
import numpy as np
import pytest
from custom_envs import CallbackEnv
from env_variants import (
    BOOKKEEPING_FUNCTIONS,
    SAMPLERS,
    STORAGE_FUNCTIONS,
    WRAPPERS,
    TableVariantEnv,
)

from mdp_agents import solve
from mdp_gym import ModelError, explore


def merge_outcomes(model, state, action, observation_indices):
    probabilities = defaultdict(float)
    for outcome in model.outcomes(state, action):
        observation = observation_indices[outcome.next_observation]
        probabilities[observation, outcome.reward, outcome.terminated] += outcome.prob
    return dict(probabilities)


def copy_module_state():
    return deepcopy([env_variants.MODULE_STATE, env_variants.MODULE_STACK, env_variants.MODULE_LOG])


def assert_model_equals_table(env, table):
    initial_module_state = copy_module_state()
    explored = explore(env).unwrapped
    assert copy_module_state() == initial_module_state

    actual = explored.model
    observations = explored.space_mapping.observation_indices
    expected = env_variants.build_table_model(table)
    assert np.bincount(observations, actual.start).tolist() == expected.start.tolist()
    for state in np.flatnonzero(~actual.ends).tolist():
        for action in range(2):
            outcomes = merge_outcomes(expected, observations[state], action, range(len(table) + 1))
            assert merge_outcomes(actual, state, action, observations) == pytest.approx(outcomes)


# The default run has one variant for each storage function, and the slow run four more.
VARIANTS = [
    pytest.param(
        storage_function,
        SAMPLERS[(index + 3 * shift) % len(SAMPLERS)],
        BOOKKEEPING_FUNCTIONS[(index + shift) % len(BOOKKEEPING_FUNCTIONS)],
        marks=pytest.mark.slow if shift else (),
    )
    for index, storage_function in enumerate(STORAGE_FUNCTIONS)
    for shift in range(5)
]


@pytest.mark.parametrize(("storage_function", "sampler", "bookkeeping_function"), VARIANTS)
@pytest.mark.slow
def test_extracted_model_equals_source_table(storage_function, sampler, bookkeeping_function):
    rng = np.random.default_rng(
        [STORAGE_FUNCTIONS.index(storage_function), SAMPLERS.index(sampler)]
    )
    table = env_variants.generate_table(rng)
    env = TableVariantEnv(table, storage_function, sampler, bookkeeping_function)
    for index in rng.permutation(len(WRAPPERS))[: rng.integers(4)]:
        env = WRAPPERS[index](env)
    assert_model_equals_table(env, table)


@pytest.mark.parametrize("storage_function", STORAGE_FUNCTIONS)
@pytest.mark.slow
def test_state_that_reset_keeps_is_rejected(storage_function):
    class ResumingEnv(TableVariantEnv):
        def reset(self, *, seed=None, options=None):
            state = self.get_state() % len(self.table)
            self.set_state(state)
            return 0, {}

    table = [[[(1, state + 1, float(state))]] * 2 for state in range(3)]
    env = ResumingEnv(table, storage_function, SAMPLERS[0])
    env.set_state(0)
    with pytest.raises(ModelError, match="from one episode to the next"):
        explore(env)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_time_aware_observation_gives_finite_horizon_optimum(seed):
    table = env_variants.generate_table(np.random.default_rng(seed))
    env = TableVariantEnv(table, STORAGE_FUNCTIONS[0], SAMPLERS[0])
    env = gym.wrappers.TimeAwareObservation(gym.wrappers.TimeLimit(env, 5))
    expected = solve(env_variants.build_table_model(table), horizon=5).start_value
    assert solve(env).start_value == pytest.approx(expected)


def test_state_in_large_or_nested_attribute_is_detected():
    @dataclass(slots=True)
    class Inventory:
        items: set

    def handle_reset(env):
        env.grid[-1][-1] = 1
        env.inventory.items = set()
        return 0

    def handle_step(env, action):
        reward = env.grid[-1][-1] * action
        env.grid[-1][-1] *= 1 - action
        env.inventory.items.add(len(env.inventory.items))
        return 0, reward, len(env.inventory.items) == 3

    grid = [[0] * 100 for _ in range(100)]
    env = CallbackEnv(handle_reset, handle_step, grid=grid, inventory=Inventory(set()))
    assert solve(env).start_value == 1
