"""The mapping between a continuous env's observations and the points of a grid."""

from dataclasses import dataclass
from typing import override

import numpy as np

from ..envs.space_mapping import SpaceMapping
from ..utils.type_aliases import Floats, Indices
from .grid import InterpolationGrid
from .state_spaces import Conversion


@dataclass(frozen=True, eq=False, kw_only=True)
class GridMapping(SpaceMapping):
    """A space mapping that also accepts the observations between those of its states.

    Attributes:
        grid: The grid, whose points are the model's states.
        to_state: Converts an observation to the grid's coordinates.
    """

    grid: InterpolationGrid
    to_state: Conversion

    def interpolate_observation(self, observation: object) -> tuple[Indices, Floats] | None:
        """Return the states around `observation` and their weights, or None if it is malformed."""
        values = np.asarray(observation)
        if values.shape != self.observation_space.shape or values.dtype.kind not in "iuf":
            return None
        state = np.array(self.to_state(values), dtype=float).reshape(1, -1)
        if not np.isfinite(state).all():
            return None
        [states], [weights] = self.grid.compute_weights(state)
        return states[weights > 0], weights[weights > 0]

    @override
    def get_observation_index(self, observation: object) -> int | None:
        """Return the state that is nearest to `observation`, or None if it is malformed."""
        if hasattr(observation, "_fields"):  # a state label, which holds coordinates
            return None
        if (corners := self.interpolate_observation(observation)) is None:
            return None
        states, weights = corners
        return int(states[weights.argmax()])
