"""`compute_td_fixed_point`, against dense formulas and the enumerated updates of TD."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from dense_chains import make_dense_problem

import mdp_agents
import mdp_gym
from mdp_agents import UndefinedValueError, compute_td_fixed_point


def make_features(seed, feature_count=3):
    features = np.random.default_rng(seed).normal(size=(6, feature_count))
    features[-1] = 0
    return features


def build_dense_system(problem, behavior, features, trace_decay):
    identity = np.eye(6)
    discount = problem.model.discount
    matrix, rewards = problem.compute_chain(problem.policy)
    visits = problem.model.start @ np.linalg.inv(identity - problem.compute_chain(behavior)[0])
    traces = features.T * visits @ np.linalg.inv(identity - discount * trace_decay * matrix)
    return traces @ (identity - discount * matrix) @ features, traces @ rewards


@pytest.mark.parametrize("discount", [0.9, 1])
@pytest.mark.parametrize("trace_decay", [0, 0.5, 1])
@pytest.mark.parametrize("feature_count", [3, 8])
def test_off_policy_weights_have_minimum_norm(feature_count, trace_decay, discount):
    problem = make_dense_problem(0, discount)
    behavior = make_dense_problem(1, discount).policy
    features = make_features(0, feature_count)
    matrix, right_side = build_dense_system(problem, behavior, features, trace_decay)
    result = compute_td_fixed_point(
        problem.model, problem.policy, features, trace_decay=trace_decay, behavior_policy=behavior
    )
    assert result.weights == pytest.approx(np.linalg.pinv(matrix, 1e-12) @ right_side)
    assert result.values == pytest.approx(features @ result.weights)


@pytest.mark.parametrize("trace_decay", [0, 0.7])
@pytest.mark.parametrize("is_time_dependent", [False, True])
def test_expected_update_is_zero_under_a_time_limit(is_time_dependent, trace_decay):
    problem = make_dense_problem(2, 0.9, state_count=4)
    rules = [make_dense_problem(5 + t * is_time_dependent, 0.9, 4).policy for t in range(3)]
    behavior = problem.policy
    features = make_features(1, 2)[2:]
    values = compute_td_fixed_point(
        gym.wrappers.TimeLimit(mdp_gym.MDPEnv(problem.model), 3),
        mdp_agents.TabularPolicy(rules, timed=True) if is_time_dependent else rules[0],
        features,
        trace_decay=trace_decay,
        behavior_policy=behavior,
    ).values

    def compute_expected_update(state, trace, t):
        update = np.zeros(2)
        for action, next_state in itertools.product(problem.model.available(state), range(4)):
            ratio = rules[t][state, action] / behavior[state, action]
            next_trace = ratio * (0.9 * trace_decay * trace + features[state])
            td_error = problem.rewards[state, action] + 0.9 * values[next_state] - values[state]
            later = compute_expected_update(next_state, next_trace, t + 1) if t < 2 else 0
            probability = behavior[state, action] * problem.transitions[state, action, next_state]
            update += probability * (td_error * next_trace + later)
        return update

    update = sum(
        problem.model.start[state] * compute_expected_update(state, 0, 0) for state in (0, 1)
    )
    assert values.any()
    assert update == pytest.approx([0, 0], abs=1e-12)


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
@pytest.mark.parametrize(("discount", "is_stable"), [(0.8, True), (0.88, True), (0.89, False)])
def test_stability_on_baird(discount, is_stable, scale):
    env = gym.make("mdp_gym/Baird-v0")
    features = env.unwrapped.features
    matrix = features.T @ (features - discount * features[-1])
    assert (np.linalg.eigvals(matrix).real.min() > -1e-9) == is_stable
    result = compute_td_fixed_point(
        env, [1] * 7, scale * features, behavior_policy=lambda _: [6 / 7, 1 / 7], discount=discount
    )
    assert result.is_stable == is_stable
    assert not result.weights.any()


@pytest.mark.parametrize("trace_decay", [0, 0.5])
@pytest.mark.parametrize("is_off_policy", [False, True])
def test_tabular_features_are_exact_in_rarely_visited_states(is_off_policy, trace_decay):
    rows = [(state, 0, 0, 1, state) for state in range(30)]
    rows += [(state, 1, min(state + 1, 29), 1, -1) for state in range(30)]
    model = mdp_gym.from_transitions(rows, start=0, discount=0.9)
    behavior = np.tile([1 - 1e-4, 1e-4], (30, 1))
    policy = np.tile([0.1, 0.9], (30, 1)) if is_off_policy else behavior
    features = np.eye(30)[:, np.random.default_rng(0).permutation(30)]
    result = compute_td_fixed_point(
        model, policy, features, trace_decay=trace_decay, behavior_policy=behavior
    )
    assert result.values == pytest.approx(mdp_agents.policy_evaluation(model, policy).values)
    assert result.is_stable


def test_values_do_not_depend_on_the_conditioning_of_the_features():
    problem = make_dense_problem(3, 0.9, state_count=30)
    monomials = np.vander(np.linspace(0, 1, 30), 11)
    expected = compute_td_fixed_point(problem.model, problem.policy, np.linalg.qr(monomials)[0])
    actual = compute_td_fixed_point(
        problem.model, problem.policy, monomials * np.logspace(-50, 50, 11)
    )
    assert actual.values == pytest.approx(expected.values, abs=1e-6)
    assert actual.is_stable


def test_features_that_differ_only_in_a_negligible_state_warn():
    rows = [(0, 0, 1, 1e-40, 1), (0, 0, 2, 1, 1), (1, 0, 2, 1, 5)]
    model = mdp_gym.from_transitions(rows, start=0, ends=[2])
    with pytest.warns(mdp_agents.AccuracyWarning, match="too rarely"):
        result = compute_td_fixed_point(model, [0] * 3, [[1, 1], [0, 1], [0, 0]])
    assert result.values[0] == pytest.approx(1)


@pytest.mark.parametrize(("trace_decay", "message"), [(0, "no unique"), (1, "traces grow")])
def test_continuing_task_at_discount_one(trace_decay, message):
    model = mdp_gym.from_transitions([("a", "go", "b", 1, 1), ("b", "go", "a", 1, 2)], start="a")
    with pytest.raises(UndefinedValueError, match=message):
        compute_td_fixed_point(model, [0, 0], np.eye(2), trace_decay=trace_decay)


def test_behavior_must_cover_the_policy():
    with pytest.raises(ValueError, match="action 'stay' in state 'in'"):
        compute_td_fixed_point(mdp_gym.DiceGameMDP(), [1, 1], np.eye(2), behavior_policy=[0, 0])


def test_zero_features():
    result = compute_td_fixed_point(mdp_gym.DiceGameMDP(), [0, 0], np.zeros((2, 2)))
    assert result.weights.tolist() == [0, 0]
