"""Uniformization: an MDP whose gain per step is a semi-Markov process's gain per unit of time.

Each step lasts one fixed time step. A choice completes with the probability time step / duration,
and otherwise stays in its state. Its reward is reward / duration.

Schweitzer (1971), Iterative solution of the functional equations of undiscounted Markov renewal
programming.
"""

import numpy as np

from mdp_gym.model import expand_offsets
from mdp_gym.utils.type_aliases import Floats

from ..core.rounding import EPS
from ..core.sparse_mdp import SparseMDP

# The time step relative to the shortest duration. Below 1, every self-loop has a positive weight.
_RELATIVE_TIME_STEP = 15 / 16


def uniformize_mdp(mdp: SparseMDP, durations: Floats) -> tuple[SparseMDP, float]:
    """Return the uniformized `mdp` for positive `durations` by choice, and its time step."""
    time_step = _RELATIVE_TIME_STEP * float(durations.min(initial=np.inf))
    completion_probabilities = time_step / durations
    probabilities = mdp.probability * completion_probabilities[expand_offsets(mdp.outcome_offsets)]
    row_stops = mdp.outcome_offsets[1:].astype(np.int64)
    uniformized_mdp = mdp.drop_outcome_rewards().with_fields(
        outcome_offsets=mdp.outcome_offsets + np.arange(len(mdp.outcome_offsets)),
        next_state=np.insert(mdp.next_state, row_stops, mdp.compute_choice_states()),
        probability=np.insert(probabilities, row_stops, 1 - completion_probabilities),
        mean_reward=mdp.mean_reward / durations,
        mean_abs_reward=mdp.mean_abs_reward / durations,
        probability_error=mdp.probability_error + EPS,
    )
    return uniformized_mdp, time_step
