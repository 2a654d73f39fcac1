"""Conversion between tabular policies and the solver's choices and Markov chains."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mdp_gym import ModelError
from mdp_gym.envs.logged_spaces import get_logged_mapping
from mdp_gym.model import expand_offsets, make_read_only
from mdp_gym.utils.argument_checks import MAX_OUTCOMES, MAX_TABLE_CELLS, check_size
from mdp_gym.utils.type_aliases import Floats, Indices

from ..engine.core.rounding import EPS
from ..engine.core.sparse_mdp import (
    NO_CHOICE,
    SparseMDP,
    append_exit_choices,
    build_policy_chain,
    compute_offsets,
    select_choices,
)
from ..engine.jit.intrinsics import to_signed
from ..engine.jit.kernel import kernel
from ..task import Task
from .decision_rules import DecisionRules, Support, format_probability_error
from .interpolated_policy import InterpolatedPolicy
from .logged_policy import LoggedPolicy
from .observation_policy import ObservationPolicy
from .tabular import TableLabels, TabularPolicy


class UnavailableActionError(ModelError):
    """A policy takes an action that is not available in its state."""


def build_induced_chain(task: Task, policy: TabularPolicy) -> SparseMDP:
    """Return the Markov chain of a stationary `policy`, as an MDP with one choice per state."""
    rules = policy.rules
    if rules.is_stochastic:
        return _build_mixture_mdp(task, rules)
    mdp = _build_mdp_with_invalid_choice(task)
    return build_policy_chain(mdp, _find_choices_by_step(task, rules.array)[0])


def build_chain_and_choices(
    task: Task, policy: TabularPolicy, step_count: int | None
) -> tuple[SparseMDP, Indices | None]:
    """Return an MDP and the choices in it that reproduce `policy` for `step_count` steps.

    The choices are indexed by step and state. For a stationary policy they are None, and the MDP
    is the induced chain.
    """
    if policy.horizon is None:
        return build_induced_chain(task, policy), None
    rules = policy.rules.truncate(step_count)
    if not rules.is_stochastic:
        return _build_mdp_with_invalid_choice(task), _find_choices_by_step(task, rules.array)
    mdp = _build_mixture_mdp(task, rules)
    steps = np.arange(len(rules.array), dtype=np.uint32)[:, None]
    return mdp, np.where(mdp.is_terminal, NO_CHOICE, mdp.choice_offsets[:-1] + steps)


def compute_choice_probabilities(task: Task, policy: TabularPolicy) -> tuple[Floats, Floats]:
    """Return the probability of each choice, and of an invalid action in each state."""
    model = task.model
    choice_count = len(model.choice_action)
    support = _compute_valid_support(task, policy.rules)
    choices = _find_choices(task, support.states, support.actions)
    is_invalid = choices == choice_count
    by_choice = np.bincount(choices, support.probabilities, choice_count + 1)[:choice_count]
    by_state = np.bincount(support.states, support.probabilities * is_invalid, model.num_states)
    return by_choice.astype(float), by_state.astype(float)


def distribute_over_actions(task: Task, rules: DecisionRules, state_weights: Floats) -> Floats:
    """Return the `(S, A)` sum over `t` of `state_weights[t, s]` times the probability of `a`."""
    shape = (task.model.num_states, task.model.num_actions)
    pair_count = math.prod(shape)
    check_size("state-action pairs", pair_count, MAX_TABLE_CELLS)
    support = _compute_valid_support(task, rules)
    pair_indices = np.ravel_multi_index((support.states, support.actions), shape)
    weights = state_weights[support.steps, support.states] * support.probabilities
    return np.bincount(pair_indices, weights, pair_count).reshape(shape).astype(float, copy=False)


def build_task_policy(
    task: Task, table: ArrayLike | DecisionRules, *, timed: bool = False, seed: int | None = None
) -> TabularPolicy:
    """Wrap `table`, which the model's states index, in a policy over the task's observations."""
    model = task.model
    labels = TableLabels.from_model(model, undefined_mask=model.ends)
    if model.is_logged and task.space_mapping is get_logged_mapping(model):
        return LoggedPolicy(table, timed=timed, seed=seed, labels=labels)
    if mapping := task.nontrivial_mapping:
        policy_class = InterpolatedPolicy if model.is_approximate else ObservationPolicy
        return policy_class(table, model, mapping, timed=timed, seed=seed)
    return TabularPolicy(table, timed=timed, seed=seed, labels=labels)


def build_policy_from_choices(task: Task, choices: Indices) -> TabularPolicy:
    """Convert the solver's choice in each state to a policy, with action 0 in terminal states."""
    model = task.model
    actions = np.zeros(model.num_states, dtype=np.int64)
    if len(model.choice_action):
        actions[:] = model.choice_action.take(choices[:-1], mode="clip")
        actions[model.ends] = 0
    return build_task_policy(task, make_read_only(actions))


def _build_mdp_with_invalid_choice(task: Task) -> SparseMDP:
    """Return the task's MDP, with one final choice for invalid actions if they have a reward."""
    mdp = task.build_sparse_mdp()
    if task.invalid_action_reward is None:
        return mdp
    return append_exit_choices(mdp, np.array([task.invalid_action_reward]))


def _build_mixture_mdp(task: Task, rules: DecisionRules) -> SparseMDP:
    """Return an MDP whose choice `t` in each state is the mixture of actions taken at step `t`."""
    mdp = _build_mdp_with_invalid_choice(task)
    step_count = len(rules.array)
    support = _compute_valid_support(task, rules)
    weights = support.probabilities
    choices = _find_choices(task, support.states, support.actions)
    outcome_count = int(np.diff(mdp.outcome_offsets)[choices].sum(dtype=np.int64))
    check_size("outcomes over all steps of the policy", outcome_count, MAX_OUTCOMES)
    choice_offsets = compute_offsets(np.bincount(support.states, minlength=mdp.num_states))
    selected = select_choices(mdp, choices, choice_offsets)
    # The support is sorted, so the choices of one (state, step) mixture are adjacent.
    mixture_ids = support.states * step_count + support.steps
    mixture_starts = np.flatnonzero(np.diff(mixture_ids, prepend=-1))
    outcome_offsets = np.append(selected.outcome_offsets[mixture_starts], len(selected.next_state))
    # Multiplication by a power of 2 has no rounding error.
    are_products_exact = (np.frexp(weights)[0] == 0.5).all()
    return selected.with_fields(
        choice_offsets=compute_offsets(step_count * ~selected.is_terminal),
        outcome_offsets=outcome_offsets,
        probability=selected.probability * weights[expand_offsets(selected.outcome_offsets)],
        mean_reward=np.add.reduceat(selected.mean_reward * weights, mixture_starts),
        mean_abs_reward=np.add.reduceat(np.abs(selected.mean_abs_reward) * weights, mixture_starts),
        rewards_may_cancel=True,
        probability_error=0.0 if are_products_exact else EPS,
    )


def _compute_valid_support(task: Task, rules: DecisionRules) -> Support:
    """Return the support in nonterminal states, each of which must have a valid distribution."""
    is_nonterminal = ~task.model.ends
    if invalid_entry := rules.find_invalid_distribution(is_nonterminal):
        step, state = invalid_entry
        location = f"state {task.model.states[state]!r}"
        raise ValueError(format_probability_error(rules.array[step, state], location))
    return rules.compute_support(is_nonterminal)


def _find_choices_by_step(task: Task, actions: Indices) -> Indices:
    """Convert `actions`, indexed by step and state, to choices with a final column for the sink."""
    step_count, state_count = actions.shape
    states = np.tile(np.arange(state_count, dtype=np.uint32), step_count)
    choices = np.full((step_count, state_count + 1), NO_CHOICE)
    choices[:, :-1] = _find_choices(task, states, actions.ravel()).reshape(actions.shape)
    return choices


def _find_choices(task: Task, states: Indices, actions: Indices) -> Indices:
    """Return the choice of each state-action pair in `_build_mdp_with_invalid_choice(task)`."""
    model = task.model
    choices = np.empty(len(states), dtype=np.uint32)
    invalid_choice = -1 if task.invalid_action_reward is None else len(model.choice_action)
    failed_index = _fill_choices(
        model.choice_offsets,
        model.choice_action,
        states.astype(np.uint32, copy=False),
        actions.astype(np.int64),
        model.num_actions,
        invalid_choice,
        choices,
    )
    if failed_index >= 0:
        state = int(states[failed_index])
        action = int(actions[failed_index])
        reason = model.format_invalid_action_error(state, action)
        raise UnavailableActionError(f"the policy's {reason}")
    return choices


@kernel
def _fill_choices(
    choice_offsets: Indices,
    choice_action: Indices,
    states: Indices,
    actions: Indices,
    num_actions: int,
    invalid_choice: int,
    choices: Indices,
) -> int:
    """Write the choice of each state-action pair to `choices`.

    A terminal state gets `NO_CHOICE`. An unavailable action gets `invalid_choice`, or fails if that
    is negative. Return the index of the first pair that fails, or -1.
    """
    for index, state in enumerate(states):
        start = to_signed(choice_offsets[state])
        stop = to_signed(choice_offsets[state + 1])
        action = actions[index]
        if start == stop:
            choices[index] = NO_CHOICE
            continue
        if not 0 <= action < num_actions:
            return index
        # A state's actions are sorted and distinct, so the choice is at most `start + action`.
        choice = min(start + action, stop - 1)
        while choice > start and choice_action[choice] > action:
            choice -= 1
        if choice_action[choice] != action and invalid_choice < 0:
            return index
        choices[index] = choice if choice_action[choice] == action else invalid_choice
    return -1
