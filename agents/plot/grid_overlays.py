"""Annotations that value maps and policy maps share: actions, start states and terminal states."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle
from numpy.typing import NDArray

from mdp_gym import Model
from mdp_gym.envs.rendering import FOREGROUND_COLOR
from mdp_gym.utils.text_formatting import abbreviate_labels
from mdp_gym.utils.type_aliases import Floats, Indices

from ..task import Task
from .grids import Grid
from .policy_summary import NO_ACTION

_DIRECTION_NAMES = {"up", "down", "left", "right", "north", "south", "east", "west"}
_MAX_MOVES = 9  # to the eight neighboring cells, or none
_MIN_DISPLACEMENT = 1e-9  # a smaller total is rounding error
_UNREACHABLE_COLOR = "#6d5a55"
_ENTRY_REWARD_COLORS = ("#6a3d9a", "#0b6e6e", "#14307a")


class _TerminalRewards(NamedTuple):
    """For each state, the range of the rewards of the outcomes that terminate in it.

    Where there is no such outcome, `minimum` is +inf and `maximum` is -inf.
    """

    minimum: Floats
    maximum: Floats

    def format_range(self, state: int) -> str:
        """Format the range of `state`, as one number if its bounds print the same."""
        minimum = _format_reward(self.minimum[state])
        maximum = _format_reward(self.maximum[state])
        return minimum if minimum == maximum else f"{minimum} to {maximum}"


def infer_action_directions(model: Model, grid: Grid) -> Floats | None:
    """Return each action's `(down, right)` direction, or None if the actions are not moves.

    Envs number their directions differently, so a direction is inferred from the transitions: it is
    the action's probability-weighted displacement to neighboring cells, rounded to a unit step.
    """
    if model.num_actions > _MAX_MOVES or len(model.prob) > _MAX_MOVES * len(model.choice_action):
        return None
    positions = np.full((model.num_states, 2), np.nan)
    positions[grid.states] = np.column_stack([grid.rows, grid.columns])
    source_states, actions = model.compute_outcome_sources()
    displacements = np.nan_to_num(positions[model.next_state] - positions[source_states])
    weights = model.prob * (np.abs(displacements).max(axis=1) == 1)
    totals = np.column_stack(
        [np.bincount(actions, weights * offsets, model.num_actions) for offsets in displacements.T]
    )
    norms = np.abs(totals).max(axis=1, keepdims=True)
    directions = np.round(totals / np.where(norms > _MIN_DISPLACEMENT, norms, 1))
    # An action such as serving one of two queues also leads to a neighboring cell. Unlike a move,
    # it has no opposite action.
    is_opposite = (directions[:, None] == -directions).all(axis=2) & directions.any(axis=1)
    has_direction_names = {str(label).lower() for label in model.actions} <= _DIRECTION_NAMES
    return np.asarray(directions) if is_opposite.any() or has_direction_names else None


def draw_actions(
    ax: Axes,
    model: Model,
    grid: Grid,
    directions: Floats | None,
    actions: Indices,
    *,
    row_offset: float = 0,
    name_prefix: str = "",
) -> None:
    """Draw each state's entry of `actions` as an arrow, or by name if it is not a move.

    Names are drawn only in a small grid. `directions` is the result of `infer_action_directions`.
    """
    action_cells = grid.select_states(actions != NO_ACTION)
    is_move = np.zeros(model.num_states, dtype=bool)
    if directions is not None:
        is_move = np.abs(directions).sum(axis=1)[actions] > 0
    if grid.is_small:
        names = abbreviate_labels(model.actions, max(70 // max(grid.shape), 8))
        action_cells.select_states(~is_move).draw_texts(
            ax,
            lambda state: name_prefix + names[actions[state]],
            row_offset=row_offset,
            font_scale=0.85,
        )
    if directions is not None:
        move_cells = action_cells.select_states(is_move)
        cell_directions = directions[actions[move_cells.states]]
        move_cells.draw_arrows(ax, cell_directions, FOREGROUND_COLOR, row_offset=row_offset)


def cover_unreachable_cells(ax: Axes, model: Model, grid: Grid) -> tuple[Grid, list[Artist]]:
    """Cover the cells that no transition enters, such as those of a cliff or a wall.

    Start states and terminal states are never covered.

    Returns:
        The grid of the remaining cells, and the legend handles.
    """
    source_states, _ = model.compute_outcome_sources()
    is_visible = (model.start > 0) | model.ends
    is_visible[model.next_state[model.next_state != source_states]] = True
    unreachable_cells = grid.select_states(~is_visible)
    if not unreachable_cells.cell_count:
        return grid, []
    unreachable_cells.fill_cells(ax, _UNREACHABLE_COLOR)
    return grid.select_states(is_visible), [Patch(color=_UNREACHABLE_COLOR, label="unreachable")]


def mark_start_and_terminal_cells(ax: Axes, model: Model, grid: Grid) -> list[Artist]:
    """Outline the start states and fill the terminal states. Return the legend handles."""
    terminal_handles = _mark_terminal_cells(ax, model, grid)
    return _mark_start_cells(ax, model, grid) + terminal_handles


def _mark_start_cells(ax: Axes, model: Model, grid: Grid) -> list[Artist]:
    """Outline the start states, unless they are more than a quarter of the cells."""
    cells = grid.select_states(model.start > 0)
    if not 0 < cells.cell_count <= max(grid.cell_count // 4, 1):
        return []
    side_length = max(1.0, max(grid.shape) / 60) * 0.92  # remains visible in a large grid
    style: dict[str, Any] = {"fill": False, "edgecolor": FOREGROUND_COLOR, "linewidth": 2.5}
    for row, column in zip(cells.rows.tolist(), cells.columns.tolist(), strict=True):
        corner = (column - side_length / 2, row - side_length / 2)
        ax.add_patch(Rectangle(corner, side_length, side_length, clip_on=False, **style))
    return [Patch(label="start", **style)]


def _mark_terminal_cells(ax: Axes, model: Model, grid: Grid) -> list[Artist]:
    """Fill the terminal states, and show their entry rewards.

    A small grid has the rewards in its cells. A larger one has a color for each, if there are few.
    """
    cells = grid.select_states(model.ends)
    if not cells.cell_count:
        return []
    cells.fill_cells(ax, FOREGROUND_COLOR)
    handle = Patch(color=FOREGROUND_COLOR, label="terminal")
    rewards = _compute_terminal_rewards(model)
    entered_cells = cells.select_states(np.isfinite(rewards.minimum))
    if grid.is_small:
        entered_cells.draw_texts(
            ax,
            lambda state: rewards.format_range(state).replace("to ", "to\n"),
            font_scale=0.85,
            color="white",
        )
        if entered_cells.cell_count:
            handle.set_label("terminal (entry reward)")
        return [handle]

    texts = np.array([rewards.format_range(state) for state in entered_cells.states])
    distinct_texts = np.unique(texts)
    if len(distinct_texts) > len(_ENTRY_REWARD_COLORS):
        return [handle]
    handles: list[Artist] = [handle] if entered_cells.cell_count < cells.cell_count else []
    for text, color in zip(distinct_texts, _ENTRY_REWARD_COLORS, strict=False):
        entered_cells.select_cells(texts == text).fill_cells(ax, color)
        handles.append(Patch(color=color, label=f"terminal, entry reward {text}"))
    return handles


def _compute_terminal_rewards(model: Model) -> _TerminalRewards:
    final_states = model.next_state[model.terminated]
    final_rewards = model.reward[model.terminated]
    minimum = np.full(model.num_states, np.inf)
    maximum = np.full(model.num_states, -np.inf)
    np.minimum.at(minimum, final_states, final_rewards)
    np.maximum.at(maximum, final_states, final_rewards)
    return _TerminalRewards(minimum, maximum)


def format_omitted_states(task: Task, grids: list[Grid], state_data: NDArray[Any]) -> str:
    """Return a suffix for an axis label that counts the nonterminal states that `grids` omit.

    A state is not omitted if another with the same observation and `state_data` has a cell.
    """
    model = task.model
    mapping = task.nontrivial_mapping
    observations = mapping.observation_indices if mapping else np.arange(model.num_states)
    visible_states = np.concatenate([grid.states for grid in grids])
    state_by_observation = np.full(int(observations.max()) + 1, -1)
    state_by_observation[observations[visible_states]] = visible_states
    representatives = state_by_observation[observations]
    is_equal = np.isclose(state_data, state_data[representatives], atol=0, equal_nan=True)
    is_visible = (representatives >= 0) & is_equal.reshape(model.num_states, -1).all(axis=1)
    is_visible[visible_states] = True
    omitted_count = np.count_nonzero(~is_visible & ~model.ends)
    return f"\n(nonterminal states not shown: {omitted_count:,})" if omitted_count else ""


def _format_reward(reward: float) -> str:
    return f"{reward:+.3g}" if reward else "0"
