"""Forward propagation of one histogram of the partial return per state, on a uniform grid."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_size
from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.sparse_mdp import SparseMDP, get_outcome_range
from ..jit.decorators import inline_function
from ..jit.intrinsics import Index, to_signed
from ..jit.kernel import kernel
from .grid import Grid
from .process import Distribution, Plan, RewardProcess
from .workload import estimate_workload

_SECONDS_PER_BIN = 4e-10
_SECONDS_PER_STEP = 3e-5
_MAX_BINS_PER_STATE = 20_000_000


class _Segment(NamedTuple):
    """The probabilities `bins` of consecutive grid points, starting at `first_point`."""

    first_point: int
    bins: Floats


class _Histograms(NamedTuple):
    """A histogram of the partial return for each occupied state, over consecutive grid points.

    Attributes:
        states: The state of each histogram.
        first_points: The grid point of each histogram's first bin.
        starts: The index in `bins` at which each histogram starts.
        stops: The index in `bins` at which each histogram stops.
        masses: The total probability of each histogram, including its dropped bins.
        bins: The probabilities of all histograms.
    """

    states: Indices
    first_points: Indices
    starts: Indices
    stops: Indices
    masses: Floats
    bins: Floats


class _GridStep(NamedTuple):
    """The parameters of one propagation step.

    Attributes:
        choices: The choice of each state.
        representatives: The state under which each next state is recorded.
        histogram_indices: The index of each state among the next histograms, or -1.
        weight: The discount factor of the step's rewards, which are in grid points.
    """

    choices: Indices
    representatives: Indices
    histogram_indices: Indices
    weight: float


def plan_histograms(process: RewardProcess, grid: Grid) -> Plan | None:
    """Plan propagation on `grid`, or return None if a histogram would be too wide."""
    # A normal density exceeds `min_probability` over about this many standard deviations.
    deviation_count = math.sqrt(-8 * math.log(grid.min_probability))
    width = max(deviation_count * process.deviation, float(np.ptp(process.mdp.outcome_reward)))
    bin_count = width / grid.spacing + 1
    if bin_count > _MAX_BINS_PER_STATE:
        return None
    workload = estimate_workload(process, grid.max_tail_error)
    cost = workload.outcome_count * bin_count * _SECONDS_PER_BIN
    cost += workload.step_count * _SECONDS_PER_STEP
    return Plan(cost, partial(_compute_distribution, process, grid, workload.step_count))


def _compute_distribution(process: RewardProcess, grid: Grid, step_count: float) -> Distribution:
    """Propagate the histograms. `step_count` is an estimate, for the progress report."""
    mdp = process.mdp.with_fields(outcome_reward=grid.convert_to_points(process.mdp.outcome_reward))
    state_count = mdp.num_states
    is_terminal = mdp.is_terminal
    current, histogram_count = _build_start_histograms(process.start)
    successor = _allocate_histograms(state_count, bin_count=0)
    sink = state_count - 1
    representatives = np.where(is_terminal, sink, np.arange(state_count))
    histogram_indices = np.full(state_count, -1)
    mean_tail_error = float(process.start @ process.tail_errors)
    dropped_probability = 0.0
    segments: list[_Segment] = []
    t = 0
    while (tail_error := process.compute_tail_scale(t) * mean_tail_error) > grid.max_tail_error:
        for index in np.flatnonzero(is_terminal[current.states[:histogram_count]]).tolist():
            bins = current.bins[current.starts[index] : current.stops[index]]
            _add_segment(segments, _Segment(current.first_points[index], bins))
            current.stops[index] = current.starts[index]
        step = _GridStep(
            choices=process.get_choices(t),
            representatives=representatives,
            histogram_indices=histogram_indices,
            weight=mdp.discount**t,
        )
        next_count, bin_count = _lay_out_histograms(mdp, step, current, histogram_count, successor)
        if bin_count > len(successor.bins):
            successor = successor._replace(bins=_allocate_bins(bin_count + bin_count // 4))
        successor.bins[:bin_count] = 0
        _propagate_histograms(mdp, step, current, histogram_count, successor)
        mean_tail_error, trimmed_probability = _trim_histograms(
            successor, next_count, histogram_indices, process.tail_errors, grid.min_probability
        )
        dropped_probability += trimmed_probability
        histogram_count = next_count
        current, successor = successor, current
        t += 1
        process.report_progress(t, step_count)

    tail_estimates = mdp.discount**t * process.tail_estimates[current.states[:histogram_count]]
    segments.append(_sum_histograms(current, grid.convert_to_points(tail_estimates)))
    if grid.is_lattice:
        # Rounding moves a tail estimate by at most its distance to the nearest possible return.
        tail_error *= 2
    points = [first_point + np.arange(len(bins)) for first_point, bins in segments]
    distribution = Distribution.from_points(
        returns=grid.spacing * np.concatenate(points, dtype=np.float64),
        probabilities=np.concatenate([segment.bins for segment in segments]),
        error_bound=grid.reward_error + tail_error,
    )
    # The dropped probability moves to the mean (bounded by Cauchy-Schwarz), and then to the bins.
    max_distance = float(np.abs(distribution.returns - process.mean).max())
    drop_error = math.sqrt(dropped_probability) * process.deviation
    return distribution.add_error(drop_error + dropped_probability * max_distance)


def _add_segment(segments: list[_Segment], segment: _Segment) -> None:
    """Add `segment` to the last of `segments` if it fits there, or else append a padded copy."""
    size = len(segment.bins)
    if segments:
        offset = segment.first_point - segments[-1].first_point
        if 0 <= offset <= len(segments[-1].bins) - size:
            segments[-1].bins[offset : offset + size] += segment.bins
            return
    segments.append(_Segment(segment.first_point - size, np.pad(segment.bins, size)))


def _allocate_bins(bin_count: int) -> Floats:
    check_size("bins of a return distribution", bin_count, MAX_TABLE_CELLS // 2)
    return np.empty(bin_count)


def _allocate_histograms(state_count: int, bin_count: int) -> _Histograms:
    return _Histograms(
        states=np.zeros(state_count, dtype=np.int64),
        first_points=np.zeros(state_count, dtype=np.int64),
        starts=np.zeros(state_count, dtype=np.int64),
        stops=np.zeros(state_count, dtype=np.int64),
        masses=np.zeros(state_count),
        bins=_allocate_bins(bin_count),
    )


def _build_start_histograms(start: Floats) -> tuple[_Histograms, int]:
    """Return a one-bin histogram at return 0 for each start state, and the histogram count."""
    start_states = np.flatnonzero(start)
    count = len(start_states)
    histograms = _allocate_histograms(len(start), bin_count=count)
    histograms.states[:count] = start_states
    histograms.starts[:count] = np.arange(count)
    histograms.stops[:count] = np.arange(count) + 1
    histograms.masses[:count] = start[start_states]
    histograms.bins[:] = start[start_states]
    return histograms, count


def _sum_histograms(histograms: _Histograms, shifts: Floats) -> _Segment:
    """Sum the first histograms, each moved by its entry of `shifts`."""
    count = len(shifts)
    first_points = histograms.first_points[:count]
    widths = (histograms.stops - histograms.starts)[:count]
    first_point = int((first_points + np.floor(shifts)).min())
    last_point = int((first_points + np.ceil(shifts) + widths).max())
    bins = _allocate_bins(last_point - first_point + 1)
    bins[:] = 0
    _accumulate_histograms(histograms, shifts, first_point, bins)
    return _Segment(first_point, bins)


@kernel
def _lay_out_histograms(
    mdp: SparseMDP, step: _GridStep, current: _Histograms, count: int, successor: _Histograms
) -> tuple[int, int]:
    """Fill every field of `successor` except `bins`. Return its histogram count and bin count."""
    next_count = 0
    # Until the final loop, `successor.stops` holds grid points instead of indices into `bins`.
    for index in range(count):
        width = to_signed(current.stops[index] - current.starts[index])
        if width == 0:
            continue
        for outcome in get_outcome_range(mdp, step.choices[current.states[index]]):
            shift = mdp.outcome_reward[outcome] * step.weight
            first_point = to_signed(current.first_points[index]) + math.floor(shift)
            stop_point = to_signed(current.first_points[index]) + math.ceil(shift) + width
            next_state = step.representatives[mdp.next_state[outcome]]
            if step.histogram_indices[next_state] < 0:
                step.histogram_indices[next_state] = next_count
                successor.states[next_count] = next_state
                successor.first_points[next_count] = first_point
                successor.stops[next_count] = stop_point
                successor.masses[next_count] = 0.0
                next_count += 1
            next_index = step.histogram_indices[next_state]
            successor.masses[next_index] += mdp.probability[outcome] * current.masses[index]
            successor.first_points[next_index] = min(
                to_signed(successor.first_points[next_index]), first_point
            )
            successor.stops[next_index] = max(to_signed(successor.stops[next_index]), stop_point)
    bin_count = 0
    for index in range(next_count):
        successor.starts[index] = bin_count
        bin_count += to_signed(successor.stops[index] - successor.first_points[index])
        successor.stops[index] = bin_count
    return next_count, bin_count


@kernel
def _propagate_histograms(
    mdp: SparseMDP, step: _GridStep, current: _Histograms, count: int, successor: _Histograms
) -> None:
    """Add each current histogram, shifted by each outcome's reward, to that of the next state."""
    for index in range(count):
        source = current.bins[current.starts[index] : current.stops[index]]
        if len(source) == 0:
            continue
        for outcome in get_outcome_range(mdp, step.choices[current.states[index]]):
            next_index = step.histogram_indices[step.representatives[mdp.next_state[outcome]]]
            offset = (
                successor.starts[next_index]
                + current.first_points[index]
                - successor.first_points[next_index]
            )
            shift = mdp.outcome_reward[outcome] * step.weight
            _add_shifted_bins(source, mdp.probability[outcome], successor.bins, offset, shift)


@kernel
def _accumulate_histograms(
    histograms: _Histograms, shifts: Floats, first_point: int, bins: Floats
) -> None:
    """Add each histogram, moved by its shift, to `bins`, which starts at `first_point`."""
    for index, shift in enumerate(shifts):
        source = histograms.bins[histograms.starts[index] : histograms.stops[index]]
        _add_shifted_bins(source, 1.0, bins, histograms.first_points[index] - first_point, shift)


@inline_function
def _add_shifted_bins(
    source: Floats, weight: float, bins: Floats, offset: Index, shift: float
) -> None:
    """Add `weight * source` to `bins` at `offset + shift`, interpolating a fractional `shift`."""
    integer_shift = math.floor(shift)
    fraction = shift - integer_shift
    lower_weight = weight * (1 - fraction)
    upper_weight = weight * fraction
    target = bins[offset + integer_shift :]
    if len(source):
        target[0] += lower_weight * source[0]
        target_tail = target[1:]
        source_tail = source[1:]
        for index in range(len(source_tail)):
            target_tail[index] += lower_weight * source_tail[index] + upper_weight * source[index]
        if fraction > 0:
            target[len(source)] += upper_weight * source[-1]


@kernel
def _trim_histograms(
    histograms: _Histograms,
    count: int,
    histogram_indices: Indices,
    tail_errors: Floats,
    min_probability: float,
) -> tuple[float, float]:
    """Drop the outer bins below `min_probability`, and reset `histogram_indices` to -1.

    Return the mean of `tail_errors` over the remaining histograms, and the dropped probability.
    """
    mean_tail_error = 0.0
    dropped_probability = 0.0
    for index in range(count):
        start = to_signed(histograms.starts[index])
        stop = to_signed(histograms.stops[index])
        while start < stop and histograms.bins[start] < min_probability:
            dropped_probability += histograms.bins[start]
            start += 1
        while start < stop and histograms.bins[stop - 1] < min_probability:
            dropped_probability += histograms.bins[stop - 1]
            stop -= 1
        histograms.first_points[index] += start - histograms.starts[index]
        histograms.starts[index] = start
        histograms.stops[index] = stop
        state = histograms.states[index]
        histogram_indices[state] = -1
        mean_tail_error += histograms.masses[index] * tail_errors[state] * (start < stop)
    return mean_tail_error, dropped_probability
