"""Tests of `from_mdp`."""

import itertools

import pytest
from dice_with_cost import DiceWithCost
from examples import get_model_contents

import mdp_agents
import mdp_gym
from mdp_gym import ModelError, Step


class NonterminatingMDP(mdp_gym.DiceGameMDP):
    """An MDP with the given `successors` function and no terminal state."""

    def __init__(self, successors):
        super().__init__()
        self.successors = successors

    def is_end(self, state):
        return False


@pytest.mark.parametrize("mdp", [mdp_gym.FlakyTramMDP(13), mdp_gym.DiceGameMDP()])
def test_protocol_methods_reproduce_model(mdp):
    names = ("start_state", "successors", "is_end", "discount")
    methods = {name: staticmethod(getattr(mdp, name)) for name in names}
    duck_typed_mdp = type("DuckTypedMDP", (), methods)()
    assert isinstance(duck_typed_mdp, mdp_gym.MDP)
    assert get_model_contents(mdp_gym.from_mdp(duck_typed_mdp)) == get_model_contents(mdp.model)


def test_start_distribution():
    model = mdp_gym.from_mdp(DiceWithCost(), start={0: 0.25, 1: 0.75})
    assert mdp_agents.solve(model).start_value == pytest.approx(3)


def test_state_count_is_limited():
    mdp = NonterminatingMDP(lambda state: [Step(0, 1, 0, object())])
    with pytest.raises(ModelError, match="more than max_states=1,000 states"):
        mdp_gym.from_mdp(mdp, max_states=1000)


def test_label_memory_is_limited(monkeypatch):
    monkeypatch.setattr("mdp_gym.builders.mdp_objects._MAX_LABEL_BYTES", 10**6)
    mdp = NonterminatingMDP(lambda state: [Step(0, 1, 0, state + "x")])
    with pytest.raises(ModelError, match="labels that require more than 1,000,000 bytes"):
        mdp_gym.from_mdp(mdp)


def test_outcomes_per_state_are_limited(monkeypatch):
    monkeypatch.setattr("mdp_gym.builders.mdp_objects._MAX_OUTCOMES_PER_STATE", 10_000)
    mdp = NonterminatingMDP(lambda state: itertools.repeat(Step(0, 1, 0, state)))
    with pytest.raises(ModelError, match="10,000 or more steps"):
        mdp_gym.from_mdp(mdp)


def test_object_without_protocol_methods_is_rejected():
    with pytest.raises(ModelError, match="lacks the methods"):
        mdp_gym.from_mdp(object())


def test_plain_tuple_is_rejected_as_step():
    with pytest.raises(ModelError, match="expected Step"):
        mdp_gym.from_mdp(NonterminatingMDP(lambda state: [(0, 1, 0, state)]))
