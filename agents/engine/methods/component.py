"""Solve one cyclic component: select its solver, compute values, break ties and prove bounds."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Indices, Mask

from ..certify.direct import solve_zero_component
from ..core.component_mdp import Objective, StateRange, extract_component, take_first_states
from ..core.results import Candidate, SolverStatus, TieStatus
from ..core.sparse_mdp import SparseMDP, get_choice_range, get_outcome_range
from ..core.tuning import (
    ALWAYS_ELIMINATE_MAX_STATES,
    INDUCTIVE_GAP_FRACTION,
    LARGE_COMPONENT_STATES,
)
from ..jit.decorators import inline_function
from ..jit.intrinsics import to_signed
from ..linear.evaluation import FORWARD, factorize_policy
from .component_bounds import ProofPlan, prove_lower_bound, prove_upper_bound
from .component_ties import break_component_ties, reset_step_counts
from .error_weights import compute_error_weights
from .gauss_seidel import mark_ties
from .graph_analysis import (
    Structure,
    analyze_component,
    analyze_exits,
    split_plateau,
)
from .iteration import Scheme, run_to_convergence, start_iteration
from .monotone_iteration import run_monotone_iteration
from .workspace import ComponentSettings, ComponentWorkspace


class ComponentSolver(IntEnum):
    """The solvers of a cyclic component. Each value is one bit, so that a set is an integer."""

    GRAPH_ANALYSIS = 1
    MONOTONE_ITERATION = 2
    POLICY_ITERATION = 4


class ComponentResult(NamedTuple):
    """The outcome of `solve_component`.

    Attributes:
        solver: The selected solver.
        status: The reason why it stopped.
        stop: The position after the solved states. A plateau leaves the later ones unsolved.
        iteration_count: The iterations that the values took.
        ties: The state of their ties and step counts.
        needs_retry: Whether the component must be solved again with another linear solver.
    """

    solver: ComponentSolver
    status: SolverStatus
    stop: int
    iteration_count: int
    ties: TieStatus
    needs_retry: bool


class _Solved(NamedTuple):
    """The outcome of a solver, and whether `ComponentWorkspace.weights` is filled in."""

    status: SolverStatus
    iteration_count: int
    has_ties: bool
    has_weights: bool


@inline_function
def select_solver(
    structure: Structure,
    state_count: int,
    settings: ComponentSettings,
    workspace: ComponentWorkspace,
) -> ComponentSolver:
    """Select the solver of the cyclic component in `workspace`.

    1. Graph analysis, if there is a plateau. It is exact for any mixing time.
    2. Monotone iteration, for a reachability problem that is large or has stalled, unless
       elimination is cheap. Such a problem can have tied policies whose linear systems are nearly
       singular, which iterative linear solvers cannot evaluate and monotone iteration never visits.
    3. Otherwise `settings.method`, a variant of policy iteration. Its iteration count hardly
       depends on the mixing time. It is also what a caller's iteration limit refers to.
    """
    if structure.plateau_size:
        return ComponentSolver.GRAPH_ANALYSIS
    component = workspace.component
    if (
        structure.is_reachability
        and component.choice_offsets[state_count] > state_count
        and (state_count >= LARGE_COMPONENT_STATES or settings.is_retry)
        and not settings.has_iteration_limit
        and not factorize_policy(
            component, state_count, workspace.iterate.choices, FORWARD, workspace.evaluation
        )
    ):
        return ComponentSolver.MONOTONE_ITERATION
    return ComponentSolver.POLICY_ITERATION


@inline_function
def solve_component(
    mdp: SparseMDP,
    states: StateRange,
    is_boundary: Mask,
    candidate: Candidate,
    max_error: float,
    counts_steps: bool,
    settings: ComponentSettings,
    workspace: ComponentWorkspace,
    control: Indices,
) -> ComponentResult:
    """Fill in `candidate` for `states`, or for a plateau among them. They may be reordered.

    `max_error` is the largest error of any earlier state. Unless `counts_steps`, the steps of a
    component without ties are not counted. If only a plateau is solved, then `is_boundary` receives
    the components of the other states.
    """
    solver = ComponentSolver.GRAPH_ANALYSIS
    if solve_zero_component(mdp, states, candidate):
        return ComponentResult(solver, SolverStatus.EXACT, states.stop, 1, TieStatus.NONE, False)
    state_count = len(states.members)
    is_finite, structure, scheme = _prepare_component(mdp, states, candidate, settings, workspace)
    if not is_finite:
        return ComponentResult(
            solver, SolverStatus.NOT_FINITE, states.stop, 0, TieStatus.NONE, False
        )
    solver = select_solver(structure, state_count, settings, workspace)
    gap = _compute_gap(mdp, states, solver, candidate, settings)

    if structure.is_uniform:
        solved = _Solved(SolverStatus.EXACT, 1, len(candidate.step_values) > 0, False)
    elif solver == ComponentSolver.GRAPH_ANALYSIS:
        solved = _Solved(
            SolverStatus.EXACT, 1, _store_plateau(states, structure, candidate, workspace), False
        )
        split_plateau(workspace.component, states, structure, workspace.search, is_boundary)
    else:
        solved = _iterate_values(
            mdp, states, structure, solver, scheme, gap, candidate, settings, workspace, control
        )
    status, iteration_count, has_ties, has_weights = solved
    has_converged = status <= SolverStatus.CONVERGED
    is_at_limit = status == SolverStatus.ITERATION_LIMIT and settings.has_iteration_limit
    can_retry = state_count > ALWAYS_ELIMINATE_MAX_STATES and not settings.is_last_attempt
    has_failed = status >= SolverStatus.IMPROPER_POLICY
    if has_failed or (can_retry and not (has_converged or is_at_limit)):
        return ComponentResult(
            solver, status, states.stop, iteration_count, TieStatus.NONE, not has_failed
        )

    # The upper bound covers all policies, so it precedes tie-breaking. The lower bound follows it.
    is_final_policy = not (has_ties and len(candidate.step_values))
    is_inductive = structure.is_reachability and has_converged
    plan = ProofPlan(is_inductive, gap, max_error, has_weights and is_final_policy)
    is_accurate = not len(candidate.error)
    if not is_accurate:
        plan, is_accurate = prove_upper_bound(
            mdp, states, has_weights, plan, candidate, workspace, control
        )
    if structure.plateau_size:
        states = _restrict_to_plateau(states, structure.plateau_size, candidate)
    ties = TieStatus.UNRESOLVED if has_ties else TieStatus.NONE
    if len(candidate.step_values):
        # Monotone iteration marks no ties, but its precision depends on earlier step counts.
        reads_steps = has_ties or solver == ComponentSolver.MONOTONE_ITERATION
        ties = TieStatus.RESOLVED if reads_steps else TieStatus.NONE
        is_last = states.stop == len(states.position)
        if has_ties or ((counts_steps or reads_steps) and not is_last):
            is_resolved = break_component_ties(
                mdp, states, structure, has_ties, candidate, settings, workspace, control
            )
            ties = ties if is_resolved or not has_ties else TieStatus.UNRESOLVED
        elif not is_last:
            reset_step_counts(states, candidate)
            ties = TieStatus.UNCOUNTED
    is_accurate = is_accurate or prove_lower_bound(mdp, states, plan, candidate, workspace, control)
    needs_retry = can_retry and status == SolverStatus.CONVERGED and not is_accurate
    return ComponentResult(solver, status, states.stop, iteration_count, ties, needs_retry)


@inline_function
def _prepare_component(
    mdp: SparseMDP,
    states: StateRange,
    candidate: Candidate,
    settings: ComponentSettings,
    workspace: ComponentWorkspace,
) -> tuple[bool, Structure, Scheme]:
    """Analyze `states`, and extract them and start an iteration as far as that is necessary.

    Returns:
        False if some value is not finite, the structure, and the scheme for an iteration.
    """
    scheme = Scheme(False, 0.0)
    structure = analyze_exits(mdp, states, candidate)
    if structure.is_uniform:
        return True, structure, scheme
    objective = Objective(candidate.values, workspace.is_marked[:0], False)
    if not extract_component(mdp, states, objective, workspace.component):
        return False, structure, scheme
    structure = analyze_component(
        workspace.component, len(states.members), workspace.search, workspace.iterate.choices
    )
    if structure.plateau_size:
        return True, structure, scheme
    is_proper, scheme = start_iteration(mdp, states, objective, False, settings, workspace)
    return is_proper, structure, scheme


@inline_function
def _compute_gap(
    mdp: SparseMDP,
    states: StateRange,
    solver: ComponentSolver,
    candidate: Candidate,
    settings: ComponentSettings,
) -> float:
    """Return the relative error that `solver` may leave, or 0 for full precision.

    If an exit may not terminate, the policy depends on ties, which only precise values reveal.
    """
    if solver != ComponentSolver.MONOTONE_ITERATION:
        return 0.0
    if len(candidate.terminates):
        for state in states.members:
            for choice in get_choice_range(mdp, state):
                for outcome in get_outcome_range(mdp, choice):
                    next_state = mdp.next_state[outcome]
                    is_exit = to_signed(states.position[next_state]) < states.start
                    if is_exit and not candidate.terminates[next_state]:
                        return 0.0
    return settings.tolerance_per_state * len(states.members)


@inline_function
def _iterate_values(
    mdp: SparseMDP,
    states: StateRange,
    structure: Structure,
    solver: ComponentSolver,
    scheme: Scheme,
    gap: float,
    candidate: Candidate,
    settings: ComponentSettings,
    workspace: ComponentWorkspace,
    control: Indices,
) -> _Solved:
    """Run the iterative `solver`, store its result, and compute error weights if they exist."""
    state_count = len(states.members)
    distances = candidate.distances
    if solver == ComponentSolver.MONOTONE_ITERATION:
        status, iteration_count = run_monotone_iteration(
            state_count,
            INDUCTIVE_GAP_FRACTION * gap,
            settings.is_retry,
            workspace,
            distances,
            control,
        )
        has_ties = _store_iterate(states, gap == 0, candidate, workspace)
        return _Solved(status, iteration_count, has_ties, False)

    if settings.is_warm_start:
        _load_iterate(states, candidate, workspace)
    status, iteration_count = run_to_convergence(
        state_count, scheme, settings.precision, workspace, distances, control
    )
    has_ties = _store_iterate(states, True, candidate, workspace)
    has_weights = False
    if len(candidate.error) and status <= SolverStatus.CONVERGED:
        has_weights = compute_error_weights(states, scheme, workspace, control)
        status = status if has_weights else SolverStatus.IMPROPER_POLICY
    if status == SolverStatus.IMPROPER_POLICY:
        if structure.is_reachability:  # a zero-reward cycle is tied, which inductive bounds allow
            status = SolverStatus.CONVERGED
        elif mdp.improper_policies_diverge or mdp.discount < 1:  # only rounding favoured a cycle
            status = SolverStatus.STALLED
    return _Solved(status, iteration_count, has_ties, has_weights)


@inline_function
def _load_iterate(states: StateRange, candidate: Candidate, workspace: ComponentWorkspace) -> None:
    """Copy the policy and the finite values of `candidate` to `workspace.iterate`."""
    component = workspace.component
    for row, state in enumerate(states.members):
        value = candidate.values[state]
        workspace.iterate.values[row] = value if abs(value) < np.inf else 0.0
        for choice in get_choice_range(component, row):
            if component.original_choice[choice] == candidate.choices[state]:
                workspace.iterate.choices[row] = choice


@inline_function
def _store_iterate(
    states: StateRange, is_precise: bool, candidate: Candidate, workspace: ComponentWorkspace
) -> bool:
    """Copy `workspace.iterate` to `candidate`, mark the ties, and return whether there are any.

    Unless the values are precise, only the policy's own choices are marked.
    """
    component = workspace.component
    iterate = workspace.iterate
    for row, state in enumerate(states.members):
        candidate.values[state] = iterate.values[row]
        candidate.choices[state] = component.original_choice[iterate.choices[row]]
    if not len(candidate.is_tied):
        return False
    state_count = len(states.members)
    return mark_ties(
        component, state_count, iterate.values, iterate.choices, is_precise, candidate.is_tied
    )


@inline_function
def _store_plateau(
    states: StateRange, structure: Structure, candidate: Candidate, workspace: ComponentWorkspace
) -> bool:
    """Store the policy and the ties of the plateau, and return whether there are any ties.

    All of `states` receive its value, because the upper bound must hold for the whole component.
    """
    component = workspace.component
    search = workspace.search
    tied_count = 0
    for row, state in enumerate(states.members):
        candidate.values[state] = structure.plateau_value
        if search.reached[row]:
            candidate.choices[state] = component.original_choice[workspace.iterate.choices[row]]
            if len(candidate.is_tied):
                for choice in get_choice_range(component, row):
                    candidate.is_tied[component.original_choice[choice]] = search.allowed[choice]
                    tied_count += to_signed(search.allowed[choice])
    return tied_count > structure.plateau_size


@inline_function
def _restrict_to_plateau(states: StateRange, plateau_size: int, candidate: Candidate) -> StateRange:
    """Return the first `plateau_size` of `states`, and invalidate the errors of the others."""
    if len(candidate.error):
        for state in states.members[plateau_size:]:
            candidate.error[state] = np.inf
    return take_first_states(states, plateau_size)
