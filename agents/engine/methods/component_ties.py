"""Break the ties of a solved component at discount 1, and count the steps of its policy.

Tied choices that terminate with probability 1 are preferred, and among the remaining ones those
with the fewest expected steps. That is the optimal policy of a second MDP on the same states, which
pays -1 per step and has `Candidate.step_values` at its exits. A small component solves it exactly,
and a large one only until the steps are near the minimum.
"""

from mdp_gym.utils.type_aliases import Indices

from ..core.component_mdp import Objective, StateRange, extract_component, take_first_states
from ..core.results import Candidate, SolverStatus
from ..core.sparse_mdp import SparseMDP, get_choice_range, get_outcome_range
from ..core.tuning import (
    MAX_STEP_RESIDUAL,
    MAX_STEP_SWEEPS,
    MIN_STEP_VALUE,
    SMALL_COMPONENT_STATES,
    STEP_COUNT_PRECISION,
    STEP_ESTIMATE_INFLATION,
)
from ..graph.attractor import fill_predecessors
from ..graph.ordering import apply_search_order, is_nearly_acyclic
from ..graph.qualitative import INCONCLUSIVE, find_almost_sure_states
from ..jit.decorators import inline_function
from ..jit.intrinsics import to_signed
from .gauss_seidel import run_sweep
from .graph_analysis import Structure
from .iteration import Scheme, run_to_convergence, start_iteration
from .policy_iteration import ensure_proper_policy
from .workspace import ComponentSettings, ComponentWorkspace


@inline_function
def break_component_ties(
    mdp: SparseMDP,
    states: StateRange,
    structure: Structure,
    has_ties: bool,
    candidate: Candidate,
    settings: ComponentSettings,
    workspace: ComponentWorkspace,
    control: Indices,
) -> bool:
    """Select among `candidate.is_tied`, and write `step_values` and `terminates` for `states`.

    In a zero plateau, a state that cannot terminate almost surely keeps its choice and counts no
    steps. `states` may be reordered.

    Returns:
        Whether the selection succeeded. If not, the policy is still one of tied choices.
    """
    component = workspace.component
    iterate = workspace.iterate
    state_count = len(states.members)
    is_zero_plateau = structure.plateau_size > 0 and structure.plateau_value == 0
    objective = Objective(candidate.step_values, candidate.is_tied, True)
    reset_step_counts(states, candidate)
    extract_component(mdp, states, objective, component)
    is_conclusive = True
    if not _allow_terminating_exits(mdp, states, candidate, workspace) or is_zero_plateau:
        terminating_count, has_removed_tie = _keep_terminating_choices(states, candidate, workspace)
        is_conclusive = terminating_count != INCONCLUSIVE
        if is_zero_plateau and terminating_count < state_count:
            if terminating_count <= 0:
                return is_conclusive
            _move_terminating_states_first(states, terminating_count, workspace)
            state_count = terminating_count
            states = take_first_states(states, state_count)
            has_removed_tie = True
        if has_removed_tie:
            extract_component(mdp, states, objective, component)

    is_ordered = structure.plateau_size > 0 and not structure.is_uniform
    is_proper, scheme = start_iteration(mdp, states, objective, is_ordered, settings, workspace)
    if not is_proper:
        return False
    status = _minimize_steps(state_count, scheme, workspace, control)
    ensure_proper_policy(component, state_count, iterate, workspace.search)
    for row, state in enumerate(states.members):
        step_value = iterate.values[row]
        candidate.step_values[state] = step_value if step_value > MIN_STEP_VALUE else MIN_STEP_VALUE
        if has_ties:  # otherwise the policy may already have been certified
            candidate.choices[state] = component.original_choice[iterate.choices[row]]
    return is_conclusive and status <= SolverStatus.CONVERGED


@inline_function
def reset_step_counts(states: StateRange, candidate: Candidate) -> None:
    """Treat `states` as terminal in the step counts."""
    for state in states.members:
        candidate.step_values[state] = 0.0
        candidate.terminates[state] = True


@inline_function
def _minimize_steps(
    state_count: int, scheme: Scheme, workspace: ComponentWorkspace, control: Indices
) -> SolverStatus:
    """Improve `workspace.iterate` from the optimistic estimate of `start_iteration`.

    If no backup adds more than e steps to a count, the greedy policy takes at most 1 / (1 - e)
    times that count. In a large lattice, inflated counts reach such a bound in a few sweeps,
    whereas convergence takes hundreds.
    """
    component = workspace.component
    values = workspace.iterate.values
    precision = STEP_COUNT_PRECISION
    if state_count > SMALL_COMPONENT_STATES:
        max_value = MIN_STEP_VALUE
        min_value = -1.0
        for state in range(state_count):
            max_value = max(max_value, values[state])
            min_value = min(min_value, values[state])
        if not is_nearly_acyclic(component, state_count):
            for state in range(state_count):
                values[state] = max_value + STEP_ESTIMATE_INFLATION * (values[state] - max_value)
            for sweep_index in range(MAX_STEP_SWEEPS):
                sweep = run_sweep(
                    component, state_count, values, workspace.iterate.choices, precision
                )
                if sweep_index and sweep.max_decrease <= MAX_STEP_RESIDUAL:
                    return SolverStatus.CONVERGED
        precision = max(MAX_STEP_RESIDUAL / -min_value, precision)
    distances = workspace.auxiliary_distances
    return run_to_convergence(state_count, scheme, precision, workspace, distances, control)[0]


@inline_function
def _allow_terminating_exits(
    mdp: SparseMDP, states: StateRange, candidate: Candidate, workspace: ComponentWorkspace
) -> bool:
    """Allow the choices whose exits all terminate almost surely. Return whether all choices do."""
    component = workspace.component
    are_all_allowed = True
    for row, state in enumerate(states.members):
        for choice in get_choice_range(component, row):
            is_allowed = True
            if component.exit_probability[choice] > 0:
                leaves_state = False
                for outcome in get_outcome_range(mdp, component.original_choice[choice]):
                    is_allowed &= candidate.terminates[mdp.next_state[outcome]]
                    leaves_state |= mdp.next_state[outcome] != state
                is_allowed &= leaves_state
            workspace.search.allowed[choice] = is_allowed
            are_all_allowed &= is_allowed
    return are_all_allowed


@inline_function
def _keep_terminating_choices(
    states: StateRange, candidate: Candidate, workspace: ComponentWorkspace
) -> tuple[int, bool]:
    """Write `terminates`, and keep only the ties that terminate in the states that can.

    Returns:
        The count of those states or `INCONCLUSIVE`, and whether a tie was removed.
    """
    component = workspace.component
    search = workspace.search
    state_count = len(states.members)
    fill_predecessors(component, state_count, search.allowed, search.predecessors)
    terminating_count = find_almost_sure_states(
        component, state_count, search, workspace.iterate.choices
    )
    has_removed_tie = False
    for row, state in enumerate(states.members):
        candidate.terminates[state] = terminating_count > 0 and search.reached[row]
        if candidate.terminates[state]:
            for choice in get_choice_range(component, row):
                candidate.is_tied[component.original_choice[choice]] = search.allowed[choice]
                has_removed_tie |= not search.allowed[choice]
    return terminating_count, has_removed_tie


@inline_function
def _move_terminating_states_first(
    states: StateRange, terminating_count: int, workspace: ComponentWorkspace
) -> None:
    """Reorder `states`, of which `search.queue` lists the terminating ones."""
    search = workspace.search
    queue_length = to_signed(terminating_count)
    for row in range(len(states.members)):
        if not search.reached[row]:
            search.queue[queue_length] = row
            queue_length += 1
    apply_search_order(search.queue, states)
