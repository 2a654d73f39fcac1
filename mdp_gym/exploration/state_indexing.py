"""Convert the graph of a search to a model, with states indexed and labelled by observation."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..envs.env import get_env_discount
from ..envs.explored import get_index_labels
from ..envs.space_mapping import SpaceMapping, make_label
from ..model import Model, assemble_model
from ..utils.type_aliases import Env, Indices, Labels, Mask
from ..validation import build_start_distribution, compute_stable_order
from .blackjack import get_blackjack_field_names
from .search import StateGraph
from .transition_enumeration import TransitionEnumerator

_MAX_EAGER_LABELS = 100_000  # With more states than this, labels are built on access.
# A Discrete space gets one state per value only up to this multiple of `max_states`.
_MAX_DISCRETE_SIZE_RATIO = 10


class _LabelFormat(IntEnum):
    """How a state's label is derived from the label of its observation."""

    OBSERVATION = 0  # observation
    RANKED = 1  # (observation, rank)
    TERMINATED = 2  # (observation, "end"), and the rank unless it is 0
    TRUNCATED = 3  # (observation, "truncated"), and the rank unless it is 0


class IndexedModel(NamedTuple):
    """A model, its mapping to the env's spaces, and the belief of each state (-1 if unused)."""

    model: Model
    space_mapping: SpaceMapping
    belief_indices: Indices


class _ObservationTable(NamedTuple):
    observations: list[Any]
    labels: Labels
    indices: list[int]  # The position in `observations` of each observation that occurred.


def build_indexed_model(
    env: Env, enumerator: TransitionEnumerator, graph: StateGraph, action_depth: int | None
) -> IndexedModel:
    """Build the model of `graph`, in which state i has observation i.

    An array over a `Discrete` observation space is therefore also an array over the states.
    Additional states with the same observation get the indices after those. An observation that
    never occurs gets an unreachable terminal state. `action_depth` is the `max_depth` of
    `get_index_labels`.
    """
    outputs = enumerator.outputs
    space_labels, action_labels = get_index_labels(env, action_depth)
    used_outputs = np.flatnonzero(np.bincount(graph.output_indices)).tolist()
    used_indices = sorted({outputs[index].observation_index for index in used_outputs})
    used_observations = [enumerator.observations[index] for index in used_indices]
    table = _build_observation_table(used_observations, space_labels, enumerator.max_states)
    observation_count = len(table.labels)

    def expand_to_graph(output_values: list[Any]) -> NDArray[Any]:
        return np.array(output_values)[graph.output_indices]

    table_indices = dict(zip(used_indices, table.indices, strict=True))
    graph_observations = expand_to_graph(
        [table_indices.get(output.observation_index, 0) for output in outputs]
    )
    is_nonterminal = graph.is_nonterminal
    is_truncated = (
        expand_to_graph([output.truncated for output in outputs]) | graph.is_at_step_limit
    )

    # Nonterminal states come first, so one of them gets the index of its observation.
    order = np.append(np.flatnonzero(is_nonterminal), np.flatnonzero(~is_nonterminal))
    ranks = _compute_ranks(graph_observations, order)
    extra_states = order[ranks[order] > 0]
    model_indices = graph_observations.astype(np.int32)
    model_indices[extra_states] = observation_count + np.arange(len(extra_states))
    state_count = observation_count + len(extra_states)
    observation_indices = np.append(np.arange(observation_count), graph_observations[extra_states])

    def scatter_to_model(graph_values: NDArray[Any], fill_value: int) -> NDArray[Any]:
        model_values = np.full(state_count, fill_value)
        model_values[model_indices] = graph_values
        return model_values

    state_labels = table.labels
    if len(extra_states):
        formats, label_ranks = _choose_label_formats(
            graph_observations, ranks, is_nonterminal, is_truncated
        )
        state_labels = _LazyStateLabels(
            table.labels,
            observation_indices,
            scatter_to_model(formats, _LabelFormat.OBSERVATION),
            scatter_to_model(label_ranks, 0),
        )
        if state_count <= _MAX_EAGER_LABELS:
            state_labels = tuple(state_labels)

    start_probabilities = {
        model_indices[state]: probability for state, probability in graph.start_distribution.items()
    }
    start = build_start_distribution(start_probabilities, state_count)
    is_terminal = scatter_to_model(~is_nonterminal, True)
    model = assemble_model(
        graph.build_rows(model_indices),
        state_labels,
        action_labels,
        start,
        is_terminal,
        get_env_discount(env),
    )

    masks = list(dict.fromkeys([None, *(output.info_mask for output in outputs)]))
    mask_indices = {mask: index for index, mask in enumerate(masks)}
    graph_masks = expand_to_graph([mask_indices[output.info_mask] for output in outputs])
    step_counts = None
    if graph.step_counts is not None:
        step_counts = scatter_to_model(graph.step_counts * is_nonterminal, 0)
    space_mapping = SpaceMapping(
        observation_space=env.observation_space,
        action_space=env.action_space,
        observations=table.observations,
        observation_labels=table.labels,
        observation_indices=observation_indices,
        is_truncating=scatter_to_model(is_truncated, False),
        actions=enumerator.calls.actions,
        action_masks=masks,
        mask_indices=scatter_to_model(graph_masks, 0),
        step_counts=step_counts,
        field_names=get_blackjack_field_names(env),
    )
    return IndexedModel(model, space_mapping, scatter_to_model(graph.belief_indices, -1))


def _choose_label_formats(
    observations: Indices, ranks: Indices, is_nonterminal: Mask, is_truncated: Mask
) -> tuple[Indices, Indices]:
    """Return the `_LabelFormat` of each state, and the rank that makes its label unique."""
    nonterminal_counts = np.bincount(observations[is_nonterminal], minlength=observations.max() + 1)
    is_ambiguous = is_nonterminal & (nonterminal_counts[observations] > 1)
    formats = np.select(
        [is_ambiguous, ranks == 0, is_truncated],
        [_LabelFormat.RANKED, _LabelFormat.OBSERVATION, _LabelFormat.TRUNCATED],
        _LabelFormat.TERMINATED,
    )
    # A terminal state is ranked only among those with the same observation and format.
    terminal_groups = (len(_LabelFormat) * observations + formats)[~is_nonterminal]
    label_ranks = ranks.copy()
    label_ranks[~is_nonterminal] = _compute_ranks(terminal_groups, np.arange(len(terminal_groups)))
    return formats, label_ranks


def _compute_ranks(groups: Indices, order: Indices) -> Indices:
    """Return, for each item, the number of items of its group that precede it in `order`."""
    order = order[compute_stable_order(groups[order])]
    sizes = np.bincount(groups)
    ranks = np.empty(len(groups), dtype=np.int64)
    ranks[order] = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks


class _LazyStateLabels(Sequence[Hashable]):
    """State labels that are built on access, from three integers per state."""

    def __init__(
        self,
        observation_labels: Labels,
        observation_indices: Indices,
        formats: Indices,
        ranks: Indices,
    ) -> None:
        self._observation_labels = observation_labels
        self._rows = np.column_stack([observation_indices, formats, ranks]).astype(np.int32)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return tuple(map(self.__getitem__, range(len(self))[index]))
        observation_index, label_format, rank = self._rows[index].tolist()
        label = self._observation_labels[observation_index]
        if label_format == _LabelFormat.OBSERVATION:
            return label
        if label_format == _LabelFormat.RANKED:
            return label, rank
        suffix = "end" if label_format == _LabelFormat.TERMINATED else "truncated"
        return (label, suffix, rank) if rank else (label, suffix)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, _LazyStateLabels):
            has_same_labels = self._observation_labels == other._observation_labels
            return has_same_labels and np.array_equal(self._rows, other._rows)
        return isinstance(other, tuple) and len(other) == len(self) and other == tuple(self)


def _build_observation_table(
    observations: list[Any], space_labels: Labels | None, max_states: int
) -> _ObservationTable:
    """Index the distinct `observations`. `space_labels` labels a `Discrete` space's values."""
    labels: list[Any] = list(map(make_label, observations))
    if space_labels and len(space_labels) <= _MAX_DISCRETE_SIZE_RATIO * max_states:
        size = len(space_labels)
        if all(type(label) is int and 0 <= label < size for label in labels):
            return _ObservationTable(list(range(size)), space_labels, indices=labels)
    # Sorting gives the conventional state order. One-hot vectors sort in reverse of their index.
    order = list(range(len(observations)))
    with suppress(TypeError):  # Labels of mixed types keep the order of discovery.
        order = sorted(order, key=labels.__getitem__, reverse=all(map(_is_one_hot, observations)))
    return _ObservationTable(
        observations=[observations[index] for index in order],
        labels=tuple(labels[index] for index in order),
        indices=np.argsort(order).tolist(),
    )


def _is_one_hot(observation: object) -> bool:
    return (
        isinstance(observation, np.ndarray)
        and observation.size > 2
        and np.count_nonzero(observation) == observation.sum() == 1
    )
