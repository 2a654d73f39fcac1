"""Arrangement of states in grids, by the fields of their labels or by an explicit shape."""

import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from mdp_gym.envs.rendering import LITERAL_TEXT
from mdp_gym.product_labels import get_field_names
from mdp_gym.utils.text_formatting import format_label
from mdp_gym.utils.type_aliases import Indices

from ..task import Task
from .grids import Grid, GridAxis
from .style import create_subplots, ensure_axes

# Matches coordinates in text, such as "(1, 2)", "1_2" and "r1c2".
_COORDINATE_PATTERN = re.compile(r"[(\[]?\s*r?(-?\d{1,9})\s*(?:[,;_ ]|c)\s*(-?\d{1,9})\s*[)\]]?")
_MAX_COORDINATE = 10**9
_MAX_UNASSIGNED_STATES = 2  # states without a cell of their own, such as one labeled "start"
_MAX_PANELS = 12
_MAX_PANEL_COLUMNS = 4
# A grid with a larger area than the base plus this much per state is too sparse to draw.
_BASE_AREA = 10_000
_MAX_AREA_PER_STATE = 20

type _FieldValues = tuple[Hashable, ...]


class _Field(NamedTuple):
    """One field of the state labels, encoded as an integer coordinate for each cell."""

    coordinates: Indices
    axis: GridAxis

    @property
    def distinct_count(self) -> int:
        """The number of distinct values of the field."""
        return len(np.unique(self.coordinates))


def build_grids(task: Task, shape: tuple[int, int] | None) -> dict[str, Grid]:
    """Arrange the states of `task` in grids.

    Labels with two fields give one grid. Labels with three fields give one grid for each value of
    the third. Otherwise the states fill `shape` in row-major order.

    Returns:
        The grids by title. It is empty if the labels do not form a grid and `shape` is None.

    Raises:
        ValueError: `shape` is malformed, or it is needed and does not match the number of states.
    """
    if shape is not None and not _is_shape(shape):
        raise ValueError(
            f"shape must be positive (rows, columns), got {format_label(shape)}. Pass a policy as "
            "policy=, and an array of values as values="
        )
    grids = _build_grids_from_labels(task, shape)
    if grids or shape is None:
        return grids
    row_count, column_count = shape
    state_count = task.model.num_states
    if row_count * column_count != state_count:
        raise ValueError(
            f"shape {shape} has {row_count * column_count:,} cells, but the model has "
            f"{state_count:,} states"
        )
    states = np.arange(state_count)
    rows, columns = np.divmod(states, column_count)
    grid = Grid(states, rows, columns, GridAxis(range(row_count)), GridAxis(range(column_count)))
    return {"": grid}


def _is_shape(shape: object) -> bool:
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        return False
    return all(isinstance(length, Integral) and int(length) > 0 for length in shape)


def create_panels(ax: Axes | None, grids: dict[str, Grid]) -> list[Axes]:
    """Return one axes for each of `grids`. Several panels subdivide the area of `ax`."""
    if len(grids) == 1:
        row_count, column_count = next(iter(grids.values())).shape
        height = float(np.clip(6 * row_count / column_count, 2, 6))
        panels = [ensure_axes(ax, (7.5, height + 0.9))]
    else:
        panels = _create_subplots(ax, grids)
    for panel, title in zip(panels, grids, strict=True):
        if title:
            panel.set_title(title, size=10, **LITERAL_TEXT)
    return panels


def _create_subplots(ax: Axes | None, grids: dict[str, Grid]) -> list[Axes]:
    row_count, column_count = next(iter(grids.values())).shape
    panel_rows = math.ceil(len(grids) / _MAX_PANEL_COLUMNS)
    panel_columns = math.ceil(len(grids) / panel_rows)
    width = min(4.2, 12 / panel_columns)
    height = width * float(np.clip(row_count / column_count, 0.5, 1.3))
    figure_inches = (width * panel_columns + 1.5, (height + 0.8) * panel_rows)
    return create_subplots(ax, (panel_rows, panel_columns), len(grids), figure_inches)


def _build_grids_from_labels(task: Task, shape: tuple[int, int] | None) -> dict[str, Grid]:
    """Build grids from the state labels, or return an empty dict if they do not form any."""
    state_by_cell, field_names = _assign_cells(task)
    if not state_by_cell:
        return {}
    states = np.array(list(state_by_cell.values()))
    values_by_field = zip(*state_by_cell, strict=True)
    fields = list(map(_encode_field, values_by_field, field_names))
    panel_field = None
    if len(fields) == 3:
        # The third field selects the panel. If it has too many values, the smallest field does.
        counts = [field.distinct_count for field in fields]
        panel_index = 2 if counts[2] <= _MAX_PANELS else int(np.argmin(counts))
        if counts[panel_index] > _MAX_PANELS:
            return {}
        panel_field = fields.pop(panel_index)

    row_field, column_field = fields
    grid = Grid(
        states, row_field.coordinates, column_field.coordinates, row_field.axis, column_field.axis
    )
    if shape:
        grid = _extend_to_shape(grid, shape)
    if math.prod(grid.shape) > _BASE_AREA + _MAX_AREA_PER_STATE * len(states):
        return {}
    if panel_field is None:
        return {"": grid}
    grids = {}
    axis = panel_field.axis
    for coordinate in np.unique(panel_field.coordinates).tolist():
        value = axis.tick_labels[coordinate] if axis.tick_labels else coordinate
        title = f"{axis.name or 'third field'} = {format_label(value, 30)}"
        grids[title] = grid.select_cells(panel_field.coordinates == coordinate)
    return grids


def _extend_to_shape(grid: Grid, shape: tuple[int, int]) -> Grid:
    """Extend the axes of `grid` to span `shape` from the origin, if that contains every cell."""
    row_count, column_count = shape
    rows = grid.row_axis.coordinates
    columns = grid.column_axis.coordinates
    if rows.start < 0 or columns.start < 0 or rows.stop > row_count or columns.stop > column_count:
        return grid
    return replace(
        grid,
        row_axis=grid.row_axis._replace(coordinates=range(row_count)),
        column_axis=grid.column_axis._replace(coordinates=range(column_count)),
    )


def _assign_cells(task: Task) -> tuple[dict[_FieldValues, int], Sequence[str]]:
    """Map the field values of each cell to a state, and return the field names too.

    An explored env is arranged by its observations. The mapping is empty if too many states have no
    cell of their own.
    """
    model = task.model
    mapping = task.nontrivial_mapping
    labels = mapping.observation_labels if mapping else model.states
    label_indices = mapping.observation_indices if mapping else np.arange(model.num_states)
    nonterminal_states = np.flatnonzero(~model.ends)
    if not len(nonterminal_states):
        return {}, ()
    # Special states tend to come first or last, so the middle one determines the label format.
    typical_label = labels[label_indices[nonterminal_states[len(nonterminal_states) // 2]]]
    field_count = len(_split_label(typical_label))
    if not field_count:
        return {}, ()

    cells = list(map(_split_label, labels))
    state_by_cell: dict[_FieldValues, int] = {}
    unassigned_count = 0
    for state in np.argsort(model.ends, kind="stable").tolist():  # nonterminal states first
        cell = cells[label_indices[state]]
        if len(cell) != field_count:
            unassigned_count += not model.ends[state]
        elif cell not in state_by_cell:
            state_by_cell[cell] = state
        elif not mapping:  # in an explored env, states may legitimately share an observation
            unassigned_count += 1
    if unassigned_count > _MAX_UNASSIGNED_STATES or len(state_by_cell) <= unassigned_count:
        return {}, ()
    if field_count == 3:  # terminal states, such as bust hands in Blackjack, would fill the panels
        state_by_cell = {
            cell: state for cell, state in state_by_cell.items() if not model.ends[state]
        }
    field_names = (
        get_field_names([typical_label])
        or get_dict_keys(typical_label)
        or (mapping.field_names if mapping else ())
    )
    return state_by_cell, field_names or [""] * field_count


def _split_label(label: Hashable) -> _FieldValues:
    """Return the two or three scalar fields of `label`, or an empty tuple for any other label."""
    if isinstance(label, str) and (match := _COORDINATE_PATTERN.fullmatch(label.lower())):
        return int(match[1]), int(match[2])
    if not isinstance(label, tuple) or len(label) not in (2, 3):
        return ()
    values = tuple(value for _, value in label) if get_dict_keys(label) else label
    return () if any(isinstance(value, tuple) for value in values) else values


def get_dict_keys(label: Hashable) -> tuple[str, ...]:
    """Return the keys if `label` is the `(key, value)` pairs of a dict observation."""
    if isinstance(label, tuple) and all(
        isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str) for item in label
    ):
        return tuple(key for key, _ in label)
    return ()


def _encode_field(values: Sequence[Any], name: str) -> _Field:
    """Encode integers as themselves if their smallest spacing is 1, and other values by rank."""
    name = format_label(name, 40)
    distinct_values = list(dict.fromkeys(values))
    if all(map(_is_integer_coordinate, distinct_values)):
        integers = np.sort(distinct_values)
        if len(integers) == 1 or np.diff(integers).min() == 1:
            axis = GridAxis(range(int(integers[0]), int(integers[-1]) + 1), name)
            return _Field(np.array(values, dtype=np.int64), axis)
    # Strings keep the model's order, which is usually more meaningful than the alphabetical one.
    if not any(isinstance(value, str) or value is None for value in distinct_values):
        try:
            distinct_values.sort()
        except TypeError:
            distinct_values.sort(key=str)
    ranks = {value: rank for rank, value in enumerate(distinct_values)}
    axis = GridAxis(range(len(distinct_values)), name, tick_labels=distinct_values)
    return _Field(np.array([ranks[value] for value in values]), axis)


def _is_integer_coordinate(value: object) -> bool:
    if isinstance(value, bool):
        return False
    return isinstance(value, Integral) and abs(int(value)) < _MAX_COORDINATE
