"""Modified policy iteration from below, for a component whose internal rewards are all 0.

The values start at the smallest exit value and only increase. Each backup is rounded down, and a
state changes its choice only if that increases its value. The policy therefore stays proper even
where zero-reward cycles tie with it, and it keeps the choice through which a value arrived first,
which is usually among the fastest.

Puterman (1994), Markov Decision Processes, section 7.2.
"""

import math

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.backup import compute_q_value
from ..core.component_mdp import ComponentMDP, compute_exit_value_range
from ..core.parallel import ControlSlot
from ..core.results import SolverStatus
from ..core.rounding import EPS, UNDERFLOW_THRESHOLD
from ..core.sparse_mdp import get_choice_range
from ..core.tuning import (
    FULL_PRECISION,
    MAX_MONOTONE_EVALUATIONS,
    MONOTONE_BASE_ROUNDS,
    MONOTONE_CHANGE_FRACTION,
    MONOTONE_ROUNDS_PER_EVALUATION,
)
from ..jit.decorators import inline_function, outlined_function
from ..jit.intrinsics import to_unsigned
from ..linear.evaluation import FORWARD, NO_SOLVER, evaluate_component_policy
from .policy_iteration import ensure_proper_policy
from .policy_rows import copy_policy_row, fill_policy_rows, get_policy_sweep_count
from .workspace import ComponentWorkspace


@inline_function
def run_monotone_iteration(
    state_count: int,
    gap: float,
    use_linear_solver: bool,
    workspace: ComponentWorkspace,
    distances: Floats,
    control: Indices,
) -> tuple[SolverStatus, int]:
    """Improve the proper policy in `workspace.iterate`, and its values.

    The sweeps aim for a relative error below `gap`. If `use_linear_solver`, they are followed by
    policy evaluations, in alternation with more sweeps, until no value changes.

    Returns:
        The status and the iteration count.
    """
    component = workspace.component
    iterate = workspace.iterate
    min_value, max_value = compute_exit_value_range(component, state_count)
    min_scale = max(min(-min_value, max_value), UNDERFLOW_THRESHOLD)  # the values may cancel
    for state in range(state_count):
        iterate.values[state] = min_value
    precision = max(MONOTONE_CHANGE_FRACTION * gap, FULL_PRECISION)
    max_rounds = MONOTONE_BASE_ROUNDS + int(math.sqrt(state_count))
    has_converged, round_count = _run_rounds(
        state_count, min_scale, precision, workspace, distances[:max_rounds], control
    )
    solver = FORWARD
    for _evaluation in range(MAX_MONOTONE_EVALUATIONS if use_linear_solver else 0):
        ensure_proper_policy(component, state_count, iterate, workspace.search)
        solver = evaluate_component_policy(
            component,
            state_count,
            iterate.choices,
            iterate.values,
            solver,
            0.0,
            FULL_PRECISION,
            workspace.evaluation,
        )
        if solver == NO_SOLVER or control[ControlSlot.STOP]:
            return SolverStatus.STALLED, round_count
        unreported_distances = workspace.auxiliary_distances[:MONOTONE_ROUNDS_PER_EVALUATION]
        _, later_round_count = _run_rounds(
            state_count, min_scale, FULL_PRECISION, workspace, unreported_distances, control
        )
        has_converged = True  # at worst up to changes of the policy that rounding causes
        if later_round_count == 1:
            break
    ensure_proper_policy(component, state_count, iterate, workspace.search)
    return SolverStatus.CONVERGED if has_converged else SolverStatus.STALLED, round_count


@outlined_function
def _run_rounds(
    state_count: int,
    min_scale: float,
    precision: float,
    workspace: ComponentWorkspace,
    distances: Floats,
    control: Indices,
) -> tuple[bool, int]:
    """Alternate an improvement sweep with policy sweeps, for at most `len(distances)` rounds.

    Returns:
        Whether a change relative to at least `min_scale` fell to `precision`, and the round count.
    """
    component = workspace.component
    rows = workspace.policy_rows
    values = workspace.iterate.values
    choices = workspace.iterate.choices
    # This exceeds the relative error of a backup, so rounding cannot raise a cycle's values.
    margin = (fill_policy_rows(component, state_count, choices, rows) + 1) * EPS
    for round_index in range(len(distances)):
        control[ControlSlot.ITERATION] = round_index
        has_converged = True
        for state in range(state_count):
            best_value, best_choice = _find_best_choice(component, state, values)
            change = best_value - margin * abs(best_value) - values[state]
            if change > 0:
                values[state] += change
                has_converged &= change <= precision * max(abs(best_value), min_scale)
                distances[round_index] = max(distances[round_index], change)
                if best_choice != choices[state]:
                    choices[state] = best_choice
                    copy_policy_row(component, best_choice, rows, state)
        if has_converged or control[ControlSlot.STOP]:
            return has_converged, round_index + 1
        for _ in range(get_policy_sweep_count(round_index)):
            for state in range(to_unsigned(state_count)):
                q_value = compute_q_value(rows, state, values, 1.0)[0]
                values[state] = max(values[state], q_value - margin * abs(q_value))
    return False, len(distances)


@inline_function
def _find_best_choice(component: ComponentMDP, state: int, values: Floats) -> tuple[float, int]:
    choice_range = get_choice_range(component, state)
    best_value = -math.inf
    best_choice = choice_range.start
    for choice in choice_range:
        q_value = compute_q_value(component, choice, values, 1.0)[0]
        best_choice = choice if q_value > best_value else best_choice
        best_value = max(best_value, q_value)
    return best_value, best_choice
