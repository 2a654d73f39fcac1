"""Exact rational values of tiny MDPs by enumerating all policies, independent of the engine.

`transitions` maps each nonterminal state to `{action: [(probability, next_state, reward), ...]}`.
A `chain` maps each nonterminal state to one such list of outcomes. Undefined values are NaN.
"""

import math
from fractions import Fraction
from itertools import product

_CONSTANT_TERM = None  # its key in an equation, whose other keys are states


def find_reachable_states(chain, initial_state):
    """Return the states that `initial_state` can reach, including itself."""
    queue = [initial_state]
    for state in queue:
        queue += {
            next_state for _, next_state, _ in chain.get(state, []) if next_state not in queue
        }
    return frozenset(queue)


def compute_total_rewards(chain, states, discount):
    """Return the expected discounted reward until `states` is left, by Gauss-Jordan elimination."""
    equations = {state: {_CONSTANT_TERM: Fraction(0)} for state in states}
    for state, equation in equations.items():
        for probability, next_state, reward in chain[state]:
            equation[_CONSTANT_TERM] += probability * reward
            if next_state in states:
                equation[next_state] = equation.get(next_state, 0) + discount * probability
    for state in states:
        exit_weight = 1 - equations[state].pop(state, 0)
        equations[state] = {term: weight / exit_weight for term, weight in equations[state].items()}
        for equation in equations.values():
            multiplier = equation.pop(state, 0)
            for term, weight in equations[state].items():
                equation[term] = equation.get(term, 0) + multiplier * weight
    return {state: equation[_CONSTANT_TERM] for state, equation in equations.items()}


def _find_recurrent_states(reachable_states):
    """Return the states that can be reached back from every state that they reach."""
    return {
        state
        for state, targets in reachable_states.items()
        if all(state in reachable_states.get(target, ()) for target in targets)
    }


def _compute_cycle_reward(chain, recurrent_class, state):
    """Return the expected reward between two visits to `state` in its `recurrent_class`."""
    return_rewards = compute_total_rewards(chain, recurrent_class - {state}, 1)
    return sum(
        probability * (reward + return_rewards.get(next_state, 0))
        for probability, next_state, reward in chain[state]
    )


def _replace_rewards(chain, get_reward):
    """Return `chain` with the reward `get_reward(next_state)` for each outcome."""
    return {
        state: [
            (probability, next_state, get_reward(next_state))
            for probability, next_state, _ in outcomes
        ]
        for state, outcomes in chain.items()
    }


def compute_recurrent_class_value(chain, recurrent_class):
    """Return the undiscounted value of the states in `recurrent_class`: 0, +-inf or NaN."""
    if not any(reward for state in recurrent_class for _, _, reward in chain[state]):
        return 0
    cycle_reward = _compute_cycle_reward(chain, recurrent_class, min(recurrent_class))
    return math.copysign(math.inf, cycle_reward) if cycle_reward else math.nan


def evaluate_chain(chain, discount):
    """Return the value of each state of `chain`."""
    if discount < 1:
        return compute_total_rewards(chain, set(chain), Fraction(discount))
    reachable_states = {state: find_reachable_states(chain, state) for state in chain}
    recurrent_states = _find_recurrent_states(reachable_states)
    recurrent_values = {
        state: compute_recurrent_class_value(chain, reachable_states[state])
        for state in recurrent_states
    }
    # Float addition combines the classes: inf - inf is NaN, and NaN propagates.
    values = {
        state: sum(recurrent_values[target] for target in targets & recurrent_states)
        for state, targets in reachable_states.items()
    }
    finite_transient_states = {state for state in chain if values[state] == 0} - recurrent_states
    return values | compute_total_rewards(chain, finite_transient_states, 1)


def enumerate_chains(transitions):
    """Yield the chain of each deterministic policy."""
    for outcome_lists in product(*(actions.values() for actions in transitions.values())):
        yield dict(zip(transitions, outcome_lists, strict=True))


def _select_optimal_value(values):
    """Return +inf if any of `values` is +inf, else NaN if any is NaN, else the maximum."""
    if math.inf in values:
        return math.inf
    return math.nan if any(map(math.isnan, values)) else max(values)


def compute_optimal_values(transitions, discount):
    """Return the optimal value of each state."""
    policy_values = [evaluate_chain(chain, discount) for chain in enumerate_chains(transitions)]
    return {
        state: _select_optimal_value([values[state] for values in policy_values])
        for state in transitions
    }


def compute_expected_steps(chain):
    """Return the expected number of steps from each state until termination."""
    return evaluate_chain(_replace_rewards(chain, lambda next_state: 1), 1)


def compute_gains(chain):
    """Return the long-run average reward of each state.

    For a recurrent state, that is the reward of a cycle divided by its length. For a transient
    state, it is the expected gain of the recurrent state that it enters.
    """
    reachable_states = {state: find_reachable_states(chain, state) for state in chain}
    step_chain = _replace_rewards(chain, lambda next_state: 1)
    gains = {}
    for state in _find_recurrent_states(reachable_states):
        cycle_reward = _compute_cycle_reward(chain, reachable_states[state], state)
        cycle_length = _compute_cycle_reward(step_chain, reachable_states[state], state)
        gains[state] = cycle_reward / cycle_length
    entry_chain = _replace_rewards(chain, lambda next_state: gains.get(next_state, 0))
    return gains | compute_total_rewards(entry_chain, chain.keys() - gains.keys(), 1)
