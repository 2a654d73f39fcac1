"""Forward propagation of atoms: (state, partial return) pairs with their probabilities.

Atoms whose returns differ only by rounding are merged, so the result is exact if there are few
distinct returns. Given a limit on the atoms of a state, adjacent ones are also merged into their
mean. The resolution then follows the distribution, and the gaps in its support remain empty.
"""

import math
from typing import NamedTuple

import numpy as np

from mdp_gym.model import concatenate_ranges
from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.rounding import RETURN_STEP_ERROR
from ..core.sparse_mdp import SparseMDP, get_outcome_range
from ..jit.decorators import inline_function, outlined_function
from ..jit.intrinsics import to_signed
from ..jit.kernel import kernel
from .process import Distribution, RewardProcess

NO_ATOM_LIMIT = 2**62

# The columns of an array of atoms. The last is a bound on the rounding error of the return.
_RETURN, _PROBABILITY, _ROUNDING_ERROR = range(3)
# The atoms of terminated episodes are merged down to the second count when they exceed the first.
_MAX_FINAL_ATOMS = 4_000_000
_MERGED_FINAL_ATOMS = 200_000
# The entries of an array of errors: the earth mover's distance of the merges within rounding
# error, and the mean absolute and the mean squared displacement of all other merges.
_EXACT_MERGES, _ABSOLUTE, _SQUARED = range(3)


class Limits(NamedTuple):
    """The limits of one propagation.

    Attributes:
        atoms_per_state: The approximate number of atoms to which a state's are merged.
        work: The number of atoms created over all steps, beyond which propagation is abandoned.
        steps: The number of steps beyond which it is abandoned.
    """

    atoms_per_state: int
    work: float
    steps: int


class Propagation(NamedTuple):
    """The output of `propagate_atoms`.

    Attributes:
        distribution: The result, or None if a limit was exceeded.
        work: The number of atoms created.
        step_count: The number of steps taken.
    """

    distribution: Distribution | None
    work: int
    step_count: int


class _Groups(NamedTuple):
    """The atoms of each occupied state: `atoms[starts[i] : stops[i]]` belong to `states[i]`."""

    states: Indices
    starts: Indices
    stops: Indices
    atoms: Floats


def propagate_atoms(process: RewardProcess, max_tail_error: float, limits: Limits) -> Propagation:
    """Propagate until the error of the remaining return is at most `max_tail_error`."""
    mdp = process.mdp
    current, group_count = _build_start_groups(process.start)
    successor = _allocate_groups(mdp.num_states, atom_count=0)
    scratch = np.empty((0, 3))
    group_indices = np.full(mdp.num_states, -1)
    errors = np.zeros(3)
    mean_tail_error = float(process.start @ process.tail_errors)
    final_atoms = []
    final_count = 0
    work = 0
    t = 0
    while (tail_error := process.compute_tail_scale(t) * mean_tail_error) > max_tail_error:
        choices = process.get_choices(t)
        next_count, atom_count = _lay_out_groups(
            mdp, choices, current, group_count, successor, group_indices
        )
        work += atom_count
        if work > limits.work or t == limits.steps:
            return Propagation(None, work, t)
        if atom_count > len(successor.atoms):
            successor = successor._replace(atoms=np.empty((2 * atom_count, 3)))
            scratch = np.empty((max(2 * atom_count, len(scratch)), 3))
        weight = mdp.discount**t
        _fill_groups(mdp, choices, weight, current, group_count, successor, group_indices)
        group_count = next_count
        mean_tail_error = _reduce_groups(
            successor, group_count, process.tail_errors, limits.atoms_per_state, scratch, errors
        )
        current, successor = successor, current
        if current.stops[0] > 0:
            final_atoms.append(current.atoms[: current.stops[0]].copy())
            final_count += current.stops[0]
        if final_count > _MAX_FINAL_ATOMS:
            final_atoms = [_merge_atoms(np.concatenate(final_atoms), _MERGED_FINAL_ATOMS, errors)]
            final_count = len(final_atoms[0])
        t += 1
        process.report_progress(work, limits.work)

    final_atoms.append(_add_tail_estimates(process, current, group_count, t))
    atoms = _merge_atoms(np.concatenate(final_atoms), NO_ATOM_LIMIT, errors)
    return Propagation(_build_distribution(atoms, errors).add_error(tail_error), work, t)


def _allocate_groups(state_count: int, atom_count: int) -> _Groups:
    """Return empty groups. Group 0 is reserved for the episodes that have just terminated."""
    states, starts, stops = np.zeros((3, state_count + 1), dtype=np.int64)
    states[0] = state_count - 1
    return _Groups(states, starts, stops, np.zeros((atom_count, 3)))


def _build_start_groups(start: Floats) -> tuple[_Groups, int]:
    """Return one atom at return 0 for each start state, and the group count."""
    start_states = np.flatnonzero(start)
    count = len(start_states)
    groups = _allocate_groups(len(start), atom_count=count)
    groups.states[1 : count + 1] = start_states
    groups.starts[1 : count + 1] = np.arange(count)
    groups.stops[1 : count + 1] = np.arange(count) + 1
    groups.atoms[:, _PROBABILITY] = start[start_states]
    return groups, count + 1


def _add_tail_estimates(process: RewardProcess, groups: _Groups, count: int, t: int) -> Floats:
    """Return the atoms of the episodes that are active at step `t`, with their final returns."""
    starts = groups.starts[1:count]
    sizes = groups.stops[1:count] - starts
    atoms = groups.atoms[concatenate_ranges(starts, sizes)]
    tail_estimates = process.tail_estimates[groups.states[1:count]].repeat(sizes)
    atoms[:, _RETURN] += process.mdp.discount**t * tail_estimates
    return atoms


def _merge_atoms(atoms: Floats, atom_limit: int, errors: Floats) -> Floats:
    """Apply `_reduce_groups` to a single group of `atoms`."""
    group = _allocate_groups(state_count=1, atom_count=0)._replace(atoms=atoms)
    group.stops[0] = len(atoms)
    _reduce_groups(group, 1, np.zeros(1), atom_limit, np.empty_like(atoms), errors)
    return atoms[: group.stops[0]]


def _build_distribution(atoms: Floats, errors: Floats) -> Distribution:
    returns, probabilities, rounding_errors = atoms.T.copy()
    index = np.abs(returns).argmin()
    if abs(returns[index]) <= rounding_errors[index]:  # the rewards cancel
        returns[index] = 0.0
    # A displacement has mean 0 given the merged atom, so those of different steps are uncorrelated.
    merge_error = errors[_EXACT_MERGES] + min(errors[_ABSOLUTE], math.sqrt(errors[_SQUARED]))
    error_bound = float(merge_error + probabilities @ rounding_errors)
    return Distribution(returns, probabilities / probabilities.sum(), rounding_errors, error_bound)


@inline_function
def _is_terminal(mdp: SparseMDP, state: int) -> bool:
    return bool(mdp.choice_offsets[state] == mdp.choice_offsets[state + 1])


@kernel
def _lay_out_groups(
    mdp: SparseMDP,
    choices: Indices,
    current: _Groups,
    count: int,
    successor: _Groups,
    group_indices: Indices,
) -> tuple[int, int]:
    """Reserve an empty group in `successor` for each next state, and record it in `group_indices`.

    Return the group count and the atom count.
    """
    for index in range(1, count):
        group_indices[current.states[index]] = -1
    next_count = 1
    successor.stops[0] = 0  # until the final loop, `successor.stops` holds sizes
    for index in range(1, count):
        size = current.stops[index] - current.starts[index]
        if _is_terminal(mdp, current.states[index]):  # possible only for a start state
            successor.stops[0] += size
            continue
        for outcome in get_outcome_range(mdp, choices[current.states[index]]):
            next_state = to_signed(mdp.next_state[outcome])
            if _is_terminal(mdp, next_state):
                group_indices[next_state] = 0
            elif group_indices[next_state] < 0:
                group_indices[next_state] = next_count
                successor.states[next_count] = next_state
                successor.stops[next_count] = 0
                next_count += 1
            successor.stops[group_indices[next_state]] += size
    atom_count = 0
    for index in range(next_count):
        successor.starts[index] = atom_count
        atom_count += successor.stops[index]
        successor.stops[index] = successor.starts[index]
    return next_count, atom_count


@kernel
def _fill_groups(
    mdp: SparseMDP,
    choices: Indices,
    weight: float,
    current: _Groups,
    count: int,
    successor: _Groups,
    group_indices: Indices,
) -> None:
    """Append the atoms of each group to those of its next states, adding `weight` * reward."""
    for index in range(1, count):
        source = current.atoms[current.starts[index] : current.stops[index]]
        if _is_terminal(mdp, current.states[index]):
            _append_atoms(source, 0.0, 1.0, successor, 0)
            continue
        for outcome in get_outcome_range(mdp, choices[current.states[index]]):
            shift = weight * mdp.outcome_reward[outcome]
            next_index = group_indices[mdp.next_state[outcome]]
            _append_atoms(source, shift, mdp.probability[outcome], successor, next_index)


@inline_function
def _append_atoms(
    source: Floats, shift: float, probability: float, groups: _Groups, group_index: int
) -> None:
    target = groups.atoms[groups.stops[group_index] :]
    for index in range(len(source)):
        total = source[index, _RETURN] + shift
        rounding_error = RETURN_STEP_ERROR * max(abs(total), abs(shift)) if shift else 0.0
        target[index, _RETURN] = total
        target[index, _PROBABILITY] = source[index, _PROBABILITY] * probability
        target[index, _ROUNDING_ERROR] = source[index, _ROUNDING_ERROR] + rounding_error
    groups.stops[group_index] += len(source)


@kernel
def _reduce_groups(
    groups: _Groups,
    count: int,
    tail_errors: Floats,
    atom_limit: int,
    scratch: Floats,
    errors: Floats,
) -> float:
    """Sort and merge the atoms of each group, and return the mean of `tail_errors`."""
    mean_tail_error = 0.0
    for index in range(count):
        atoms = groups.atoms[groups.starts[index] : groups.stops[index]]
        _sort_atoms(atoms, scratch)
        size, probability = _merge_equal_atoms(atoms, errors)
        if size > atom_limit:
            size = _merge_adjacent_atoms(atoms[:size], probability, atom_limit, scratch, errors)
        groups.stops[index] = groups.starts[index] + size
        mean_tail_error += probability * tail_errors[groups.states[index]]
    return mean_tail_error


@inline_function
def _copy_atom(source: Floats, source_index: int, target: Floats, target_index: int) -> None:
    target[target_index, _RETURN] = source[source_index, _RETURN]
    target[target_index, _PROBABILITY] = source[source_index, _PROBABILITY]
    target[target_index, _ROUNDING_ERROR] = source[source_index, _ROUNDING_ERROR]


@inline_function
def _find_run_stop(atoms: Floats, start: int) -> int:
    """Return the end of the ascending run that begins at `start`."""
    stop = min(start + 1, len(atoms))
    while stop < len(atoms) and atoms[stop - 1, _RETURN] <= atoms[stop, _RETURN]:
        stop += 1
    return stop


@outlined_function
def _sort_atoms(atoms: Floats, scratch: Floats) -> None:
    """Sort by natural merge sort, since each outcome has contributed one ascending run."""
    start = 0
    while True:
        middle = _find_run_stop(atoms, start)
        stop = _find_run_stop(atoms, middle)
        left_size = middle - start if middle < stop else 0
        for left in range(left_size):
            _copy_atom(atoms, start + left, scratch, left)
        right = middle
        for left in range(left_size):
            while right < stop and atoms[right, _RETURN] < scratch[left, _RETURN]:
                _copy_atom(atoms, right, atoms, start + left + right - middle)
                right += 1
            _copy_atom(scratch, left, atoms, start + left + right - middle)
        if stop - start == len(atoms):
            return
        start = stop if stop < len(atoms) else 0


@outlined_function
def _merge_equal_atoms(atoms: Floats, errors: Floats) -> tuple[int, float]:
    """Merge sorted atoms that are equal up to rounding. Return their count and probability."""
    size = 0
    total_probability = 0.0
    for index in range(len(atoms)):
        probability = atoms[index, _PROBABILITY]
        total_probability += probability
        last = max(size - 1, 0)
        gap = atoms[index, _RETURN] - atoms[last, _RETURN]
        if size and gap <= atoms[index, _ROUNDING_ERROR] + atoms[last, _ROUNDING_ERROR]:
            atoms[last, _PROBABILITY] += probability
            errors[_EXACT_MERGES] += probability * gap
        elif probability > 0:
            _copy_atom(atoms, index, atoms, size)
            size += 1
    return size, total_probability


@outlined_function
def _merge_adjacent_atoms(
    atoms: Floats, total_probability: float, atom_limit: int, scratch: Floats, errors: Floats
) -> int:
    """Merge distinct sorted atoms into about `atom_limit` cells, and return the cell count.

    A cell is limited in three measures, each of which gets a third of the cells:

    - Probability, which resolves the quantiles however far away the rare returns are.
    - The square root of probability times width, which minimizes the earth mover's distance.
    - Width relative to the distance from the median, which separates rare returns from the rest.
    """
    median = _find_quantile(atoms, total_probability / 2)
    spread = _find_quantile(atoms, 0.75 * total_probability)
    spread -= _find_quantile(atoms, 0.25 * total_probability)
    total_cost = 0.0
    total_width = 0.0
    for index in range(1, len(atoms)):
        lower = atoms[index - 1, _RETURN]
        upper = atoms[index, _RETURN]
        probability = min(atoms[index - 1, _PROBABILITY], atoms[index, _PROBABILITY])
        distance = spread + min(abs(lower - median), abs(upper - median))
        cost = math.sqrt(probability / total_probability * (upper - lower))
        width = (upper - lower) / max(distance, upper - lower)
        scratch[index, 0] = cost
        scratch[index, 1] = width
        total_cost += cost
        total_width += width

    size = 0
    start = 0
    share = 0.0
    for index in range(1, len(atoms)):
        share += atoms[index, _PROBABILITY] / total_probability
        share += scratch[index, 0] / total_cost + scratch[index, 1] / total_width
        if share * atom_limit > 3 and atom_limit > 1:
            _merge_cell(atoms, start, index, size, errors)
            size += 1
            start = index
            share = 0.0
    _merge_cell(atoms, start, len(atoms), size, errors)
    return size + 1


@inline_function
def _find_quantile(atoms: Floats, probability: float) -> float:
    """Return the return at which the cumulative probability reaches `probability`."""
    index = 0
    while index < len(atoms) - 1 and probability > atoms[index, _PROBABILITY]:
        probability -= atoms[index, _PROBABILITY]
        index += 1
    return float(atoms[index, _RETURN])


@inline_function
def _merge_cell(atoms: Floats, start: int, stop: int, target: int, errors: Floats) -> None:
    """Write the mean of `atoms[start:stop]` to `atoms[target]`."""
    origin = atoms[start, _RETURN]
    probability = 0.0
    moment = 0.0
    for index in range(start, stop):
        probability += atoms[index, _PROBABILITY]
        moment += atoms[index, _PROBABILITY] * (atoms[index, _RETURN] - origin)
    mean = min(origin + moment / probability, atoms[stop - 1, _RETURN])
    for index in range(start, stop):
        displacement = abs(atoms[index, _RETURN] - mean)
        errors[_ABSOLUTE] += atoms[index, _PROBABILITY] * displacement
        errors[_SQUARED] += atoms[index, _PROBABILITY] * displacement * displacement
    atoms[target, _RETURN] = mean
    atoms[target, _PROBABILITY] = probability
    atoms[target, _ROUNDING_ERROR] = atoms[start, _ROUNDING_ERROR]
