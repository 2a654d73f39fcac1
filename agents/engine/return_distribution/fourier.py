"""The distribution of a return without a horizon, by inverting its characteristic function.

The cost barely depends on the length of the episodes. Let phi[s](w) be the mean of exp(i w X),
where X is the return from state s minus its mean. With the TD error `delta` of each outcome,

    phi[s](w) = sum over outcomes of probability * exp(i w delta) * phi[next state](discount * w).

At discount 1 this is one linear system per frequency. Below 1 it is a recursion along a geometric
sequence of frequencies, between which phi is interpolated.

The inverse FFT of phi times a Gaussian is the distribution of X plus Gaussian noise, wrapped into
a window of width L. The earth mover's distance to the true distribution has three parts:

- The noise contributes at most its standard deviation.
- Wrapping moves a value z by at most 4 z^2 / L.
- An error e in the Fourier coefficient j changes the CDF by at most e / j, over the whole window.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.rounding import CHARACTERISTIC_EXTRA_TERMS, EPS, RETURN_STEP_ERROR
from ..core.sparse_mdp import SparseMDP, get_choice_range, get_outcome_range
from ..jit.decorators import inline_function
from ..jit.kernel import kernel
from .process import Distribution, Plan, RewardProcess

type Complexes = NDArray[np.complex128]

# The highest frequency times the noise's standard deviation. The Gaussian is 2e-11 there.
_CUTOFF = 7.0
# Each tail is clipped at this probability, below which the inversion's error may dominate.
_MIN_TAIL_PROBABILITY = 1e-6
_MAX_FREQUENCIES = 10_000_000
_MAX_DENSE_STATES = 2000
_ENTRIES_PER_BATCH = 1_000_000
_SECONDS_PER_OUTCOME = 3e-8
_SECONDS_PER_MATRIX_ENTRY = 2e-8
_SECONDS_PER_ELIMINATION_STEP = 2e-10  # an LU factorization has (state count)^3 of them


class _Window(NamedTuple):
    """The `width` of the window, and the standard deviation of the noise."""

    width: float
    noise: float

    @property
    def frequency_count(self) -> int:
        return math.ceil(_CUTOFF / self.noise * self.width / math.tau)

    def compute_frequencies(self) -> Floats:
        return math.tau / self.width * np.arange(1.0, self.frequency_count + 1)


class _GeometricFrequencies(NamedTuple):
    """The frequencies `lowest * exp(log_step * k)` for `k < size`.

    Discounting maps frequency `k` to frequency `k - stride`.
    """

    lowest: float
    log_step: float
    size: int
    stride: int


# Returns phi of the start distribution at the given frequencies, and bounds on its errors.
type _Transform = Callable[[Floats], tuple[Complexes, Floats]]


def plan_fourier_inversion(process: RewardProcess, max_error: float) -> Plan | None:
    """Plan an inversion to within `max_error`, or return None if the method does not apply."""
    mdp = process.mdp
    if process.horizon is not None or mdp.discount == 0 or max_error >= process.deviation:
        return None
    # The noise uses 1/2 of the error, wrapping 1/4, and the errors of phi the rest.
    noise = max_error / 2
    window = _Window(width=16 * (process.deviation**2 + noise**2) / max_error, noise=noise)
    transform: _Transform
    if mdp.discount < 1:
        geometric = _select_frequencies(process, window, max_error)
        frequency_count = geometric.size
        cost = frequency_count * len(mdp.next_state) * _SECONDS_PER_OUTCOME
        transform = partial(_compute_by_recursion, process, geometric)
    else:
        state_count = len(mdp.mean_reward)
        if state_count > _MAX_DENSE_STATES:
            return None
        frequency_count = window.frequency_count
        cost = frequency_count * (
            len(mdp.next_state) * _SECONDS_PER_OUTCOME
            + state_count**2 * _SECONDS_PER_MATRIX_ENTRY
            + state_count**3 * _SECONDS_PER_ELIMINATION_STEP
        )
        transform = partial(_compute_by_linear_solves, process)
    if max(frequency_count, window.frequency_count) > _MAX_FREQUENCIES:
        return None
    return Plan(cost, partial(_invert_transform, process, window, transform))


def _invert_transform(
    process: RewardProcess, window: _Window, transform: _Transform
) -> Distribution:
    frequencies = window.compute_frequencies()
    phi, phi_errors = transform(frequencies)
    gaussian = np.exp(-((frequencies * window.noise) ** 2) / 2)
    point_count = 2 * len(frequencies)
    coefficients = np.append(1.0, np.conj(phi) * gaussian)
    probabilities = np.fft.fftshift(np.fft.irfft(coefficients, point_count))
    returns = process.mean + window.width * (np.arange(point_count) / point_count - 0.5)
    # Sorting cannot increase the distance to the true CDF, which is monotone.
    cdf = np.sort(probabilities.cumsum().clip(0, 1))
    clipped_cdf = np.where(cdf > 1 - _MIN_TAIL_PROBABILITY, 1.0, cdf)
    clipped_cdf[cdf < _MIN_TAIL_PROBABILITY] = 0.0

    cdf_error = (gaussian * phi_errors / np.arange(1, len(phi) + 1)).sum() + gaussian[-1]
    cdf_error += np.abs(clipped_cdf - cdf).mean()
    wrapping_error = 4 * (process.deviation**2 + window.noise**2) / window.width
    error_bound = window.noise + wrapping_error + window.width * float(cdf_error)
    error_bound += _bound_td_rounding(process)
    return Distribution.from_points(returns, np.diff(clipped_cdf, prepend=0.0), error_bound)


def _compute_td_errors(process: RewardProcess) -> Floats:
    mdp = process.mdp
    next_means = mdp.discount * process.tail_estimates[mdp.next_state]
    return mdp.outcome_reward + (next_means - process.tail_estimates[mdp.compute_outcome_states()])


def _bound_td_rounding(process: RewardProcess) -> float:
    """Bound the effect of the TD errors' rounding on the return, through the mean episode."""
    discount = process.mdp.discount
    step_count = process.count_rewards() if discount == 1 else 1 / (1 - discount)
    magnitude = 2 * np.abs(process.tail_estimates).max() + np.abs(process.mdp.mean_abs_reward).max()
    return float(RETURN_STEP_ERROR * magnitude * step_count)


def _select_frequencies(
    process: RewardProcess, window: _Window, max_error: float
) -> _GeometricFrequencies:
    """Select frequencies for which interpolation uses 1/8 of `max_error`, and the start less."""
    max_log_step = (max_error / process.deviation) ** 2 / 8
    log_discount = -math.log(process.mdp.discount)
    stride = math.ceil(log_discount / max_log_step)
    log_step = log_discount / stride
    # The recursion starts from phi = 1, whose error `_compute_by_recursion` bounds.
    max_start_error = max_error / window.width / 2000
    inverse_frequency = max(
        window.width / math.tau,
        float(process.tail_errors.max()) / math.sqrt(max_start_error),
        2 * process.mean_error / max_start_error,
    )
    lowest = process.mdp.discount / inverse_frequency
    highest = math.tau / window.width * window.frequency_count
    size = math.ceil(math.log(highest / lowest) / log_step) + 2
    return _GeometricFrequencies(lowest, log_step, size, stride)


def _compute_by_recursion(
    process: RewardProcess, geometric: _GeometricFrequencies, frequencies: Floats
) -> tuple[Complexes, Floats]:
    mdp = process.mdp.with_fields(outcome_reward=_compute_td_errors(process))
    start_states = np.flatnonzero(process.start)
    start = _Start(
        states=start_states,
        probabilities=process.start[start_states],
        offsets=process.tail_estimates[start_states] - process.mean,
    )
    nodes = geometric.lowest * np.exp(geometric.log_step * np.arange(geometric.size))
    node_values = np.empty(geometric.size, dtype=np.complex128)
    steps_per_call = 2 * (_ENTRIES_PER_BATCH // len(mdp.next_state) + 1)
    completed_count = 0
    for first_node in range(geometric.stride):
        phi = np.ones((2, mdp.num_states), dtype=np.complex128)
        sequence = np.arange(first_node, geometric.size, geometric.stride)
        for first_step in range(0, len(sequence), steps_per_call):
            indices = sequence[first_step : first_step + steps_per_call]
            _back_up_transform(mdp, start, nodes, indices, phi, node_values)
            completed_count += len(indices)
            process.report_progress(completed_count, geometric.size)

    # The second derivative of phi is at most the variance.
    gaps = frequencies * math.expm1(geometric.log_step)
    interpolation_errors = (gaps * process.deviation) ** 2 / 8
    start_error = (geometric.lowest * float(process.tail_errors.max())) ** 2 / 2
    start_error += geometric.lowest * process.mean_error
    step_count = geometric.size / geometric.stride + 1
    errors = interpolation_errors + start_error + step_count * _bound_backup_rounding(mdp)
    return np.interp(frequencies, nodes, node_values), errors


def _compute_by_linear_solves(
    process: RewardProcess, frequencies: Floats
) -> tuple[Complexes, Floats]:
    mdp = process.mdp
    is_terminal = mdp.is_terminal
    size = len(mdp.mean_reward)
    # The terminal states share the last column, which is the right-hand side.
    columns = np.where(is_terminal, size, mdp.choice_offsets[:-1])
    entries = columns[mdp.compute_outcome_states()] * (size + 1) + columns[mdp.next_state]
    outcome_count = len(entries)
    assembly_matrix = csr_array(
        (mdp.probability, (entries, np.arange(outcome_count))), (size * (size + 1), outcome_count)
    )
    td_errors = _compute_td_errors(process)
    phi = np.empty(len(frequencies), dtype=np.complex128)
    batch_size = _ENTRIES_PER_BATCH // max(size * size, outcome_count, mdp.num_states) + 1
    for first_index in range(0, len(frequencies), batch_size):
        batch = frequencies[first_index : first_index + batch_size]
        phases = np.exp(1j * np.outer(td_errors, batch))
        systems = (assembly_matrix @ phases).T.reshape(len(batch), size, size + 1)
        solutions = np.linalg.solve(np.eye(size) - systems[..., :size], systems[..., size:])
        state_phi = np.pad(solutions[..., 0], ((0, 0), (0, 1)), constant_values=1)[:, columns]
        state_phi *= np.exp(1j * np.outer(batch, process.tail_estimates - process.mean))
        phi[first_index : first_index + batch_size] = state_phi @ process.start
        process.report_progress(first_index, len(frequencies))

    # The norm of each system's inverse is at most the largest expected length of an episode.
    transition_matrix: Floats = assembly_matrix.sum(axis=1).reshape(size, size + 1)[:, :size]
    max_steps = np.abs(np.linalg.solve(np.eye(size) - transition_matrix, np.ones(size))).max()
    error = max_steps * (_bound_backup_rounding(mdp) + size * EPS)
    return phi, np.full(len(phi), error)


def _bound_backup_rounding(mdp: SparseMDP) -> float:
    return (int(np.diff(mdp.outcome_offsets).max()) + CHARACTERISTIC_EXTRA_TERMS) * EPS


class _Start(NamedTuple):
    """The start `states`, their `probabilities`, and each one's mean minus the overall mean."""

    states: Indices
    probabilities: Floats
    offsets: Floats


@inline_function
def _compute_phase(angle: float) -> complex:
    return complex(math.cos(angle), math.sin(angle))


@kernel
def _back_up_transform(
    mdp: SparseMDP,
    start: _Start,
    nodes: Floats,
    indices: Indices,
    phi: Complexes,
    node_values: Complexes,
) -> None:
    """Compute `node_values` at `indices`. The rows of `phi` alternate, and row 0 is read first."""
    for step, node_index in enumerate(indices):
        frequency = nodes[node_index]
        next_phi = phi[step % 2]
        state_phi = phi[1 - step % 2]
        for state in range(len(state_phi)):
            for choice in get_choice_range(mdp, state):
                total = 0j
                for outcome in get_outcome_range(mdp, choice):
                    phase = _compute_phase(frequency * mdp.outcome_reward[outcome])
                    total += mdp.probability[outcome] * phase * next_phi[mdp.next_state[outcome]]
                state_phi[state] = total
        total = 0j
        for index, state in enumerate(start.states):
            phase = _compute_phase(frequency * start.offsets[index])
            total += start.probabilities[index] * phase * state_phi[state]
        node_values[node_index] = total
