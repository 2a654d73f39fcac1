"""Arguments, episode limits and reproducibility of `learning_curve`."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from learning_utils import make_river_swim_env

import mdp_agents
import mdp_gym
from mdp_agents import QLearning, Sarsa, learning_curve

RIVER_SWIM_OPTIMAL_VALUE = 3.3972639591508393


class ConstantLearner:
    """Always takes action 1 in an env with two states."""

    def __init__(self, env, seed):
        self.env = env
        self.policy = [1, 1]

    def get_action(self, observation):
        return 1

    def incorporate_feedback(self, observation, action, reward, next_observation, terminated):
        assert self.env.unwrapped.last_step.reward == reward  # The env was actually stepped.


def create_process_pool(worker_count):
    return ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"))


@pytest.mark.parametrize("learner", [ConstantLearner, partial(QLearning, epsilon=0)])
def test_truncation_at_max_steps_is_reported(learner):
    env = gym.make("DiceGame-v0", end_prob=0, quit_reward=-1)
    curve = learning_curve(env, learner, 5, seeds=2, checkpoints=9, max_steps=30, discount=0.5)
    assert curve.episodes.tolist() == [1, 2, 3, 4, 5]
    assert curve.regret.shape == (2, 5)
    assert np.array_equal(curve.cut, curve.steps == 30)
    assert f"{curve.num_cut} episodes were truncated at max_steps" in repr(curve)
    assert curve.returns[:, -1] == pytest.approx(8)


@pytest.mark.parametrize("max_steps", [20, 5])
def test_truncation_calls_end_episode_and_adds_remaining_value_to_regret(max_steps):
    step_counts = []

    class SwimLeftLearner:
        def __init__(self, env, seed):
            self.policy = [0] * 6
            self.step_count = 0

        def get_action(self, observation):
            return 0

        def incorporate_feedback(self, *transition):
            self.step_count += 1

        def end_episode(self):
            step_counts.append(self.step_count)

    curve = learning_curve(make_river_swim_env(), SwimLeftLearner, 2, seeds=1, max_steps=max_steps)
    assert step_counts == [max_steps, 2 * max_steps]
    expected_regret = RIVER_SWIM_OPTIMAL_VALUE - 0.005 * max_steps
    assert curve.online_regret == pytest.approx(np.full((1, 2), expected_regret))


@pytest.mark.parametrize(
    "create_executor",
    [ThreadPoolExecutor, pytest.param(create_process_pool, marks=pytest.mark.slow)],
)
def test_seeds_determine_curve_on_any_executor(tram, dice, create_executor):
    with create_executor(2) as executor:
        for env, learner in ((tram, Sarsa), (dice, ConstantLearner)):
            expected = learning_curve(env, learner, 60, seeds=3)
            assert not np.array_equal(expected.returns[0], expected.returns[1])
            curve = learning_curve(env, learner, 60, seeds=3, executor=executor)
            assert np.array_equal(curve.returns, expected.returns)
            assert np.array_equal(curve.regret, expected.regret)


@pytest.mark.parametrize(
    ("learner", "options", "message"),
    [
        (lambda env, seed: object(), {}, "no get_action"),
        (None, {}, "class"),
        (QLearning, {"metrics": [len]}, "metrics must map"),
        (QLearning, {"metrics": {"q": lambda learner: learner.q_table}}, "one number"),
        (QLearning, {"seeds": 0}, "seeds"),
        (QLearning, {"checkpoints": [99]}, "exceeds num_episodes=10"),
        (partial(QLearning, epsilon=2), {}, "epsilon"),
        (QLearning, {"seeds": 10**8}, "memory"),
    ],
)
def test_invalid_argument_raises(tram, learner, options, message):
    with pytest.raises(ValueError, match=message):
        learning_curve(tram, learner, 10, **options)


def test_infinite_regret_is_excluded_from_mean():
    def make_learner(env, seed):
        learner = ConstantLearner(env, seed)
        learner.policy = [int(seed == 0)] * 2  # Only the policy of seed 0 never terminates.
        return learner

    model = mdp_gym.from_transitions([(0, 0, 1, 1, -3), (0, 1, 0, 1, -1)], start=0, ends=[1])
    curve = learning_curve(model, make_learner, 2, seeds=3, max_steps=2)
    assert curve.regret[:, -1].tolist() == [np.inf, 0, 0]
    assert "regret 0 (excluding 1 non-finite)" in repr(curve)
    ax = mdp_agents.plot.regret(curve)
    assert ax.lines[0].get_ydata().tolist() == [0, 0]
    assert "1 of 3 seeds" in ax.get_legend().get_texts()[0].get_text()


def test_metrics_are_recorded_at_checkpoints(dice):
    metrics = {"$updates": lambda learner: learner.learner_state.visit_counts.sum()}
    curve = learning_curve(dice, QLearning, 20, seeds=2, checkpoints=4, metrics=metrics)
    expected = curve.steps.cumsum(axis=1)[:, curve.episodes - 1]
    assert np.array_equal(curve.metrics["$updates"], expected)
    [line] = mdp_agents.plot.metric(curve, "$updates").lines
    assert line.get_ydata() == pytest.approx(expected.mean(axis=0))
    with pytest.raises(ValueError, match="no metric 'loss'"):
        mdp_agents.plot.metric(curve, "loss")


class RandomLearner:
    policy = None

    def __init__(self, env, seed):
        self.action_space = env.action_space

    def get_action(self, observation):
        return self.action_space.sample()

    def incorporate_feedback(self, *transition):
        pass


@pytest.mark.parametrize(("env_id", "sign"), [("CartPole-v1", 1), ("Pendulum-v1", -1)])
def test_env_without_finite_model_gives_returns_alone(env_id, sign):
    curve = learning_curve(gym.make(env_id), RandomLearner, 3, seeds=2)
    assert (sign * curve.returns > 0).all()
    assert np.isnan(curve.regret).all()
    assert "no exact regret" in repr(curve)
    with pytest.raises(mdp_agents.UndefinedValueError, match="no finite model"):
        _ = curve.online_regret
    with pytest.raises(mdp_agents.UndefinedValueError, match="has no regret"):
        mdp_agents.plot.regret(curve)


def test_discretized_model_is_marked_as_approximate():
    env = mdp_gym.discretize(gym.make("MountainCar-v0"), 6)
    curve = learning_curve(env, QLearning, 2, seeds=[4], checkpoints=1)
    assert curve.is_approximate
    assert curve.seeds.tolist() == [4]
    assert "discretized" in mdp_agents.plot.regret(curve).get_legend().get_texts()[0].get_text()
