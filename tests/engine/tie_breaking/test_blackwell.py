"""Policies must be correct far from a discounted goal, where values underflow or are all equal."""

from dataclasses import replace

import numpy as np
import pytest
from families import make_grid, make_lake
from stiff_models import make_maze, make_path

from mdp_agents import score


@pytest.mark.parametrize("step_reward", [0.0, -1.0])
@pytest.mark.parametrize(("side", "discount", "seed"), [(20, 0.9, 0), (40, 0.5, 1), (25, 0.01, 2)])
def test_maze_policy_follows_shortest_path(planner, side, discount, seed, step_reward):
    model, distance = make_maze(side, discount, seed, step_reward)
    solution = planner(model)
    assert score(model, solution.policy).expected_steps == distance
    if step_reward:
        expected_value = -(1 - discount**distance) / (1 - discount)
    else:
        expected_value = discount ** (distance - 1)
    assert solution.start_value == pytest.approx(expected_value, rel=1e-9, abs=1e-280)


@pytest.mark.parametrize("forward_action", [0, 1])
@pytest.mark.parametrize(
    ("length", "discount", "slip", "step_reward", "goal_reward", "is_forward_optimal"),
    [
        (40, 0.5, 0, 0, 1, True),
        (3000, 0.1, 0.3, 0, 1, True),
        (2500, 0.9, 0.1, -1, -1, True),
        (600, 0.5, 0.1, -1, 10, True),
        (300, 0.5, 0.1, 1, 1, False),
        (400, 0.5, 0.2, 0, -1, False),
    ],
)
def test_path_policy_is_optimal_in_every_state(
    planner, length, discount, slip, step_reward, goal_reward, is_forward_optimal, forward_action
):
    model = make_path(length, discount, slip, step_reward, goal_reward, forward_action)
    actions = planner(model).policy.table[:-1]
    assert ((actions == forward_action) == is_forward_optimal).all()


def test_policy_crosses_slippery_grid_with_uniform_costs(planner):
    case = make_grid(60, 0.5)
    columns = case.columns._replace(reward=np.full_like(case.columns.reward, -1))
    model = replace(case, columns=columns).build_model()
    assert score(model, planner(model).policy).expected_steps < 180


def test_policy_crosses_discounted_lake(planner):
    model = replace(make_lake(80, 0), discount=0.8).build_model()
    assert score(model, planner(model).policy).expected_steps < 800


def test_tiny_values_keep_relative_accuracy(planner):
    values = planner(make_path(600, 0.5, slip=0.25)).values[:-1]
    expected_ratio = np.roots([0.5 * 0.75, -1, 0.5 * 0.25]).max()
    np.testing.assert_allclose(values[101:500] / values[100:499], expected_ratio, rtol=1e-9)
