"""The accepted forms of a policy, and the errors for invalid ones."""

import gymnasium as gym
import numpy as np
import pytest
from custom_envs import TaxiActionMasker

import mdp_gym
from mdp_agents import monte_carlo_evaluation, policy_evaluation, rollout, score

TRAM_FIRST_ACTIONS = [1] * 5 + [0] * 5


def get_tram_first_action(observation):
    return TRAM_FIRST_ACTIONS[observation]


class TramFirstAgent:
    def predict(self, observation, deterministic=False):
        assert deterministic
        return np.array(TRAM_FIRST_ACTIONS[observation]), None


class PickupAgent:
    """Takes Taxi's pickup action if the mask allows it, and otherwise the first allowed action."""

    def predict(self, observation, deterministic, action_masks=None):
        return np.array([4 if action_masks[4] else np.argmax(action_masks)]), None


class RecurrentAgent:
    """Counts the steps in its recurrent state, and takes the tram at the fifth."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        step_count = state or 0
        return np.array(int(step_count == 4)), step_count + 1


@pytest.mark.parametrize(
    "policy",
    [
        pytest.param(TRAM_FIRST_ACTIONS, id="list"),
        pytest.param(np.array(TRAM_FIRST_ACTIONS, float), id="float_array"),
        pytest.param(np.eye(2)[TRAM_FIRST_ACTIONS], id="probabilities"),
        pytest.param(get_tram_first_action, id="function"),
        pytest.param(TramFirstAgent(), id="predictor"),
    ],
)
def test_equivalent_forms_have_equal_values(tram, policy):
    assert policy_evaluation(tram, policy).start_value == pytest.approx(-12)
    estimate = monte_carlo_evaluation(tram, policy, 2000, seed=0)
    assert estimate.mean == pytest.approx(-12, abs=4 * estimate.standard_error)
    assert rollout(tram, policy, seed=0).steps[-1] == mdp_gym.Step("walk", 1, -1, 10)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda observation: "walk", "labelled_policy"),
        ({1: "walk"}, "labelled_policy"),
        (lambda observation: [3.0, 1.0], "greedy_policy"),
        (lambda observation, t: 0, "horizon"),
        ([0] * 9, "10 states"),
        ([2] * 10, "out of range"),
        ([-1] * 10, "out of range"),
        (np.ones((10, 2)), "sum to 1"),
    ],
)
def test_invalid_policy_raises(tram, policy, message):
    with pytest.raises(ValueError, match=message):
        policy_evaluation(tram, policy)


def test_predictor_receives_action_masks():
    env = TaxiActionMasker(gym.make("Taxi-v4"))
    expected_return = -200  # Without the masks, each step would be an illegal pickup at -10.
    assert score(env, PickupAgent()).value == pytest.approx(expected_return)
    assert monte_carlo_evaluation(env, PickupAgent(), 5).mean == expected_return
    assert rollout(env, PickupAgent()).utility == expected_return


def test_recurrent_state_is_carried_between_steps():
    env = gym.make("FlakyTram-v0", failure_prob=0)
    assert monte_carlo_evaluation(env, RecurrentAgent(), 9).mean == -6
    assert rollout(env, RecurrentAgent()).utility == -6


def test_recurrent_policy_has_no_exact_score(tram):
    with pytest.raises(ValueError, match=r"recurrent.*monte_carlo_evaluation"):
        score(tram, RecurrentAgent())
