"""Iterative refinement must give valid bounds from any starting point."""

from certificate_trials import iterate_trials, make_uncertified_result

from mdp_agents.engine.core.options import Options
from mdp_agents.engine.strategies.refinement import refine_result


def test_wrong_values_and_policy_are_corrected():
    certified_count = 0
    for trial in iterate_trials():
        if trial.mdp.discount < 1 or (trial.mdp.mean_reward < 0).all():
            result = make_uncertified_result(trial.sample_values(), trial.choices)
            result = refine_result(trial.mdp, trial.components, result, Options())
            trial.check_result(result)
            certified_count += result.certificate.is_certified
    assert certified_count > 300
