"""The distribution of an undiscounted return whose magnitude grows with every step.

If all rewards before the last have the same sign, an episode visits each (state, partial return)
pair at most once. The probabilities of those visits are computed in order of the partial return,
whose grid point is the level. Unlike forward propagation, this has no dimension for time.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.rounding import UNDERFLOW_THRESHOLD
from ..jit.intrinsics import to_unsigned
from ..jit.kernel import kernel
from .grid import Grid
from .process import Distribution, Plan, RewardProcess

_SECONDS_PER_TRANSITION = 2e-9
_MAX_CELLS = 30_000_000  # of the ring buffer, and of the result
# The tail error is checked this often within the estimated level count, and at least once per
# _TRANSITIONS_PER_CHECK, which also lets Ctrl-C through.
_CHECK_COUNT = 16
_TRANSITIONS_PER_CHECK = 50_000_000


class _Transitions(NamedTuple):
    """The outcomes of a chain, with each reward split between two whole numbers of levels.

    Attributes:
        offsets: The index of each state's first transition, followed by the transition count.
        next_state: The next state of each transition, or -1 if it terminates.
        shift: The number of levels by which it advances. It is positive unless it terminates.
        probability: Its probability.
    """

    offsets: Indices
    next_state: Indices
    shift: Indices
    probability: Floats


def plan_level_sweep(process: RewardProcess, grid: Grid) -> Plan | None:
    """Plan a sweep on `grid` or a finer one, or return None if the method does not apply."""
    mdp = process.mdp
    rewards = mdp.outcome_reward[~mdp.is_terminal[mdp.next_state]]
    if not (process.is_total_reward and len(rewards)):
        return None
    sign = float(np.sign(rewards[0]))
    min_reward = float((sign * rewards).min())
    if min_reward <= 0:
        return None
    if not grid.is_lattice:
        grid = grid._replace(spacing=min(grid.spacing, min_reward))
    # The tail of the return decays about as exp(-x / standard deviation).
    deviation_count = np.log(math.e + process.deviation / grid.max_tail_error)
    max_return = (np.abs(process.tail_estimates) + deviation_count * process.tail_errors).max()
    level_count = float(max_return + 2 * np.abs(mdp.outcome_reward).max()) / grid.spacing
    ring_size = 2 * np.abs(rewards).max() / grid.spacing * mdp.num_states
    if max(level_count, ring_size) > _MAX_CELLS:
        return None
    transition_count = len(mdp.next_state) * (1 if grid.is_lattice else 2) + mdp.num_states
    cost = level_count * transition_count * _SECONDS_PER_TRANSITION
    signed_grid = grid._replace(spacing=sign * grid.spacing)
    return Plan(cost, partial(_compute_distribution, process, signed_grid, level_count))


def _compute_distribution(process: RewardProcess, grid: Grid, level_count: float) -> Distribution:
    """Sweep the levels. The spacing of `grid` has the sign of the rewards."""
    is_terminal = process.mdp.is_terminal
    transitions = _build_transitions(process, grid)
    max_shift = int(transitions.shift[transitions.next_state >= 0].max())
    ring = np.zeros((1 << max_shift.bit_length(), len(is_terminal)))  # row: level % row count
    ring[0] = process.start * ~is_terminal
    origin = -int(transitions.shift.min(initial=0))  # the index of level 0 in `bins`
    margin = origin + int(transitions.shift.max())
    bins = np.zeros(margin + 1)
    bins[origin] = process.start[is_terminal].sum()
    max_levels_per_check = _TRANSITIONS_PER_CHECK // len(transitions.shift)
    levels_per_check = max(min(int(level_count) // _CHECK_COUNT, max_levels_per_check), len(ring))
    level = 0
    while (tail_error := _bound_tail_error(process, grid, ring, level)) > grid.max_tail_error:
        stop_level = level + levels_per_check
        if len(bins) < stop_level + margin:
            bins = np.pad(bins, (0, max(levels_per_check, len(bins) // 2)))
        _sweep_levels(transitions, level, stop_level, ring, origin, bins)
        level = stop_level
        process.report_progress(level, level_count)
    indices = np.flatnonzero(bins)
    returns = grid.spacing * (indices - origin).astype(np.float64)
    return Distribution.from_points(returns, bins[indices], grid.reward_error + tail_error)


def _build_transitions(process: RewardProcess, grid: Grid) -> _Transitions:
    mdp = process.mdp
    lower_shifts, fractions = np.divmod(grid.convert_to_points(mdp.outcome_reward), 1)
    probabilities = mdp.probability[:, None] * np.column_stack([1 - fractions, fractions])
    outcomes, increments = np.nonzero(probabilities)
    next_state = mdp.next_state[outcomes].astype(np.int64)
    return _Transitions(
        offsets=outcomes.searchsorted(mdp.outcome_offsets[mdp.choice_offsets]),
        next_state=np.where(mdp.is_terminal[next_state], -1, next_state),
        shift=lower_shifts[outcomes].astype(np.int64) + increments,
        probability=probabilities[outcomes, increments],
    )


def _bound_tail_error(process: RewardProcess, grid: Grid, ring: Floats, level: int) -> float:
    """Bound the error of dropping the episodes that have not terminated below `level`.

    Their probability moves to the mean, and from there to the other episodes.
    """
    probabilities = ring.sum(axis=0)
    remaining_probability = probabilities.sum()
    if remaining_probability > 0.5:
        return np.inf
    max_partial_return = abs(grid.spacing) * (level + len(ring))
    distances = max_partial_return + np.abs(process.tail_estimates - process.mean)
    distances += process.tail_errors + 2 * (process.deviation + grid.reward_error)
    return float(probabilities @ distances)


@kernel
def _sweep_levels(
    transitions: _Transitions,
    start_level: int,
    stop_level: int,
    ring: Floats,
    origin: int,
    bins: Floats,
) -> None:
    """Move the probability of each level to later levels of `ring`, or to `bins` on termination."""
    mask = len(ring) - 1
    offsets = transitions.offsets
    for level in range(start_level, stop_level):
        visits = ring[level & mask]
        for state in range(len(visits)):
            probability = visits[state]
            visits[state] = 0.0
            if probability < UNDERFLOW_THRESHOLD:  # subnormal arithmetic is slow
                continue
            for index in range(to_unsigned(offsets[state]), to_unsigned(offsets[state + 1])):
                flow = probability * transitions.probability[index]
                next_level = level + transitions.shift[index]
                next_state = transitions.next_state[index]
                if next_state < 0:
                    bins[to_unsigned(origin + next_level)] += flow
                else:
                    ring[to_unsigned(next_level & mask), to_unsigned(next_state)] += flow
