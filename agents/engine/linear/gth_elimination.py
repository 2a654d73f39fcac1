"""Solve x = b + W x directly, by sparse GTH elimination.

Each pivot is the sum of the weights that leave its row, rather than a difference from 1. The
factorization has no subtraction, so it stays accurate however rare termination is.

Grassmann, Taksar and Heyman (1985), Operations Research 33(5).
"""

from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.component_mdp import ComponentMDP
from ..core.rounding import MIN_SUBNORMAL
from ..core.sparse_mdp import get_outcome_range
from ..core.tuning import ELIMINATION_ROW_OVERHEAD
from ..jit.decorators import inline_function
from ..jit.intrinsics import Index, to_signed, to_unsigned


class Factors(NamedTuple):
    """The lower and upper factors, stored by row. Rows and columns are in elimination order.

    Attributes:
        row_offsets: The lower part of row k is at `row_offsets[k] : upper_offsets[k]`.
        upper_offsets: The upper part of row k is at `upper_offsets[k] : row_offsets[k + 1]`.
        column: The column of each entry.
        weight: The weight of each entry.
        pivot: The pivot of each row.
        exit_probability: For each row, 1 minus the sum of its upper part.
        work_row: The row being eliminated, in dense form. It is all zeros between rows.
        column_heap: The nonzero columns of `work_row`, as a binary min-heap with its root at 1.
    """

    row_offsets: Indices
    upper_offsets: Indices
    column: Indices
    weight: Floats
    pivot: Floats
    exit_probability: Floats
    work_row: Floats
    column_heap: Indices

    @classmethod
    def allocate(cls, row_count: int, entry_count: int) -> Factors:
        """Return buffers for up to `row_count` rows and `entry_count` entries."""
        return cls(
            row_offsets=np.empty(row_count + 1, dtype=np.uint32),
            upper_offsets=np.empty(row_count, dtype=np.uint32),
            column=np.empty(entry_count, dtype=np.uint32),
            weight=np.empty(entry_count),
            pivot=np.empty(row_count),
            exit_probability=np.empty(row_count),
            work_row=np.zeros(row_count),
            column_heap=np.empty(row_count + 1, dtype=np.uint32),
        )


@inline_function
def _add_to_work_row(factors: Factors, heap_size: int, column: Index, weight: float) -> int:
    """Add `weight` to `factors.work_row[column]`, and return the new heap size."""
    heap = factors.column_heap
    previous_weight = factors.work_row[column]
    # A weight that has underflowed must stay nonzero, to record that the column is in the heap.
    factors.work_row[column] = previous_weight + max(weight, MIN_SUBNORMAL)
    if previous_weight != 0:
        return heap_size
    index = to_unsigned(heap_size + 1)
    while index > 1 and heap[index >> to_unsigned(1)] > column:
        heap[index] = heap[index >> to_unsigned(1)]
        index = index >> to_unsigned(1)
    heap[index] = column
    return heap_size + 1


@inline_function
def _remove_heap_root(heap: Indices, heap_size: int) -> int:
    """Remove the minimum from `heap`, and return the new heap size."""
    last = heap[heap_size]
    index = 1
    child = 2
    while child < heap_size:
        child += to_signed(heap[to_unsigned(child + 1)] < heap[to_unsigned(child)])
        if last <= heap[to_unsigned(child)]:
            break
        heap[to_unsigned(index)] = heap[to_unsigned(child)]
        index = child
        child = 2 * child
    heap[to_unsigned(index)] = last
    return heap_size - 1


@inline_function
def eliminate_row(
    component: ComponentMDP,
    choice: Index,
    rank: Indices,
    row: int,
    component_start: int,
    factors: Factors,
) -> int:
    """Append `row`, whose entries are the outcomes of `choice`, to `factors`.

    `rank` maps states to rows. The rows before `component_start` belong to earlier components,
    which are solved separately and cause no fill.

    Returns:
        The number of operations, or -1 if `factors` may lack the capacity for the row.
    """
    work_row = factors.work_row
    heap = factors.column_heap
    one = to_unsigned(1)
    entry_count = to_unsigned(factors.row_offsets[row])
    outcome_range = get_outcome_range(component, choice)
    capacity = len(factors.weight)
    if to_signed(entry_count + outcome_range.stop - outcome_range.start) + len(work_row) > capacity:
        return -1
    exit_probability = component.exit_probability[choice]
    heap_size = 0
    work = 0
    for outcome in outcome_range:
        column = rank[component.next_state[outcome]]
        weight = component.probability[outcome]
        if column < component_start:
            factors.column[entry_count] = column
            factors.weight[entry_count] = weight
            entry_count += one
            exit_probability = exit_probability + weight
        elif column != row:
            heap_size = _add_to_work_row(factors, heap_size, column, weight)
    while heap_size and heap[1] < row:
        pivot_row = heap[1]
        heap_size = _remove_heap_root(heap, heap_size)
        multiplier = work_row[pivot_row]
        factors.column[entry_count] = pivot_row
        factors.weight[entry_count] = multiplier
        work_row[pivot_row] = 0.0
        entry_count += one
        exit_probability = exit_probability + multiplier * factors.exit_probability[pivot_row]
        start = to_unsigned(factors.upper_offsets[pivot_row])
        stop = to_unsigned(factors.row_offsets[pivot_row + one])
        work += ELIMINATION_ROW_OVERHEAD + to_signed(stop - start)
        for entry in range(start, stop):
            heap_size = _add_to_work_row(
                factors, heap_size, factors.column[entry], multiplier * factors.weight[entry]
            )
    if heap_size and heap[1] == row:  # the pivot excludes the diagonal entry
        heap_size = _remove_heap_root(heap, heap_size)
        work_row[row] = 0.0
    pivot = exit_probability
    factors.upper_offsets[row] = entry_count
    for index in range(1, heap_size + 1):
        pivot += work_row[heap[index]]
    for index in range(1, heap_size + 1):
        factors.column[entry_count] = heap[index]
        factors.weight[entry_count] = work_row[heap[index]] / pivot
        entry_count += one
        work_row[heap[index]] = 0.0
    factors.pivot[row] = pivot
    factors.exit_probability[row] = exit_probability / pivot
    factors.row_offsets[row + 1] = entry_count
    return work


@inline_function
def substitute_forward(factors: Factors, start: int, stop: int, x: Floats) -> None:
    """Solve the lower factor in place, for the rows `range(start, stop)` of `x`."""
    for row in range(start, stop):
        total = x[row]
        for entry in range(
            to_unsigned(factors.row_offsets[row]), to_unsigned(factors.upper_offsets[row])
        ):
            total += factors.weight[entry] * x[factors.column[entry]]
        x[row] = total / factors.pivot[row]


@inline_function
def substitute_back(factors: Factors, start: int, stop: int, x: Floats) -> None:
    """Solve the upper factor in place. After `substitute_forward`, this yields the solution."""
    for row in range(stop - 1, start - 1, -1):
        total = x[row]
        for entry in range(
            to_unsigned(factors.upper_offsets[row]), to_unsigned(factors.row_offsets[row + 1])
        ):
            total += factors.weight[entry] * x[factors.column[entry]]
        x[row] = total
