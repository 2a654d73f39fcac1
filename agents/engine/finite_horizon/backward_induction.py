"""Backward induction over a finite horizon.

Starting from the terminal values at t = horizon,

    values[t] = max over choices of Q under values[t + 1].

Puterman (1994), Markov Decision Processes, section 4.5.
"""

from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.backup import compute_advantage, compute_q_value
from ..core.options import Options
from ..core.parallel import SweepExecutor, SweepSchedule, acquire_chunk, complete_chunk
from ..core.results import OVERFLOW_MESSAGE
from ..core.rounding import EPS, FINITE_HORIZON_EXTRA_TERMS, FINITE_HORIZON_TIE_TOLERANCE
from ..core.sparse_mdp import SparseMDP, get_choice_range, get_outcome_range
from ..core.tuning import (
    BACKUP_OUTCOMES_PER_INTERRUPT_CHECK,
    MAX_STEPS_PER_CALL,
    MIN_HORIZON_TO_MERGE_OUTCOMES,
)
from ..jit.decorators import inline_function
from ..jit.intrinsics import Index, disable_loop_unrolling, to_unsigned
from ..jit.kernel import kernel

NO_FIXED_CHOICES = np.empty((1, 0), dtype=np.uint32)
_NO_OUTPUT_ACTIONS = np.empty((1, 0), dtype=np.uint8)


class InductionResult(NamedTuple):
    """The output of `solve_by_backward_induction`.

    Attributes:
        values: The value of each state at step 0.
        next_values: The value of each state at step 1.
        error_bound: A bound on the error of `values`.
        converged: Whether `error_bound` meets the tolerance.
        distances: The largest change of a value in each backup, from the last step to the first.
    """

    values: Floats
    next_values: Floats
    error_bound: float
    converged: bool
    distances: Floats


class PolicyBuffers(NamedTuple):
    """The policy that the induction reads or writes. An array with no columns is unused.

    Attributes:
        fixed_choices: The choices to evaluate, by step and state. Its last row covers later steps.
        choice_actions: The action index of each choice.
        output_actions: Receives the optimal action, by step and state.
    """

    fixed_choices: Indices
    choice_actions: Indices
    output_actions: Indices


class _StepBuffers(NamedTuple):
    """Ring buffers, in which step t uses row `t % row count`. An array with no columns is unused.

    Attributes:
        values: The value of each state.
        step_counts: The expected number of steps until termination, which breaks ties.
        errors: A bound on the error of each value.
    """

    values: Floats
    step_counts: Floats
    errors: Floats


def make_evaluation_buffers(mdp: SparseMDP, fixed_choices: Indices | None = None) -> PolicyBuffers:
    """Return buffers that record no policy: for the values of `fixed_choices`, or optimal ones."""
    return PolicyBuffers(
        fixed_choices=NO_FIXED_CHOICES if fixed_choices is None else fixed_choices,
        choice_actions=mdp.choice_offsets,  # never read, but has the type that the kernel expects
        output_actions=_NO_OUTPUT_ACTIONS,
    )


def solve_by_backward_induction(
    mdp: SparseMDP, horizon: int, policy: PolicyBuffers, terminal_values: Floats, options: Options
) -> InductionResult:
    """Compute the values over `horizon` steps, with a bound on their rounding error.

    A single a priori bound costs nothing and nearly always meets `options.tolerance`. Otherwise the
    induction is repeated with an error bound for each state.
    """
    tolerance = options.tolerance
    break_ties = policy.output_actions.size > 0 and mdp.may_terminate
    relative_error = bound_relative_error(mdp, horizon)
    if 3 * relative_error <= tolerance:
        buffers = _allocate_buffers(mdp, break_ties=break_ties)
        merged_mdp = merge_duplicate_outcomes(mdp, horizon)
        distances, max_abs_value = _run_induction(
            merged_mdp, horizon, policy, terminal_values, buffers, options
        )
        values, next_values = buffers.values
        # A reward is at most a Q value plus a value in magnitude, unless its outcomes cancel.
        error_bound = relative_error * (3 * max_abs_value + _compute_max_cancellation(mdp))
        if error_bound <= tolerance * np.abs(values).max():
            return InductionResult(
                values, next_values, error_bound, converged=True, distances=distances
            )

    buffers = _allocate_buffers(mdp, break_ties=break_ties, track_errors=True)
    distances, _ = _run_induction(mdp, horizon, policy, terminal_values, buffers, options)
    values, next_values = buffers.values
    error_bound = float(buffers.errors[0].max())
    scale = np.abs(values).max()
    if scale <= error_bound:  # the rewards cancel to 0, where no relative tolerance can be met
        scale = np.abs(mdp.mean_abs_reward).max(initial=0)
    converged = bool(error_bound <= tolerance * scale)
    return InductionResult(values, next_values, error_bound, converged, distances)


def compute_values_by_step(
    mdp: SparseMDP, horizon: int, policy: PolicyBuffers, terminal_values: Floats
) -> Floats:
    """Return the values at steps 0 to `horizon` inclusive, with one row per step."""
    buffers = _allocate_buffers(mdp, value_row_count=horizon + 1)
    _run_induction(mdp, horizon, policy, terminal_values, buffers, Options())
    return buffers.values


def compute_initial_values(
    mdp: SparseMDP, horizon: int, fixed_choices: Indices | None = None
) -> Floats:
    """Return the values at step 0, for terminal values of 0 and with no error bound.

    Without `fixed_choices`, every step has the same backup, so induction stops at a fixed point.
    """
    buffers = _allocate_buffers(mdp)
    _run_induction(
        merge_duplicate_outcomes(mdp, horizon),
        horizon,
        make_evaluation_buffers(mdp, fixed_choices),
        np.zeros(mdp.num_states),
        buffers,
        Options(),
        stop_at_fixed_point=fixed_choices is None,
    )
    return np.asarray(buffers.values[0])


def bound_relative_error(mdp: SparseMDP, horizon: int) -> float:
    """Return the relative rounding error that `horizon` backups can accumulate."""
    term_count = int(np.diff(mdp.outcome_offsets).max(initial=0)) + FINITE_HORIZON_EXTRA_TERMS
    effective_horizon = horizon if mdp.discount == 1 else min(horizon, 1 / (1 - mdp.discount))
    return term_count * EPS * effective_horizon


def _compute_max_cancellation(mdp: SparseMDP) -> float:
    """Return the largest amount by which the outcome rewards of one choice cancel."""
    if not mdp.rewards_may_cancel:
        return 0.0
    return float((np.abs(mdp.mean_abs_reward) - np.abs(mdp.mean_reward)).max(initial=0))


def _allocate_buffers(
    mdp: SparseMDP,
    *,
    value_row_count: int = 2,
    break_ties: bool = False,
    track_errors: bool = False,
) -> _StepBuffers:
    return _StepBuffers(
        values=np.zeros((value_row_count, mdp.num_states)),
        step_counts=np.zeros((2, mdp.num_states if break_ties else 0)),
        errors=np.zeros((2, mdp.num_states if track_errors else 0)),
    )


def merge_duplicate_outcomes(mdp: SparseMDP, horizon: int) -> SparseMDP:
    """Merge the outcomes that share a next state, if the induction is long enough to benefit.

    The chain of a stochastic policy has many such duplicates.
    """
    if (
        horizon < MIN_HORIZON_TO_MERGE_OUTCOMES
        or horizon * len(mdp.next_state) < BACKUP_OUTCOMES_PER_INTERRUPT_CHECK
        or not mdp.is_chain
    ):
        return mdp
    matrix = mdp.to_transition_matrix().copy()  # the original shares read-only data with `mdp`
    matrix.sum_duplicates()
    return mdp.drop_outcome_rewards().with_fields(
        outcome_offsets=matrix.indptr, next_state=matrix.indices, probability=matrix.data
    )


def _run_induction(
    mdp: SparseMDP,
    horizon: int,
    policy: PolicyBuffers,
    terminal_values: Floats,
    buffers: _StepBuffers,
    options: Options,
    *,
    stop_at_fixed_point: bool = False,
) -> tuple[Floats, float]:
    """Fill `buffers`. Return the largest change in each backup, and the largest absolute value."""
    buffers.values[horizon % len(buffers.values)] = terminal_values
    work_per_step = len(mdp.next_state) + mdp.num_states
    steps_per_call = min(
        BACKUP_OUTCOMES_PER_INTERRUPT_CHECK // work_per_step + 1, MAX_STEPS_PER_CALL
    )
    distance_batches = [np.zeros(0)]
    max_abs_value = float(np.abs(terminal_values).max())
    with SweepExecutor(mdp) as executor:
        for stop_step in range(horizon, 0, -steps_per_call):
            step_count = min(steps_per_call, stop_step)
            distances, max_abs_values, _ = executor.run_sweeps(
                step_count, _back_up_steps, mdp, policy, buffers, stop_step, stop_at_fixed_point
            ).T
            max_abs_value = max(max_abs_value, max_abs_values.max())
            if not max_abs_value < np.inf:
                raise OverflowError(OVERFLOW_MESSAGE)
            distance_batches.append(distances.copy())
            if options.report:
                options.report(horizon - stop_step + step_count, horizon, 0)
            if stop_at_fixed_point and distances[-1] == 0:
                break
    return np.concatenate(distance_batches), max_abs_value


@kernel
def _back_up_steps(
    mdp: SparseMDP,
    policy: PolicyBuffers,
    buffers: _StepBuffers,
    stop_step: int,
    stop_at_fixed_point: bool,
    schedule: SweepSchedule,
) -> None:
    """Back up one step for each sweep of `schedule`, descending from `stop_step - 1`."""
    disable_loop_unrolling()
    chunk = acquire_chunk(schedule, 0, 0)
    while chunk.sweep >= 0:
        distance, max_abs_value = _back_up_states(
            mdp, policy, buffers, stop_step - 1 - chunk.sweep, chunk.start, chunk.stop
        )
        covers_all_states = chunk.stop - chunk.start == schedule.num_states
        if stop_at_fixed_point and distance == 0 and covers_all_states:
            return
        chunk = complete_chunk(schedule, chunk, distance, max_abs_value, 0.0)


@inline_function
def _back_up_states(
    mdp: SparseMDP, policy: PolicyBuffers, buffers: _StepBuffers, t: int, start: int, stop: int
) -> tuple[float, float]:
    """Back up states `start:stop` at step `t`. Return the largest change and absolute value."""
    values = buffers.values[t % len(buffers.values)]
    next_values = buffers.values[(t + 1) % len(buffers.values)]
    step_counts = buffers.step_counts[t % 2]
    next_step_counts = buffers.step_counts[1 - t % 2]
    errors = buffers.errors[t % 2]
    next_errors = buffers.errors[1 - t % 2]
    fixed_choices = policy.fixed_choices[min(t, len(policy.fixed_choices) - 1)]
    output_actions = policy.output_actions[min(t, len(policy.output_actions) - 1)]
    distance = 0.0
    max_abs_value = 0.0
    for state in range(to_unsigned(start), to_unsigned(stop)):
        choice_range = get_choice_range(mdp, state)
        if choice_range.start == choice_range.stop:
            continue
        if len(fixed_choices):
            fixed_choice = to_unsigned(fixed_choices[state])
            choice_range = range(fixed_choice, fixed_choice + to_unsigned(1))
        best_q = -np.inf
        second_best_q = -np.inf
        best_choice = choice_range.start
        for choice in choice_range:
            q = compute_q_value(mdp, choice, next_values, mdp.discount)[0]
            second_best_q = max(second_best_q, min(q, best_q))
            if q > best_q:
                best_q = q
                best_choice = choice
        if len(next_step_counts):
            min_tied_q = best_q - FINITE_HORIZON_TIE_TOLERANCE * abs(best_q)
            if second_best_q >= min_tied_q:
                best_choice = _select_fewest_steps(
                    mdp, choice_range, next_values, min_tied_q, next_step_counts
                )
            step_counts[state] = 1 + _compute_expectation(mdp, best_choice, next_step_counts)
        if len(next_errors):
            errors[state] = _bound_state_error(
                mdp, choice_range, best_choice, best_q, next_values, next_errors
            )
        if len(output_actions):
            output_actions[state] = policy.choice_actions[best_choice]
        values[state] = best_q
        distance = max(distance, abs(best_q - next_values[state]))
        max_abs_value = max(max_abs_value, abs(best_q))
    return distance, max_abs_value


@inline_function
def _select_fewest_steps(
    mdp: SparseMDP, choice_range: range, next_values: Floats, min_q: float, next_step_counts: Floats
) -> int:
    """Return the choice with the fewest expected steps among those with Q >= `min_q`."""
    min_step_count = np.inf
    best_choice = choice_range.start
    for choice in choice_range:
        if compute_q_value(mdp, choice, next_values, mdp.discount)[0] >= min_q:
            step_count = _compute_expectation(mdp, choice, next_step_counts)
            if step_count < min_step_count:
                min_step_count = step_count
                best_choice = choice
    return best_choice


@inline_function
def _bound_state_error(
    mdp: SparseMDP,
    choice_range: range,
    policy_choice: Index,
    value: float,
    next_values: Floats,
    next_errors: Floats,
) -> float:
    """Return the error bound of `certify.residual` for one state at one step."""
    error_bound = 0.0
    for choice in choice_range:
        advantage, rounding_error = compute_advantage(mdp, choice, next_values, value)
        residual = abs(advantage) if choice == policy_choice else advantage
        propagated_error = mdp.discount * _compute_expectation(mdp, choice, next_errors)
        error_bound = max(error_bound, residual + rounding_error + propagated_error)
    return error_bound


@inline_function
def _compute_expectation(mdp: SparseMDP, choice: Index, state_values: Floats) -> float:
    """Return the mean of `state_values` over the next states of `choice`."""
    outcome_range = get_outcome_range(mdp, choice)
    first_outcome = outcome_range.start
    total = mdp.probability[first_outcome] * state_values[mdp.next_state[first_outcome]]
    for outcome in range(first_outcome + to_unsigned(1), outcome_range.stop):
        total += mdp.probability[outcome] * state_values[mdp.next_state[outcome]]
    return float(total)
