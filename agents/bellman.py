"""The Bellman equations in plain numpy: the definition of every value in mdp-gym.

    Q(s, a) = sum over outcomes of  probability * (reward + discount * V(next state))

    V(s) = Q(s, policy(s))           for a given policy
    V(s) = max over a of Q(s, a)     for the optimum

A terminal state has the value 0. A *choice* is an available (state, action) pair, and arrays over
choices follow the model's order. The planners use faster algorithms, and are tested against this
module.
"""

import numpy as np

from mdp_gym import Model
from mdp_gym.utils.type_aliases import Floats, Indices


def compute_q_values(model: Model, values: Floats, discount: float) -> Floats:
    """Return the Q value of each choice, given the `values` of the next states."""
    # The next value is ignored after termination, and at discount 0 even if it is infinite.
    next_values = np.where(model.terminated | (discount == 0), 0.0, values[model.next_state])
    with np.errstate(invalid="ignore"):  # the sum of +inf and -inf is meant to be NaN
        terms = model.prob * (model.reward + discount * next_values)
        return _sum_groups(terms, model.outcome_offsets)


def compute_policy_values(model: Model, q_values: Floats, probabilities: Floats) -> Floats:
    """Return the state values of a policy that selects choices with these `probabilities`."""
    terms = probabilities * np.where(probabilities > 0, q_values, 0.0)
    values = np.zeros(model.num_states)
    values[~model.ends] = _sum_groups(terms, _get_nonterminal_offsets(model))
    return values


def compute_optimal_values(model: Model, q_values: Floats) -> Floats:
    """Return the maximum of `q_values` over the choices of each state."""
    values = np.zeros(model.num_states)
    values[~model.ends] = np.maximum.reduceat(q_values, _get_nonterminal_offsets(model)[:-1])
    return values


def _sum_groups(terms: Floats, offsets: Indices) -> Floats:
    """Return the sum of each group, where group i is `terms[offsets[i] : offsets[i + 1]]`."""
    return np.add.reduceat(terms, offsets[:-1])


def _get_nonterminal_offsets(model: Model) -> Indices:
    """Return the index of each nonterminal state's first choice, followed by the choice count."""
    return model.choice_offsets.compress(np.append(~model.ends, True))
