"""Prepare the hints for the proofs of a solved component, and run those proofs."""

from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Indices

from ..certify.residual import Side, certify_component, replace_values
from ..core.component_mdp import Objective, StateRange, extract_component
from ..core.results import Candidate
from ..core.rounding import EPS, UNDERFLOW_TOLERANCE
from ..core.sparse_mdp import SparseMDP, get_choice_range
from ..core.tuning import (
    INDUCTIVE_GAP_FRACTION,
    LARGE_COMPONENT_STATES,
    MAX_REFINABLE_ERROR,
    MIN_INDUCTIVE_ERROR,
)
from ..jit.decorators import inline_function
from .inductive_bounds import raise_until_inductive
from .workspace import ComponentWorkspace, get_proof_workspace


class ProofPlan(NamedTuple):
    """How to bound the values of one component.

    Attributes:
        is_inductive: Whether the values may be moved until they are bounds.
        gap: The relative error that the component may add by stopping early.
        max_error: The largest error of any earlier state.
        is_two_sided: Whether the proof by weights covers the lower bound too, for a final policy.
    """

    is_inductive: bool
    gap: float
    max_error: float
    is_two_sided: bool


@inline_function
def prove_upper_bound(
    mdp: SparseMDP,
    states: StateRange,
    has_weights: bool,
    plan: ProofPlan,
    candidate: Candidate,
    workspace: ComponentWorkspace,
    control: Indices,
) -> tuple[ProofPlan, bool]:
    """Prove the upper bound by weights or, if `plan` allows it and they fail, by raised values.

    Without `has_weights`, the weights are constant.

    Returns:
        The plan for the lower bound, which is inductive if the upper bound was; and whether that
        bound is already proved, with a small error.
    """
    state_count = len(states.members)
    proof_workspace = get_proof_workspace(workspace)
    if has_weights or not plan.is_inductive:
        _reset_errors(states, has_weights, candidate, workspace)
        side = Side.BOTH if plan.is_two_sided else Side.UPPER
        exit_error = certify_component(
            mdp, states, side, candidate, plan.max_error, proof_workspace
        )
        # In a large component, raising takes longer than refinement.
        prefers_raising = plan.is_inductive and state_count < LARGE_COMPONENT_STATES
        limit = MIN_INDUCTIVE_ERROR if prefers_raising else MAX_REFINABLE_ERROR
        is_small = _has_small_error(states, exit_error, limit, candidate)
        if is_small or not plan.is_inductive:
            return ProofPlan(False, plan.gap, plan.max_error, False), is_small and plan.is_two_sided

    values = workspace.iterate.values
    bounds = workspace.evaluation.krylov.solution
    extract_component(
        mdp,
        states,
        Objective(candidate.values, workspace.is_marked[:0], False),
        workspace.component,
    )
    for row, state in enumerate(states.members):
        values[row] = candidate.values[state]
        bounds[row] = values[row] + INDUCTIVE_GAP_FRACTION * plan.gap * abs(values[row])
    raise_until_inductive(state_count, np.inf, plan.gap, workspace, bounds, control)
    for row, state in enumerate(states.members):
        candidate.values[state] = bounds[row]
    _reset_errors(states, False, candidate, workspace)
    certify_component(mdp, states, Side.UPPER, candidate, plan.max_error, proof_workspace)
    replace_values(states, values, candidate)
    return plan, False


@inline_function
def prove_lower_bound(
    mdp: SparseMDP,
    states: StateRange,
    plan: ProofPlan,
    candidate: Candidate,
    workspace: ComponentWorkspace,
    control: Indices,
) -> bool:
    """Prove the lower bound for the policy. An inductive bound becomes the final values.

    Returns:
        Whether the error that the component adds is acceptable, or small enough for refinement.
    """
    limit = MAX_REFINABLE_ERROR
    if plan.is_inductive:
        limit = max(plan.gap, MIN_INDUCTIVE_ERROR)  # refinement would need error weights
        _lower_until_inductive(mdp, states, plan.gap, candidate, workspace, control)
    exit_error = certify_component(
        mdp, states, Side.LOWER, candidate, plan.max_error, get_proof_workspace(workspace)
    )
    return _has_small_error(states, exit_error, limit, candidate)


@inline_function
def _reset_errors(
    states: StateRange, has_weights: bool, candidate: Candidate, workspace: ComponentWorkspace
) -> None:
    for state in states.members:
        candidate.error[state] = 0.0
        candidate.scale[state] = 0.0
        if not has_weights:
            workspace.weights[state] = 1.0


@inline_function
def _lower_until_inductive(
    mdp: SparseMDP,
    states: StateRange,
    gap: float,
    candidate: Candidate,
    workspace: ComponentWorkspace,
    control: Indices,
) -> None:
    """Lower the values of `states` until their policy attains them, by raising their negation."""
    component = workspace.component
    values = workspace.iterate.values
    state_count = len(states.members)
    for row, state in enumerate(states.members):
        values[row] = -candidate.values[state]
        for choice in get_choice_range(mdp, state):
            workspace.is_marked[choice] = choice == candidate.choices[state]
    extract_component(
        mdp, states, Objective(candidate.values, workspace.is_marked, False), component
    )
    for row in range(state_count):
        component.mean_reward[row] = -component.mean_reward[row]
    raise_until_inductive(state_count, EPS, gap, workspace, values, control)
    for row in range(state_count):
        values[row] = -values[row]
    replace_values(states, values, candidate)


@inline_function
def _has_small_error(
    states: StateRange, exit_error: float, limit: float, candidate: Candidate
) -> bool:
    """Return whether no error exceeds `exit_error` by more than `limit` times its scale."""
    is_small = True
    for state in states.members:
        max_error = exit_error + limit * candidate.scale[state] + UNDERFLOW_TOLERANCE
        is_small &= candidate.error[state] <= max_error
    return is_small
