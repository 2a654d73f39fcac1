"""The gaps in the average-reward optimality equation, g* + h*(s) - r(s, a) - E[h*(s')].

Their expected sum over T steps is T g* minus the expected total reward, up to the range of h*.
"""

from dataclasses import replace

import numpy as np

from mdp_gym.model import Model, expand_offsets
from mdp_gym.utils.type_aliases import Floats, Mask

from ..bellman import compute_q_values
from ..engine.core.options import DEFAULT_TOLERANCE
from ..planning.average_reward import AverageReward, compute_average_reward
from ..policies.base import Policy
from ..policies.tabular import TabularPolicy
from ..simulation.samplers import UNLIMITED_STEPS
from ..task import Task
from .suboptimality_gaps import GapTable


def compute_average_gap_table(task: Task) -> GapTable:
    """Compute the gaps of `task`. An action that lowers the attainable gain has an infinite gap."""
    result = compute_gain(task, None)
    is_gain_preserving = _mark_gain_preserving_choices(result)
    model = task.model
    # The bias of a gain-optimal policy need not solve the optimality equation in the states that
    # the policy leaves for good. Policy iteration continues until it does.
    seen_policies = set()
    while True:
        gaps = np.where(is_gain_preserving, _compute_choice_gaps(result), np.inf)
        gap_matrix = model.tabulate_choice_values(gaps, np.inf)
        is_improvable = gap_matrix.min(axis=1) < 0
        actions = np.where(is_improvable, gap_matrix.argmin(axis=1), result.policy.table)
        if not is_improvable.any() or actions.tobytes() in seen_policies:  # Rounding could cycle.
            break
        seen_policies.add(actions.tobytes())
        result = compute_gain(task, TabularPolicy(actions))
    table = GapTable.from_arrays(
        np.zeros((1, model.num_states)),
        model.tabulate_choice_values(np.maximum(gaps, 0.0), np.nan)[None],
        UNLIMITED_STEPS,
    )
    return table._replace(gain=result.start_gain)


def compute_gain(task: Task, policy: Policy | None) -> AverageReward:
    """Compute the gain of `policy`, or the optimal gain, ignoring the time limit of `task`."""
    return compute_average_reward(replace(task, time_limit=None), policy)


def _mark_gain_preserving_choices(optimum: AverageReward) -> Mask:
    model = optimum.model
    gains = optimum.gain[expand_offsets(model.choice_offsets)]
    next_gains = _compute_next_means(model, optimum.gain)
    tolerance = 2 * optimum.error_bound + DEFAULT_TOLERANCE * np.abs(gains)
    return np.asarray(next_gains >= gains - tolerance)


def _compute_choice_gaps(result: AverageReward) -> Floats:
    """Return the gap of each choice under the gain and bias of `result`, with noise set to 0."""
    model = result.model
    states = expand_offsets(model.choice_offsets)
    gaps = (result.gain + result.bias)[states] - compute_q_values(model, result.bias, 1.0)
    # The policy's own gap is 0 in exact arithmetic, so its computed value is the common error.
    is_chosen = model.choice_action == result.policy.table[states]
    residuals = np.zeros(model.num_states)
    residuals[states[is_chosen]] = gaps[is_chosen]
    gaps -= residuals[states]
    noise = np.abs(residuals[states]) + DEFAULT_TOLERANCE * _compute_next_means(
        model, np.abs(result.bias)
    )
    return np.where(np.abs(gaps) <= noise, 0.0, gaps)


def _compute_next_means(model: Model, values: Floats) -> Floats:
    """Return the mean of `values` over the next states of each choice, with 0 after termination."""
    return model.compute_choice_means(np.where(model.terminated, 0.0, values[model.next_state]))
