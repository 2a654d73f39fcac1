"""Partly named index levels are matched by name or rejected, and never permute axes silently."""

import numpy as np
import pandas as pd
import pytest

import mdp_gym
from mdp_gym import ModelError
from mdp_gym.alignment import align_values
from mdp_gym.axes import Axis

AXES = [Axis(noun, range(2)) for noun in ("state", "action", "next_state")]
TABLE = np.arange(4.0).reshape(2, 2)
TENSOR = np.arange(8.0).reshape(2, 2, 2)


def make_series(array, names):
    index = pd.MultiIndex.from_product(list(map(range, array.shape)), names=names)
    return pd.Series(array.ravel(), index)


@pytest.mark.parametrize(
    "names", [("action", None), (None, "state"), ("action", "stock"), ("Action", "State")]
)
def test_one_named_level_determines_the_order_of_two_axes(names):
    series = make_series(TABLE.T, names)
    for values in (series, series.unstack()):
        np.testing.assert_array_equal(align_values("reward", values, AXES[:2]), TABLE)


@pytest.mark.parametrize(
    ("names", "order"),
    [
        ((None, "state", "next_state"), (1, 0, 2)),
        (("action", "state", "state"), (1, 0, 2)),
        (("next state", "action", None), (2, 1, 0)),
        (("state", None, None), (0, 1, 2)),
        (("state", "action", "to"), (0, 1, 2)),
    ],
)
def test_named_levels_determine_the_order_of_three_axes(names, order):
    series = make_series(TENSOR.transpose(order), names)
    np.testing.assert_array_equal(align_values("transitions", series, AXES), TENSOR)


@pytest.mark.parametrize(
    "names", [("action", None, None), (None, "state", None), ("previous", "action", "state")]
)
def test_ambiguous_level_names_are_rejected(names):
    with pytest.raises(ModelError, match="transitions has the index levels"):
        align_values("transitions", make_series(TENSOR, names), AXES)


def test_nested_state_level_on_the_action_axis_is_rejected():
    values = {action: pd.Series(TABLE[:, action]).rename_axis("state") for action in range(2)}
    with pytest.raises(ModelError, match=r"\['state'\] where \['action'\]"):
        align_values("reward", values, AXES[:2])


def make_state_axis(field_names):
    model = mdp_gym.from_function(
        lambda state, action, event: (tuple(state), 1.0, 0.0),
        states=dict.fromkeys(field_names, range(2)),
        actions=range(1),
        events=range(1),
        start=(0,) * len(field_names),
    )
    return Axis("state", model.states)


def test_one_named_level_determines_the_order_of_two_state_fields():
    values = align_values("values", make_series(TABLE.T, ["y", None]), [make_state_axis("xy")])
    np.testing.assert_array_equal(values, TABLE.ravel())


def test_ambiguous_state_fields_are_rejected():
    with pytest.raises(ModelError, match="are not in the order"):
        align_values("values", make_series(TENSOR, ["z", None, None]), [make_state_axis("xyz")])
