"""The benchmark envs, against published values, closed forms and Gymnasium's API."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.stats import poisson

import mdp_agents
from mdp_gym import ModelError

OPTIMA = {
    "Baird": 0,
    "CarRental": 574.948324,
    "DeepSea": 0.99,
    "Forest": 26.244,
    "Gambler": 0.4,
    "GridWorld": 0.705308,
    "Inventory": 17.53181,
    "RandomWalk": 1,
    "RiverSwim": 3.397264,
    "VolcanoCrossing": 13.776171,
}
NAMES = [*OPTIMA, "Garnet"]


def make_env(name, **arguments):
    return gym.make(f"mdp_gym/{name}-v0", **arguments)


@pytest.mark.parametrize("name", OPTIMA)
def test_default_optimum(name):
    env = make_env(name)
    solution = mdp_agents.solve(env, horizon=env.spec.max_episode_steps)
    assert solution.start_value == pytest.approx(OPTIMA[name], abs=2e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_env_passes_gymnasium_checker(name):
    check_env(make_env(name, render_mode="rgb_array").unwrapped, skip_render_check=True)


@pytest.mark.parametrize("name", NAMES)
def test_vector_env_accepts_every_action(name):
    envs = gym.make_vec(f"mdp_gym/{name}-v0", 8)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    for _ in range(30):
        assert envs.step(envs.action_space.sample())[0] in envs.observation_space


@pytest.mark.parametrize("render_mode", ["ansi", "rgb_array"])
@pytest.mark.parametrize("name", NAMES)
def test_frame_depends_only_on_state(name, render_mode):
    env = make_env(name, render_mode=render_mode).unwrapped
    frames = []
    for state in (0, -1, 0):
        env.reset(options={"state": env.model.states[state]})
        frames.append(env.render())
    assert np.array_equal(frames[0], frames[2])
    assert not np.array_equal(frames[0], frames[1])


def test_bold_play_has_closed_form():
    values = mdp_agents.solve(make_env("Gambler", goal=16, win_prob=0.3)).values
    assert values[[4, 8, 12]] == pytest.approx([0.09, 0.3, 0.3 + 0.7 * 0.3])


def test_unit_stakes_give_gamblers_ruin():
    env = make_env("Gambler", goal=10, max_stake=1, initial_capital=3)
    assert mdp_agents.solve(env).start_value == pytest.approx((1.5**3 - 1) / (1.5**10 - 1))


def test_random_walk_values_are_linear():
    env = make_env("RandomWalk", length=5, left_reward=0)
    values = mdp_agents.policy_evaluation(env, mdp_agents.random_policy(env)).values
    assert values[1:-1] == pytest.approx(np.arange(1, 6) / 6)


@pytest.mark.parametrize("seed", range(3))
def test_deep_sea_has_one_rewarding_path(seed):
    env = make_env("DeepSea", size=6, move_cost=0, seed=seed)
    assert mdp_agents.score(env, mdp_agents.random_policy(env)).value == pytest.approx(2.0**-6)


def test_volcano_policy_switches_to_dull_view():
    assert mdp_agents.solve(make_env("VolcanoCrossing", slip_prob=0)).start_value == pytest.approx(
        20
    )
    assert mdp_agents.solve(make_env("VolcanoCrossing", slip_prob=0.3)).action_of((1, 0)) == "down"


def test_car_rental_income_matches_poisson_sums():
    model = make_env("CarRental", capacity=4, max_move=1).unwrapped.model
    outcomes = model.outcomes(model.observation_of((3, 0)), 2)  # leaves 2 cars and 1 car
    expected_rentals = poisson.sf([0, 1], 3).sum() + poisson.sf(0, 4)
    assert outcomes[0].reward == pytest.approx(10 * expected_rentals - 2)
    assert outcomes[0].prob == pytest.approx(poisson.sf(1, 3) * poisson.sf(0, 4) * np.exp(-3 - 2))


def test_baird_features_match_textbook():
    features = make_env("Baird").unwrapped.features
    assert (features @ [1, 1, 1, 1, 1, 1, 10, 1]).tolist() == [3] * 6 + [12]


def test_garnet_next_states_are_distinct_and_uniform():
    model = make_env("Garnet", num_states=5, num_actions=2000, branching=3).unwrapped.model
    next_states = np.sort(model.next_state.reshape(-1, 3))
    subsets, counts = np.unique(next_states, axis=0, return_counts=True)
    assert (np.diff(subsets) > 0).all()
    assert counts == pytest.approx(np.full(10, 1000), rel=0.12)


def test_four_rooms_shortest_path():
    env = make_env("GridWorld", layout="four-rooms", slip_prob=0, step_reward=-1)
    assert mdp_agents.solve(env).start_value == pytest.approx(1 - 20)


@pytest.mark.parametrize("layout", ["S.G\n#S.", ["S . G", "# S ."], "\r\n  S.G\r\n  #S.\r\n"])
def test_layout_forms_are_equivalent(layout):
    env = make_env("GridWorld", layout=layout, slip_prob=0, render_mode="ansi")
    assert mdp_agents.solve(env).start_value == pytest.approx(0.92)
    env.reset(options={"state": (0, 1)})
    assert env.render().splitlines()[:2] == ["S@G", "#S."]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("GridWorld", {"layout": "S.\n.H"}, "'H' in row 1, column 1"),
        ("GridWorld", {"layout": "four_rooms"}, "four-rooms"),
        ("GridWorld", {"layout": "S..\n.G"}, "2 cells in row 1"),
        ("GridWorld", {"layout": "..G"}, "no start cell"),
        ("GridWorld", {"layout": 3}, "layout must be"),
        ("GridWorld", {"terminal_rewards": {"goal": 1}}, "one character"),
        ("GridWorld", {"slip": "backward"}, "slip must be"),
        ("Gambler", {"goal": 10**6}, "max_stake"),
        ("Inventory", {"capacity": 10**6}, "max_order"),
        ("Inventory", {"demand_probs": [0.5, 0.4]}, "demand_probs must sum to 1"),
        ("CarRental", {"capacity": 1000}, "capacity"),
        ("CarRental", {"mean_requests": 3}, "mean_requests must be two"),
        ("RiverSwim", {"forward_prob": 0.99}, r"forward_prob \+ backward_prob"),
        ("Garnet", {"num_states": 2}, "num_states must be an integer >= 3"),
    ],
)
def test_invalid_argument_is_named(name, arguments, message):
    with pytest.raises(ModelError, match=message):
        make_env(name, **arguments)
