"""Policy improvement along a chain of states, including the effect of each change on the next.

In optimal stopping on a long random walk, continuing is better in a state only after its neighbour
continues. Ordinary policy iteration therefore moves the boundary by one state per iteration. This
pass eliminates the states that it has visited, so that the boundary moves the whole distance:

    improvement[s] = max over choices of
        (advantage + sum over visited t of probability * improvement[t]) / P(no return to s).

The result is exact if each state has two neighbours. Otherwise it is a heuristic, which the next
policy evaluation checks.

Brennan and Schwartz (1977), The valuation of American put options, Journal of Finance 32(2).
"""

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.backup import compute_q_value
from ..core.component_mdp import ComponentMDP
from ..core.rounding import TIE_TOLERANCE
from ..core.sparse_mdp import get_choice_range, get_outcome_range
from ..jit.decorators import inline_function


@inline_function
def improve_with_lookahead(
    component: ComponentMDP,
    state_count: int,
    values: Floats,
    choices: Indices,
    is_backward: bool,
    buffers: Floats,
) -> None:
    """Update `choices` in one pass over the states, in descending order if `is_backward`.

    The first two rows of `buffers` are overwritten.
    """
    improvements = buffers[0]
    exit_probabilities = buffers[1]  # of exiting before an unvisited state is reached
    for index in range(state_count):
        state = state_count - 1 - index if is_backward else index
        best_score = -np.inf
        current_choice = choices[state]
        improvements[state] = 0.0
        exit_probabilities[state] = 1.0
        for choice in get_choice_range(component, state):
            q_value, magnitude = compute_q_value(component, choice, values, 1.0)
            total = q_value - values[state]
            exit_probability = component.exit_probability[choice]
            unvisited_probability = 0.0
            for outcome in get_outcome_range(component, choice):
                next_state = component.next_state[outcome]
                probability = component.probability[outcome]
                is_visited = next_state > state if is_backward else next_state < state
                if is_visited:
                    total = total + probability * improvements[next_state]
                    exit_probability += probability * exit_probabilities[next_state]
                else:
                    unvisited_probability += probability
            no_return_probability = exit_probability + unvisited_probability
            switch_penalty = (choice != current_choice) * TIE_TOLERANCE * magnitude
            score = (total - switch_penalty) / no_return_probability
            if best_score < score < np.inf:
                best_score = score
                choices[state] = choice
                improvements[state] = total / no_return_probability
                exit_probabilities[state] = exit_probability / no_return_probability
