"""Conversion of a `features` argument to a matrix over the states of a task."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mdp_gym import ModelError
from mdp_gym.alignment import align_values
from mdp_gym.axes import Axis
from mdp_gym.labelled_data import is_labelled, split_labels
from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_size
from mdp_gym.utils.type_aliases import Floats, Indices
from mdp_gym.validation import as_float_array

from ..task import Task

type Features = ArrayLike | Callable[[Any], ArrayLike]
"""`K` numbers for each state: by position, by label, or as a function of the observation."""


def align_features(task: Task, features: Features) -> Floats:
    """Return a new `(S + 1, K)` array, whose rows are 0 for the terminal states and the sink."""
    model = task.model
    is_nonterminal = ~model.ends
    if callable(features):
        rows = _tabulate_function(task, features)
    elif is_labelled(features):
        other_axes = [_find_feature_axis(features)]
        required = is_nonterminal[:, None]
        table = task.align_state_values(
            "features", features, other_axes=other_axes, required=required
        )
        rows = table[is_nonterminal]
    else:
        rows = _read_positional_table(task, features)
    is_finite = np.isfinite(rows).all(axis=1)
    if not is_finite.all():
        state = int(np.flatnonzero(is_nonterminal)[is_finite.argmin()])
        raise ModelError(
            f"features must be finite, but is not for {model.state_axis.format_entry(state)}"
        )
    matrix = np.zeros((model.num_states + 1, rows.shape[1]))
    matrix[:-1][is_nonterminal] = rows
    return matrix


def get_observation_rows(task: Task, row_count: int) -> Indices | None:
    """Return the row of each state in an unlabelled table, if its rows are the observations."""
    mapping = task.nontrivial_mapping
    if mapping and mapping.has_index_observations and row_count == len(mapping.observations):
        return mapping.observation_indices
    return None


def _read_positional_table(task: Task, features: Any) -> Floats:
    """Return the rows of the nonterminal states in an array or a sparse matrix."""
    model = task.model
    if hasattr(features, "toarray"):
        check_size("entries of features", model.num_states * features.shape[-1], MAX_TABLE_CELLS)
        features = features.toarray()
    table = as_float_array("features", features)
    observation_rows = get_observation_rows(task, len(table)) if table.ndim == 2 else None
    if observation_rows is not None:
        table = table[observation_rows]
    if table.ndim != 2 or len(table) != model.num_states or not table.size:
        raise ModelError(
            f"features must have shape ({model.num_states}, K) with K > 0, got {table.shape}; or "
            "pass a function of the observation"
        )
    return table[~model.ends]


def _tabulate_function(task: Task, function: Callable[[Any], ArrayLike]) -> Floats:
    """Return `function` of the observation of each nonterminal state."""
    states: list[int] = np.flatnonzero(~task.model.ends).tolist()
    mapping = task.nontrivial_mapping
    observations = [mapping.get_observation(state) for state in states] if mapping else states
    axes = [_find_vector_axis(function(observations[0] if observations else 0))]
    check_size("entries of features", len(states) * len(axes[0]), MAX_TABLE_CELLS)
    rows = np.empty((len(states), len(axes[0])))
    for row, observation in zip(rows, observations, strict=True):
        row[:] = align_values("the result of features", function(observation), axes)
    return rows


def _find_feature_axis(features: Any) -> Axis:
    """Return the feature labels of a labelled table: those of its columns, or of its first row."""
    labelled = split_labels(features)
    if labelled is None:  # a masked array
        return _find_vector_axis(np.ma.getdata(features)[0])
    if len(labelled.keys) < 2:
        return _find_vector_axis(next(iter(labelled.data), ()))
    dimension = 0 if labelled.keys[1].name == "state" else 1
    return Axis("feature", labelled.keys[dimension].labels or range(labelled.data.shape[dimension]))


def _find_vector_axis(vector: Any) -> Axis:
    """Return the feature labels of one state's `vector`."""
    labelled = split_labels(vector)
    if labelled and labelled.keys[0].labels:
        return Axis("feature", labelled.keys[0].labels)
    shape = np.shape(vector)
    if len(shape) != 1 or not shape[0]:
        raise ModelError(
            f"features must give each state a vector of K > 0 numbers, got shape {shape}"
        )
    return Axis("feature", range(shape[0]))
