"""One strongly connected component as a separate MDP, in buffers that all components reuse.

The values of the states outside the component are known, so they are folded into the rewards, as
is the geometric series of each self-loop. The result is

    Q(choice) = mean_reward + sum(probability * value),

where `probability` includes the discount, and sums to `1 - exit_probability`.
"""

from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..jit.decorators import inline_function, outlined_function
from ..jit.intrinsics import Index, to_signed, to_unsigned
from .backup import has_negative_reward
from .sparse_mdp import SparseMDP, get_choice_range, get_outcome_range, prefetch_states


class StateRange(NamedTuple):
    """Consecutive states of `Components.order`. Row k of an extracted component is `members[k]`.

    Attributes:
        members: The view `order[start:stop]`, which solvers may permute.
        position: The inverse permutation of `order`.
        start: The position of the first state.
        stop: The position after the last state.
    """

    members: Indices
    position: Indices
    start: int
    stop: int


class Objective(NamedTuple):
    """The rewards and choices with which a component is extracted.

    Attributes:
        exit_values: The value of each state outside the component.
        is_enabled: For each choice of the MDP, whether to include it. Empty to include all.
        counts_steps: Whether to replace every reward by -1.
    """

    exit_values: Floats
    is_enabled: Mask
    counts_steps: bool


class ComponentMDP(NamedTuple):
    """The transitions within one component, in the layout of `SparseMDP`.

    Attributes:
        choice_offsets: The index of each state's first choice, followed by the choice count.
        outcome_offsets: The index of each choice's first outcome, followed by the outcome count.
            A choice with no outcome in the component has one of probability 0.
        next_state: The next state of each outcome, as an index within the component.
        probability: The discounted probability of each outcome.
        mean_reward: The mean reward of each choice, including the value of its exits.
        exit_probability: The probability with which each choice leaves, including the discount.
            It is a sum of exits rather than a difference from 1, so small values stay accurate.
        original_choice: The index of each choice in the full MDP.
    """

    choice_offsets: Indices
    outcome_offsets: Indices
    next_state: Indices
    probability: Floats
    mean_reward: Floats
    exit_probability: Floats
    original_choice: Indices

    @classmethod
    def allocate(cls, state_count: int, choice_count: int, outcome_count: int) -> ComponentMDP:
        """Return uninitialized buffers for components of up to the given size."""
        return cls(
            choice_offsets=np.empty(state_count + 1, dtype=np.uint32),
            outcome_offsets=np.empty(choice_count + 1, dtype=np.uint32),
            next_state=np.empty(outcome_count + 1, dtype=np.uint32),
            probability=np.empty(outcome_count),
            mean_reward=np.empty(choice_count),
            exit_probability=np.empty(choice_count),
            original_choice=np.empty(choice_count, dtype=np.uint32),
        )


@inline_function
def take_first_states(states: StateRange, state_count: int) -> StateRange:
    """Return the first `state_count` of `states`."""
    stop = states.start + state_count
    return StateRange(states.members[:state_count], states.position, states.start, stop)


@outlined_function
def extract_component(
    mdp: SparseMDP, states: StateRange, objective: Objective, component: ComponentMDP
) -> bool:
    """Copy `states` into `component`.

    Returns:
        False if an undiscounted pure self-loop has nonzero rewards whose mean may be nonnegative.
    """
    members, position, start, stop = states
    choice_count = to_unsigned(0)
    outcome_count = to_unsigned(0)
    one = to_unsigned(1)
    discount = mdp.discount
    for row in range(stop - start):
        prefetch_states(mdp, members, row)
        component.choice_offsets[row] = choice_count
        for choice in get_choice_range(mdp, members[row]):
            if len(objective.is_enabled) and not objective.is_enabled[choice]:
                continue
            first_outcome = outcome_count
            reward = -1.0 if objective.counts_steps else mdp.mean_reward[choice]
            exit_probability = 1 - discount
            internal_probability = 0.0
            has_self_loop = False
            for outcome in get_outcome_range(mdp, choice):
                next_state = mdp.next_state[outcome]
                weight = discount * mdp.probability[outcome]
                column = to_signed(position[next_state]) - start
                if column < 0 or column >= stop - start:
                    reward = reward + weight * objective.exit_values[next_state]
                    exit_probability = exit_probability + weight
                elif column != row:
                    component.next_state[outcome_count] = column
                    component.probability[outcome_count] = weight
                    outcome_count += one
                    internal_probability = internal_probability + weight
                else:
                    has_self_loop = True
            move_probability = exit_probability + internal_probability
            if move_probability == 0:
                if has_negative_reward(mdp, choice):
                    continue
                if mdp.mean_abs_reward[choice] != 0:
                    return False
                # A pure self-loop with zero reward is equivalent to an exit of value 0.
                reward = 0.0
                move_probability = 1.0
                exit_probability = 1.0
            if outcome_count == first_outcome:
                component.next_state[outcome_count] = row
                component.probability[outcome_count] = 0.0
                outcome_count += one
            if has_self_loop or (discount == 1 and move_probability != 1):
                reward = reward / move_probability
                exit_probability = exit_probability / move_probability
                for entry in range(first_outcome, outcome_count):
                    component.probability[entry] /= move_probability
            component.outcome_offsets[choice_count] = first_outcome
            component.original_choice[choice_count] = choice
            component.mean_reward[choice_count] = reward
            component.exit_probability[choice_count] = exit_probability
            choice_count += one
    component.choice_offsets[stop - start] = choice_count
    component.outcome_offsets[choice_count] = outcome_count
    return True


@outlined_function
def compute_exit_value_range(component: ComponentMDP, state_count: int) -> tuple[float, float]:
    """Return the smallest and the largest exit value, `mean_reward / exit_probability`."""
    min_value = np.inf
    max_value = -np.inf
    for choice in range(component.choice_offsets[state_count]):
        if component.exit_probability[choice] > 0:
            exit_value = component.mean_reward[choice] / component.exit_probability[choice]
            min_value = min(min_value, exit_value)
            max_value = max(max_value, exit_value)
    return min_value, max_value


@inline_function
def has_exit_value_from(component: ComponentMDP, choice: Index, min_value: float) -> bool:
    """Return whether `choice` can exit, and has an exit value of at least `min_value`."""
    exit_probability = component.exit_probability[choice]
    return bool(
        exit_probability > 0 and component.mean_reward[choice] / exit_probability >= min_value
    )
