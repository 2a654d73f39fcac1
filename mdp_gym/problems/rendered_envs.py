"""Base classes that render an env's states as a line or as a grid."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from ..envs.env import MDPEnv
lazy from ..envs.rendering import Canvas

_MAX_LINE_LENGTH = 15
_MAX_GRID_ROWS = 13
_MAX_GRID_COLUMNS = 31

EMPTY_SYMBOL = "."
WALL_SYMBOL = "#"
_AGENT_SYMBOL = "@"


def _get_window(center: int, count: int, max_length: int) -> range:
    """Return at most `max_length` of the indices below `count`, centered where possible."""
    start = max(0, min(center - max_length // 2, count - max_length))
    return range(start, min(start + max_length, count))


class LineEnv(MDPEnv):
    """An env that is rendered as numbered positions on a line, one for each state."""

    POSITION_NAME: ClassVar[str] = "position"
    FIRST_POSITION: ClassVar[int] = 0

    def _get_visible_states(self) -> range:
        return _get_window(self._get_state(), self.model.num_states, _MAX_LINE_LENGTH)

    def _format_state(self) -> str:
        states = self._get_visible_states()
        words = [str(state + self.FIRST_POSITION) for state in states]
        current_index = states.index(self._get_state())
        words[current_index] = f"[{words[current_index]}]"
        prefix = "... " if states.start > 0 else ""
        suffix = " ..." if states.stop < self.model.num_states else ""
        return prefix + " ".join(words) + suffix

    def _draw_state(self, canvas: Canvas) -> None:
        states = self._get_visible_states()
        current_state = self._get_state()
        x_positions = np.linspace(0, 1, len(states) + 2)[1:-1]
        left = x_positions[0] if states.start == 0 else 0
        right = x_positions[-1] if states.stop == self.model.num_states else 1
        canvas.draw_horizontal_line(left, right, 0.55)
        label_stride = 4 if states.stop > 999 else 1  # adjacent four-digit labels would overlap
        for x, state in zip(x_positions, states, strict=True):
            marker = "s" if self.model.ends[state] else "o"
            canvas.draw_marker(x, 0.55, marker, highlight=state == current_state)
            if (state - current_state) % label_stride == 0:
                canvas.draw_text(x, 0.4, f"{state + self.FIRST_POSITION:,}", font_size=9)
        position = current_state + self.FIRST_POSITION
        last_position = self.model.num_states - 1 + self.FIRST_POSITION
        title = f"{self.POSITION_NAME} {position:,} of {last_position:,}"
        canvas.draw_text(0.5, 0.85, title, font_size=14)


class GridEnv(MDPEnv, ABC):
    """An env whose states are the cells of a grid in row-major order, rendered as a map.

    Attributes:
        shape: The numbers of rows and columns.
    """

    shape: tuple[int, int]

    @abstractmethod
    def _get_symbol(self, row: int, column: int) -> str:
        """Return the character that represents a cell."""

    def _get_visible_map(self) -> tuple[list[list[str]], tuple[int, int]]:
        """Return the symbols around the agent, and the agent's row and column among them."""
        row_count, column_count = self.shape
        agent_row, agent_column = divmod(self._get_state(), column_count)
        rows = _get_window(agent_row, row_count, _MAX_GRID_ROWS)
        columns = _get_window(agent_column, column_count, _MAX_GRID_COLUMNS)
        symbols = [[self._get_symbol(row, column) for column in columns] for row in rows]
        return symbols, (rows.index(agent_row), columns.index(agent_column))

    def _format_state(self) -> str:
        symbols, (row, column) = self._get_visible_map()
        symbols[row][column] = _AGENT_SYMBOL
        return "\n".join(map("".join, symbols))

    def _draw_state(self, canvas: Canvas) -> None:
        symbols, agent_cell = self._get_visible_map()
        texts = [[symbol.strip(EMPTY_SYMBOL + WALL_SYMBOL) for symbol in row] for row in symbols]
        canvas.draw_grid(texts, np.array(symbols) == WALL_SYMBOL, agent_cell)
