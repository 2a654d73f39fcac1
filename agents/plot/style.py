"""Colors, legends and axis formatting that the plots share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from mdp_gym.envs.rendering import LITERAL_TEXT
from mdp_gym.utils.type_aliases import Floats

PRIMARY_COLOR = "#1f6fb2"
ACCENT_COLOR = "#d1495b"
MUTED_COLOR = "#8a9099"
STATE_COLOR = "#e8eef5"
VALUE_COLORMAP = LinearSegmentedColormap.from_list("values", ["#e58368", "#f8f1dc", "#74b3dc"])

MAX_TICK_LABELS = 30  # an axis with more states or actions labels only some of them
_MAX_LEGEND_COLUMNS = 4
_MAX_LEGEND_ROW_CHARACTERS = 50


def ensure_axes(ax: Axes | None, figure_inches: tuple[float, float] = (7.0, 4.2)) -> Axes:
    """Return `ax`, or the axes of a new figure of size `figure_inches` if `ax` is None."""
    if ax is not None:
        return ax
    return pyplot.figure(figsize=figure_inches, layout="constrained").add_subplot()


def create_subplots(
    ax: Axes | None, shape: tuple[int, int], count: int, figure_inches: tuple[float, float]
) -> list[Axes]:
    """Return the first `count` panels of a grid that replaces `ax`, or that fills a new figure."""
    if ax is None:
        figure = pyplot.figure(figsize=figure_inches, layout="constrained")
        subplot_specs = figure.add_gridspec(*shape)
        return [figure.add_subplot(subplot_specs[index]) for index in range(count)]
    parent_spec = ax.get_subplotspec()
    if parent_spec is None:
        raise ValueError(f"ax must be a subplot, to be divided into {count} panels")
    nested_specs = parent_spec.subgridspec(*shape)
    ax.set_axis_off()
    return [ax.figure.add_subplot(nested_specs[index]) for index in range(count)]


def get_axes_inches(ax: Axes) -> Floats:
    """Return the width and the height in inches of `ax`, before any aspect ratio is applied."""
    figure_fractions = np.array(ax.get_position(original=True).size)
    return np.asarray(figure_fractions * ax.figure.bbox.size / ax.figure.dpi)


def draw_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str], **options: Any) -> None:
    """Draw a legend that shows `labels` literally. `options` are passed to `Axes.legend`."""
    # The labels are set afterwards, because `Axes.legend` omits any that starts with "_".
    texts = ax.legend(handles, [" "] * len(handles), **options).get_texts()
    for text, label in zip(texts, labels, strict=True):
        text.set(text=label, **LITERAL_TEXT)


def draw_shared_legend(panels: Sequence[Axes], handles: Sequence[Artist]) -> None:
    """Draw one legend for all `panels`, with one entry for each distinct label of `handles`.

    A short legend of one untitled panel goes above it. Any other goes right of the last panel.
    """
    handle_by_label = {str(handle.get_label()): handle for handle in handles}
    if not handle_by_label:
        return
    position: dict[str, object] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    is_short = sum(map(len, handle_by_label)) <= _MAX_LEGEND_ROW_CHARACTERS
    has_space_above = len(panels) == 1 and not panels[0].get_title()
    if has_space_above and is_short and len(handle_by_label) <= _MAX_LEGEND_COLUMNS:
        position = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": _MAX_LEGEND_COLUMNS}
    draw_legend(
        panels[-1], list(handle_by_label.values()), list(handle_by_label), frameon=False, **position
    )
