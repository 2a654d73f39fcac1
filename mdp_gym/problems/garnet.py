"""Garnet: random MDPs with a given branching factor."""

import math
from functools import partial

import numpy as np

from ..builders.arrays import from_arrays
from ..envs.env import MDPEnv
from ..utils.argument_checks import (
    MAX_OUTCOMES,
    MAX_STATES,
    check_count,
    check_size,
)
from ..utils.type_aliases import Indices
from .registration import make_vector_env, register_env


class GarnetEnv(MDPEnv):
    """A random Garnet MDP, registered as `mdp_gym/Garnet-v0`.

    ## Description

    Each state and action has `branching` distinct next states, drawn uniformly. Their probabilities
    are uniform on the simplex.

    ## Action Space

    `Discrete(num_actions)`. Every action is available.

    ## Observation Space

    `Discrete(num_states)`: the state.

    ## Rewards

    A constant for each state and action, drawn uniformly from [0, 1).

    ## Starting State

    State 0.

    ## Episode End

    The task is continuing, and has no time limit.

    ## Arguments

    Args:
        num_states: Number of states.
        num_actions: Number of actions.
        branching: Number of next states of each state and action, at most `num_states`.
        seed: Seed of the model. The seed of `reset` controls only the episodes.
        discount: Discount factor in [0, 1] for planners and scores.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or None.

    Raises:
        ModelError: An argument is invalid, or the model exceeds a size limit.

    ## References

    Archibald, McKinnon and Thomas (1995), *On the generation of Markov decision processes*.
    """

    def __init__(
        self,
        num_states: int = 50,
        *,
        num_actions: int = 4,
        branching: int = 3,
        seed: int = 0,
        discount: float = 0.95,
        render_mode: str | None = None,
    ) -> None:
        branching = check_count("branching", branching)
        num_states = check_count("num_states", num_states, minimum=branching)
        shape = num_states, check_count("num_actions", num_actions), branching
        check_size("states (num_states)", num_states, MAX_STATES)
        check_size(
            "outcomes (num_states x num_actions x branching)", math.prod(shape), MAX_OUTCOMES
        )
        rng = np.random.default_rng(check_count("seed", seed, minimum=0))
        next_states = _sample_next_states(rng, shape)
        probabilities = rng.dirichlet(np.ones(branching), shape[:2])
        rewards = rng.random((*shape[:2], 1))
        states, actions, _ = np.ogrid[:num_states, :num_actions, :1]
        columns = np.broadcast_arrays(states, actions, next_states, probabilities, rewards)
        model = from_arrays(*map(np.ravel, columns), start=0, discount=discount)
        super().__init__(model, render_mode=render_mode)


def _sample_next_states(rng: np.random.Generator, shape: tuple[int, int, int]) -> Indices:
    """Sample states without replacement along the last axis, by Floyd's algorithm."""
    num_states, num_actions, branching = shape
    next_states = np.empty(shape, dtype=np.int32)
    for slot, max_state in enumerate(range(num_states - branching, num_states)):
        candidates = rng.integers(max_state + 1, size=(num_states, num_actions), dtype=np.int32)
        is_repeated = (next_states[..., :slot] == candidates[..., None]).any(axis=-1)
        next_states[..., slot] = np.where(is_repeated, max_state, candidates)
    return next_states


make_vector = partial(make_vector_env, GarnetEnv)
register_env("mdp_gym/Garnet-v0", GarnetEnv)
