"""Tests of how labels are converted to indices."""

import numpy as np
import pytest
from examples import build_branching_model, build_model

import mdp_gym


def test_labels_are_ordered_by_first_appearance():
    model = build_branching_model()
    assert model.states == ("a", "b", "end")
    assert model.actions == ("left", "right", "jump")
    assert model.action_mask.tolist() == [[1, 1, 0], [0, 1, 1], [0, 0, 0]]
    assert model.start.tolist() == [0.75, 0.25, 0]


def test_integer_labels_are_sorted():
    rows = [(10**30, 7, -5, 1, 0), (np.int64(2), 3, 10**30, 1, 0)]
    model = mdp_gym.from_transitions(rows, start=2, ends=[-5])
    assert model.states == (-5, 2, 10**30)
    assert model.actions == (3, 7)


def test_nan_label_is_rejected():
    with pytest.raises(mdp_gym.ModelError, match="NaN"):
        build_model(("a", np.nan, "end", 1, 0))
