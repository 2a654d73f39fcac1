"""Tests of measures, from each builder through to scores and `info`."""

import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from custom_envs import HiddenCoinEnv
from dice_with_cost import DICE_ROWS, DiceWithCost, build_dice_from_matrices
from examples import build_branching_model

import mdp_gym
from mdp_agents import score
from mdp_gym import ModelError


def build_dice_from_arrays():
    *columns, cost = np.array(DICE_ROWS).T
    return mdp_gym.from_arrays(*columns, start=0, ends=[1], measures={"cost": cost})


def build_dice_from_experience():
    transitions = [(0, 0, 10, 1, True, 0), *[(0, 1, 4, 0, False, 2)] * 2, (0, 1, 4, 1, True, 1)]
    return mdp_gym.from_experience(transitions, start=0, measures=["cost"])


def build_dice_from_info():
    # The wrapper forces exploration, which reads the measure from `info`.
    env = gym.wrappers.TransformReward(mdp_gym.MDPEnv(build_dice_from_matrices()), float)
    return mdp_gym.from_env(env, measures=["cost"])


BUILDERS = {
    "from_transitions": lambda: mdp_gym.from_transitions(
        DICE_ROWS[::-1], start=0, ends=[1], measures=["cost"]
    ),
    "from_arrays": build_dice_from_arrays,
    "from_mdp": lambda: mdp_gym.from_mdp(DiceWithCost(), measures=["cost"]),
    "with_measures": lambda: mdp_gym.from_mdp(DiceWithCost()).with_measures(
        cost=lambda state, action, next_state: action * (2 - next_state)
    ),
    "from_experience": build_dice_from_experience,
    "from_matrices": build_dice_from_matrices,
    "from_env": build_dice_from_info,
}


@pytest.mark.parametrize("builder_name", BUILDERS)
def test_builder_preserves_measure(builder_name, tmp_path):
    model = BUILDERS[builder_name]()
    mdp_gym.save(model, tmp_path / "dice.npz")
    for copy in (model, mdp_gym.load(tmp_path / "dice.npz"), dataclasses.replace(model)):
        assert copy.measures["cost"].tolist() in ([0, 2, 1], [0, 1, 2])
        assert score(copy, [1, 1]).totals == pytest.approx({"cost": 5})
    assert score(model, [1, 1], horizon=1).totals == pytest.approx({"cost": 5 / 3})


def test_vector_env_info_matches_sync_vector_env():
    model = build_dice_from_matrices()
    vector_env = mdp_gym.MDPVectorEnv(model, 3)
    reference_env = gym.vector.SyncVectorEnv([lambda: mdp_gym.MDPEnv(model)] * 3)
    vector_env.reset(seed=0)
    reference_env.reset(seed=0)
    for step_index in range(30):
        actions = np.full(3, int(step_index > 1))
        *_, actual = vector_env.step(actions)
        *_, expected = reference_env.step(actions)
        assert actual.keys() == expected.keys()
        assert all(np.array_equal(actual[key], expected[key]) for key in expected)


class CoinSideInInfoEnv(HiddenCoinEnv):
    """Reports the hidden state in `info`."""

    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"side": self.side}


def test_measure_does_not_reveal_hidden_state():
    measured_env = mdp_gym.explore(CoinSideInInfoEnv(price=0), measures=["side"])
    unmeasured_env = mdp_gym.explore(CoinSideInInfoEnv(price=0))
    assert measured_env.unwrapped.model.states == unmeasured_env.unwrapped.model.states
    assert score(measured_env, lambda observation: 0).totals == {"side": 0.5}


def test_measure_absent_from_info_is_rejected():
    with pytest.raises(ModelError, match="'fuel'"):
        mdp_gym.explore(CoinSideInInfoEnv(), measures=["fuel"])


class StepCountingWrapper(gym.Wrapper):
    """Truncates after three steps, and reports the action as the measure `rides`."""

    def reset(self, **options):
        self.step_count = 0
        return self.env.reset(**options)

    def step(self, action):
        self.step_count += 1
        observation, reward, terminated, _, _ = self.env.step(action)
        return observation, reward, terminated, self.step_count >= 3, {"rides": action}


def test_measure_in_model_with_step_counter():
    env = StepCountingWrapper(gym.make("FlakyTram-v0", num_locs=30))
    explored_env = mdp_gym.explore(env, measures="rides")
    assert score(explored_env, lambda observation: 1).totals == pytest.approx({"rides": 3})


@pytest.mark.parametrize(
    ("measures", "message"),
    [
        ({"cost": [1, 2]}, "shape"),
        ({"cost": lambda *labels: np.inf}, "must be finite"),
        ({"state": lambda *labels: 1}, "invalid measure name"),
    ],
)
def test_invalid_measure_is_rejected(measures, message):
    with pytest.raises(ModelError, match=message):
        build_branching_model().with_measures(**measures)
