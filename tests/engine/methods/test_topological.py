"""The bounds of one pass must cover the exact values, even if a solver in it is faulty."""

import numpy as np
import pytest
from certificate_trials import iterate_trials
from tiny_models import sample_model, sample_reachability_model

from mdp_agents.engine.core.options import Options
from mdp_agents.engine.core.results import SolverStatus
from mdp_agents.engine.methods import (
    component,
    component_bounds,
    graph_analysis,
    single_state,
    topological,
)
from mdp_agents.engine.methods.component import ComponentSolver

SAMPLERS = [sample_model, sample_reachability_model]


@pytest.fixture
def interpreted_pass(monkeypatch):
    """Run the pass as Python, so that the functions it calls can be replaced."""
    for name in ("_solve_acyclic", "_solve_cyclic"):
        monkeypatch.setattr(topological, name, getattr(topological, name).function)


@np.errstate(all="ignore")
def check_passes(sampler, trial_count):
    """Check every bound against the oracle, and return the fraction of certified results."""
    certified = []
    for trial in iterate_trials(sampler, trial_count):
        if output := topological.bound_components(trial.mdp, trial.components, Options()):
            trial.check_result(output[0])
            certified.append(output[0].certificate.is_certified)
    return np.mean(certified)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.slow
def test_bounds_cover_exact_values(sampler):
    assert check_passes(sampler, 1000) > 0.9


@pytest.mark.usefixtures("interpreted_pass")
def test_monotone_iteration_is_certified_only_with_inductive_bounds(monkeypatch):
    def select_monotone_iteration(structure, *args):
        if structure.is_reachability:
            return ComponentSolver.MONOTONE_ITERATION
        return select_solver(structure, *args)

    select_solver = component.select_solver
    monkeypatch.setattr(component, "select_solver", select_monotone_iteration)
    sound_fraction = check_passes(sample_reachability_model, 200)
    assert sound_fraction > 0.8
    monkeypatch.setattr(component_bounds, "raise_until_inductive", shift_bounds)
    assert check_passes(sample_reachability_model, 200) < sound_fraction


def skip_iteration(*args):
    return SolverStatus.EXACT, 1


def select_first_choices(mdp, states, structure, has_ties, candidate, *args):
    candidate.choices[states.members] = mdp.choice_offsets[states.members]
    candidate.step_values[states.members] = 0
    candidate.terminates[states.members] = True
    return True


def shift_bounds(state_count, initial_slack, gap, workspace, bounds, control):
    bounds[:state_count] -= 0.125


def compute_halved_exit_values(*args, compute_range=graph_analysis.compute_exit_value_range):
    return tuple(value / 2 for value in compute_range(*args))


def compute_immediate_reward(mdp, state, choice, values):
    return mdp.mean_reward[choice]


@pytest.mark.usefixtures("interpreted_pass")
@pytest.mark.parametrize(
    ("module", "name", "faulty_function"),
    [
        (single_state, "_compute_self_loop_value", compute_immediate_reward),
        (component, "run_to_convergence", skip_iteration),
        (component, "break_component_ties", select_first_choices),
        (graph_analysis, "compute_exit_value_range", compute_halved_exit_values),
    ],
)
def test_faulty_solver_loses_certificates_but_not_soundness(
    monkeypatch, module, name, faulty_function
):
    sound_fraction = check_passes(sample_reachability_model, 150)
    monkeypatch.setattr(module, name, faulty_function)
    assert check_passes(sample_reachability_model, 150) < sound_fraction
