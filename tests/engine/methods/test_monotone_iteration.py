"""Large lakes are solved in one pass, and agree with an independent evaluation of the policy."""

import numpy as np
import pytest
from families import make_lake

from mdp_agents import policy_evaluation, solve


@pytest.mark.parametrize("hole_fraction", [0.07, pytest.param(0.1, marks=pytest.mark.slow)])
def test_policy_attains_values_and_no_action_improves_them(hole_fraction):
    model = make_lake(110, hole_fraction).build_model()
    solution = solve(model)
    assert solution.converged
    assert "monotone iteration" in solution.method
    assert "end component" not in solution.method
    evaluation = policy_evaluation(model, solution.policy)
    max_difference = solution.error_bound + evaluation.error_bound
    assert np.abs(evaluation.values - solution.values).max() <= max_difference
    assert (solution.q_values.max(axis=1) - solution.values).max() <= 2 * solution.error_bound
