"""The color scale of the actions in a policy map."""

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from mdp_gym.utils.type_aliases import Floats, Indices

from .policy_summary import NO_ACTION, PolicySummary
from .state_axis import parse_numeric_labels

_MAX_CATEGORICAL_NUMBERS = 3  # more numeric actions than this get a continuous color scale
_GRAY_INDEX = 8  # in Set3
_CATEGORY_COLORS = np.delete(colormaps["Set3"](np.arange(12)), _GRAY_INDEX, axis=0)
_OTHER_COLOR = colormaps["Set3"](_GRAY_INDEX)
_ARROW_SYMBOLS = (("↖", "↑", "↗"), ("←", "", "→"), ("↙", "↓", "↘"))  # by (down + 1, right + 1)
_MAX_STRIPES_PER_CELL = 100
_MAX_STRIPES_PER_ROW = 4000
_MAX_STRIPES = 4_000_000


def compute_stripe_count(shape: tuple[int, int]) -> int:
    """Return the number of stripes that show a distribution in each cell of a `shape` image."""
    row_count, column_count = shape
    row_limit = min(_MAX_STRIPES_PER_ROW, _MAX_STRIPES // row_count)
    return max(1, min(_MAX_STRIPES_PER_CELL, row_limit // column_count))


def create_stripe_handles() -> list[Artist]:
    """Return the legend handles that explain the stripes of a stochastic policy."""
    return [Patch(visible=False, label="stripe width\n= probability")]


class ActionColors:
    """A color scale: continuous for many numeric actions, and otherwise categorical.

    No two listed categories share a color. The least frequent actions are merged if necessary.

    Args:
        summary: The policy whose actions are colored.
        steps: The steps that the plot shows.
        directions: The result of `infer_action_directions`. Moves are always categorical.

    Attributes:
        is_continuous: Whether colors represent the numeric values of the action labels.
        names: The name of each action, after the arrow symbol of a move.
        colormap: The colormap of the scale.
        norm: The range of the scale.
    """

    def __init__(
        self, summary: PolicySummary, steps: list[int], directions: Floats | None = None
    ) -> None:
        numbers = parse_numeric_labels(summary.model.actions)
        is_numeric = not np.isnan(numbers).any()
        self.names = summary.action_names
        self._legend_prefix = "action " if is_numeric and directions is None else ""
        if directions is not None:
            self.names = [
                f"{_ARROW_SYMBOLS[down + 1][right + 1]} {name}".lstrip()
                for name, (down, right) in zip(self.names, directions.astype(int), strict=True)
            ]
        self.is_continuous = bool(self._legend_prefix) and len(numbers) > _MAX_CATEGORICAL_NUMBERS
        if self.is_continuous:
            self._set_continuous_scale(numbers)
        else:
            self._set_categorical_scale(summary.count_actions(steps))

    def encode_actions(self, actions: Indices) -> Floats:
        """Return the position of each of `actions` on the scale, and NaN for `NO_ACTION`."""
        return np.where(actions == NO_ACTION, np.nan, self._action_values[actions])

    def draw_scale(self, panels: list[Axes]) -> list[Artist]:
        """Draw a colorbar if the scale is continuous. Otherwise return its legend handles."""
        if not self.is_continuous:
            return list(self._handles)
        ticks = MaxNLocator(integer=not (self._action_values % 1).any())
        mappable = ScalarMappable(self.norm, self.colormap)
        panels[0].figure.colorbar(mappable, ax=panels, label="action", shrink=0.9, ticks=ticks)
        return []

    def _set_continuous_scale(self, numbers: Floats) -> None:
        self._action_values = numbers
        # Only the light part of each colormap is used, so that dark text remains legible.
        if numbers.min() < 0 < numbers.max():
            limit = np.abs(numbers).max()
            self.norm = Normalize(-limit, limit)
            self.colormap = ListedColormap(colormaps["RdBu_r"](np.linspace(0.2, 0.8, 255)))
        else:
            self.norm = Normalize(numbers.min(), numbers.max())
            self.colormap = ListedColormap(colormaps["YlOrRd"](np.linspace(0.03, 0.6, 255)))

    def _set_categorical_scale(self, action_counts: Floats) -> None:
        used_count = int(np.count_nonzero(action_counts))
        listed_count = min(used_count, len(_CATEGORY_COLORS))
        listed_actions = np.sort(np.argsort(-action_counts, kind="stable")[:listed_count])
        self._action_values = np.full(len(action_counts), float(listed_count))
        self._action_values[listed_actions] = np.arange(listed_count)
        self.norm = Normalize(-0.5, listed_count + 0.5)
        self.colormap = ListedColormap([*_CATEGORY_COLORS[:listed_count], _OTHER_COLOR])
        self._handles = [
            Patch(color=color, label=self._legend_prefix + self.names[action])
            for action, color in zip(listed_actions, _CATEGORY_COLORS, strict=False)
        ]
        if used_count > listed_count:
            label = f"other actions ({used_count - listed_count:,})"
            self._handles.append(Patch(color=_OTHER_COLOR, label=label))
