"""Sparse feature vectors of observations, for the linear baselines."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.sparse import csr_array, eye_array, issparse

from mdp_gym import ModelError
from mdp_gym.alignment import align_values
from mdp_gym.axes import Axis
from mdp_gym.envs.space_mapping import make_observation_key
from mdp_gym.labelled_data import split_labels
from mdp_gym.utils.text_formatting import format_label
from mdp_gym.utils.type_aliases import Env, Floats, Indices, Labels

type Features = ArrayLike | Callable[[Any], ArrayLike]
"""An `(S, K)` array or sparse matrix, or a function from an observation to `K` numbers."""

_TILING_COUNT = 8
_MAX_BINS_PER_DIMENSION = 8
_MAX_TILES_PER_TILING = 2**17
# A bound beyond this is a placeholder for infinity, such as the largest float32.
_MAX_FINITE_BOUND = 1e30


class SparseVector(NamedTuple):
    """The nonzero entries of a feature vector."""

    indices: Indices
    values: Floats


class FeatureEncoder(Protocol):
    """A function from an observation to its features.

    Attributes:
        feature_count: The length of a feature vector, which may grow with new observations.
    """

    feature_count: int

    def __call__(self, observation: Any) -> SparseVector:
        """Return the features of `observation`."""


def build_feature_matrix(env: Env, features: Features | None, states: Labels) -> csr_array:
    """Return the features of all `states` of an env whose observations are indices."""
    if features is None:
        features = getattr(env.unwrapped, "features", None)
    if features is None:
        return eye_array(len(states), format="csr")
    if callable(features):
        encoder = _FunctionEncoder(features)
        vectors = [encoder(state) for state in range(len(states))]
        indices, values = map(np.concatenate, zip(*vectors, strict=True))
        offsets = np.cumsum([0, *(len(vector.indices) for vector in vectors)])
        return csr_array((values, indices, offsets), shape=(len(states), encoder.feature_count))
    if labelled := split_labels(features):
        column_labels = labelled.keys[1].labels if len(labelled.keys) > 1 else None
        if column_labels is None:
            column_labels = range(np.size(labelled.data[0]))
        axes = [Axis("state", states), Axis("feature", column_labels)]
        features = align_values("features", features, axes)
    shape = np.shape(features)
    if len(shape) != 2 or shape[0] != len(states) or shape[1] == 0:
        raise ModelError(f"features must have shape ({len(states)}, K) with K > 0, got {shape}")
    source: Any = features if issparse(features) else np.asarray(features)
    matrix: csr_array = csr_array(source, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    if not np.isfinite(matrix.data).all():
        raise ModelError("features must be finite, but contains NaN or infinity")
    return matrix


def create_feature_encoder(space: gym.Space[Any], features: Features | None) -> FeatureEncoder:
    """Return the encoder for an observation `space` whose elements are not indices."""
    if callable(features):
        return _FunctionEncoder(features)
    if features is not None:
        raise ModelError(
            f"features must be a function of the observation, because the elements of {space} are "
            "not row indices"
        )
    if isinstance(space, gym.spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return _TileEncoder(space)
    return _OneHotEncoder()


class _FunctionEncoder:
    """Validates and compresses the results of a user's function."""

    def __init__(self, function: Callable[[Any], ArrayLike]) -> None:
        self.feature_count = 0
        self._function = function

    def __call__(self, observation: Any) -> SparseVector:
        vector = np.asarray(self._function(observation), dtype=float)
        self.feature_count = self.feature_count or vector.size
        if vector.shape != (self.feature_count,) or not (vector.size and np.isfinite(vector).all()):
            raise ModelError(
                "features must return a nonempty vector of finite numbers with a fixed length, but "
                f"returned {format_label(repr(vector))} of shape {vector.shape} for observation "
                f"{format_label(repr(observation))}"
            )
        indices = np.flatnonzero(vector)
        return SparseVector(indices, vector[indices])


class _OneHotEncoder:
    """Assigns one feature to each distinct observation."""

    def __init__(self) -> None:
        self.feature_count = 0
        self._index_by_key: dict[Hashable, int] = {}

    def __call__(self, observation: Any) -> SparseVector:
        index = self._index_by_key.setdefault(make_observation_key(observation), self.feature_count)
        self.feature_count = len(self._index_by_key)
        return SparseVector(np.array([index]), np.ones(1))


class _TileEncoder:
    """Tile coding (Sutton and Barto 2018, section 9.5.4)."""

    def __init__(self, space: gym.spaces.Box) -> None:
        low = space.low.ravel().astype(float)
        high = space.high.ravel().astype(float)
        # Each tiling is displaced, and so needs one more tile than bins in each dimension.
        tile_count = min(int(_MAX_TILES_PER_TILING ** (1 / len(low))), _MAX_BINS_PER_DIMENSION + 1)
        if tile_count < 2:
            raise ModelError(
                f"an observation of {len(low)} numbers is too large for the default tile coding; "
                "pass features, a function from an observation to a vector"
            )
        self._is_bounded = (np.maximum(-low, high) < _MAX_FINITE_BOUND) & (low < high)
        self._low = np.where(self._is_bounded, low, -1.0)
        self._high = np.where(self._is_bounded, high, 1.0)
        self._bins_per_unit = (tile_count - 1) / (self._high - self._low)
        # Odd multiples of a basic displacement avoid artifacts along the diagonals.
        multiples = np.outer(np.arange(_TILING_COUNT), 2 * np.arange(len(low)) + 1)
        self._displacements = multiples % _TILING_COUNT / _TILING_COUNT
        self._strides = tile_count ** np.arange(len(low))
        tiles_per_tiling = tile_count ** len(low)
        self._first_indices = np.arange(_TILING_COUNT) * tiles_per_tiling
        self._values = np.ones(_TILING_COUNT)
        self.feature_count: int = _TILING_COUNT * tiles_per_tiling

    def __call__(self, observation: Any) -> SparseVector:
        point = np.ravel(observation)
        if np.isnan(point).any():
            raise ModelError(f"observation {format_label(repr(observation))} contains NaN")
        # tanh maps an unbounded dimension to [-1, 1].
        point = np.where(self._is_bounded, point, np.tanh(point)).clip(self._low, self._high)
        tiles = ((point - self._low) * self._bins_per_unit + self._displacements).astype(np.int64)
        return SparseVector(self._first_indices + tiles @ self._strides, self._values)
