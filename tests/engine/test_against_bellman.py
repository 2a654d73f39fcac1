"""The planners' solutions satisfy the reference equations in `mdp_agents.bellman`."""

import families
import numpy as np
import pytest

from mdp_agents import bellman


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(families.make_grid(30, 1.0), id="grid"),
        pytest.param(families.make_garnet(400, 0.9), id="garnet"),
        pytest.param(families.make_rooms(50, 0.99), id="rooms"),
        pytest.param(families.make_protocol(5, 6), id="protocol"),
    ],
)
def test_values_are_fixed_point_and_policy_is_greedy(planner, case):
    model = case.build_model()
    solution = planner(model)
    q_values = bellman.compute_q_values(model, solution.values, model.discount)
    is_chosen = model.choice_action == solution.policy.table.repeat(np.diff(model.choice_offsets))
    for backed_up_values in (
        bellman.compute_optimal_values(model, q_values),
        bellman.compute_policy_values(model, q_values, is_chosen.astype(float)),
    ):
        assert np.abs(backed_up_values - solution.values).max() <= 2 * solution.error_bound + 1e-13
