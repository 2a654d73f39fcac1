"""Every implementation of the backup agrees with the reference in `mdp_agents.bellman`."""

import numpy as np
import pytest
from tiny_models import sample_model

import mdp_agents
from mdp_agents import bellman
from mdp_agents.engine.core.backup import compute_advantages
from mdp_agents.engine.core.compensated_arithmetic import shape_rewards
from mdp_agents.engine.core.fixed_point import FixedPointMDP, from_fixed_point, to_fixed_point
from mdp_agents.engine.core.sparse_mdp import build_sparse_mdp

FRACTIONAL_BITS = 200


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-14, atol=1e-14)


@pytest.mark.parametrize("seed", range(50))
def test_backups_match_reference(seed):
    model = sample_model(seed)[1]
    values = np.random.default_rng(seed).normal(size=model.num_states) * ~model.ends
    expected_q_values = bellman.compute_q_values(model, values, model.discount)

    mdp = build_sparse_mdp(model, model.discount)
    values_with_sink = np.append(values, 0.0)
    float_advantages, rounding_errors = compute_advantages(mdp, values_with_sink)
    compensated_advantages = shape_rewards(mdp, values_with_sink).mean_reward
    fixed_point_values = to_fixed_point(values_with_sink, FRACTIONAL_BITS)
    exact_advantages = from_fixed_point(
        FixedPointMDP(mdp, FRACTIONAL_BITS).compute_advantages(fixed_point_values), FRACTIONAL_BITS
    )
    for advantages in (float_advantages, compensated_advantages, exact_advantages):
        assert_close(advantages + values[mdp.compute_choice_states()], expected_q_values)
    assert (np.abs(float_advantages - exact_advantages) <= rounding_errors).all()

    one_step_solution = mdp_agents.solve(model, horizon=1, terminal_values=values)
    assert_close(one_step_solution.values, bellman.compute_optimal_values(model, expected_q_values))
