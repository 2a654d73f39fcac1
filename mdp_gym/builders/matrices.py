"""Convert between a model and the transition and reward matrices that MDP toolboxes use."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.sparse import coo_array, csr_array, csr_matrix, sparray, spmatrix

from ..model import Model, assemble_model
from ..state_arguments import parse_ends, parse_start
from ..utils.argument_checks import ModelError
from ..utils.type_aliases import Floats
from ..validation import OutcomeRows, ProbabilitySumError
from .arrays import IndexedStart
from .dense_matrices import pack_dense_matrices
from .labelled_rows import LabelledStart
from .matrix_arguments import parse_transitions

type MatricesLike = ArrayLike | sparray | spmatrix | Sequence[Any] | Mapping[Any, Any]
type _SquareMatrix = Floats | csr_array


def from_matrices(
    transitions: MatricesLike,
    rewards: MatricesLike,
    *,
    action_axis: int,
    start: IndexedStart | LabelledStart = None,
    ends: Iterable[Hashable] = (),
    discount: float = 1.0,
    states: Iterable[Hashable] | None = None,
    actions: Iterable[Hashable] | None = None,
    measures: Mapping[str, MatricesLike] = frozendict(),
) -> Model:
    """Build a model from transition and reward matrices over S states and A actions.

    A DataFrame, Series or mapping in any argument is aligned by label, and may omit transitions of
    probability 0.

    Args:
        transitions: Transition probabilities. With `action_axis=1`, an `(S, A, S)` array. With
            `action_axis=0`, an `(A, S, S)` array or one `(S, S)` matrix per action in a list or
            mapping. Those may be sparse matrices or DataFrames.
        rewards: An `(S,)` or `(S, A)` array, or rewards with the layout of `transitions`. A reward
            of `-inf` marks an action as unavailable.
        action_axis: The axis of `transitions` that indexes actions: 0 or 1.
        start: A state, a mapping from states to probabilities, or a probability vector. None
            selects the first state.
        ends: The terminal states, or a boolean mask over the states.
        discount: Discount factor in [0, 1].
        states: S distinct state labels. None uses those of `transitions`, or else indices.
        actions: A distinct action labels. None uses those of `transitions`, or else indices.
        measures: Additional named quantities, each in one of the layouts of `rewards`.

    Returns:
        The model.

    Raises:
        ModelError: A shape or label is invalid, or the probabilities of an available action do not
            sum to 1.

    Examples:
        >>> import mdp_gym
        >>> transitions = [[[0, 1], [0, 1]], [[2 / 3, 1 / 3], [0, 1]]]
        >>> mdp_gym.from_matrices(transitions, [[10, 4], [0, 0]], action_axis=0, ends=[1])
        Model(2 states, 2 actions, 3 outcomes, discount 1.0)
    """
    layout, transition_matrices = parse_transitions(transitions, action_axis, states, actions)
    is_terminal = parse_ends(ends, layout.states)
    reward_matrices = layout.parse_rewards("rewards", rewards, is_terminal)
    measure_matrices = {
        name: layout.parse_rewards(f"measure {name!r}", values, is_terminal)
        for name, values in measures.items()
    }
    state_labels = layout.states.labels
    action_labels = layout.actions.labels
    distribution = parse_start(state_labels[0] if start is None else start, layout.states)
    dense_measures = {
        name: values for name, values in measure_matrices.items() if isinstance(values, np.ndarray)
    }
    if (
        isinstance(transition_matrices, np.ndarray)
        and isinstance(reward_matrices, np.ndarray)
        and len(dense_measures) == len(measure_matrices)
    ):
        model = pack_dense_matrices(
            transition_matrices,
            reward_matrices,
            dense_measures,
            states=state_labels,
            actions=action_labels,
            start=distribution,
            ends=is_terminal,
            discount=discount,
        )
        if model is not None:
            return model
    rows = _concatenate_rows(
        [
            _extract_action_rows(
                action,
                transition_matrices[action],
                reward_matrices[action],
                {name: matrices[action] for name, matrices in measure_matrices.items()},
            )
            for action in range(len(action_labels))
        ]
    )
    try:
        return assemble_model(
            rows, state_labels, action_labels, distribution, is_terminal, discount
        )
    except ProbabilitySumError as error:
        if error.total == 0:
            error.hint = (
                "set its reward to -inf if the action is unavailable, or list the state in ends="
            )
        raise


def to_matrices(model: Model) -> tuple[list[csr_matrix], Floats]:
    """Convert a model to transition and reward matrices over S states and A actions.

    A terminal state becomes a self-loop with reward 0, and an unavailable action becomes a
    self-loop with reward `-inf`. If any outcome terminates the episode in a nonterminal state, an
    absorbing state is appended as the last state, and those outcomes lead to it.

    Args:
        model: The model to convert.

    Returns:
        A list of A sparse `(S, S)` transition matrices, and the `(S, A)` array of expected rewards.

    Raises:
        ModelError: `model` is not a `Model`, or the reward array would exceed the size limit.

    Examples:
        >>> import mdp_gym
        >>> model = mdp_gym.from_transitions([("a", "go", "b", 1.0, 5.0)], start="a", ends=["b"])
        >>> transitions, rewards = mdp_gym.to_matrices(model)
        >>> transitions[0].toarray().tolist(), rewards.tolist()
        ([[0.0, 1.0], [0.0, 1.0]], [[5.0], [0.0]])
    """
    if not isinstance(model, Model):
        raise ModelError(
            f"model must be a Model, got a {type(model).__name__}; convert an env with from_env"
        )
    rewards = model.tabulate_choice_values(model.mean_reward, -np.inf)
    rewards[model.ends] = 0
    next_state = model.next_state
    action_mask = model.action_mask
    if model.forced_termination is not None:
        next_state = np.where(model.forced_termination, model.num_states, next_state)
        rewards = np.pad(rewards, ((0, 1), (0, 0)))
        action_mask = np.pad(action_mask, ((0, 1), (0, 0)))
    state, outcome_action = model.compute_outcome_sources()
    order = np.argsort(outcome_action, kind="stable")
    split_points = np.searchsorted(outcome_action[order], np.arange(1, model.num_actions))
    shape = len(rewards), len(rewards)
    transitions = []
    for action, outcomes in enumerate(np.split(order, split_points)):
        self_loops = np.flatnonzero(~action_mask[:, action])
        row_indices = np.append(state[outcomes], self_loops)
        column_indices = np.append(next_state[outcomes], self_loops)
        probabilities = np.append(model.prob[outcomes], np.ones(len(self_loops)))
        transitions.append(csr_matrix((probabilities, (row_indices, column_indices)), shape=shape))
    return transitions, rewards


def _extract_action_rows(
    action: int,
    transition_matrix: _SquareMatrix,
    reward_matrix: _SquareMatrix,
    measure_matrices: Mapping[str, _SquareMatrix],
) -> OutcomeRows:
    """Return the outcomes of `action` in the states where it is available."""
    entries = coo_array(transition_matrix)
    num_states = entries.shape[0]
    # An all-zero row gets one entry with probability 0. Validation then reports it, instead of
    # treating the action as unavailable.
    empty_rows = np.flatnonzero(np.bincount(entries.row, minlength=num_states) == 0)
    state = np.r_[entries.row, empty_rows]
    next_state = np.r_[entries.col, empty_rows]
    probabilities = np.r_[entries.data, np.zeros(len(empty_rows))]
    reward = reward_matrix[state, next_state]
    is_unavailable = np.zeros(num_states, dtype=bool)
    is_unavailable[state[(reward == -np.inf) & (probabilities != 0)]] = True
    is_unavailable[empty_rows] = reward[entries.nnz :] == -np.inf
    rows = OutcomeRows(
        state=state,
        action=np.full(len(state), action),
        next_state=next_state,
        prob=probabilities,
        reward=reward,
        measures={name: matrix[state, next_state] for name, matrix in measure_matrices.items()},
    )
    return rows.take(~is_unavailable[state])


def _concatenate_rows(parts: list[OutcomeRows]) -> OutcomeRows:
    return OutcomeRows(
        state=np.concatenate([part.state for part in parts]),
        action=np.concatenate([part.action for part in parts]),
        next_state=np.concatenate([part.next_state for part in parts]),
        prob=np.concatenate([part.prob for part in parts]),
        reward=np.concatenate([part.reward for part in parts]),
        measures={
            name: np.concatenate([part.measures[name] for part in parts])
            for name in parts[0].measures
        },
    )
