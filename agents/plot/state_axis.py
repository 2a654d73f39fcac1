"""The x axis of a plot whose states do not form a grid."""

from collections.abc import Hashable
from numbers import Real

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mdp_gym import Model
from mdp_gym.envs.rendering import LITERAL_TEXT
from mdp_gym.product_labels import get_field_names
from mdp_gym.utils.text_formatting import abbreviate_labels, format_label
from mdp_gym.utils.type_aliases import Floats, Labels

from .grid_layout import get_dict_keys
from .style import MAX_TICK_LABELS

_MAX_UNROTATED_CHARACTERS = 60  # over all tick labels


class StateAxis:
    """The name of the axis, and the position of each state on it.

    Attributes:
        name: The name of the only field of the state labels, or "state".
        labels: The state labels, with each one-field label replaced by its value.
        is_numeric: Whether the label of every nonterminal state is a number.
        order: The states from left to right: ascending if `is_numeric`, or in the model's order.
        ranks: The index of each state in `order`.
        coordinates: The labels if `is_numeric`, with NaN for any other label. Otherwise `ranks`.
    """

    def __init__(self, model: Model) -> None:
        label = model.states[int(model.ends.argmin())]
        field_names = get_field_names([label]) or get_dict_keys(label)
        self.name = format_label(field_names[0], 40) if len(field_names) == 1 else "state"
        self.labels = model.states
        if not isinstance(self.labels, range):
            self.labels = [_unwrap_label(label) for label in model.states]
        numbers = parse_numeric_labels(self.labels)
        self.is_numeric = not (np.isnan(numbers[~model.ends]).any() or model.ends.all())
        self.order = (
            np.argsort(numbers, kind="stable") if self.is_numeric else np.arange(len(numbers))
        )
        self.ranks = np.argsort(self.order)
        self.coordinates = numbers if self.is_numeric else self.ranks.astype(float)

    def label_coordinates(self, ax: Axes) -> None:
        """Set the label and the ticks of an x axis that shows `coordinates`."""
        if not self.is_numeric:
            self.label_ranks(ax)
            return
        ax.set_xlabel(self.name, **LITERAL_TEXT)
        if not (self.coordinates % 1 > 0).any():
            ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    def label_ranks(self, ax: Axes) -> None:
        """Set the label, the ticks and the limits of an x axis that shows `ranks`."""
        state_count = len(self.labels)
        if state_count <= MAX_TICK_LABELS:
            ticks = list(range(state_count))
        else:
            candidates = MaxNLocator(5, integer=True).tick_values(0, state_count)
            ticks = [int(tick) for tick in candidates if 0 <= tick < state_count]
        tick_labels = abbreviate_labels([self.labels[i] for i in self.order[ticks].tolist()], 20)
        text_style = dict(LITERAL_TEXT)
        if max(map(len, tick_labels)) * len(tick_labels) > _MAX_UNROTATED_CHARACTERS:
            text_style |= {"rotation": 45, "ha": "right"}
        ax.set_xticks(ticks, tick_labels, **text_style)
        margin = max(0.7, state_count / 40)
        ax.set_xlim(-margin, state_count - 1 + margin)
        ax.set_xlabel(self.name, **LITERAL_TEXT)


def parse_numeric_labels(labels: Labels) -> Floats:
    """Return `labels` as floats, with NaN for each that is not a finite number."""
    if isinstance(labels, range):
        return np.arange(labels.start, labels.stop, labels.step, dtype=float)
    return np.array([label if _is_number(label) else np.nan for label in labels], dtype=float)


def _is_number(label: Hashable) -> bool:
    """Return whether `label` is a number that a float can tell apart from the next integer."""
    return isinstance(label, Real) and not isinstance(label, bool) and abs(label) < 2**53


def _unwrap_label(label: Hashable) -> Hashable:
    """Return the value of a label that has one field, and any other label unchanged."""
    if not isinstance(label, tuple) or len(label) != 1:
        return label
    value: Hashable = label[0][1] if get_dict_keys(label) else label[0]
    return value
