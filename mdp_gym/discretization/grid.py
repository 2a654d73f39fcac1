"""A regular grid over a box, with multilinear interpolation."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..product_labels import ApproximateLabels
from ..utils.argument_checks import MAX_OUTCOMES, ModelError, check_count, check_size
from ..utils.type_aliases import Floats, Indices, Mask
from .state_spaces import Bounds

_LABEL_DIGITS = 10  # significant, relative to the width of the axis
# A coordinate this close to a grid point is on it, in cells. It absorbs float32 observations.
_SNAP_TOLERANCE = 1e-4


class InterpolationGrid:
    """Evenly spaced points that include the bounds. A periodic axis omits its upper bound.

    The arguments are those of `discretize`.

    Attributes:
        names: The name of each axis.
        shape: The number of points on each axis.
        size: The total number of points.
        widths: The distance between the bounds of each axis.
    """

    def __init__(
        self, bounds: Bounds, bins: int | Sequence[int], periodic: Sequence[str | int]
    ) -> None:
        self.names, self._low, high = _parse_bounds(bounds)
        self.shape = _parse_bins(bins, len(self.names))
        self.size = math.prod(self.shape)
        corner_count = 2 ** len(self.shape)
        check_size("grid points x corners (bins)", self.size * corner_count, MAX_OUTCOMES)
        self._is_periodic = _parse_periodic(periodic, self.names)
        self.widths = high - self._low
        self._cell_counts = np.array(self.shape) - ~self._is_periodic
        self._spacings = self.widths / self._cell_counts
        self._corner_offsets = np.array(list(itertools.product((0, 1), repeat=len(self.shape))))

    def build_labels(self) -> ApproximateLabels:
        """Return the coordinates of each point, as state labels."""
        fields = {}
        for axis, name in enumerate(self.names):
            values = self._low[axis] + self._spacings[axis] * np.arange(self.shape[axis])
            decimals = _LABEL_DIGITS - math.floor(math.log10(self.widths[axis]))
            fields[name] = tuple((values.round(decimals) + 0.0).tolist())
        return ApproximateLabels(fields)

    def compute_points(self) -> Floats:
        """Return the coordinates of each point, with shape `(size, dimensions)`."""
        indices = np.indices(self.shape).reshape(len(self.shape), -1).T
        return np.asarray(self._low + self._spacings * indices)

    def find_outside(self, states: Floats) -> Mask:
        """Return which coordinates of `states` lie beyond the bounds of a nonperiodic axis."""
        distances = np.abs((states - self._low) / self.widths - 0.5)
        return np.asarray((distances > 0.5 + _SNAP_TOLERANCE) & ~self._is_periodic)

    def compute_distances(self, first: Floats, second: Floats) -> Floats:
        """Return the distance along each axis, as a fraction of its width."""
        distances = np.abs(first - second) / self.widths
        return np.where(self._is_periodic, np.abs(distances - distances.round()), distances)

    def compute_weights(self, states: Floats) -> tuple[Indices, Floats]:
        """Return the corners of the cell around each of `states`, and their weights.

        A state beyond the bounds is clipped to them. Both results have shape
        `(len(states), 2 ** dimensions)`.
        """
        positions = (states - self._low) / self._spacings
        positions = np.where(self._is_periodic, positions, positions.clip(0, self._cell_counts))
        nearest = positions.round()
        positions = np.where(np.abs(positions - nearest) < _SNAP_TOLERANCE, nearest, positions)
        lower = np.floor(positions)
        fractions = (positions - lower)[:, None]
        weights = np.where(self._corner_offsets, fractions, 1 - fractions).prod(axis=2)
        # On a nonperiodic axis, only a corner of weight 0 can wrap.
        coordinates = lower.astype(np.int64)[:, None] + self._corner_offsets
        corners = np.ravel_multi_index(np.unstack(coordinates, axis=2), self.shape, mode="wrap")
        return corners, weights


def _parse_bounds(bounds: Bounds) -> tuple[list[str], Floats, Floats]:
    """Return the names, the lower bounds and the upper bounds of the axes."""
    if not isinstance(bounds, Mapping):
        bounds = {f"x{axis}": pair for axis, pair in enumerate(bounds)}
    if not bounds:
        raise ModelError("bounds must have a (low, high) pair for each state dimension, got none")
    for name, pair in bounds.items():
        if not isinstance(name, str) or not name.isidentifier():
            raise ModelError(f"each key of bounds must be a Python identifier, got {name!r}")
        if np.shape(pair) != (2,) or not -math.inf < pair[0] < pair[1] < math.inf:
            raise ModelError(
                f"bounds of {name} must be a finite (low, high) pair with low < high, got {pair!r}"
            )
    low, high = np.array(list(bounds.values()), dtype=float).T
    return list(bounds), low, high


def _parse_bins(bins: int | Sequence[int], dimension_count: int) -> tuple[int, ...]:
    counts = np.ravel(bins).tolist() if np.ndim(bins) else [bins] * dimension_count
    if len(counts) != dimension_count:
        raise ModelError(f"bins must be one integer or {dimension_count}, got {bins!r}")
    return tuple(check_count("bins", count, minimum=2) for count in counts)


def _parse_periodic(periodic: Sequence[str | int], names: list[str]) -> Mask:
    keys = {periodic} if isinstance(periodic, str | int) else set(periodic)
    if any(isinstance(key, bool) for key in keys) or keys - {*names, *range(len(names))}:
        raise ModelError(f"periodic must list axes by index or from {names}, got {periodic!r}")
    return np.array([name in keys or axis in keys for axis, name in enumerate(names)])
