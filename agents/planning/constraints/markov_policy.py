"""The Markov policy with the same occupancy as a mixture (Derman and Strauch, 1966).

The probability of an action is its fraction of the mixture's visits to the state.
"""

import numpy as np

from mdp_gym.model import make_read_only
from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_size
from mdp_gym.utils.type_aliases import Floats, Indices

from ...policies.induced_chain import build_task_policy
from ...policies.tabular import TabularPolicy
from .columns import ColumnPolicy, Mixture
from .subproblem import Subproblem


def build_markov_policy(
    subproblem: Subproblem, mixture: Mixture, default_policy: ColumnPolicy
) -> TabularPolicy:
    """Return the policy of `mixture`, which follows `default_policy` in unvisited states."""
    if len(mixture.columns) == 1:
        policy = mixture.columns[0].policy
        is_visited = np.logical_or(*subproblem.compute_occupancy(policy))
        local_choices = np.where(is_visited, policy.local_choices, default_policy.local_choices)
        return build_deterministic_policy(subproblem, ColumnPolicy(local_choices))

    default_actions = _compute_actions(subproblem, default_policy)
    shape = (*default_actions.shape, subproblem.task.model.num_actions)
    check_size(
        "state-action pairs over all steps", default_actions.size * shape[2], MAX_TABLE_CELLS
    )
    steps, states = np.arange(shape[0])[:, None], np.arange(shape[1])
    occupancies = [subproblem.compute_occupancy(column.policy) for column in mixture.columns]
    # Recurrent visits outnumber the transient ones, which therefore count only in their absence.
    is_recurrent = np.any([occupancy.recurrent for occupancy in occupancies], axis=0)
    visits = np.zeros(shape)
    for column, weight, occupancy in zip(
        mixture.columns, mixture.weights, occupancies, strict=True
    ):
        state_visits = np.where(is_recurrent, occupancy.recurrent, occupancy.transient)
        actions = _compute_actions(subproblem, column.policy)
        visits[steps, states, actions] += weight * state_visits[:, :-1]
    visits[steps, states, default_actions] += ~visits.any(axis=2)
    visits /= visits.sum(axis=2, keepdims=True)
    return _build_policy(subproblem, visits)


def build_deterministic_policy(subproblem: Subproblem, policy: ColumnPolicy) -> TabularPolicy:
    """Convert the policy of a column to a policy over the task's observations."""
    return _build_policy(subproblem, _compute_actions(subproblem, policy))


def _compute_actions(subproblem: Subproblem, policy: ColumnPolicy) -> Indices:
    """Return the action by step and state, with action 0 in terminal states."""
    choice_actions = np.append(subproblem.task.model.choice_action, 0)
    compact_actions = choice_actions.astype(policy.local_choices.dtype)
    return compact_actions.take(subproblem.get_choices(policy)[:, :-1], mode="clip")


def _build_policy(subproblem: Subproblem, table: Floats | Indices) -> TabularPolicy:
    task = subproblem.task
    make_read_only(table)
    if task.time_limit is None:
        return build_task_policy(task, table[0])
    return build_task_policy(task, table, timed=True)
