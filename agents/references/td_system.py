"""The expected update of linear TD(lambda), summed over the steps of the behavior policy.

With per-decision importance sampling, the trace is `z = ratio * (discount * lambda * z + x)` and
the update is `td_error * z`. The ratios replace the behavior's transitions by the target's, so only
the probabilities of the states come from the behavior. The expected update is `b - A w`, and
without a time limit

    A = transpose(X) D inverse(I - discount * lambda * P) (I - discount * P) X.

Sutton and Barto (2018), Reinforcement Learning: An Introduction, sections 9.4 and 12.9.
"""

import numpy as np
lazy from scipy.sparse import csr_array

from mdp_gym.utils.type_aliases import Floats, Mask

from ..engine.average_reward.renewal import (
    find_recurrent_states,
    restrict_states,
    restrict_to_reachable,
)
from ..engine.average_reward.stationary_distribution import (
    compute_limiting_distribution,
    compute_state_occupancy,
)
from ..engine.core.rounding import UNDERFLOW_THRESHOLD
from ..engine.core.sparse_mdp import build_policy_chain
from ..engine.linear.occupancy import compute_finite_horizon_occupancy
from ..errors import UndefinedValueError
from .chain_solver import ChainSolver
from .policy_process import PolicyProcess


def compute_state_weights(behavior: PolicyProcess, horizon: int | None) -> Floats:
    """Return the undiscounted visits to each state, or their long-run fractions if infinite."""
    mdp = behavior.mdp._replace(discount=1.0)
    if horizon is not None:
        visits = compute_finite_horizon_occupancy(mdp, behavior.choices, behavior.start, horizon)
        return np.asarray(visits.sum(axis=0))
    is_recurrent, _ = find_recurrent_states(restrict_to_reachable(mdp, behavior.start))
    compute_weights = (
        compute_limiting_distribution if is_recurrent.any() else compute_state_occupancy
    )
    return compute_weights(mdp, behavior.start)


def build_td_system(
    target: PolicyProcess,
    behavior: PolicyProcess,
    horizon: int | None,
    trace_decay: float,
    features: Floats,
    state_weights: Floats,
) -> Floats:
    """Return `A`, with `b` as a further column.

    Raises:
        ValueError: The behavior policy never takes an action that the target policy takes.
        UndefinedValueError: The traces grow without bound.
    """
    trace_discount = target.mdp.discount * trace_decay
    is_stationary = target.choices is None and behavior.choices is None
    if is_stationary:
        _check_coverage(target, behavior, 0, state_weights > 0)
    if horizon is not None and (trace_discount or not is_stationary):
        return _sum_over_steps(target, behavior, horizon, trace_discount, features)
    terms = _compute_td_terms(target, 0, features)
    if trace_discount:
        chain = restrict_states(target.mdp._replace(discount=trace_discount), state_weights > 0)
        solver = ChainSolver(target.task, chain, solve_count=terms.shape[1])
        if solver.is_recurrent.any():
            raise UndefinedValueError(
                "TD has no fixed point at discount 1 and trace_decay 1, because the policy may "
                "never terminate and its traces grow without bound. Use a discount or a "
                "trace_decay below 1"
            )
        for column in terms.T:
            column[:] = solver.compute_totals(column)
    terms *= state_weights[:, None]
    return features.T @ terms


def _sum_over_steps(
    target: PolicyProcess,
    behavior: PolicyProcess,
    horizon: int,
    trace_discount: float,
    features: Floats,
) -> Floats:
    """Build the system from the expected traces at each step, which the time limit cuts off."""
    is_stationary = target.choices is None and behavior.choices is None
    system = np.zeros((features.shape[1], features.shape[1] + 1))
    distribution = behavior.start
    traces = np.zeros_like(features)
    trace_sum = np.zeros_like(features)
    for step in range(horizon):
        if step == 0 or not is_stationary:
            target_transitions = _build_step_matrix(target, step)[0].T.tocsr() * trace_discount
            behavior_transitions = _build_step_matrix(behavior, step)[0].T.tocsr()
        traces += distribution[:, None] * features
        if is_stationary:
            trace_sum += traces
        else:
            _check_coverage(target, behavior, step, distribution > 0)
            system += traces.T @ _compute_td_terms(target, step, features)
        traces = target_transitions @ traces
        distribution = behavior_transitions @ distribution
        if distribution.max() < UNDERFLOW_THRESHOLD:
            break
    return trace_sum.T @ _compute_td_terms(target, 0, features) if is_stationary else system


def _build_step_matrix(process: PolicyProcess, step: int) -> tuple[csr_array, Floats]:
    """Return the transition matrix and the mean reward of each state at `step`."""
    chain = process.mdp
    if process.choices is not None:
        chain = build_policy_chain(chain, process.choices[step])
    rewards = np.zeros(chain.num_states)
    rewards[~chain.is_terminal] = chain.mean_reward
    offsets = chain.outcome_offsets[chain.choice_offsets]
    shape = (chain.num_states, chain.num_states)
    return csr_array((chain.probability, chain.next_state, offsets), shape), rewards


def _compute_td_terms(target: PolicyProcess, step: int, features: Floats) -> Floats:
    """Return `(I - discount * P) X` at `step`, with the mean rewards as a further column."""
    transitions, rewards = _build_step_matrix(target, step)
    return np.column_stack([features - target.mdp.discount * (transitions @ features), rewards])


def _check_coverage(
    target: PolicyProcess, behavior: PolicyProcess, step: int, is_visited: Mask
) -> None:
    """Raise unless the behavior can take each action that the target takes in a visited state."""
    if behavior is target:
        return
    model = target.task.model
    states = np.flatnonzero(is_visited[:-1] & ~model.ends)
    for action in range(model.num_actions):
        actions = np.full(len(states), action)
        is_uncovered = (target.policy.rules.get_probabilities(step, states, actions) > 0) & (
            behavior.policy.rules.get_probabilities(step, states, actions) == 0
        )
        if is_uncovered.any():
            state = int(states[is_uncovered.argmax()])
            raise ValueError(
                f"policy takes {model.action_axis.format_entry(action)} in "
                f"{model.state_axis.format_entry(state)}, but behavior_policy never does, so TD "
                "cannot learn its value. Give that action a positive probability"
            )
