"""The engine's representation of a model, and the operations that derive one MDP from another."""

from typing import Any, NamedTuple, Protocol

import numpy as np
lazy from scipy.sparse import csr_array

from mdp_gym.model import Model, expand_offsets, make_read_only
from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..jit.decorators import inline_function
from ..jit.intrinsics import Index, prefetch_element, to_signed, to_unsigned
from ..jit.kernel import kernel
from .tuning import (
    DENSE_ROW_OUTCOMES,
    MANY_CHOICES_PER_STATE,
    MAX_PREFETCHED_OUTCOMES,
    OUTCOMES_PER_CACHE_LINE,
    PREFETCH_DISTANCE,
)

NO_CHOICE = np.uint32(2**32 - 1)  # the entry of a policy for a terminal state
NO_OUTCOME_REWARDS = make_read_only(np.empty(0))


class Transitions(Protocol):
    """The arrays that `SparseMDP` and `ComponentMDP` have in common."""

    @property
    def choice_offsets(self) -> Indices:
        """The index of each state's first choice."""

    @property
    def outcome_offsets(self) -> Indices:
        """The index of each choice's first outcome."""

    @property
    def next_state(self) -> Indices:
        """The next state of each outcome."""

    @property
    def probability(self) -> Floats:
        """The probability of each outcome."""

    @property
    def mean_reward(self) -> Floats:
        """The mean reward of each choice."""


class SparseMDP(NamedTuple):
    """An MDP in compressed sparse row form: states have choices, and choices have outcomes.

    A state without choices is terminal and has the value 0. The last state, the sink, is always
    terminal. Derive instances with `with_fields`, which normalizes the field types so that numba
    compiles each kernel for a single signature.

    Attributes:
        choice_offsets: The index of each state's first choice, followed by the choice count.
        outcome_offsets: The index of each choice's first outcome, followed by the outcome count.
        next_state: The next state of each outcome. It is the sink if the outcome terminates the
            episode in a nonterminal state.
        probability: The probability of each outcome.
        outcome_reward: The reward of each outcome. Empty if only `mean_reward` is known.
        mean_reward: The mean reward of each choice.
        mean_abs_reward: The mean absolute reward of each choice, up to sign: it may alias
            `mean_reward`, so always apply `abs`.
        discount: The discount factor.
        probability_error: The relative rounding error of `probability`.
        may_terminate: False only if the sink is the only terminal state, and no outcome enters it.
        rewards_may_cancel: False only if the outcome rewards of each choice have a single sign.
        improper_policies_diverge: Whether every improper policy is known to have the value -inf.
    """

    choice_offsets: Indices
    outcome_offsets: Indices
    next_state: Indices
    probability: Floats
    outcome_reward: Floats
    mean_reward: Floats
    mean_abs_reward: Floats
    discount: float
    probability_error: float
    may_terminate: bool
    rewards_may_cancel: bool
    improper_policies_diverge: bool = False

    @property
    def num_states(self) -> int:
        """The number of states, including the sink."""
        return len(self.choice_offsets) - 1

    @property
    def is_terminal(self) -> Mask:
        """The mask of the states that have no choice."""
        return np.asarray(self.choice_offsets[1:] == self.choice_offsets[:-1])

    @property
    def is_chain(self) -> bool:
        """Whether every state has at most one choice."""
        return bool(np.diff(self.choice_offsets).max() <= 1)

    @property
    def has_single_reward_sign(self) -> bool:
        """Whether all rewards have the same sign, so that none can cancel."""
        if self.rewards_may_cancel:
            return False
        return not self.mean_reward.min(initial=0) < 0 < self.mean_reward.max(initial=0)

    @property
    def has_uniform_step_cost(self) -> bool:
        """Whether all steps have one undiscounted cost, so that optimal means fewest steps."""
        rewards = self.mean_reward
        if self.discount < 1 or not (len(rewards) and rewards[0] == rewards[-1] < 0):
            return False
        return bool((rewards == rewards[0]).all())

    @property
    def has_dense_rows(self) -> bool:
        """Whether choices have so many outcomes that reading them dominates a backup."""
        return len(self.next_state) > DENSE_ROW_OUTCOMES * len(self.mean_reward)

    @property
    def has_many_choices(self) -> bool:
        """Whether one backup of all choices costs as much as many sweeps of a policy."""
        choice_count = len(self.mean_reward)
        return self.has_dense_rows and choice_count > MANY_CHOICES_PER_STATE * self.num_states

    def get_first_choices(self) -> Indices:
        """Return the policy that takes each state's first choice, the only policy of a chain."""
        return np.where(self.is_terminal, NO_CHOICE, self.choice_offsets[:-1])

    def compute_choice_states(self) -> Indices:
        """Return the source state of each choice."""
        return expand_offsets(self.choice_offsets)

    def compute_outcome_states(self) -> Indices:
        """Return the source state of each outcome."""
        return expand_offsets(self.outcome_offsets[self.choice_offsets])

    def mark_all_choices(self) -> Mask:
        """Return a mask that selects every choice."""
        return np.ones(len(self.mean_reward), dtype=bool)

    def mark_policy_choices(self, choices: Indices) -> Mask:
        """Return the mask of the choices that the policy `choices` takes."""
        is_taken = np.zeros(len(self.mean_reward), dtype=bool)
        is_taken[choices[choices != NO_CHOICE]] = True
        return is_taken

    def mark_states_with(self, choice_mask: Mask) -> Mask:
        """Return the mask of the states that have a choice in `choice_mask`."""
        return np.asarray(np.diff(compute_offsets(choice_mask)[self.choice_offsets]) > 0)

    def mark_choices_entering(self, state_mask: Mask) -> Mask:
        """Return the mask of the choices that have a next state in `state_mask`."""
        return np.logical_or.reduceat(state_mask[self.next_state], self.outcome_offsets[:-1])

    def to_transition_matrix(self) -> csr_array:
        """Return the probabilities as a choices-by-states matrix, which shares their memory."""
        indices = self.next_state.astype(np.int32)
        offsets = self.outcome_offsets.astype(np.int32)
        shape = (len(self.mean_reward), self.num_states)
        return csr_array((self.probability, indices, offsets), shape)

    def with_fields(self, **changes: Any) -> SparseMDP:
        """Return a copy with the fields in `changes` replaced, and all field types normalized."""
        return _normalize_field_types(self._replace(**changes))

    def drop_outcome_rewards(self) -> SparseMDP:
        """Return a copy without `outcome_reward`, from which choices are cheaper to select."""
        return self._replace(outcome_reward=NO_OUTCOME_REWARDS)

    def with_rewards(self, mean_reward: Floats) -> SparseMDP:
        """Return a copy with the choice rewards `mean_reward`, which are treated as exact."""
        return self.with_fields(
            outcome_reward=NO_OUTCOME_REWARDS,
            mean_reward=mean_reward,
            mean_abs_reward=mean_reward,
            rewards_may_cancel=False,
        )


def _normalize_field_types(mdp: SparseMDP) -> SparseMDP:
    return SparseMDP(
        choice_offsets=_as_read_only_indices(mdp.choice_offsets),
        outcome_offsets=_as_read_only_indices(mdp.outcome_offsets),
        next_state=_as_read_only_indices(mdp.next_state),
        probability=_as_read_only_floats(mdp.probability),
        outcome_reward=_as_read_only_floats(mdp.outcome_reward),
        mean_reward=_as_read_only_floats(mdp.mean_reward),
        mean_abs_reward=_as_read_only_floats(mdp.mean_abs_reward),
        discount=float(mdp.discount),
        probability_error=float(mdp.probability_error),
        may_terminate=bool(mdp.may_terminate),
        rewards_may_cancel=bool(mdp.rewards_may_cancel),
        improper_policies_diverge=bool(mdp.improper_policies_diverge),
    )


def _as_read_only_indices(array: Indices) -> Indices:
    return make_read_only(np.ascontiguousarray(array, dtype=np.uint32))


def _as_read_only_floats(array: Floats) -> Floats:
    return make_read_only(np.ascontiguousarray(array, dtype=np.float64))


def build_sparse_mdp(model: Model, discount: float) -> SparseMDP:
    """Convert `model` by appending the sink. The result shares its other arrays with `model`."""
    sink = len(model.choice_offsets) - 1
    choice_offsets = np.empty(sink + 2, dtype=np.uint32)
    choice_offsets[:-1] = model.choice_offsets
    choice_offsets[-1] = len(model.mean_reward)
    next_state = model.next_state
    if model.forced_termination is not None:
        next_state = make_read_only(np.where(model.forced_termination, np.uint32(sink), next_state))
    return SparseMDP(
        choice_offsets=make_read_only(choice_offsets),
        outcome_offsets=model.outcome_offsets,
        next_state=next_state,
        probability=model.prob,
        outcome_reward=model.reward,
        mean_reward=model.mean_reward,
        mean_abs_reward=model.mean_abs_reward,
        discount=float(discount),
        probability_error=0.0,
        may_terminate=model.forced_termination is not None or bool(np.count_nonzero(model.ends)),
        rewards_may_cancel=model.rewards_may_cancel,
    )


def compute_offsets(counts: Indices | Mask) -> Indices:
    """Return the start index of each group whose size is in `counts`, followed by the total."""
    offsets = np.zeros(len(counts) + 1, dtype=np.uint32)
    np.cumsum(counts, out=offsets[1:], dtype=np.uint32)
    return offsets


def append_exit_choices(mdp: SparseMDP, rewards: Floats) -> SparseMDP:
    """Append one choice for each of `rewards`, which yields that reward and enters the sink.

    The new choices belong to no state until `select_choices` assigns them.
    """
    exit_count = len(rewards)
    exit_offsets = len(mdp.next_state) + 1 + np.arange(exit_count)
    sinks = np.full(exit_count, mdp.num_states - 1, dtype=np.uint32)
    return mdp.with_fields(
        outcome_offsets=np.append(mdp.outcome_offsets, exit_offsets),
        next_state=np.append(mdp.next_state, sinks),
        probability=np.append(mdp.probability, np.ones(exit_count)),
        outcome_reward=(
            np.append(mdp.outcome_reward, rewards)
            if len(mdp.outcome_reward)
            else NO_OUTCOME_REWARDS
        ),
        mean_reward=np.append(mdp.mean_reward, rewards),
        mean_abs_reward=np.append(mdp.mean_abs_reward, rewards),
        may_terminate=True,
    )


def select_choices(mdp: SparseMDP, choices: Indices, choice_offsets: Indices) -> SparseMDP:
    """Return the MDP that consists of `choices`, divided among the states by `choice_offsets`."""
    choices = choices.astype(np.uint32, copy=False)
    outcome_offsets = np.empty(len(choices) + 1, dtype=np.uint32)
    outcome_count = _fill_outcome_offsets(mdp, choices, outcome_offsets)
    next_state = np.empty(outcome_count, dtype=np.uint32)
    probability = np.empty(outcome_count)
    outcome_reward = np.empty(outcome_count if len(mdp.outcome_reward) else 0)
    mean_reward = np.empty(len(choices))
    mean_abs_reward = np.empty(len(choices)) if mdp.rewards_may_cancel else mean_reward
    _copy_choices(
        mdp, choices, next_state, probability, outcome_reward, mean_reward, mean_abs_reward
    )
    return mdp.with_fields(
        choice_offsets=choice_offsets,
        outcome_offsets=outcome_offsets,
        next_state=next_state,
        probability=probability,
        outcome_reward=outcome_reward,
        mean_reward=mean_reward,
        mean_abs_reward=mean_abs_reward,
        may_terminate=mdp.may_terminate or (choice_offsets[1:-1] == choice_offsets[:-2]).any(),
    )


def map_to_original_choices(
    choices: Indices, original_choices: Indices, default_choices: Indices
) -> Indices:
    """Translate the policy `choices` of a derived MDP through `original_choices`.

    States that have no choice in the derived MDP take their entry of `default_choices`.
    """
    has_choice = choices != NO_CHOICE
    mapped_choices = default_choices.astype(np.uint32)
    mapped_choices[has_choice] = original_choices[choices[has_choice]]
    return mapped_choices


def restrict_choices(mdp: SparseMDP, choice_mask: Mask) -> SparseMDP:
    """Keep the choices in `choice_mask`. A state that loses all its choices becomes terminal."""
    choice_offsets = compute_offsets(choice_mask)[mdp.choice_offsets]
    return select_choices(mdp, np.flatnonzero(choice_mask), choice_offsets)


def assign_choices(mdp: SparseMDP, choices: Indices, states: Indices) -> tuple[SparseMDP, Indices]:
    """Build the MDP in which `choices[i]` belongs to `states[i]`.

    Returns:
        The new MDP, and the index in `mdp` of each of its choices.
    """
    original_choices = choices[states.argsort(kind="stable")]
    choice_offsets = compute_offsets(np.bincount(states, minlength=mdp.num_states))
    return select_choices(mdp, original_choices, choice_offsets), original_choices


def merge_states(
    mdp: SparseMDP, representatives: Indices, choices: Indices, states: Indices
) -> tuple[SparseMDP, Indices]:
    """Apply `assign_choices`, with every source and next state replaced by its representative."""
    merged_mdp, original_choices = assign_choices(mdp, choices, representatives[states])
    next_state = representatives[merged_mdp.next_state]
    return merged_mdp.with_fields(next_state=next_state), original_choices


def find_representatives(labels: Indices) -> Indices:
    """Return for each state the last state that has the same entry in `labels`."""
    last_states = np.empty(labels.max() + 1, dtype=np.uint32)
    last_states[labels] = np.arange(len(labels))
    return last_states[labels]


def build_policy_chain(mdp: SparseMDP, choices: Indices) -> SparseMDP:
    """Return the Markov chain that the policy `choices` induces."""
    has_choice = choices != NO_CHOICE
    return select_choices(mdp, choices[has_choice], compute_offsets(has_choice))


@inline_function
def get_choice_range(mdp: Transitions, state: Index) -> range:
    """Return the choice indices of `state`, as an unsigned range."""
    offsets = mdp.choice_offsets
    index = to_unsigned(state)
    return range(to_unsigned(offsets[index]), to_unsigned(offsets[index + to_unsigned(1)]))


@inline_function
def get_outcome_range(mdp: Transitions, choice: Index) -> range:
    """Return the outcome indices of `choice`, as an unsigned range."""
    offsets = mdp.outcome_offsets
    index = to_unsigned(choice)
    return range(to_unsigned(offsets[index]), to_unsigned(offsets[index + to_unsigned(1)]))


@inline_function
def prefetch_choice(mdp: SparseMDP, choice: Index) -> None:
    """Prefetch the outcomes of `choice`, for a loop that reads choices in an irregular order."""
    start = mdp.outcome_offsets[choice]
    stop = mdp.outcome_offsets[choice + 1]
    prefetch_element(mdp.probability, start)
    prefetch_element(mdp.next_state, start)
    stride = OUTCOMES_PER_CACHE_LINE
    if stop - start > stride // 2:  # the row probably crosses a cache line
        prefetch_stop = min(stop, start + MAX_PREFETCHED_OUTCOMES) + (stride - 1)
        for outcome in range(start + stride, prefetch_stop, stride):
            prefetch_element(mdp.probability, outcome)
            prefetch_element(mdp.next_state, outcome)


@inline_function
def prefetch_states(mdp: SparseMDP, order: Indices, index: int) -> None:
    """Prefetch the states that follow `order[index]`, for a loop over `order`.

    There is one stage for each level of indirection, and each reads what the previous one loaded.
    """
    if index + 3 * PREFETCH_DISTANCE < len(order):
        prefetch_element(mdp.choice_offsets, order[to_unsigned(index + 3 * PREFETCH_DISTANCE)])
        choice = mdp.choice_offsets[order[to_unsigned(index + 2 * PREFETCH_DISTANCE)]]
        prefetch_element(mdp.outcome_offsets, choice)
        prefetch_element(mdp.mean_reward, choice)
        state = order[to_unsigned(index + PREFETCH_DISTANCE)]
        outcome = mdp.outcome_offsets[mdp.choice_offsets[state]]
        prefetch_element(mdp.probability, outcome)
        prefetch_element(mdp.next_state, outcome)


@kernel
def _fill_outcome_offsets(mdp: SparseMDP, choices: Indices, outcome_offsets: Indices) -> int:
    """Write the offsets of the outcomes of `choices`, and return their total count."""
    outcome_count = 0
    for index, choice in enumerate(choices):
        outcome_offsets[index] = outcome_count
        outcome_count += to_signed(mdp.outcome_offsets[choice + 1] - mdp.outcome_offsets[choice])
    outcome_offsets[-1] = outcome_count
    return outcome_count


@kernel
def _copy_choices(
    mdp: SparseMDP,
    choices: Indices,
    next_state: Indices,
    probability: Floats,
    outcome_reward: Floats,
    mean_reward: Floats,
    mean_abs_reward: Floats,
) -> None:
    outcome_count = 0
    for index, choice in enumerate(choices):
        upcoming_choice = choices[min(index + 4 * PREFETCH_DISTANCE, len(choices) - 1)]
        prefetch_element(mdp.outcome_offsets, upcoming_choice)
        prefetch_element(mdp.mean_reward, upcoming_choice)
        prefetch_choice(mdp, choices[min(index + 2 * PREFETCH_DISTANCE, len(choices) - 1)])
        mean_reward[index] = mdp.mean_reward[choice]
        mean_abs_reward[index] = mdp.mean_abs_reward[choice]
        for outcome in range(mdp.outcome_offsets[choice], mdp.outcome_offsets[choice + 1]):
            next_state[outcome_count] = mdp.next_state[outcome]
            probability[outcome_count] = mdp.probability[outcome]
            if len(outcome_reward):
                outcome_reward[outcome_count] = mdp.outcome_reward[outcome]
            outcome_count += 1


@inline_function
def search_cdf(cumulative_probabilities: Floats, start: int, count: int, draw: float) -> int:
    """Return the first of `count` indices from `start` whose cumulative probability exceeds `draw`.

    This is a branchless binary search. It returns the last index if no entry exceeds `draw`.
    """
    while count > 1:
        half = count >> 1
        start += half * (cumulative_probabilities[to_unsigned(start + half - 1)] <= draw)
        count -= half
    return start
