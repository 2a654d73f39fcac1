"""Type aliases shared by `mdp_gym` and `mdp_agents`."""

import os
from collections.abc import Hashable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

# Observation and action types are invariant and depend on the user's env, so they remain `Any`.
Env = gym.Env[Any, Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.integer]
Mask = NDArray[np.bool_]
Labels = Sequence[Hashable]
FilePath = str | os.PathLike[str]
