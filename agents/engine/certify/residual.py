"""Prove error bounds from Bellman residuals, for one state or one component at a time.

The residual R of a choice is its advantage plus the rounding error of that advantage. If x >= 0
satisfies, for every choice of every state s,

    x[s] >= R + discount * sum of probability * x[t],

then no policy has a value above v + x. If it does so with the advantage negated, for the choices of
a policy, then that policy has a value of at least v - x.

The proofs read the original MDP and trust nothing that a solver computed: wrong values, choices or
weights make a bound large or infinite, but never unsound. docs/guarantees.md has the argument.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Mask

from ..core.backup import compute_advantage, compute_advantages, compute_relative_rounding_error
from ..core.component_mdp import (
    ComponentMDP,
    Objective,
    StateRange,
    extract_component,
)
from ..core.results import Candidate
from ..core.rounding import BOUND_SAFETY_FACTOR
from ..core.sparse_mdp import SparseMDP, get_choice_range, get_outcome_range, prefetch_states
from ..core.tuning import PROPER_POLICY_PASSES, SKIPPED_CHOICE_MARGIN
from ..graph.attractor import fill_predecessors
from ..graph.ordering import SearchWorkspace
from ..graph.qualitative import find_safe_states
from ..jit.decorators import inline_function, outlined_function
from ..jit.intrinsics import Index, to_signed, to_unsigned


class Side(IntEnum):
    """The side of the values on which a bound lies, and the sign of the advantage in R."""

    UPPER = 1  # bounds the value of every policy
    LOWER = -1  # bounds the value of the chosen policy
    BOTH = 0  # both at once, which requires the weights to decrease under that policy


class ProofWorkspace(NamedTuple):
    """The hint and the buffers of `certify_component`.

    Attributes:
        weights: For each state of the MDP, a guess at its error relative to others in its
            component. They must decrease in expectation under near-optimal choices.
        is_marked: A buffer with one entry for each choice of the MDP.
        component: A buffer for the search for end components.
        search: The other buffers of that search.
    """

    weights: Floats
    is_marked: Mask
    component: ComponentMDP
    search: SearchWorkspace


class _Constraints(NamedTuple):
    """The conditions that a set of choices imposes on x within one component.

    Attributes:
        min_multiple: The inclusive lower limit of the multiple of the weights.
        max_multiple: Its exclusive upper limit.
        exit_error: The largest error among the next states outside the component.
        exit_scale: The largest scale among those states.
        is_neutral: Whether a choice satisfies the inequality only as 0 >= 0, in a state whose value
            is not a bound on the return 0 of repeating such choices.
    """

    min_multiple: float
    max_multiple: float
    exit_error: float
    exit_scale: float
    is_neutral: bool


@inline_function
def certify_state(mdp: SparseMDP, state: Index, candidate: Candidate, max_error: float) -> None:
    """Write the error and the scale of `state`, which forms a component by itself.

    `max_error` must be at least the error of each of its other next states.
    """
    value = candidate.values[state]
    error = 0.0 if _has_valid_choice(mdp, candidate, state) else np.inf
    scale = abs(value)
    for choice in get_choice_range(mdp, state):
        advantage, rounding_error = compute_advantage(mdp, choice, candidate.values, value)
        is_usable = _is_usable(candidate, state, choice)
        if advantage + rounding_error + 2 * max_error < 0 and not is_usable:
            continue
        move_probability = 0.0
        exit_error = 0.0
        for outcome in get_outcome_range(mdp, choice):
            next_state = mdp.next_state[outcome]
            if next_state != state:
                move_probability += mdp.probability[outcome]
                exit_error = max(exit_error, candidate.error[next_state])
                scale = max(scale, candidate.scale[next_state])
        exit_probability = (1 - mdp.discount) + mdp.discount * move_probability
        if exit_probability == 0 and mdp.mean_abs_reward[choice] == 0:  # stays with a return of 0
            advantage = -value
            exit_probability = 1.0
        residual = np.float64((abs(advantage) if is_usable else advantage) + rounding_error)
        own_error = _round_up(residual / exit_probability)
        choice_error = _round_up(own_error + _apply_discount(mdp, exit_error))
        error = max(error, choice_error) if choice_error < np.inf else np.inf  # or NaN
    candidate.error[state] = error
    candidate.scale[state] = scale


@outlined_function
def certify_component(
    mdp: SparseMDP,
    states: StateRange,
    side: Side,
    candidate: Candidate,
    max_error: float,
    workspace: ProofWorkspace,
) -> float:
    """Raise the error and the scale of `states` until the bound on `side` is proved.

    x is the largest error among the exits, plus the smallest multiple of `workspace.weights` that
    satisfies the inequality. The lower bound is valid only together with the upper bound, which
    rules out cycles of positive gain. `max_error` must be at least the error of every exit.

    Returns:
        The part of the error that comes from the exits.
    """
    weights = workspace.weights
    max_abs_value = 0.0
    max_weight = 0.0
    for state in states.members:
        if not abs(candidate.values[state]) < np.inf:
            candidate.error[state] = np.inf
        weights[state] = weights[state] if 0 < weights[state] < np.inf else 1.0
        max_abs_value = max(max_abs_value, abs(candidate.values[state]))
        max_weight = max(max_weight, weights[state])

    # Skipping a choice is valid if its gap exceeds x. Otherwise the second attempt skips none.
    for min_gap in (SKIPPED_CHOICE_MARGIN * max_abs_value, np.inf):
        constraints = _collect_constraints(
            mdp, states, side, candidate, max_error + min_gap, workspace
        )
        multiple = _round_up(constraints.min_multiple)
        if _round_up(multiple * max_weight) <= min_gap or multiple == np.inf:
            break
    if not _round_up(multiple) < constraints.max_multiple or (
        constraints.is_neutral and _has_marked_end_component(mdp, states, candidate, workspace)
    ):
        multiple = np.inf

    exit_error = _apply_discount(mdp, constraints.exit_error)
    scale = max(max_abs_value, constraints.exit_scale)
    for state in states.members:
        error = _round_up(exit_error + multiple * weights[state])
        candidate.error[state] = max(candidate.error[state], error)
        candidate.scale[state] = max(candidate.scale[state], scale)
    return exit_error


@inline_function
def replace_values(states: StateRange, new_values: Floats, candidate: Candidate) -> None:
    """Set the values of `states` to `new_values`, and add the distance to their errors."""
    for row, state in enumerate(states.members):
        error = _round_up(candidate.error[state] + abs(new_values[row] - candidate.values[state]))
        candidate.error[state] = error if error < np.inf else np.inf  # or NaN
        candidate.values[state] = new_values[row]


def compute_chain_error(chain: SparseMDP, values: Floats, weights: Floats) -> Floats:
    """Bound the error of `values` in `chain` by a multiple of the nonnegative `weights`.

    Both arrays must be 0 in terminal states. The bound is infinite unless every step decreases the
    weights in expectation.
    """
    advantages, rounding_errors = compute_advantages(chain, values)
    unrewarded_chain = chain.with_rewards(np.zeros(len(advantages)))
    weight_changes, change_errors = compute_advantages(unrewarded_chain, weights)
    weight_decreases = -weight_changes - change_errors
    multiple = ((np.abs(advantages) + rounding_errors) / weight_decreases).max()
    if not ((weight_decreases > 0).all() and (weights >= 0).all() and multiple < np.inf):
        return np.full(len(values), np.inf)
    return np.asarray(BOUND_SAFETY_FACTOR * multiple * weights)


@inline_function
def _collect_constraints(
    mdp: SparseMDP,
    states: StateRange,
    side: Side,
    candidate: Candidate,
    skipped_gap: float,
    workspace: ProofWorkspace,
) -> _Constraints:
    """Intersect the constraints of all choices, except those with R < -`skipped_gap`.

    Afterwards, `workspace.is_marked` marks the neutral choices.
    """
    constraints = _Constraints(0.0, np.inf, 0.0, 0.0, False)
    values = candidate.values
    for row, state in enumerate(states.members):
        prefetch_states(mdp, states.members, row)
        if side != Side.UPPER and not _has_valid_choice(mdp, candidate, state):
            return _Constraints(np.inf, np.inf, 0.0, 0.0, False)
        for choice in get_choice_range(mdp, state):
            workspace.is_marked[choice] = False
            choice_side = side
            if side != Side.UPPER and not _is_usable(candidate, state, choice):
                if side == Side.LOWER:
                    continue
                choice_side = Side.UPPER
            if choice_side != Side.BOTH and _is_level(
                mdp, states, state, choice, values, workspace.weights
            ):
                added = _make_neutral_constraints(mdp, choice_side.value * values[state], 0.0, 0.0)
            else:
                advantage, rounding_error = compute_advantage(mdp, choice, values, values[state])
                residual = _apply_side(choice_side, advantage) + rounding_error
                if residual < -_round_up(skipped_gap) and choice_side == Side.UPPER:
                    continue
                added = _compute_constraints(
                    mdp, states, choice_side, state, choice, residual, candidate, workspace.weights
                )
            workspace.is_marked[choice] = added.is_neutral
            constraints = _Constraints(
                max(constraints.min_multiple, added.min_multiple),
                min(constraints.max_multiple, added.max_multiple),
                max(constraints.exit_error, added.exit_error),
                max(constraints.exit_scale, added.exit_scale),
                constraints.is_neutral | added.is_neutral,
            )
    return constraints


@inline_function
def _is_level(
    mdp: SparseMDP, states: StateRange, state: Index, choice: Index, values: Floats, weights: Floats
) -> bool:
    """Return whether `choice` moves within `states` with no change of reward, value or weight."""
    if mdp.discount < 1 or mdp.mean_abs_reward[choice] != 0:
        return False
    leaves_state = False
    for outcome in get_outcome_range(mdp, choice):
        next_state = mdp.next_state[outcome]
        if not (
            values[next_state] == values[state]
            and _is_member(states, next_state)
            and weights[next_state] == weights[state]
        ):
            return False
        leaves_state |= next_state != state
    return leaves_state


@inline_function
def _make_neutral_constraints(
    mdp: SparseMDP, signed_value: float, exit_error: float, exit_scale: float
) -> _Constraints:
    """Return the constraints of a zero-reward choice that satisfies the inequality for any x."""
    is_neutral = not (signed_value >= 0 or mdp.improper_policies_diverge)
    return _Constraints(0.0, np.inf, exit_error, exit_scale, is_neutral)


@inline_function
def _compute_constraints(
    mdp: SparseMDP,
    states: StateRange,
    side: Side,
    state: Index,
    choice: Index,
    residual: float,
    candidate: Candidate,
    weights: Floats,
) -> _Constraints:
    """Return the constraints of `choice`, whose R is `residual`."""
    signed_value = side.value * candidate.values[state]
    weight = weights[state]
    weight_decrease = 0.0
    decrease_magnitude = 0.0
    exit_error = 0.0
    exit_scale = 0.0
    is_self_loop = True
    may_increase = False
    for outcome in get_outcome_range(mdp, choice):
        next_state = mdp.next_state[outcome]
        difference = weight
        if _is_member(states, next_state):
            difference = weight - weights[next_state]
        else:
            exit_error = max(exit_error, candidate.error[next_state])
            exit_scale = max(exit_scale, candidate.scale[next_state])
        term = mdp.probability[outcome] * difference
        weight_decrease = weight_decrease + term
        decrease_magnitude = decrease_magnitude + abs(term)
        is_self_loop &= next_state == state
        may_increase |= difference < 0
        may_increase |= not side.value * candidate.values[next_state] <= signed_value
    weight_decrease -= compute_relative_rounding_error(mdp, choice) * decrease_magnitude
    weight_decrease = (1 - mdp.discount) * weight + mdp.discount * weight_decrease

    is_free = mdp.discount == 1 and mdp.mean_abs_reward[choice] == 0
    if is_free and is_self_loop:  # equivalent to an exit of value 0
        residual = _apply_side(side, -candidate.values[state])
        weight_decrease = weight
    if weight_decrease > 0 and residual < np.inf:
        return _Constraints(residual / weight_decrease, np.inf, exit_error, exit_scale, False)
    if residual < 0:
        max_multiple = residual / weight_decrease if weight_decrease < 0 else np.inf
        return _Constraints(0.0, max_multiple, exit_error, exit_scale, False)
    # Comparisons have no rounding error, so they can prove the inequality where R cannot.
    if is_free and side != Side.BOTH and not may_increase:
        return _make_neutral_constraints(mdp, signed_value, exit_error, exit_scale)
    return _Constraints(np.inf, np.inf, exit_error, exit_scale, False)


@inline_function
def _has_marked_end_component(
    mdp: SparseMDP, states: StateRange, candidate: Candidate, workspace: ProofWorkspace
) -> bool:
    """Return whether the choices in `workspace.is_marked` can stay within `states` indefinitely."""
    if _are_transient_in_order(mdp, states, workspace):
        return False
    component = workspace.component
    search = workspace.search
    state_count = len(states.members)
    objective = Objective(candidate.values, workspace.is_marked, False)
    extract_component(mdp, states, objective, component)
    for choice in range(component.choice_offsets[state_count]):
        search.allowed[choice] = component.exit_probability[choice] == 0
    fill_predecessors(component, state_count, search.allowed, search.predecessors)
    return find_safe_states(component, state_count, search) > 0


@inline_function
def _are_transient_in_order(mdp: SparseMDP, states: StateRange, workspace: ProofWorkspace) -> bool:
    """Try to show by a few sweeps that marked choices lead from every state to an unmarked one."""
    is_transient = workspace.search.reached
    for row in range(len(states.members)):
        is_transient[row] = False
    for _ in range(PROPER_POLICY_PASSES):
        are_all_transient = True
        for row, state in enumerate(states.members):
            if is_transient[row]:
                continue
            always_progresses = True
            for choice in get_choice_range(mdp, state):
                if workspace.is_marked[choice]:
                    may_progress = False
                    for outcome in get_outcome_range(mdp, choice):
                        next_state = mdp.next_state[outcome]
                        next_row = to_signed(states.position[next_state]) - states.start
                        may_progress |= not _is_member(states, next_state) or is_transient[next_row]
                    always_progresses &= may_progress
            is_transient[row] = always_progresses
            are_all_transient &= always_progresses
        if are_all_transient:
            return True
    return False


@inline_function
def _apply_side(side: Side, advantage: float) -> float:
    return abs(advantage) if side == Side.BOTH else side.value * advantage


@inline_function
def _is_member(states: StateRange, state: Index) -> bool:
    return states.start <= to_signed(states.position[state]) < states.stop


@inline_function
def _has_valid_choice(mdp: SparseMDP, candidate: Candidate, state: Index) -> bool:
    choice_range = get_choice_range(mdp, state)
    return choice_range.start <= to_unsigned(candidate.choices[state]) < choice_range.stop


@inline_function
def _is_usable(candidate: Candidate, state: Index, choice: Index) -> bool:
    """Return whether the final policy may take `choice`: it is chosen, or an unresolved tie."""
    has_deferred_ties = len(candidate.is_tied) > 0 and len(candidate.step_values) == 0
    return bool(
        choice == candidate.choices[state] or (has_deferred_ties and candidate.is_tied[choice])
    )


@inline_function
def _apply_discount(mdp: SparseMDP, error: float) -> float:
    """Return `mdp.discount * error`, without the NaN of 0 * inf."""
    return mdp.discount * error if error < np.inf else np.inf


@inline_function
def _round_up(number: float) -> float:
    """Increase `number` by more than the relative error of the arithmetic that produced it."""
    return number * (BOUND_SAFETY_FACTOR if number > 0 else 1 / BOUND_SAFETY_FACTOR)
