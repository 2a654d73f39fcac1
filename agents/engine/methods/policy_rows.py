"""A contiguous copy of one policy of a component, which sweeps read faster than the component.

Row `s` belongs to state `s`. It has the capacity of the state's longest choice, so that it can be
replaced in place, and is padded with self-loops of probability 0.
"""

from mdp_gym.utils.type_aliases import Indices

from ..core.component_mdp import ComponentMDP
from ..core.sparse_mdp import get_choice_range, get_outcome_range
from ..core.tuning import POLICY_SWEEPS_PER_ROUND, ROUNDS_PER_POLICY_SWEEP
from ..jit.decorators import inline_function, outlined_function
from ..jit.intrinsics import Index, to_signed, to_unsigned


@outlined_function
def fill_policy_rows(
    component: ComponentMDP, state_count: int, choices: Indices, rows: ComponentMDP
) -> int:
    """Lay out `rows`, copy the policy `choices` into them, and return the largest capacity."""
    max_capacity = 0
    rows.outcome_offsets[0] = 0
    for state in range(state_count):
        capacity = 0
        for choice in get_choice_range(component, state):
            outcome_range = get_outcome_range(component, choice)
            capacity = max(capacity, to_signed(outcome_range.stop - outcome_range.start))
        rows.outcome_offsets[state + 1] = rows.outcome_offsets[state] + capacity
        max_capacity = max(max_capacity, capacity)
        copy_policy_row(component, choices[state], rows, state)
    return max_capacity


@inline_function
def copy_policy_row(component: ComponentMDP, choice: Index, rows: ComponentMDP, state: int) -> None:
    """Replace the row of `state` by `choice`."""
    row_range = get_outcome_range(rows, state)
    index = row_range.start
    rows.mean_reward[state] = component.mean_reward[choice]
    rows.exit_probability[state] = component.exit_probability[choice]
    for outcome in get_outcome_range(component, choice):
        rows.next_state[index] = component.next_state[outcome]
        rows.probability[index] = component.probability[outcome]
        index += to_unsigned(1)
    for padding_index in range(index, row_range.stop):
        rows.next_state[padding_index] = state
        rows.probability[padding_index] = 0.0


@inline_function
def get_policy_sweep_count(round_index: int) -> int:
    """Return how many sweeps of the rows should follow the given sweep of all choices."""
    return min(round_index // ROUNDS_PER_POLICY_SWEEP, POLICY_SWEEPS_PER_ROUND)
