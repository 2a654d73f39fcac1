"""Policy iteration on one component: evaluate the policy, improve it by one sweep, and repeat.

    v <- the solution of v = Q(policy),    policy[s] <- the choice with the largest Q.

This is Newton's method on the Bellman equation. Modified policy iteration is the inexact Newton
method: while the policy still changes, an evaluation may leave a fraction of its residual, called
the forcing term.

Howard (1960); Puterman (1994), Markov Decision Processes, sections 6.4 and 6.5.
"""

from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.component_mdp import ComponentMDP
from ..core.parallel import ControlSlot
from ..core.results import SolverStatus
from ..core.tuning import (
    FORCING_TERM_DECAY,
    FORCING_TERM_PER_SWITCH_FRACTION,
    LOOKAHEAD_START_ITERATION,
    LOOKAHEAD_STOP_ITERATION,
)
from ..graph.ordering import SearchWorkspace, is_proper_policy
from ..jit.decorators import inline_function
from ..linear.evaluation import (
    FORWARD,
    ITERATIVE,
    NO_SOLVER,
    EvaluationWorkspace,
    evaluate_component_policy,
)
from .gauss_seidel import run_sweep
from .lookahead import improve_with_lookahead


class Iterate(NamedTuple):
    """The current state of the iteration.

    Attributes:
        values: The value of each state.
        choices: The policy, as one choice index per state.
        proper_choices: The latest policy that exits the component with probability 1.
    """

    values: Floats
    choices: Indices
    proper_choices: Indices

    @classmethod
    def allocate(cls, state_count: int) -> Iterate:
        """Allocate uninitialized arrays for `state_count` states."""
        return cls(
            values=np.empty(state_count),
            choices=np.empty(state_count, np.uint32),
            proper_choices=np.empty(state_count, np.uint32),
        )


@inline_function
def run_policy_iteration(
    component: ComponentMDP,
    state_count: int,
    iterate: Iterate,
    forcing_term: float,
    precision: float,
    search: SearchWorkspace,
    evaluation: EvaluationWorkspace,
    distances: Floats,
    control: Indices,
) -> tuple[SolverStatus, int]:
    """Update `iterate` until the relative change is at most `precision`, or `len(distances)` times.

    Returns:
        The status and the iteration count.
    """
    values = iterate.values
    choices = iterate.choices
    solver = FORWARD
    switch_count = state_count
    was_exact = False
    for iteration in range(len(distances)):
        control[ControlSlot.ITERATION] = iteration
        if switch_count and not ensure_proper_policy(component, state_count, iterate, search):
            if was_exact:
                return SolverStatus.IMPROPER_POLICY, iteration
            forcing_term = 0.0  # inexact evaluation may have caused the improper policy
        if iteration > LOOKAHEAD_START_ITERATION:
            forcing_term *= FORCING_TERM_DECAY

        residual_ratio = min(
            forcing_term, FORCING_TERM_PER_SWITCH_FRACTION * switch_count / state_count
        )
        solver = evaluate_component_policy(
            component, state_count, choices, values, solver, residual_ratio, precision, evaluation
        )
        if solver == NO_SOLVER or control[ControlSlot.STOP]:
            return SolverStatus.STALLED, iteration
        is_direct = solver != ITERATIVE

        sweep = run_sweep(component, state_count, values, choices, precision)
        distances[iteration] = max(distances[iteration], sweep.distance)
        switch_count = sweep.switch_count
        if sweep.relative_change <= precision or (is_direct and not switch_count):
            return SolverStatus.EXACT if is_direct else SolverStatus.CONVERGED, iteration + 1

        was_exact = is_direct or residual_ratio == 0
        if solver == FORWARD and _is_lookahead_iteration(iteration):
            is_backward = iteration % 4 == 0
            improve_with_lookahead(
                component, state_count, values, choices, is_backward, evaluation.krylov.vectors
            )
            was_exact = False
    return SolverStatus.ITERATION_LIMIT, len(distances)


@inline_function
def _is_lookahead_iteration(iteration: int) -> bool:
    """Select every second iteration, so that an ordinary one checks each lookahead step."""
    return LOOKAHEAD_START_ITERATION <= iteration < LOOKAHEAD_STOP_ITERATION and iteration % 2 == 0


@inline_function
def ensure_proper_policy(
    component: ComponentMDP, state_count: int, iterate: Iterate, search: SearchWorkspace
) -> bool:
    """Revert the choices of the states that cannot exit, and return whether there were none."""
    is_proper = is_proper_policy(component, state_count, iterate.choices, search)
    for state in range(state_count):
        if search.reached[state]:
            iterate.proper_choices[state] = iterate.choices[state]
        else:
            iterate.choices[state] = iterate.proper_choices[state]
    return is_proper
