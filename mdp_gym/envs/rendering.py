"""The drawing surface for the `rgb_array` and `human` render modes."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray
lazy from matplotlib import pyplot

from ..utils.text_formatting import format_label
from ..utils.type_aliases import Mask

HIGHLIGHT_COLOR = "#f2a541"
BACKGROUND_COLOR = "#ffffff"
FOREGROUND_COLOR = "#33383f"
# Text properties that stop matplotlib from parsing a user's label as mathtext or TeX.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}

# 640 x 256 pixels. Video codecs require both dimensions to be multiples of 16.
_FIGURE_INCHES = (6.4, 2.56)
_DPI = 100
_MAX_LISTED_ACTIONS = 30
# The area above the caption that a grid may fill, in fractions of the figure.
_GRID_WIDTH = 0.96
_GRID_HEIGHT = 0.76
_GRID_CENTER_Y = 0.59


class Canvas:
    """A figure with coordinates from 0 to 1 on both axes.

    Args:
        use_window: Whether to display frames in a window instead of returning their pixels.
    """

    def __init__(self, use_window: bool) -> None:
        self._use_window = use_window
        if use_window:
            self._figure = pyplot.figure(figsize=_FIGURE_INCHES, dpi=_DPI)
        else:
            self._figure = Figure(figsize=_FIGURE_INCHES, dpi=_DPI)
            self._agg_canvas = FigureCanvasAgg(self._figure)
        self._axes = self._figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(0, 1))
        self._axes.set_axis_off()

    def start_frame(self, caption: str) -> None:
        """Erase the previous frame and draw `caption` at the bottom."""
        for artist in [*self._axes.texts, *self._axes.lines, *self._axes.patches]:
            artist.remove()
        self.draw_text(0.5, 0.12, format_label(caption), font_size=12)

    def finish_frame(self, duration_seconds: float) -> NDArray[np.uint8] | None:
        """Return the frame's RGB pixels, or display it for `duration_seconds` and return None."""
        if not self._use_window:
            self._agg_canvas.draw()  # type: ignore[no-untyped-call]
            rgba = np.array(self._agg_canvas.buffer_rgba())  # type: ignore[no-untyped-call]
            return rgba[..., :3].copy()
        if self._figure.canvas.required_interactive_framework:  # None without a display
            self._figure.show()
            self._figure.canvas.draw_idle()
            self._figure.canvas.start_event_loop(duration_seconds)
        return None

    def close(self) -> None:
        """Close the window, if there is one."""
        if self._use_window:
            pyplot.close(self._figure)

    def draw_state(self, state_label: Hashable, action_labels: Sequence[Hashable]) -> None:
        """Draw `state_label` in a box, and list `action_labels` below it."""
        state_text = format_label(state_label, 36)
        self.draw_text(
            0.5, 0.65, state_text, font_size=16, box_style="round,pad=0.7", highlight=True
        )
        if action_labels:
            names = [format_label(label, 20) for label in action_labels[:_MAX_LISTED_ACTIONS]]
            actions_text = format_label(f"actions: {', '.join(names)}", 70)
            self.draw_text(0.5, 0.33, actions_text, font_size=10)

    def draw_grid(
        self, texts: Sequence[Sequence[str]], is_wall: Mask, highlighted_cell: tuple[int, int]
    ) -> None:
        """Draw square cells that contain `texts`, with the first row at the top."""
        row_count, column_count = is_wall.shape
        aspect_ratio = _FIGURE_INCHES[0] / _FIGURE_INCHES[1]
        height = min(_GRID_HEIGHT / row_count, _GRID_WIDTH * aspect_ratio / column_count)
        width = height / aspect_ratio
        font_size = round(min(16, 100 * height))
        for row, column in np.ndindex(row_count, column_count):
            left = 0.5 + (column - column_count / 2) * width
            bottom = _GRID_CENTER_Y + (row_count / 2 - row - 1) * height
            color = FOREGROUND_COLOR if is_wall[row, column] else BACKGROUND_COLOR
            if (row, column) == highlighted_cell:
                color = HIGHLIGHT_COLOR
            self.draw_rectangle(left, bottom, width, height, color)
            if text := texts[row][column]:
                self.draw_text(left + width / 2, bottom + height / 2, text, font_size=font_size)

    def draw_gauge(self, y: float, text: str, fraction: float) -> None:
        """Draw `text` beside a horizontal bar that is filled to `fraction`."""
        self.draw_text(0.17, y, text, font_size=12)
        self.draw_rectangle(0.33, y - 0.07, 0.6, 0.14, BACKGROUND_COLOR)
        self.draw_rectangle(0.33, y - 0.07, 0.6 * fraction, 0.14, HIGHLIGHT_COLOR)

    def draw_rectangle(
        self, left: float, bottom: float, width: float, height: float, color: str
    ) -> None:
        """Draw an outlined rectangle that is filled with `color`."""
        rectangle = Rectangle((left, bottom), width, height, fc=color, ec=FOREGROUND_COLOR, lw=0.5)
        self._axes.add_artist(rectangle)

    def draw_horizontal_line(self, left: float, right: float, y: float) -> None:
        """Draw a line from `(left, y)` to `(right, y)`."""
        self._axes.plot((left, right), (y, y), color=FOREGROUND_COLOR, linewidth=1)

    def draw_marker(self, x: float, y: float, marker: str, *, highlight: bool) -> None:
        """Draw the matplotlib `marker` at `(x, y)`, filled with color if `highlight` is set."""
        face_color = HIGHLIGHT_COLOR if highlight else BACKGROUND_COLOR
        self._axes.plot(x, y, marker, ms=17, mfc=face_color, mec=FOREGROUND_COLOR)

    def draw_text(
        self,
        x: float,
        y: float,
        text: str,
        *,
        font_size: int,
        box_style: str | None = None,
        highlight: bool = False,
    ) -> None:
        """Draw `text` centered at `(x, y)`, optionally in a box of a matplotlib `box_style`."""
        box = None
        if box_style:
            face_color = HIGHLIGHT_COLOR if highlight else BACKGROUND_COLOR
            box = {"boxstyle": box_style, "facecolor": face_color, "edgecolor": FOREGROUND_COLOR}
        self._axes.text(
            x,
            y,
            text,
            size=font_size,
            color=FOREGROUND_COLOR,
            ha="center",
            va="center",
            bbox=box,
            **LITERAL_TEXT,
        )
