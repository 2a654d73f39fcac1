"""Tests of the immutability and the self-validation of `Model`."""

import dataclasses
import pickle

import numpy as np
import pytest
from examples import get_model_contents
from indexed_rows import INDEXED_ROWS, build_indexed_model

import mdp_agents
import mdp_gym

TRAM_MODEL = mdp_gym.FlakyTramMDP().model
INVALID_FIELD_VALUES = {
    "next_state": TRAM_MODEL.next_state + 7,
    "prob": TRAM_MODEL.prob / 2,
    "reward": TRAM_MODEL.reward[1:],
    "outcome_offsets": TRAM_MODEL.outcome_offsets[::-1],
    "choice_offsets": TRAM_MODEL.choice_offsets[1:],
    "choice_action": TRAM_MODEL.choice_action + 1,
    "start": TRAM_MODEL.start * 2,
    "ends": TRAM_MODEL.ends[1:],
    "discount": 2,
}


def test_model_is_immutable_and_owns_its_arrays():
    columns = [np.array(column) for column in zip(*INDEXED_ROWS, strict=True)]
    model = mdp_gym.from_arrays(*columns, start=[1, 0, 0], ends=[2])
    for column in columns:
        column[:] = 0
    for copy in (model, pickle.loads(pickle.dumps(model))):
        assert get_model_contents(copy) == get_model_contents(build_indexed_model())
        with pytest.raises(ValueError, match="read-only"):
            copy.prob[0] = 0
        with pytest.raises(AttributeError):
            copy.discount = 0.5


def test_replace_recomputes_derived_fields():
    doubled_model = dataclasses.replace(TRAM_MODEL, reward=2 * TRAM_MODEL.reward)
    assert mdp_agents.solve(doubled_model).start_value == pytest.approx(-44 / 3)
    assert dataclasses.replace(TRAM_MODEL, discount=0.5).discount == 0.5


@pytest.mark.parametrize("field_name", INVALID_FIELD_VALUES)
def test_replace_rejects_invalid_field(field_name):
    with pytest.raises(mdp_gym.ModelError):
        dataclasses.replace(TRAM_MODEL, **{field_name: INVALID_FIELD_VALUES[field_name]})
