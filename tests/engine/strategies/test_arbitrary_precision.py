"""The fixed-point bound must cover wrong values, wrong policies and rounded probabilities."""

from examples import build_model
from stiff_models import make_standby_system

from mdp_agents.engine.core.fixed_point import from_fixed_point
from mdp_agents.engine.core.options import Options
from mdp_agents.engine.core.sparse_mdp import build_sparse_mdp
from mdp_agents.engine.graph.components import find_components
from mdp_agents.engine.methods.fixed_point_policy_iteration import (
    evaluate_fixed_point_policy,
    run_fixed_point_policy_iteration,
)
from mdp_agents.engine.strategies.arbitrary_precision import (
    compute_fixed_point_error_bound,
    solve_in_arbitrary_precision,
)


def get_start_value(solution):
    return from_fixed_point(solution.fixed_point.values, solution.fixed_point.bits)[0]


def scale_values(solution, percent):
    values = solution.fixed_point.values * percent // 100
    return solution._replace(fixed_point=solution.fixed_point._replace(values=values))


def test_bound_covers_wrong_values_and_policies():
    model, expected_value = make_standby_system(4, 1e-7)
    mdp = build_sparse_mdp(model, 1.0)
    components = find_components(mdp)
    suboptimal_choices = mdp.get_first_choices()
    optimal = run_fixed_point_policy_iteration(mdp, components, suboptimal_choices, Options())
    assert compute_fixed_point_error_bound(mdp, optimal)[0] < 1e-12 * expected_value

    suboptimal = evaluate_fixed_point_policy(
        mdp, components, suboptimal_choices, optimal.fixed_point, 1e-9
    )
    wrong_solutions = [
        suboptimal,
        suboptimal._replace(fixed_point=optimal.fixed_point),  # only the policy is wrong
        scale_values(optimal, percent=90),
        scale_values(optimal, percent=110),
    ]
    for solution in wrong_solutions:
        error = abs(get_start_value(solution) - expected_value)
        if (solution.choices == suboptimal_choices).all():
            error = max(error, get_start_value(solution) - get_start_value(suboptimal))
        assert compute_fixed_point_error_bound(mdp, solution)[0] >= 0.999 * error


def test_bound_covers_probability_error():
    chain = build_sparse_mdp(build_model(("a", 0, "a", 0.75, 1), ("a", 0, "end", 0.25, 1)), 1.0)
    perturbed_chain = chain.with_fields(
        probability=chain.probability * [1 + 1e-10, 1 - 1e-10], probability_error=1e-10
    )
    components = find_components(perturbed_chain)
    result = solve_in_arbitrary_precision(perturbed_chain, components, None, Options())
    assert 1e-10 < abs(result.values[0] - 4) <= result.certificate.error[0]
