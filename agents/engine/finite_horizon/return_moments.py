"""The mean and variance of a policy's return over a finite horizon.

The variance from a state is the variance of its TD error, plus the expected variance from the next
state times the squared discount (Sobel, 1982, The variance of discounted Markov decision
processes).
"""

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.sparse_mdp import NO_CHOICE, SparseMDP, get_outcome_range
from ..core.tuning import BACKUP_OUTCOMES_PER_INTERRUPT_CHECK
from ..jit.kernel import kernel


def compute_return_moments(mdp: SparseMDP, choices: Indices, horizon: int) -> tuple[Floats, Floats]:
    """Return the mean and the variance of the return from each state over `horizon` steps.

    `choices` has one row per step, or a single row for a stationary policy.
    """
    means = np.zeros((2, mdp.num_states))
    variances = np.zeros((2, mdp.num_states))
    work_per_step = len(mdp.next_state) + mdp.num_states
    steps_per_call = BACKUP_OUTCOMES_PER_INTERRUPT_CHECK // work_per_step + 1
    for stop_step in range(horizon, 0, -steps_per_call):
        start_step = max(stop_step - steps_per_call, 0)
        if _back_up_moments(mdp, choices, start_step, stop_step, means, variances):
            break
    return means[0], variances[0]


@kernel
def _back_up_moments(
    mdp: SparseMDP,
    choices: Indices,
    start_step: int,
    stop_step: int,
    means: Floats,
    variances: Floats,
) -> bool:
    """Back up steps `start_step:stop_step` in reverse order, writing step t to row `t % 2`.

    Return whether a fixed point was reached, so that earlier steps would change nothing.
    """
    for t in range(stop_step - 1, start_step - 1, -1):
        row = t % 2
        next_row = 1 - row
        is_fixed_point = len(choices) == 1
        for state, choice in enumerate(choices[min(t, len(choices) - 1)]):
            if choice == NO_CHOICE:
                continue
            mean = 0.0
            for outcome in get_outcome_range(mdp, choice):
                next_value = mdp.discount * means[next_row, mdp.next_state[outcome]]
                mean += mdp.probability[outcome] * (mdp.outcome_reward[outcome] + next_value)
            variance = 0.0
            for outcome in get_outcome_range(mdp, choice):
                next_state = mdp.next_state[outcome]
                next_value = mdp.discount * means[next_row, next_state]
                td_error = mdp.outcome_reward[outcome] + next_value - mean
                next_variance = mdp.discount**2 * variances[next_row, next_state]
                variance += mdp.probability[outcome] * (td_error * td_error + next_variance)
            is_fixed_point &= (
                mean == means[next_row, state] and variance == variances[next_row, state]
            )
            means[row, state] = mean
            variances[row, state] = variance
        if is_fixed_point:
            return True
    return False
