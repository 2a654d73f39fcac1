"""Tests of `from_matrices` and `to_matrices`."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from examples import build_branching_model, get_model_contents
from indexed_rows import INDEXED_ROWS, build_indexed_model
from scipy.sparse import csr_array, csr_matrix

from mdp_agents import solve
from mdp_gym import ModelError, from_matrices, to_matrices


def build_dense_arrays():
    """Return the `(S, A, S)` transitions and rewards, and the `(S, A)` means, of `INDEXED_ROWS`."""
    transitions = np.zeros((3, 2, 3))
    rewards = np.zeros((3, 2, 3))
    for state, action, next_state, probability, reward in INDEXED_ROWS:
        transitions[state, action, next_state] = probability
        rewards[state, action, next_state] = reward
    mean_rewards = (transitions * rewards).sum(axis=2)
    rewards[1, 0] = mean_rewards[1, 0] = -np.inf
    return transitions, rewards, mean_rewards


@pytest.mark.parametrize(
    ("convert_layout", "action_axis"),
    [
        (lambda array: array, 1),
        (lambda array: array.swapaxes(0, 1), 0),
        (lambda array: list(map(csr_array, array.swapaxes(0, 1))), 0),
        (lambda array: list(map(csr_matrix, array.swapaxes(0, 1))), 0),
    ],
    ids=["SAS", "ASS", "csr_array", "csr_matrix"],
)
def test_layouts_give_same_model(convert_layout, action_axis):
    transitions, rewards, mean_rewards = build_dense_arrays()
    transitions = convert_layout(transitions)
    model = from_matrices(transitions, convert_layout(rewards), action_axis=action_axis, ends=[2])
    assert get_model_contents(model) == get_model_contents(build_indexed_model())
    mean_model = from_matrices(transitions, mean_rewards, action_axis=action_axis, ends=[2])
    assert mean_model.mean_reward.tolist() == model.mean_reward.tolist()


def test_wrong_action_axis_is_rejected():
    transitions, _, mean_rewards = build_dense_arrays()
    with pytest.raises(ModelError, match=r"\(A, S, S\)"):
        from_matrices(transitions, mean_rewards, action_axis=0)


def test_zero_row_with_finite_reward_is_rejected():
    transitions, _, _ = build_dense_arrays()
    with pytest.raises(ModelError, match="state 1, action 0: probabilities sum to 0"):
        from_matrices(transitions, np.zeros((3, 2)), action_axis=1, ends=[2])


@pytest.mark.parametrize(
    "problem", [build_branching_model(), gym.make("Taxi-v4"), gym.make("FlakyTram-v0")]
)
def test_round_trip_preserves_values(problem):
    expected = solve(problem, discount=0.9)
    transitions, rewards = to_matrices(expected.model)
    assert np.hstack([matrix.sum(axis=1) for matrix in transitions]) == pytest.approx(1)
    actual = solve(from_matrices(transitions, rewards, action_axis=0, discount=0.9))
    assert actual.values[: len(expected.values)] == pytest.approx(expected.values)


def test_labels_and_per_state_rewards():
    transitions = np.array([[[0.0, 1], [0, 1]], [[1, 0], [0, 0]]])
    rewards = [2, 1]
    options = {
        "action_axis": 0,
        "states": ["new", "worn"],
        "actions": ["run", "fix"],
        "discount": 0.5,
    }
    with pytest.raises(ModelError, match=r"'worn', action 'fix': .*-inf"):
        from_matrices(transitions, rewards, **options)
    solution = solve(from_matrices(transitions, rewards, start="new", ends=["worn"], **options))
    assert solution.start_value == pytest.approx(4)
    assert solution.action_of("new") == "fix"
    with pytest.raises(ModelError, match="2 distinct hashable labels"):
        from_matrices(transitions, rewards, action_axis=0, states="aa")


@pytest.mark.parametrize("seed", range(12))
def test_dense_and_sparse_matrices_give_equal_models(seed):
    rng = np.random.default_rng(seed)
    weights = rng.random((3, 6, 6)) * (rng.random((3, 6, 6)) < [0.4, 1][seed % 2]) + np.eye(6)
    transitions = (weights / weights.sum(axis=2, keepdims=True)).astype(
        [float, "f4"][seed % 4 // 2]
    )
    rewards = rng.normal(size=[(6,), (6, 3), (3, 6, 6)][seed % 3]) * 10.0 ** rng.integers(-9, 9)
    if rewards.ndim > 1:
        rewards[(2, 1, 1)[: rewards.ndim][::-1]] = -np.inf
    options = {"action_axis": 0, "ends": [4], "measures": {"risk": rng.random((6, 3))}}
    dense = from_matrices(transitions, rewards, **options)
    sparse = from_matrices(list(map(csr_array, transitions)), rewards, **options)
    pd.testing.assert_frame_equal(dense.to_frame(), sparse.to_frame(), rtol=1e-14, atol=0)
    assert dense.mean_reward == pytest.approx(sparse.mean_reward, rel=1e-12, abs=0)
    assert abs(dense.mean_abs_reward) == pytest.approx(abs(sparse.mean_abs_reward), rel=1e-12)


def test_crosstab_provides_labels_and_may_omit_terminal_rows():
    before = pd.Series(["well", "well", "sick", "sick"])
    after = pd.Series(["well", "sick", "sick", "dead"])
    transitions = {"wait": pd.crosstab(before, after, normalize="index")}
    rewards = {"well": 1, "sick": 0.5}
    model = from_matrices(transitions, rewards, action_axis=0, start="well", ends=["dead"])
    assert model.actions == ("wait",)
    assert solve(model).start_value == pytest.approx(3)


def test_default_index_is_positional_beside_named_columns():
    transitions = pd.DataFrame([[0.5, 0.5], [0, 1]], columns=["in", "out"])
    model = from_matrices([transitions], [1, 0], action_axis=0, ends=["out"])
    assert solve(model).value_of("in") == pytest.approx(2)
