"""Order the states of an extracted component, and iterate to its optimal values.

The values, the error weights and the step counts of a component are all computed this way.
"""

from typing import NamedTuple

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.component_mdp import Objective, StateRange, extract_component
from ..core.results import SolverStatus
from ..core.sparse_mdp import SparseMDP
from ..core.tuning import LARGE_COMPONENT_STATES, SMALL_COMPONENT_STATES
from ..graph.ordering import apply_search_order, is_nearly_acyclic, order_from_exits
from ..jit.decorators import outlined_function
from ..jit.intrinsics import to_signed
from ..linear.bicgstab import set_krylov_limits
from ..linear.evaluation import NO_SOLVER
from .gauss_seidel import initialize_proper_policy, run_value_iteration
from .policy_iteration import run_policy_iteration
from .workspace import ComponentSettings, ComponentWorkspace


class Scheme(NamedTuple):
    """A `Method`, resolved for one component.

    Attributes:
        sweep_first: Whether to run value iteration until it stalls, before policy iteration.
        forcing_term: As in `Method`.
    """

    sweep_first: bool
    forcing_term: float


@outlined_function
def start_iteration(
    mdp: SparseMDP,
    states: StateRange,
    objective: Objective,
    is_ordered: bool,
    settings: ComponentSettings,
    workspace: ComponentWorkspace,
) -> tuple[bool, Scheme]:
    """Reorder `states` for sweeps if necessary, and fill `workspace.iterate` with a proper policy.

    `workspace.component` must have been extracted for `objective`. `is_ordered` is whether the
    states are already in a suitable order.

    Returns:
        Whether a proper policy exists, and the scheme for the component.
    """
    component = workspace.component
    iterate = workspace.iterate
    search = workspace.search
    state_count = len(states.members)
    is_small = state_count <= SMALL_COMPONENT_STATES
    has_few_cycles = not is_small and is_nearly_acyclic(component, state_count)
    method = settings.method
    sweep_first = method.sweep_acyclic if has_few_cycles else method.sweep_cyclic
    scheme = Scheme(sweep_first, method.forcing_term)
    if not (
        (is_ordered or is_small or has_few_cycles)
        and initialize_proper_policy(component, state_count, iterate.values, iterate.choices)
    ):
        use_all_exits = objective.counts_steps or settings.is_step_count
        if not order_from_exits(component, state_count, use_all_exits, search, iterate.choices):
            return False, scheme
        apply_search_order(search.queue, states)
        extract_component(mdp, states, objective, component)
        initialize_proper_policy(component, state_count, iterate.values, iterate.choices)
    for row in range(state_count):
        iterate.proper_choices[row] = iterate.choices[row]

    evaluation = workspace.evaluation
    evaluation.factored[0] = NO_SOLVER
    for rank, state in enumerate(workspace.elimination_order):
        evaluation.elimination_rank[to_signed(states.position[state]) - states.start] = rank
    is_trial = settings.is_trial and not objective.counts_steps
    is_chain = component.choice_offsets[state_count] == state_count
    set_krylov_limits(
        evaluation.krylov,
        is_trial and state_count >= LARGE_COMPONENT_STATES,
        is_chain,
        mdp.discount,
    )
    return True, scheme


@outlined_function
def run_to_convergence(
    state_count: int,
    scheme: Scheme,
    precision: float,
    workspace: ComponentWorkspace,
    distances: Floats,
    control: Indices,
) -> tuple[SolverStatus, int]:
    """Run `scheme` for at most `len(distances)` iterations; return the status and their count."""
    component = workspace.component
    iterate = workspace.iterate
    sweep_count = 0
    if scheme.sweep_first:
        has_converged, sweep_count = run_value_iteration(
            component, state_count, iterate.values, iterate.choices, precision, distances
        )
        if has_converged:
            return SolverStatus.CONVERGED, sweep_count
    status, improvement_count = run_policy_iteration(
        component,
        state_count,
        iterate,
        scheme.forcing_term,
        precision,
        workspace.search,
        workspace.evaluation,
        distances[sweep_count:],
        control,
    )
    return status, sweep_count + improvement_count
