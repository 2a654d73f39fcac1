"""The contraction bound must cover the error of arbitrary values and policies."""

import pytest
from certificate_trials import iterate_trials, solve_with_defaults

from mdp_agents.engine.certify.contraction import certify_discounted
from mdp_agents.engine.core.parallel import SweepExecutor


@pytest.mark.slow
def test_bound_covers_wrong_values_and_policies():
    covered_count = 0
    for trial in iterate_trials():
        if trial.mdp.discount == 1:
            continue
        for choices in (trial.choices, solve_with_defaults(trial.mdp).choices):
            values = trial.sample_values()
            with SweepExecutor(trial.mdp) as executor:
                certificate, _ = certify_discounted(trial.mdp, values, choices, 1e-9, executor)
            covered_count += trial.check_bounds(values, choices, certificate.error)
    assert covered_count > 500
