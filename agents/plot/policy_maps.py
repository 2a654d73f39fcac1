"""Plots of the action that a policy takes in each state."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mdp_gym.envs.rendering import BACKGROUND_COLOR, FOREGROUND_COLOR
from mdp_gym.model import expand_offsets
from mdp_gym.utils.text_formatting import abbreviate_labels, format_label
from mdp_gym.utils.type_aliases import Floats

from ..planning.average_reward import AverageReward
from ..planning.solution import Solution
from ..policies.adapters import PolicyLike
from ..task import Problem
from .action_colors import ActionColors, compute_stripe_count, create_stripe_handles
from .arguments import summarize_policy
from .grid_layout import build_grids, create_panels
from .grid_overlays import (
    cover_unreachable_cells,
    draw_actions,
    format_omitted_states,
    infer_action_directions,
    mark_start_and_terminal_cells,
)
from .grids import Grid
from .policy_by_state import draw_actions_by_state, draw_actions_by_step
from .policy_summary import NO_ACTION, TIE_LABEL, PolicySummary
from .style import MUTED_COLOR, STATE_COLOR, draw_shared_legend, ensure_axes

_MAX_NUMBERED_SIDE = 25  # cells per side at which a cell still fits a short number
_MAX_STEP_PANELS = 4
_STOCHASTIC_MARKERS = "os^Dv"  # for the stochastic cells of a grid that is too large for text
_TIE_COLOR = "#9fb0c3"


def policy(
    solution: Solution | AverageReward | Problem,
    shape: tuple[int, int] | None = None,
    *,
    policy: PolicyLike | None = None,
    t: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the action of each state, or the probabilities of its actions.

    States whose labels have two fields are drawn as a grid. A third field gives one panel for each
    of its values, up to 12. Actions that move between cells are drawn as arrows, or as colors if a
    side has more than 30 cells. A cell of a stochastic policy is divided among the colors of its
    actions, in proportion to their probabilities. A deterministic solution also shows the actions
    that tie with its own, as gray arrows or markers.

    Args:
        solution: The result of a planner or of `average_reward`. A problem is solved first, unless
            `policy` is given.
        shape: `(rows, columns)` of a grid. Unless the state labels are coordinates, the states fill
            it in row-major order.
        policy: The policy to show on the problem of `solution`, in any form that `score` accepts.
        t: The step to show, for a policy that depends on the step. None shows how the policy
            changes over the steps, or step 0 if there are several panels.
        ax: The axes to draw on. None creates a figure.

    Returns:
        The axes. If the function creates several panels and `ax` is None, the first panel.

    Raises:
        ValueError: `shape` or `policy` does not match the problem, or the policy has no step `t`.

    Examples:
        >>> from mdp_agents import always_walk, plot
        >>> from mdp_gym import FlakyTramMDP
        >>> [label.get_text() for label in plot.policy(FlakyTramMDP()).get_yticklabels()]
        ['walk', 'tram']
        >>> ax = plot.policy(FlakyTramMDP(), policy=always_walk)
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['walk']
    """
    summary = summarize_policy(solution, policy, t)
    grids = build_grids(summary.task, shape)
    change_steps = summary.find_change_steps() if t is None else []
    step = t or 0
    if not grids:
        ax = ensure_axes(ax)
        if change_steps:
            draw_actions_by_step(ax, summary)
        else:
            draw_actions_by_state(ax, summary, step)
        return ax

    steps = [step] * len(grids)
    if len(grids) == 1 and change_steps:
        [grid] = grids.values()
        steps = _select_panel_steps(change_steps)
        grids = {f"step {panel_step}": grid for panel_step in steps}
    elif summary.policy.is_time_dependent:
        grids = {f"{title}, step {step}".removeprefix(", "): grid for title, grid in grids.items()}
    panels = create_panels(ax, grids)
    _draw_policy_maps(panels, summary, list(grids.values()), steps)
    return ax or panels[0]


def _select_panel_steps(change_steps: list[int]) -> list[int]:
    """Select step 0 and evenly spaced entries of `change_steps`, including the last."""
    candidates = [0, *change_steps]
    indices = np.linspace(0, len(candidates) - 1, min(len(candidates), _MAX_STEP_PANELS))
    return [candidates[index] for index in indices.round().astype(int)]


def _draw_policy_maps(
    panels: list[Axes], summary: PolicySummary, grids: list[Grid], steps: list[int]
) -> None:
    """Draw on each panel the corresponding grid, with the actions at the corresponding step."""
    model = summary.model
    directions = infer_action_directions(model, grids[0])
    is_spatial = directions is not None
    is_stochastic = any(summary.find_stochastic_states(t).any() for t in steps)
    is_dense = grids[0].is_dense
    # Only a small grid can show by name an action that is not a move.
    are_all_visible = directions is not None and (grids[0].is_small or directions.any(axis=1).all())
    has_colors = is_stochastic or is_dense or not are_all_visible
    colors = ActionColors(summary, steps, directions)
    stripe_count = compute_stripe_count(grids[0].shape) if is_stochastic else 1
    handles = colors.draw_scale(panels) if has_colors else []
    handles += create_stripe_handles() if is_stochastic else []
    xlabel_suffix = format_omitted_states(
        summary.task, grids, np.column_stack([summary.get_actions(t) for t in steps])
    )
    if model.is_approximate:
        xlabel_suffix += " (approximated on a grid)"
    for ax, grid, t in zip(panels, grids, steps, strict=True):
        if has_colors:
            stripes = colors.encode_actions(summary.compute_action_quantiles(t, stripe_count))
            grid.draw_values(ax, stripes, colors.colormap, colors.norm)
        else:
            grid.select_states(~model.ends).fill_cells(ax, STATE_COLOR)
        if is_spatial:
            grid, unreachable_handles = cover_unreachable_cells(ax, model, grid)
            handles += unreachable_handles
        handles += _mark_undefined_cells(ax, summary, grid, t)
        handles += _draw_ties(ax, summary, grid, t, None if is_dense else directions)
        if not is_dense:
            _draw_certain_actions(ax, summary, grid, t, directions, colors)
        handles += _draw_probability_texts(ax, summary, grid, t, colors.names)
        handles += mark_start_and_terminal_cells(ax, model, grid)
        grid.label_axes(ax, is_spatial=is_spatial, xlabel_suffix=xlabel_suffix)
    draw_shared_legend(panels, handles)


def _mark_undefined_cells(ax: Axes, summary: PolicySummary, grid: Grid, t: int) -> list[Artist]:
    """Fill the nonterminal cells in which the policy has no action. Return the legend handles."""
    cells = grid.select_states((summary.get_actions(t) == NO_ACTION) & ~summary.model.ends)
    if not cells.cell_count:
        return []
    cells.fill_cells(ax, MUTED_COLOR)
    return [Patch(color=MUTED_COLOR, label="no action")]


def _draw_certain_actions(
    ax: Axes,
    summary: PolicySummary,
    grid: Grid,
    t: int,
    directions: Floats | None,
    colors: ActionColors,
) -> None:
    """Draw an arrow, a name or a number in each cell whose action has probability 1."""
    actions = summary.get_actions(t)
    cells = grid.select_states((actions != NO_ACTION) & ~summary.find_stochastic_states(t))
    if not colors.is_continuous:
        draw_actions(ax, summary.model, cells, directions, actions)
    elif max(grid.shape) <= _MAX_NUMBERED_SIDE:
        numbers = colors.encode_actions(actions)
        font_scale = 1 if grid.is_small else 1.7
        cells.draw_texts(ax, lambda state: f"{numbers[state]:g}", font_scale=font_scale)


def _draw_probability_texts(
    ax: Axes, summary: PolicySummary, grid: Grid, t: int, action_names: list[str]
) -> list[Artist]:
    """Write the probabilities in the stochastic cells. In a large grid, mark them if they are few.

    Returns:
        The legend handles, which list the probabilities of the marked cells.
    """
    cells = grid.select_states(summary.find_stochastic_states(t))
    if grid.is_small:
        names = abbreviate_labels(action_names, max(70 // max(grid.shape), 8))
        cells.draw_texts(
            ax,
            lambda state: "\n".join(summary.format_probabilities(t, state, names)),
            font_scale=0.7,
        )
        return []
    if cells.cell_count > len(_STOCHASTIC_MARKERS):
        return []
    handles: list[Artist] = []
    step_text = f", step {t}" if summary.policy.is_time_dependent else ""
    for index, state in enumerate(cells.states.tolist()):
        heading = format_label(summary.model.states[state], 30) + step_text
        handles += ax.plot(
            cells.columns[index],
            cells.rows[index],
            _STOCHASTIC_MARKERS[index],
            color=FOREGROUND_COLOR,
            markerfacecolor=BACKGROUND_COLOR,
            label="\n".join([heading, *summary.format_probabilities(t, state, action_names)]),
        )
    return handles


def _draw_ties(
    ax: Axes, summary: PolicySummary, grid: Grid, t: int, directions: Floats | None
) -> list[Artist]:
    """Draw tied actions as light arrows, or as a dot in the cell if `directions` is None.

    Returns:
        The legend handles.
    """
    model = summary.model
    grid = grid.select_states(~model.ends)
    cell_by_state = np.full(model.num_states, -1)
    cell_by_state[grid.states] = np.arange(grid.cell_count)
    cell_by_choice = cell_by_state[expand_offsets(model.choice_offsets)]
    choices = np.flatnonzero(summary.find_tied_choices(t) & (cell_by_choice >= 0))
    if not len(choices):
        return []
    cells = grid.select_cells(cell_by_choice[choices])
    if directions is not None:
        cells.draw_arrows(ax, directions[model.choice_action[choices]], _TIE_COLOR)
        return [Line2D([], [], color=_TIE_COLOR, marker=">", label=TIE_LABEL)]
    [dots] = ax.plot(
        cells.columns + 0.35,
        cells.rows + 0.35,
        color=FOREGROUND_COLOR,
        linestyle="",
        marker="o",
        markersize=min(3, 60 / max(grid.shape)),
        label=f"{TIE_LABEL} exists",
    )
    return [dots]
