"""Tests of `occupancy`, against closed forms and `score`."""

import math

import families
import gymnasium as gym
import pytest
from examples import build_branching_model, build_model
from pytest import approx  # noqa: PT013

import mdp_gym
from mdp_agents import occupancy, random_policy, score, solve


def compute_total_reward(model, visits):
    return (visits * model.tabulate_choice_values(model.mean_reward, 0)).sum()


def test_tram_occupancy_matches_closed_form(tram):
    visits = occupancy(tram, solve(tram).policy)
    assert visits[4] == approx([0, 5 / 3])
    assert visits.sum() == approx(4 + 5 / 3)


@pytest.mark.parametrize("horizon", [None, 0, 7])
@pytest.mark.parametrize("discount", [None, 0.9])
@pytest.mark.parametrize(
    "problem",
    [
        build_branching_model(),
        gym.make("FrozenLake-v1"),
        gym.make("Taxi-v4"),
        families.make_grid(30, 1.0).build_model(),
    ],
)
def test_occupancy_weighted_reward_equals_score(problem, discount, horizon):
    model = problem if isinstance(problem, mdp_gym.Model) else mdp_gym.from_env(problem)
    for policy in (random_policy(problem), solve(problem, horizon=200).policy):
        visits = occupancy(problem, policy, discount=discount, horizon=horizon)
        expected = score(problem, policy, discount=discount, horizon=horizon).value
        assert compute_total_reward(model, visits) == approx(expected, rel=1e-9)


def test_model_too_large_for_elimination():
    model = families.make_garnet(30_000, 0.99, actions=2, branching=3).build_model()
    visits = occupancy(model, 0)
    assert visits.sum() == approx(100, rel=1e-9)
    assert compute_total_reward(model, visits) == approx(score(model, 0).value, abs=1e-7)


def test_only_reachable_recurrent_states_have_infinite_occupancy():
    model = build_model(
        ("a", 0, "b", 0.5, 0),
        ("a", 0, "a", 0.5, 0),
        ("b", 0, "b", 1, 0),
        ("b", 1, "c", 1, 0),
        ("c", 0, "c", 1, 0),
    )
    assert occupancy(model, 0)[:3].tolist() == [[2, 0], [math.inf, 0], [0, 0]]
