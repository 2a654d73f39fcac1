"""The residual bounds must cover the error of arbitrary values, policies and error weights."""

from itertools import pairwise

import numpy as np
import pytest
from certificate_trials import iterate_trials
from examples import build_model
from tiny_models import sample_reachability_model

from mdp_agents.engine.certify import residual
from mdp_agents.engine.certify.residual import Side
from mdp_agents.engine.core.component_mdp import StateRange
from mdp_agents.engine.core.options import Options
from mdp_agents.engine.core.results import Candidate
from mdp_agents.engine.core.sparse_mdp import NO_CHOICE, build_policy_chain, build_sparse_mdp
from mdp_agents.engine.graph.components import find_components
from mdp_agents.engine.methods.topological import solve_components
from mdp_agents.engine.methods.workspace import ComponentWorkspace, get_proof_workspace


@np.errstate(all="ignore")
def compute_errors(mdp, values, choices, weights, is_tied=(), sides=(Side.UPPER, Side.LOWER)):
    """Return the error bounds that the proofs give, when they are run as in the pass."""
    components = find_components(mdp)
    candidate = Candidate.allocate(mdp, 1, has_bounds=True, has_ties=False)._replace(
        values=values,
        choices=choices,
        error=np.zeros(mdp.num_states),
        scale=np.zeros(mdp.num_states),
        is_tied=np.array(is_tied, dtype=bool),
    )
    workspace = ComponentWorkspace.allocate(mdp, mdp.num_states, len(mdp.next_state), 1, [])
    workspace = get_proof_workspace(workspace)._replace(weights=np.array(weights, dtype=float))
    for start, stop in pairwise(components.offsets.tolist()):
        states = StateRange(components.order[start:stop], components.position, start, stop)
        max_error = candidate.error.max()
        if stop - start == 1:
            residual.certify_state(mdp, states.members[0], candidate, max_error)
        else:
            for side in sides:
                residual.certify_component(mdp, states, side, candidate, max_error, workspace)
    return candidate.error


def count_covered_errors():
    covered_count = 0
    for trial in [
        *iterate_trials(sample_reachability_model, 400),
        *iterate_trials(trial_count=600),
    ]:
        mdp = trial.mdp
        policies = [trial.choices]
        if solved := solve_components(mdp, trial.components, Options()):
            policies.append(solved.choices)
        for weights in (np.ones(mdp.num_states), trial.rng.uniform(-1, 9, mdp.num_states)):
            for choices in policies:
                values = trial.sample_values()
                sides = [Side.BOTH] if trial.rng.random() < 0.3 else [Side.UPPER, Side.LOWER]
                error = compute_errors(mdp, values, choices, weights, sides=sides)
                covered_count += trial.check_bounds(values, choices, error)
    return covered_count


@pytest.mark.slow
def test_bound_covers_wrong_values_policies_and_weights():
    assert count_covered_errors() > 1000


def compute_advantage_without_rounding(*args, compute_advantage=residual.compute_advantage):
    return compute_advantage(*args)[0] + np.float64(0), 0.0


@pytest.mark.parametrize(
    ("name", "faulty_function"),
    [
        pytest.param("compute_advantage", compute_advantage_without_rounding, id="rounding error"),
        pytest.param("_apply_discount", lambda mdp, error: 0.0, id="error of the exits"),
        pytest.param("_is_usable", lambda *args: False, id="lower bound"),
        pytest.param("_has_marked_end_component", lambda *args: False, id="end components"),
        pytest.param("_round_up", lambda number: number * 0.999, id="outward rounding"),
    ],
)
def test_oracle_detects_proof_with_omitted_term(monkeypatch, name, faulty_function):
    monkeypatch.setattr(residual, name, faulty_function)
    monkeypatch.setattr(f"{__name__}.solve_components", lambda *args: None)  # must not compile it
    with pytest.raises(AssertionError):
        count_covered_errors()


def test_bound_covers_every_policy_of_tied_choices():
    covered_count = 0
    for trial in iterate_trials():
        mdp = trial.mdp
        if mdp.discount < 1:
            solved = solve_components(mdp, trial.components, Options())
            is_tied = mdp.mark_policy_choices(trial.choices)
            error = compute_errors(
                mdp, solved.values, solved.choices, np.ones(mdp.num_states), is_tied
            )
            covered_count += trial.check_bounds(solved.values, trial.choices, error)
    assert covered_count > 100


def test_chain_bound_covers_wrong_values_and_weights():
    covered_count = 0
    for trial in iterate_trials():
        chain = build_policy_chain(trial.mdp, trial.choices)
        weights = trial.rng.uniform(0.5, 1, chain.num_states) * ~chain.is_terminal
        values = trial.sample_values()
        with np.errstate(all="ignore"):
            error = residual.compute_chain_error(chain, values, weights)
        for state, expected in trial.evaluate_policy(trial.choices).items():
            if error[state] < np.inf:
                assert abs(values[state] - expected) <= error[state]
                covered_count += abs(values[state] - expected) > 1e-9
    assert covered_count > 100


@pytest.mark.parametrize(
    ("exit_reward", "choices"),
    [
        pytest.param(1, [0, 2], id="policy never exits"),
        pytest.param(-1, [1, 2], id="never exiting is better"),
    ],
)
def test_zero_residuals_in_zero_reward_cycle_are_not_certified(exit_reward, choices):
    model = build_model(("a", 0, "b", 1, 0), ("a", 1, "end", 1, exit_reward), ("b", 0, "a", 1, 0))
    values = np.array([exit_reward, exit_reward, 0.0, 0.0])
    choices = np.array([*choices, NO_CHOICE, NO_CHOICE], dtype=np.uint32)
    assert compute_errors(build_sparse_mdp(model, 1.0), values, choices, np.ones(4))[0] >= 1
