"""The smallest and the largest return that an episode can have."""

import math

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.options import Options
from ..core.sparse_mdp import NO_CHOICE, SparseMDP, get_outcome_range
from ..jit.kernel import kernel
from ..strategies.dispatch import solve_mdp
from .process import RewardProcess

# Backed-up outcomes, beyond which a horizon is too long to determine the extreme returns.
_MAX_HORIZON_WORK = 500_000_000


def compute_return_range(process: RewardProcess) -> tuple[float, float]:
    """Return the minimum and the maximum return. Each is infinite if unbounded, NaN if unknown."""
    return -_compute_max_return(process, sign=-1.0), _compute_max_return(process, sign=1.0)


def _compute_max_return(process: RewardProcess, sign: float) -> float:
    """Return the maximum of `sign * return`: the optimal value if outcomes could be chosen."""
    mdp = process.mdp
    rewards = sign * mdp.outcome_reward
    if process.horizon is None:
        deterministic_mdp = mdp.with_rewards(rewards).with_fields(
            choice_offsets=mdp.outcome_offsets[mdp.choice_offsets],
            outcome_offsets=np.arange(len(rewards) + 1),
            probability=np.ones(len(rewards)),
            probability_error=0.0,
        )
        result = solve_mdp(deterministic_mdp, Options(break_ties=False))
        maxima = result.values + result.certificate.error
    else:
        rows = np.zeros((2, mdp.num_states))
        max_steps = _MAX_HORIZON_WORK * len(process.choices) // len(rewards)
        signed_mdp = mdp.with_fields(outcome_reward=rewards)
        if not _back_up_maxima(signed_mdp, process.choices, process.horizon, max_steps, rows):
            return math.nan
        maxima = rows[0]
    return float(maxima[process.start > 0].max())


@kernel
def _back_up_maxima(
    mdp: SparseMDP, choices: Indices, horizon: int, max_steps: int, rows: Floats
) -> bool:
    """Write the maxima of step t to `rows[t % 2]`. Return whether `max_steps` were sufficient."""
    for t in range(horizon - 1, max(horizon - max_steps, 0) - 1, -1):
        maxima = rows[t % 2]
        next_maxima = rows[1 - t % 2]
        is_fixed_point = len(choices) == 1
        for state, choice in enumerate(choices[min(t, len(choices) - 1)]):
            if choice == NO_CHOICE:
                continue
            maximum = -np.inf
            for outcome in get_outcome_range(mdp, choice):
                next_maximum = mdp.discount * next_maxima[mdp.next_state[outcome]]
                maximum = max(maximum, mdp.outcome_reward[outcome] + next_maximum)
            maxima[state] = maximum
            is_fixed_point &= maximum == next_maxima[state]
        if is_fixed_point:
            return True
    return horizon <= max_steps
