"""Sparse LU factorization with one refinement step, for a large, slowly mixing Markov chain."""

import numpy as np
lazy from scipy.sparse import eye_array

from mdp_gym.utils.type_aliases import Floats

from ..certify.residual import compute_chain_error
from ..core.compensated_arithmetic import add_correction, shape_rewards
from ..core.results import Candidate
from ..core.rounding import BOUND_SAFETY_FACTOR
from ..core.tuning import MAX_REFINABLE_ERROR
from ..linear.superlu import factorize_m_matrix
from .stalled_components import IsolatedComponent


def solve_by_sparse_lu(component: IsolatedComponent, candidate: Candidate) -> bool:
    """Write the values and the errors of `component` to `candidate`, if they are accurate.

    Returns:
        Whether they are, so that `candidate` was modified.
    """
    chain = component.mdp
    state_count = component.state_count
    members = component.original_states[:state_count]
    exits = component.original_states[state_count:-1]
    transitions = chain.discount * chain.to_transition_matrix()
    factors = factorize_m_matrix((eye_array(state_count) - transitions[:, :state_count]).tocsc())
    if factors is None:
        return False

    def compute_values(rewards: Floats) -> Floats:
        return np.pad(factors.solve(rewards), (0, chain.num_states - state_count))

    base_values = np.zeros(chain.num_states)
    base_values[state_count:-1] = candidate.values[exits]
    base_values += compute_values(chain.mean_reward + transitions @ base_values)
    residual_chain = shape_rewards(chain, base_values)
    correction = compute_values(residual_chain.mean_reward)
    error = compute_chain_error(residual_chain, correction, compute_values(np.ones(state_count)))
    values, error = add_correction(base_values, correction, error)
    scale = np.abs(values).max()
    if not error.max() <= MAX_REFINABLE_ERROR * scale:
        return False
    candidate.values[members] = values[:state_count]
    if len(candidate.error):
        exit_error = candidate.error[exits].max(initial=0)
        candidate.error[members] = BOUND_SAFETY_FACTOR * (error[:state_count] + exit_error)
        candidate.scale[members] = candidate.scale[exits].max(initial=scale)
    return True
