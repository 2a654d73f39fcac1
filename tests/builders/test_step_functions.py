"""Tests of `from_function`, using `from_transitions` on the same problem as the reference."""

import itertools
import pickle

import numpy as np
import pytest

import mdp_agents
import mdp_gym
from mdp_gym import ModelError

FIELDS = {"stock": range(2, 7), "mood": ["low", "high"], "price": [0.3, 0.1, 0.2]}
START = (2, "low", 0.1)
DEMAND_PROBABILITIES = np.array([0.5, 0.0, 0.3, 0.2])
RESULT_ITEMS = ["next_state", "prob", "reward"]


def step_shop(state, order, demand):
    stock = np.maximum(state.stock + order - demand, 2)
    mood = np.where(demand > 2, "high", state.mood)
    price = np.where(state.price < 0.25, state.price + 0.1, 0.1)
    probability = DEMAND_PROBABILITIES[demand] * (state.stock + order <= 6)
    reward = state.price * demand * (1 + (state.mood == "high")) - 0.2 * order
    return (stock, mood, price), probability, reward, {"sold": demand}


def build_shop_model(step=step_shop, **overrides):
    defaults = {"states": FIELDS, "actions": range(3), "events": range(4), "start": START}
    return mdp_gym.from_function(step, discount=0.9, **(defaults | overrides))


@pytest.mark.parametrize("batch_size", [1, 100, 10**6])
def test_model_matches_enumerated_rows(batch_size, monkeypatch):
    monkeypatch.setattr("mdp_gym.builders.step_functions._BATCH_SIZE", batch_size)
    model = build_shop_model(ends=lambda state: (state.stock == 6) & (state.mood == "high"))
    rows = []
    for state, order, demand in itertools.product(model.states, range(3), range(4)):
        (stock, mood, price), probability, reward, _ = step_shop(state, order, demand)
        if probability:
            next_state = int(stock), str(mood), round(float(price), 1)
            rows.append((state, order, next_state, probability, reward, demand))
    terminal_states = [(6, "high", price) for price in FIELDS["price"]]
    reference_model = mdp_gym.from_transitions(
        rows, start=START, ends=terminal_states, discount=0.9, measures=["sold"]
    )

    expected = mdp_agents.solve(reference_model)
    actual = mdp_agents.solve(model)
    for state in model.states:
        assert actual.q_values_of(state) == pytest.approx(expected.q_values_of(state))
    expected_totals = mdp_agents.score(reference_model, expected.policy).totals
    assert mdp_agents.score(model, actual.policy).totals == pytest.approx(expected_totals)
    assert build_shop_model(ends=terminal_states).ends.tolist() == model.ends.tolist()


def test_field_names_survive_serialization(tmp_path):
    model = build_shop_model()
    mdp_gym.save(model, tmp_path / "shop.npz")
    for copy in (model, mdp_gym.load(tmp_path / "shop.npz"), pickle.loads(pickle.dumps(model))):
        _, info = mdp_gym.MDPEnv(copy).reset(seed=0)
        state = pickle.loads(pickle.dumps(info["state"]))
        assert (state.stock, state.mood, state.price) == START


def test_field_names_label_frames_and_plots():
    model = build_shop_model()
    for result in (mdp_agents.solve(model), mdp_agents.average_reward(model)):
        row = result.to_frame().query("stock == 3 and mood == 'high' and price == 0.2")
        assert row.action.tolist() == [result.action_of((3, "high", 0.2))]
    axes = mdp_agents.plot.policy(model).figure.axes
    assert [ax.get_title() for ax in axes] == ["price = 0.1", "price = 0.2", "price = 0.3"]
    assert axes[0].get_ylabel() == "stock"
    assert axes[0].get_xlabel() == "mood"


def replace_result(item_name, transform):
    """Return arguments whose step function applies `transform` to one item of its result.

    `transform` is called as `transform(item, state, order, demand)`.
    """
    index = RESULT_ITEMS.index(item_name)

    def step(*arguments):
        result = list(step_shop(*arguments))
        result[index] = transform(result[index], *arguments)
        return tuple(result)

    return {"step": step}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            replace_result(
                "next_state", lambda fields, state, order, _: (state.stock + order, *fields[1:])
            )
            | {"states": FIELDS | {"stock": range(2, 6)}},
            r"stock=4.*action 2: event 0 leads to State\(stock=6",
        ),
        (
            replace_result("next_state", lambda fields, *_: (fields[0], "mid", fields[2])),
            "mood='mid'",
        ),
        (replace_result("next_state", lambda fields, *_: fields[:2]), "2 of 3 fields"),
        (
            replace_result(
                "prob", lambda prob, state, order, _: prob * np.where(order == 1, 0.9, 1)
            ),
            "action 1: .* sum to 0.9",
        ),
        (
            replace_result("prob", lambda prob, state, *_: prob * (state.stock != 3)),
            "stock=3.*every event",
        ),
        (replace_result("prob", lambda *_: DEMAND_PROBABILITIES[:3]), "does not broadcast"),
        (
            replace_result(
                "reward", lambda reward, state, order, demand: np.where(demand == 3, np.nan, reward)
            ),
            "reward nan",
        ),
        ({"start": (1, "low", 0.1)}, "is not a state"),
        ({"states": {"in stock": range(3)}}, "valid Python identifiers"),
        ({"events": 4}, "must list"),
        ({"states": dict.fromkeys("abc", range(10**4))}, "too much memory"),
    ],
)
def test_invalid_input_reports_cause(overrides, message):
    with pytest.raises(ModelError, match=message):
        build_shop_model(**overrides)


def test_actions_and_events_have_named_fields(tmp_path):
    def step(state, action, event):
        reward = 10 * action.price + action.order + 0.5 * event.demand * (event.sky == "sun")
        return {"y": state.y, "x": state.x}, 0.25, reward

    model = mdp_gym.from_function(
        step,
        states={"x": range(2), "y": range(3)},
        actions={"order": range(2), "price": [3, 5]},
        events={"demand": range(2), "sky": ["sun", "rain"]},
        start={"y": 2, "x": 1},
        discount=0.5,
    )
    mdp_gym.save(model, tmp_path / "model.npz")
    solution = mdp_agents.solve(mdp_gym.load(tmp_path / "model.npz"))
    assert model.states[model.start.argmax()] == (1, 2)
    assert repr(solution.action_of((1, 2))) == "Action(order=1, price=5)"
    assert solution.start_value == pytest.approx(2 * 51.125)
    assert set(solution.to_frame().price) == {5}


@pytest.mark.parametrize(
    "values", [[0, 1, np.inf], [-np.inf, np.inf], [2**53, 2**53 + 1, 2**53 + 3], [0.5]]
)
def test_identity_step_keeps_each_state(values):
    model = mdp_gym.from_function(
        lambda state, action, event: (state, 1, 0),
        states={"x": values},
        actions=[0],
        events=[0],
        start=values[0],
    )
    assert model.next_state.tolist() == list(range(len(values)))


def test_start_and_ends_match_a_float_field_within_rounding():
    model = mdp_gym.from_function(
        lambda state, action, event: (state, 1, 0),
        states={"x": np.linspace(0, 1, 11)},
        actions=[0],
        events=[0],
        start=(0.3,),
        ends=[(0.7,)],
    )
    assert (model.start.argmax(), model.ends.argmax()) == (3, 7)


def test_value_of_a_single_field_names_its_state():
    model = mdp_gym.from_function(
        lambda state, action, event: (state, 1, state.x * action),
        states={"x": range(1, 4)},
        actions=range(2),
        events=[0],
        start=1,
        discount=0.5,
    )
    solution = mdp_agents.solve(model)
    assert model.observation_of(2) == mdp_gym.MDPEnv(model).reset(options={"state": 2})[0] == 1
    assert solution.value_of(2) == pytest.approx(4)
    policy = mdp_agents.labelled_policy(model, {2: 1}, default=0)
    assert mdp_agents.score(model.with_start(2), policy).value == pytest.approx(4)
    with pytest.raises(mdp_gym.ModelError, match="no state 0"):
        solution.value_of(0)


def test_huge_stepped_range_is_rejected_before_it_is_listed():
    states = {"x": range(0, 10**12, 2)}
    with pytest.raises(ModelError, match="values in field 'x'"):
        mdp_gym.from_function(max, states=states, actions=[0], events=[0], start=0)
