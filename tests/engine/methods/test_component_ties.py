"""At discount 1, the policy terminates if an optimal one does, and takes few steps."""

import math

import fraction_oracle as oracle
import gymnasium as gym
import pytest
from families import make_lake
from tiny_models import sample_reachability_model

import mdp_gym
from mdp_agents import score, solve


@pytest.mark.parametrize("ties", [None, "fewest_steps"])
def test_small_model_gets_fewest_steps_of_any_optimal_policy(ties):
    compared_count = 0
    for seed in range(200):
        transitions, model = sample_reachability_model(seed)
        optimum = oracle.compute_optimal_values(transitions, 1.0)
        expected = min(
            oracle.compute_expected_steps(chain)[0]
            for chain in oracle.enumerate_chains(transitions)
            if oracle.evaluate_chain(chain, 1.0) == optimum
        )
        if math.isfinite(expected):
            actual = score(model, solve(model, ties=ties).policy).expected_steps
            assert actual == pytest.approx(float(expected))
            compared_count += 1
    assert compared_count > 100


@pytest.mark.parametrize("hole_fraction", [0.0, 0.02, 0.06, 0.1])
def test_default_policy_on_large_lake_is_near_fewest_steps(hole_fraction):
    model = make_lake(40, hole_fraction).build_model()
    default_score = score(model, solve(model).policy)
    exact_score = score(model, solve(model, ties="fewest_steps").policy)
    assert default_score.value == pytest.approx(exact_score.value, rel=1e-8)
    assert 1 - 1e-6 <= default_score.expected_steps / exact_score.expected_steps <= 1.25


def test_stock_lake_gets_fewest_steps():
    model = mdp_gym.from_env(gym.make("FrozenLake8x8-v1"))
    assert score(model, solve(model).policy).expected_steps == pytest.approx(116.965074)


def test_unknown_tie_rule_is_rejected(tram):
    with pytest.raises(ValueError, match="ties must be None or 'fewest_steps', got 'first'"):
        solve(tram, ties="first")


def test_tie_after_cycles_without_ties_uses_their_step_counts():
    rows = [
        ("start", "slow", "a", 1, 0),
        ("start", "fast", "c", 1, 0),
        ("start", "same", "a", 1, 0),
    ]
    for first, second, exit_probability in (("a", "b", 0.125), ("c", "d", 0.5)):
        rows += [
            (first, "go", second, 1, -exit_probability),
            (second, "go", first, 1 - exit_probability, 0),
            (second, "go", "end", exit_probability, 0),
        ]
    solution = solve(mdp_gym.from_transitions(rows, start="start", ends=["end"]))
    assert (solution.start_value, solution.action_of("start")) == (pytest.approx(-1), "fast")
