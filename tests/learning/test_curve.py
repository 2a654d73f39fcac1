"""Creating, combining and tabulating curves."""

import numpy as np
import pytest

from mdp_agents import Curve, UndefinedValueError


def test_frame_has_cumulative_online_regret():
    curve = Curve.from_arrays([0, 2, 3], [5, 4, 3], online_regret=[1, 2, 4], seeds=[7])
    assert curve.to_frame().to_dict("list") == {
        "seed": [7, 7, 7],
        "episode": [0, 2, 3],
        "regret": [5, 4, 3],
        "online_regret": [0, 3, 7],
    }


def test_concatenation_stacks_seeds():
    first = Curve.from_arrays([2], [1.0], online_regret=[1, 1], seeds=[4])
    curve = Curve.concatenate([first, Curve.from_arrays([2], [[2.0], [3.0]])])
    assert curve.regret.ravel().tolist() == [1, 2, 3]
    assert curve.seeds.tolist() == [4, 0, 1]
    with pytest.raises(UndefinedValueError, match="not recorded"):
        _ = curve.online_regret
    with pytest.raises(ValueError, match="equal checkpoints"):
        Curve.concatenate([first, Curve.from_arrays([3], [1.0])])


@pytest.mark.parametrize(
    ("episodes", "options", "message"),
    [
        ([2, 1], {}, "increasing integers"),
        ([1.5, 2], {}, "increasing integers"),
        ([1, 2, 3], {}, r"regret must have shape \(1, 3\)"),
        ([1, 5], {"returns": np.zeros(4)}, r"returns must have shape \(1, 5\)"),
        ([1, 5], {"seeds": [0, 1]}, "seeds must be 1 integers"),
    ],
)
def test_inconsistent_arrays_are_rejected(episodes, options, message):
    with pytest.raises(ValueError, match=message):
        Curve.from_arrays(episodes, [1.0, 2.0], **options)
