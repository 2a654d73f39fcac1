"""A tie-breaking policy is accepted only if it attains the certified values."""

import math

from certificate_trials import iterate_trials, solve_with_defaults

from mdp_agents.engine.tie_breaking.verification import verify_tie_break


def test_accepted_policy_is_covered_by_bound():
    accepted_count = 0
    rejected_count = 0
    for trial in iterate_trials():
        if not all(map(math.isfinite, trial.optimal_values.values())):
            continue
        optimum = solve_with_defaults(trial.mdp)
        if result := verify_tie_break(trial.mdp, optimum, trial.choices, 1e-9, solve_with_defaults):
            trial.check_result(result)
            accepted_count += 1
        else:
            rejected_count += 1
    assert accepted_count > 100
    assert rejected_count > 100
