"""Tests of the attributes of `Score` that are computed on first access."""

import pickle

import pytest
from pytest import approx  # noqa: PT013

from mdp_agents import always_stay, score


def test_lazy_attributes_are_computed_once(dice):
    result = score(dice, always_stay)
    assert result.end_probability == 1
    assert result.expected_steps == approx(3)
    assert result.totals == {}
    assert result.totals is result.totals


def test_vars_includes_lazy_fields(dice):
    expected = {
        "value": 12,
        "optimal_value": 12,
        "regret": 0,
        "end_probability": 1,
        "expected_steps": 3,
    }
    assert vars(score(dice, always_stay)) == approx(expected)


def test_pickle_preserves_lazy_attributes(dice):
    restored = pickle.loads(pickle.dumps(score(dice, always_stay)))
    assert restored == score(dice, always_stay)
    assert restored.totals == {}


def test_unknown_attribute_raises_attribute_error(dice):
    with pytest.raises(AttributeError, match="'compute_value'"):
        _ = score(dice, always_stay).compute_value
