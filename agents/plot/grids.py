"""A rectangular grid whose cells are states, and the primitives that draw on it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from mdp_gym.envs.rendering import FOREGROUND_COLOR, LITERAL_TEXT
from mdp_gym.utils.text_formatting import abbreviate_labels
from mdp_gym.utils.type_aliases import Floats, Indices, Labels, Mask

from .style import get_axes_inches

_MAX_SMALL_SIDE = 14  # cells per side at which a cell still fits a line of text
_MAX_ARROWS_PER_SIDE = 30
_MAX_TICKS = 9
_MAX_FLOAT_TICKS = 6
_POINTS_PER_INCH = 72


class GridAxis(NamedTuple):
    """The rows or the columns of a grid.

    Attributes:
        coordinates: The integer coordinates that the axis covers.
        name: The name of the state field on this axis, or empty if it has none.
        tick_labels: The field's value at each coordinate, or empty if they are equal.
    """

    coordinates: range
    name: str = ""
    tick_labels: Labels = ()


@dataclass(frozen=True)
class Grid:
    """An assignment of states to cells.

    Attributes:
        states: The states that have a cell.
        rows: The row coordinate of each of `states`.
        columns: The column coordinate of each of `states`.
        row_axis: The vertical axis.
        column_axis: The horizontal axis.
    """

    states: Indices
    rows: Indices
    columns: Indices
    row_axis: GridAxis
    column_axis: GridAxis

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of columns."""
        return len(self.row_axis.coordinates), len(self.column_axis.coordinates)

    @property
    def cell_count(self) -> int:
        """The number of cells that are assigned to a state."""
        return len(self.states)

    @property
    def is_small(self) -> bool:
        """Whether the cells are large enough to hold text."""
        return max(self.shape) <= _MAX_SMALL_SIDE

    @property
    def is_dense(self) -> bool:
        """Whether the cells are too small to hold one arrow each."""
        return max(self.shape) > _MAX_ARROWS_PER_SIDE

    def select_cells(self, selector: Mask | Indices) -> Grid:
        """Return a grid with the same axes and the cells `states[selector]`, which may repeat."""
        return replace(
            self,
            states=self.states[selector],
            rows=self.rows[selector],
            columns=self.columns[selector],
        )

    def select_states(self, state_mask: Mask) -> Grid:
        """Return a grid with the same axes and the cells of the states in `state_mask`."""
        return self.select_cells(state_mask[self.states])

    def draw_values(
        self, ax: Axes, state_values: Floats, colormap: Colormap, norm: Normalize
    ) -> AxesImage:
        """Color each cell by its state's entry of `state_values`, unless that is not finite.

        If `state_values` has a row per state, each cell has one vertical stripe per column.
        """
        return self._draw_image(ax, state_values[self.states], colormap, norm)

    def fill_cells(self, ax: Axes, color: str) -> None:
        """Fill every assigned cell with `color`."""
        self._draw_image(ax, np.zeros(self.cell_count), ListedColormap([color]), norm=None)

    def draw_texts(
        self,
        ax: Axes,
        get_text: Callable[[int], str],
        *,
        row_offset: float = 0,
        font_scale: float = 1,
        color: str = FOREGROUND_COLOR,
    ) -> None:
        """Draw `get_text(state)` in each cell, `row_offset` rows from its center."""
        width_inches, height_inches = get_axes_inches(ax)
        row_count, column_count = self.shape
        cell_points = _POINTS_PER_INCH * min(width_inches / column_count, height_inches / row_count)
        font_size = min(11, 0.28 * cell_points) * font_scale
        style: dict[str, Any] = {"ha": "center", "va": "center", "size": font_size, "color": color}
        for state, row, column in zip(self.states, self.rows, self.columns, strict=True):
            ax.text(column, row + row_offset, get_text(state), **style, **LITERAL_TEXT)

    def draw_arrows(
        self, ax: Axes, directions: Floats, color: str, *, row_offset: float = 0
    ) -> None:
        """Draw an arrow in each cell, along its `(down, right)` row of `directions`.

        A large grid is subsampled. The arrows shrink as `row_offset` moves them off center.
        """
        stride = math.ceil(max(self.shape) / _MAX_ARROWS_PER_SIDE)
        is_sampled = (self.rows - self.row_axis.coordinates.start) % stride == 0
        is_sampled &= (self.columns - self.column_axis.coordinates.start) % stride == 0
        if not is_sampled.any():
            return
        down, right = directions[is_sampled].T * (0.55 - row_offset) * stride
        ax.quiver(
            self.columns[is_sampled],
            self.rows[is_sampled] + row_offset,
            right,
            down,
            color=color,
            angles="xy",
            units="xy",
            scale_units="xy",
            scale=1,
            pivot="middle",
            width=(0.05 - row_offset / 10) * stride,
        )

    def label_axes(self, ax: Axes, *, is_spatial: bool, xlabel_suffix: str = "") -> None:
        """Set the axis labels, the ticks and the vertical direction.

        A spatial grid has its first row at the top. In any other grid the fields are quantities,
        such as two inventory levels, and increase upward.
        """
        default_ylabel = "row" if is_spatial else "first field of the state"
        default_xlabel = "column" if is_spatial else "second field of the state"
        ax.set_ylabel(self.row_axis.name or default_ylabel, **LITERAL_TEXT)
        ax.set_xlabel((self.column_axis.name or default_xlabel) + xlabel_suffix, **LITERAL_TEXT)
        for axis, grid_axis in ((ax.yaxis, self.row_axis), (ax.xaxis, self.column_axis)):
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            if labels := grid_axis.tick_labels:
                ticks, tick_labels = _select_ticks(labels)
                texts = list(map(_round_label, tick_labels))
                axis.set_ticks(ticks, abbreviate_labels(texts, 12), **LITERAL_TEXT)
        if not is_spatial and self.row_axis.name != "row":  # rows are counted from the top
            ax.invert_yaxis()

    def _draw_image(
        self, ax: Axes, cell_values: Floats, colormap: Colormap, norm: Normalize | None
    ) -> AxesImage:
        rows = self.row_axis.coordinates
        columns = self.column_axis.coordinates
        image = np.full(self.shape + cell_values.shape[1:], np.nan)
        image[self.rows - rows.start, self.columns - columns.start] = cell_values
        return ax.imshow(
            np.ma.masked_invalid(image.reshape(len(rows), -1)),
            cmap=colormap,
            norm=norm,
            interpolation="nearest",
            interpolation_stage="data",
            extent=(columns.start - 0.5, columns.stop - 0.5, rows.stop - 0.5, rows.start - 0.5),
        )


def _select_ticks(labels: Labels) -> tuple[Floats, Labels]:
    """Return the coordinates and the labels of the ticks. Many floats get round tick values."""
    if len(labels) > _MAX_TICKS and all(isinstance(label, float) for label in labels):
        values = np.array(labels)
        if np.isfinite(values).all() and np.allclose(
            np.diff(values), values[1] - values[0], atol=0
        ):
            candidates = np.array(MaxNLocator(_MAX_FLOAT_TICKS).tick_values(values[0], values[-1]))
            ticks = candidates[(candidates >= values[0]) & (candidates <= values[-1])]
            return np.interp(ticks, values, np.arange(len(values))), ticks.tolist()
    stride = len(labels) // _MAX_TICKS + 1
    return np.arange(0.0, len(labels), stride), labels[::stride]


def _round_label(label: object) -> object:
    return f"{label:.4g}" if isinstance(label, float) else label
