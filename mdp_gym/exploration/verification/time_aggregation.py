"""Merge the states of an unrolled model that differ only in their time step."""

from typing import NamedTuple

import numpy as np

from ...model import Model, assemble_model, concatenate_ranges
from ...utils.type_aliases import Indices
from ...validation import OutcomeRows


class TimeAggregatedModel(NamedTuple):
    """A small approximation of a model, which is used only to select actions.

    Attributes:
        model: The model with one state, called a node, for each belief.
        node_indices: The node of each state of the original model.
        max_states_per_node: The size of the largest merged group, or 0 if nothing was merged.
    """

    model: Model
    node_indices: Indices
    max_states_per_node: int


def aggregate_over_time(model: Model, belief_indices: Indices | None) -> TimeAggregatedModel:
    """Merge the states that have equal `belief_indices`, or none if that argument is None.

    Each node takes the outcomes of the first nonterminal state in its group.
    """
    if belief_indices is None:
        return TimeAggregatedModel(model, np.arange(model.num_states), max_states_per_node=0)
    node_indices = belief_indices + 1  # An unused state has belief -1.
    node_count = int(node_indices.max()) + 1
    nonterminal_states = np.flatnonzero(~model.ends)
    first_states = np.full(node_count, model.num_states)
    np.minimum.at(first_states, node_indices[nonterminal_states], nonterminal_states)
    is_terminal = first_states == model.num_states
    representatives = first_states[~is_terminal]

    choice_starts = model.choice_offsets[representatives]
    choice_counts = model.choice_offsets[representatives + 1] - choice_starts
    choices = concatenate_ranges(choice_starts, choice_counts)
    outcome_counts = model.outcome_offsets[choices + 1] - model.outcome_offsets[choices]
    outcomes = concatenate_ranges(model.outcome_offsets[choices], outcome_counts)
    rows = OutcomeRows(
        state=np.flatnonzero(~is_terminal).repeat(choice_counts).repeat(outcome_counts),
        action=model.choice_action[choices].repeat(outcome_counts),
        next_state=node_indices[model.next_state[outcomes]],
        prob=model.prob[outcomes],
        reward=model.reward[outcomes],
    )
    start = np.bincount(node_indices, model.start, node_count)
    return TimeAggregatedModel(
        assemble_model(rows, range(node_count), model.actions, start, is_terminal, model.discount),
        node_indices,
        max_states_per_node=int(np.bincount(node_indices).max()),
    )
