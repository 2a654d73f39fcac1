"""Plots of a solution's values, annotated with its actions."""

from itertools import compress

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from mdp_gym.envs.rendering import FOREGROUND_COLOR
from mdp_gym.utils.type_aliases import Floats, Indices

from ..planning.average_reward import AverageReward
from ..planning.solution import Solution
from ..policies.adapters import PolicyLike
from ..task import Problem
from .grid_layout import build_grids, create_panels
from .grid_overlays import (
    cover_unreachable_cells,
    draw_actions,
    format_omitted_states,
    infer_action_directions,
    mark_start_and_terminal_cells,
)
from .grids import Grid
from .policy_summary import NO_ACTION, PolicySummary
from .state_axis import StateAxis, parse_numeric_labels
from .style import (
    MAX_TICK_LABELS,
    MUTED_COLOR,
    PRIMARY_COLOR,
    VALUE_COLORMAP,
    draw_legend,
    draw_shared_legend,
    ensure_axes,
)
from .value_summary import ValueSummary, summarize_solution, summarize_values

_MAX_POINTS_PER_COLOR = 3000
_ACTION_COLORS = ("C0", "C1", "C2", "C3", "C4", "C5", "C9")
_TEXT_ROW_OFFSET = 0.2  # in a small grid, the value and the action share a cell


def values(
    solution: Solution | AverageReward | Problem,
    shape: tuple[int, int] | None = None,
    *,
    policy: PolicyLike | None = None,
    values: ArrayLike | None = None,
    t: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the value of each state, and its action.

    States whose labels have two fields are drawn as a heat map, from red (low) to blue (high), with
    the reward for entering each terminal state. A third field gives one panel for each of its
    values, up to 12. Other states are plotted along the x axis, and colored by action.

    Args:
        solution: The result of a planner. A problem is solved first, unless `policy` or `values`
            is given.
        shape: `(rows, columns)` of a heat map. Unless the state labels are coordinates, the states
            fill it in row-major order.
        policy: The policy to show on the problem of `solution`, in any form that `score` accepts.
            Its exact values are shown too, unless `values` is given.
        values: The values to show, such as a learner's estimates: an array in the order of
            `model.states`, or a Series or mapping by state label.
        t: The step to show, if the values or the policy depend on the step.
        ax: The axes to draw on. None creates a figure.

    Returns:
        The axes. If the function creates several panels and `ax` is None, the first panel.

    Raises:
        ValueError: An argument does not match the problem, or `solution` is an `AverageReward` and
            neither `policy` nor `values` is given.

    Examples:
        >>> import gymnasium as gym
        >>> from mdp_agents import plot
        >>> ax = plot.values(gym.make("FrozenLake-v1"), shape=(4, 4))
        >>> ax.get_xlabel(), ax.get_ylabel()
        ('column', 'row')
    """
    if values is None:
        summary = summarize_solution(solution, policy, t)
    else:
        summary = summarize_values(solution, policy, values, t)
    grids = build_grids(summary.task, shape)
    if not grids:
        ax = ensure_axes(ax)
        _draw_values_by_state(ax, summary, t)
        return ax
    panels = create_panels(ax, grids)
    _draw_heat_maps(panels, summary, list(grids.values()), t)
    return ax or panels[0]


def _format_action_caption(policy: PolicySummary, t: int) -> str:
    caption = "most likely action" if policy.find_stochastic_states(t).any() else "action"
    return f"{caption} at step {t}" if policy.policy.is_time_dependent else caption


def _draw_values_by_state(ax: Axes, summary: ValueSummary, t: int) -> None:
    """Plot value against state. Each of the most frequent actions has its own color."""
    task, values, actions, policy, label = summary
    model = task.model
    axis = StateAxis(model)
    action_counts = np.bincount(actions[actions != NO_ACTION])
    color_count = min(len(_ACTION_COLORS), np.count_nonzero(action_counts))
    frequent_actions = np.argsort(-action_counts, kind="stable")[:color_count]
    color_by_action = dict(zip(sorted(frequent_actions.tolist()), _ACTION_COLORS, strict=False))

    # Each color is subsampled separately so that rare actions remain visible. They are drawn last.
    groups = [np.flatnonzero(actions == action) for action in frequent_actions]
    groups.append(np.flatnonzero(~np.isin(actions, frequent_actions)))
    states = np.concatenate([group[:: len(group) // _MAX_POINTS_PER_COLOR + 1] for group in groups])
    other_color = MUTED_COLOR if policy else PRIMARY_COLOR
    colors = [
        FOREGROUND_COLOR if model.ends[state] else color_by_action.get(actions[state], other_color)
        for state in states
    ]
    if model.num_states <= MAX_TICK_LABELS:
        _draw_value_bars(ax, axis.ranks[states], values[states], colors)
        axis.label_ranks(ax)
    else:
        is_finite = np.isfinite(values)
        is_visible = (is_finite & np.isfinite(axis.coordinates))[states]
        states = states[is_visible]
        colors = list(compress(colors, is_visible))
        ax.scatter(axis.coordinates[states], values[states], c=colors, s=9, lw=0)
        axis.label_coordinates(ax)
        if omitted_count := np.count_nonzero(~is_finite & ~model.ends):
            ax.set_title(f"{omitted_count:,} infinite or undefined values are omitted", size=10)
    ax.set_ylabel(label)
    if policy is None:
        return

    label_by_color = {
        color: policy.action_names[action] for action, color in color_by_action.items()
    }
    for color, name in ((MUTED_COLOR, "(other)"), (FOREGROUND_COLOR, "(terminal)")):
        if color in colors:
            label_by_color[color] = name
    draw_legend(
        ax,
        [Line2D([], [], color=color, marker="s", linestyle="") for color in label_by_color],
        list(label_by_color.values()),
        title=_format_action_caption(policy, t),
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )


def _draw_value_bars(ax: Axes, x: Indices, values: Floats, colors: list[str]) -> None:
    """Draw a bar for each finite value, a marker for each zero, and text for the other values."""
    is_finite = np.isfinite(values)
    is_zero = values == 0
    ax.bar(x[is_finite], values[is_finite], color=list(compress(colors, is_finite)))
    zero_colors = list(compress(colors, is_zero))
    ax.scatter(x[is_zero], values[is_zero], c=zero_colors, marker="s", clip_on=False)
    transform = ax.get_xaxis_transform()
    for position, value, color in compress(zip(x, values, colors, strict=True), ~is_finite):
        text = "undefined" if np.isnan(value) else f"{value:+}"
        ax.text(position, 0.5, text, color=color, ha="center", rotation=90, transform=transform)


def _draw_heat_maps(panels: list[Axes], summary: ValueSummary, grids: list[Grid], t: int) -> None:
    """Draw on each panel the corresponding grid, with one color scale for all of them."""
    model = summary.task.model
    values = np.where(model.ends, np.nan, summary.values)
    is_finite = np.isfinite(values)
    norm = Normalize()
    norm.autoscale(values[is_finite])
    directions = infer_action_directions(model, grids[0])
    is_spatial = directions is not None
    handles: list[Artist] = []
    omitted_states_text = format_omitted_states(summary.task, grids, values)
    # A bare number would be mistaken for a second value.
    name_prefix = "" if np.isnan(parse_numeric_labels(model.actions)).all() else "a = "
    has_actions = is_spatial or grids[0].is_small
    if has_actions and summary.policy and summary.policy.find_stochastic_states(t).any():
        handles.append(Line2D([], [], visible=False, label="each cell: most likely action"))
    for ax, grid in zip(panels, grids, strict=True):
        image = grid.draw_values(ax, values, VALUE_COLORMAP, norm)
        if is_spatial:
            grid, unreachable_handles = cover_unreachable_cells(ax, model, grid)
            handles += unreachable_handles
        nonterminal_cells = grid.select_states(~model.ends)
        nonfinite_cells = nonterminal_cells.select_states(~is_finite)
        xlabel_suffix = omitted_states_text
        if nonfinite_cells.cell_count:
            nonfinite_cells.fill_cells(ax, MUTED_COLOR)
            xlabel_suffix = " (gray cells are not finite)" + xlabel_suffix
        if grid.is_small:
            _draw_value_texts(ax, nonterminal_cells, values)
        row_offset = _TEXT_ROW_OFFSET if grid.is_small else 0
        draw_actions(
            ax,
            model,
            grid,
            directions,
            summary.actions,
            row_offset=row_offset,
            name_prefix=name_prefix,
        )
        handles += mark_start_and_terminal_cells(ax, model, grid)
        grid.label_axes(ax, is_spatial=is_spatial, xlabel_suffix=xlabel_suffix)
    panels[0].figure.colorbar(image, ax=panels, label=summary.label, shrink=0.9)
    draw_shared_legend(panels, handles)


def _draw_value_texts(ax: Axes, grid: Grid, values: Floats) -> None:
    """Draw the value of each cell, with as many digits as fit and no exponent below 1e6."""
    cell_values = values[grid.states]
    max_magnitude = np.abs(cell_values[np.isfinite(cell_values)]).max(initial=0)
    digit_count = 4 if max(grid.shape) <= 8 else 3
    if max_magnitude < 1:
        format_spec = f".{digit_count - 1}g"  # the leading 0 takes one digit
    elif 10**digit_count <= max_magnitude < 1e6:
        format_spec = ".0f"
    else:
        format_spec = f".{digit_count}g"
    grid.draw_texts(
        ax, lambda state: format(values[state], format_spec), row_offset=-_TEXT_ROW_OFFSET
    )
