"""The pass over the strongly connected components, in reverse topological order.

Each component is finished before the next one starts: it receives its values, its policy, its step
counts and its error bounds, which are all that later components read.

Dai, Mausam, Weld and Goldsmith (2011), Topological value iteration algorithms, JAIR 42.
"""

import math
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Indices, Mask

from ..certify.direct import set_zero_value, solve_deterministic_state
from ..certify.residual import certify_state
from ..core.algorithm import ALGORITHM_BY_METHOD, Algorithm
from ..core.component_mdp import StateRange
from ..core.options import MODIFIED_POLICY_ITERATION, VALUE_ITERATION, Options
from ..core.parallel import ControlSlot, run_interruptibly
from ..core.results import Candidate, Certificate, SolverResult, SolverStatus, TieStatus
from ..core.sparse_mdp import NO_CHOICE, SparseMDP, prefetch_states
from ..core.tuning import (
    BASE_ITERATIONS,
    COMPONENT_TOLERANCE_FRACTION,
    FULL_PRECISION,
    STEP_COUNT_PRECISION,
)
from ..graph.components import Components
from ..jit.decorators import inline_function, shared_function
from ..jit.intrinsics import Index, disable_loop_unrolling, to_signed, to_unsigned
from ..jit.kernel import kernel
from .component import ComponentSolver, solve_component
from .single_state import solve_state
from .sparse_lu import solve_by_sparse_lu
from .stalled_components import IsolatedComponent, LinearSolver, select_linear_solvers
from .workspace import ComponentSettings, ComponentWorkspace

_NO_ORDER: Indices = np.empty(0, dtype=np.uint32)


class _Progress(NamedTuple):
    """A summary of the finished states, which one kernel call passes to the next.

    Attributes:
        start: The position in `Components.order` of the first unfinished state.
        stalled_stop: The position after its component if that needs a retry, and otherwise 0.
        status: The worst `SolverStatus`, as a plain `int`: numba dispatches about 50 times more
            slowly on an argument that contains an enum member.
        iteration_count: The largest iteration count of a component.
        ties: The `TieStatus` bits of all components.
        max_error: The largest error.
        solvers: The `ComponentSolver` bits of the solvers that were used.
    """

    start: int
    stalled_stop: int = 0
    status: int = SolverStatus.EXACT.value
    iteration_count: int = 0
    ties: int = TieStatus.NONE.value
    max_error: float = 0.0
    solvers: int = 0


def solve_components(
    mdp: SparseMDP,
    components: Components,
    options: Options,
    *,
    initial_choices: Indices | None = None,
    is_step_count: bool = False,
) -> Candidate | None:
    """Compute values and a policy for `mdp`, without error bounds.

    Args:
        mdp: The MDP to solve.
        components: Its components. The states within each one may be reordered in place.
        options: The method, the iteration limit, and whether to break or mark ties.
        initial_choices: The policy to start from.
        is_step_count: Whether the values only count steps, and so need less precision.

    Returns:
        The candidate. None if a value overflows, or if at discount 1 an improper policy requires
        end component analysis.
    """
    return _Pass(mdp, components, options, initial_choices, is_step_count, has_bounds=False).run()


def bound_components(
    mdp: SparseMDP, components: Components, options: Options, initial_choices: Indices | None = None
) -> tuple[SolverResult, Candidate] | None:
    """Do the same as `solve_components`, and prove error bounds on the way.

    Returns:
        The result, and the candidate that holds its tied choices. The bounds cover every policy of
        those choices below discount 1.
    """
    solver_pass = _Pass(mdp, components, options, initial_choices, False, has_bounds=True)
    candidate = solver_pass.run()
    if candidate is None:
        return None
    certificate = Certificate.from_error_bounds(candidate.error, candidate.scale, options.tolerance)
    if candidate.reached_max_iterations:
        certificate = certificate._replace(is_certified=False)
    result = SolverResult(
        values=candidate.values,
        choices=candidate.choices,
        certificate=certificate,
        distances=candidate.distances,
        reached_max_iterations=candidate.reached_max_iterations,
        methods=solver_pass.list_algorithms(),
        has_unresolved_ties=candidate.has_ties,
    )
    return result, candidate


class _Pass:
    """One pass. The kernel runs until a component stalls, and resumes after the retry.

    Many MDPs have no ties, so cyclic components count their steps only after the first tie. If some
    have been skipped by then, the pass starts again.
    """

    def __init__(
        self,
        mdp: SparseMDP,
        components: Components,
        options: Options,
        initial_choices: Indices | None,
        is_step_count: bool,
        has_bounds: bool,
    ) -> None:
        self._mdp = mdp
        self._components = components
        self._options = options
        self._progress = _Progress(start=0)
        self._retry_algorithms: list[Algorithm] = []
        self._is_chain = len(mdp.mean_reward) == mdp.num_states - components.offsets.item(0)
        self._default_iterations = BASE_ITERATIONS + math.isqrt(components.max_state_count)
        max_iterations = min(options.max_iterations or math.inf, self._default_iterations)
        # In a deterministic MDP, a few sweeps usually give the exact values.
        is_deterministic = len(mdp.next_state) == len(mdp.mean_reward)
        default_method = VALUE_ITERATION if is_deterministic else MODIFIED_POLICY_ITERATION
        tolerance = options.tolerance if has_bounds else 0.0
        self._settings = ComponentSettings(
            method=options.method or default_method,
            precision=STEP_COUNT_PRECISION if is_step_count else FULL_PRECISION,
            tolerance_per_state=COMPONENT_TOLERANCE_FRACTION * tolerance / mdp.num_states,
            is_step_count=is_step_count,
            is_warm_start=initial_choices is not None,
            has_iteration_limit=max_iterations == options.max_iterations,
            is_trial=has_bounds and options.method is None,
        )
        has_ties = options.break_ties and not (self._is_chain or mdp.has_uniform_step_cost)
        self._candidate = Candidate.allocate(mdp, int(max_iterations), has_bounds, has_ties)
        if initial_choices is not None:
            self._candidate.choices[:] = initial_choices
            self._candidate.values[:] = 0.0
        self._is_boundary = np.zeros(mdp.num_states + 1, dtype=bool)

    def run(self) -> Candidate | None:
        """Solve all components, and return the result of `solve_components`."""
        components = self._components
        state_count = self._mdp.num_states
        workspace = None
        if components.max_state_count > 1:
            workspace = self._allocate_workspace(
                components.max_state_count, components.max_outcome_count, _NO_ORDER
            )
        while self._progress.start < state_count:
            if self._progress.stalled_stop:
                self._retry_component()
            else:
                self._run_kernel(state_count, self._settings, workspace)
            if self._progress.status >= SolverStatus.IMPROPER_POLICY:
                return None
            if _has_missing_step_counts(self._progress.ties):
                self._progress = _Progress(start=0, ties=TieStatus.RESOLVED.value)
                self._is_boundary[:] = False  # a plateau is not closed, so it must be found again
        progress = self._progress
        is_at_limit = progress.status == SolverStatus.ITERATION_LIMIT
        return self._candidate._replace(
            distances=self._candidate.distances[: progress.iteration_count],
            has_ties=bool(progress.ties & TieStatus.UNRESOLVED),
            reached_max_iterations=is_at_limit and self._settings.has_iteration_limit,
            status=progress.status,
        )

    def list_algorithms(self) -> tuple[Algorithm, ...]:
        """Return the algorithms that `run` used."""
        solvers = self._progress.solvers
        algorithms = [Algorithm.TOPOLOGICAL_DECOMPOSITION]
        if not solvers:
            algorithms.append(Algorithm.BACKWARD_INDUCTION)
        if solvers & ComponentSolver.GRAPH_ANALYSIS:
            algorithms.append(Algorithm.GRAPH_ANALYSIS)
        if solvers & ComponentSolver.MONOTONE_ITERATION:
            algorithms.append(Algorithm.MONOTONE_ITERATION)
        if solvers & ComponentSolver.POLICY_ITERATION:
            algorithms.append(ALGORITHM_BY_METHOD[self._settings.method])
        return tuple(dict.fromkeys(algorithms + self._retry_algorithms))

    def _retry_component(self) -> None:
        """Solve the stalled component with each of its linear solvers, until one succeeds."""
        start = self._progress.start
        stop = self._progress.stalled_stop
        states = StateRange(
            self._components.order[start:stop], self._components.position, start, stop
        )
        component = IsolatedComponent.build(self._mdp, states)
        for linear_solver in select_linear_solvers(component, self._is_chain):
            if linear_solver == LinearSolver.SPARSE_LU:
                self._retry_by_sparse_lu(component)
            else:
                self._retry_in_kernel(component, linear_solver == LinearSolver.GTH_ELIMINATION)
            if not self._progress.stalled_stop:
                return

    def _retry_by_sparse_lu(self, component: IsolatedComponent) -> None:
        if solve_by_sparse_lu(component, self._candidate):
            progress = self._progress
            errors = self._candidate.error
            errors = errors[component.original_states[:-1]] if len(errors) else errors
            self._retry_algorithms.append(Algorithm.SPARSE_LU)
            self._progress = progress._replace(
                start=progress.stalled_stop,
                stalled_stop=0,
                max_error=float(errors.max(initial=progress.max_error)),
            )

    def _retry_in_kernel(self, component: IsolatedComponent, use_elimination: bool) -> None:
        elimination_order = _NO_ORDER
        if use_elimination:
            elimination_order = component.compute_elimination_order()
            self._retry_algorithms.append(Algorithm.GTH_ELIMINATION)
        workspace = self._allocate_workspace(
            component.state_count, len(component.mdp.next_state), elimination_order
        )
        settings = self._settings._replace(
            is_warm_start=True, is_trial=False, is_retry=True, is_last_attempt=use_elimination
        )
        self._run_kernel(self._progress.stalled_stop, settings, workspace)

    def _allocate_workspace(
        self, state_count: int, outcome_count: int, elimination_order: Indices
    ) -> ComponentWorkspace:
        return ComponentWorkspace.allocate(
            self._mdp, state_count, outcome_count, self._default_iterations, elimination_order
        )

    def _run_kernel(
        self, stop: int, settings: ComponentSettings, workspace: ComponentWorkspace | None
    ) -> None:
        fields = run_interruptibly(
            _solve_cyclic if workspace else _solve_acyclic,
            self._mdp,
            self._components,
            self._is_boundary,
            self._progress,
            stop,
            self._candidate,
            settings,
            workspace,
            report=self._options.report,
        )
        self._progress = _Progress(*fields)


type _ProgressFields = tuple[int, int, int, int, int, float, int]


@kernel
def _solve_acyclic(
    mdp: SparseMDP,
    components: Components,
    is_boundary: Mask,
    progress: _Progress,
    stop: int,
    candidate: Candidate,
    settings: ComponentSettings,
    workspace: None,
    control: Indices,
) -> _ProgressFields:
    """Solve single states. As a separate kernel, this compiles in a fraction of the time."""
    disable_loop_unrolling()
    return _solve_in_order(
        mdp, components, is_boundary, progress, stop, candidate, settings, None, control
    )


@kernel
def _solve_cyclic(
    mdp: SparseMDP,
    components: Components,
    is_boundary: Mask,
    progress: _Progress,
    stop: int,
    candidate: Candidate,
    settings: ComponentSettings,
    workspace: ComponentWorkspace,
    control: Indices,
) -> _ProgressFields:
    """Solve an MDP that has a component of several states."""
    disable_loop_unrolling()
    return _solve_in_order(
        mdp, components, is_boundary, progress, stop, candidate, settings, workspace, control
    )


@inline_function
def _solve_in_order(
    mdp: SparseMDP,
    components: Components,
    is_boundary: Mask,
    progress: _Progress,
    final_stop: int,
    candidate: Candidate,
    settings: ComponentSettings,
    workspace: ComponentWorkspace | None,
    control: Indices,
) -> _ProgressFields:
    """Solve the states `components.order[progress.start : final_stop]`, until one stalls.

    A component ends at the next entry of `components.offsets`, or earlier at `is_boundary`.

    Returns:
        The fields of the new `_Progress`.
    """
    order = components.order
    offsets = components.offsets
    start, _, status, iteration_count, ties, max_error, solvers = progress
    while start < to_signed(offsets[0]):  # the terminal states
        set_zero_value(order[start], True, candidate)
        candidate.choices[order[start]] = NO_CHOICE
        start += 1
    offset_index = _find_next_offset(offsets, start)
    max_single_state_value = 0.0
    stalled_stop = 0
    while start < final_stop and not _has_missing_step_counts(ties):
        offset_index += to_signed(to_signed(offsets[to_unsigned(offset_index)]) == start)
        stop = start + 1
        while stop < to_signed(offsets[to_unsigned(offset_index)]) and not is_boundary[stop]:
            stop += 1
        if stop - start == 1:
            prefetch_states(mdp, order, start)
            state = order[to_unsigned(start)]
            is_finite, state_ties = _finish_state(mdp, state, candidate, max_error)
            if not is_finite:
                status = SolverStatus.NOT_FINITE.value
                break
            if len(candidate.error):
                max_error = max(max_error, candidate.error[state])
            max_single_state_value = max(max_single_state_value, abs(candidate.values[state]))
            iteration_count = max(iteration_count, 1)
            ties |= state_ties.value
        elif workspace is not None:
            control[ControlSlot.STATES_DONE] = start
            states = StateRange(order[start:stop], components.position, start, stop)
            result = solve_component(
                mdp,
                states,
                is_boundary,
                candidate,
                max_error,
                _has_ties(ties),
                settings,
                workspace,
                control,
            )
            solvers |= result.solver.value
            iteration_count = max(iteration_count, result.iteration_count)
            if result.needs_retry:
                stalled_stop = stop
                break
            status = max(status, result.status.value)
            if status >= SolverStatus.IMPROPER_POLICY.value or control[ControlSlot.STOP]:
                break
            ties |= result.ties.value
            stop = result.stop
            if len(candidate.error):
                for state in order[start:stop]:
                    max_error = max(max_error, candidate.error[state])
        start = stop
    candidate.distances[0] = max(candidate.distances[0], max_single_state_value)
    return start, stalled_stop, status, iteration_count, ties, max_error, solvers


@inline_function
def _finish_state(
    mdp: SparseMDP, state: Index, candidate: Candidate, max_error: float
) -> tuple[bool, TieStatus]:
    """Solve and certify a component of one state. Return the result of `solve_state`."""
    if solve_deterministic_state(mdp, state, candidate):
        return True, TieStatus.NONE
    is_finite, ties = solve_state(mdp, state, candidate)
    if is_finite and len(candidate.error):
        certify_state(mdp, state, candidate, max_error)
    return is_finite, ties


@shared_function
def _has_ties(ties: int) -> bool:
    return ties & (TieStatus.RESOLVED.value | TieStatus.UNRESOLVED.value) != 0


@shared_function
def _has_missing_step_counts(ties: int) -> bool:
    """Return whether ties were broken by step counts of which some were skipped."""
    return _has_ties(ties) and ties & TieStatus.UNCOUNTED.value != 0


@inline_function
def _find_next_offset(offsets: Indices, position: int) -> int:
    """Return the index of the first entry of `offsets` that is at least `position`."""
    low = 0
    high = len(offsets) - 1
    while low < high:
        middle = (low + high) // 2
        if to_signed(offsets[middle]) < position:
            low = middle + 1
        else:
            high = middle
    return low
