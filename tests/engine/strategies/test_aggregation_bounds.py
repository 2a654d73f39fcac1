"""Aggregation bounds must hold even if states of different values are merged."""

import math

import numpy as np
import pytest
from certificate_trials import iterate_trials, make_uncertified_result, solve_with_defaults
from families import make_lake

import mdp_agents
import mdp_gym
from mdp_agents.engine.graph.end_components import find_end_components
from mdp_agents.engine.strategies.aggregation_bounds import certify_by_aggregation


def test_bound_covers_optimal_and_policy_values():
    covered_count = 0
    for trial in iterate_trials():
        mdp = trial.mdp
        values = [*trial.optimal_values.values(), *trial.evaluate_policy(trial.choices).values()]
        zero_reward = find_end_components(mdp, mdp.mean_abs_reward == 0)
        if mdp.discount < 1 or zero_reward.is_internal.any() or not all(map(math.isfinite, values)):
            continue
        result = make_uncertified_result(np.zeros(mdp.num_states), trial.choices)
        result = certify_by_aggregation(mdp, result, 1e-9, solve_with_defaults)
        covered_count += trial.check_result(result)
    assert covered_count > 30


@pytest.mark.slow
def test_lake_with_costly_action_is_certified():
    lake = make_lake(70, 0.07).build_model()
    states, actions = lake.compute_outcome_sources()
    is_copied = actions == 0
    columns = (states, actions, lake.next_state, lake.prob, lake.reward)
    costly_columns = (states, actions + 4, lake.next_state, lake.prob, lake.reward - 0.01)
    rows = [np.r_[a, b[is_copied]] for a, b in zip(columns, costly_columns, strict=True)]
    solution = mdp_agents.solve(mdp_gym.from_arrays(*rows, start=0, ends=np.flatnonzero(lake.ends)))
    assert solution.converged
    assert solution.values == pytest.approx(mdp_agents.solve(lake).values, abs=2e-9)
