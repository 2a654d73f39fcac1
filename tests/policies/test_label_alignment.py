"""Application of a policy to a problem other than the one that it was built for."""

import random

import numpy as np
import pytest
from examples import build_model

import mdp_agents
import mdp_gym
from mdp_agents import monte_carlo_evaluation, rollout, score, solve

TRAM_ACTIONS = ("walk", "tram")


def build_transition_rows(mdp, convert_state):
    return [
        (convert_state(state), step.action, convert_state(step.state), step.prob, step.reward)
        for state in mdp.model.states
        for step in mdp.successors(state)
    ]


def collect_experience(env, step_count, seed, state_labels, action_labels):
    """Return rows for `from_experience`, from a policy that takes action 1 with probability 0.3."""
    rng = np.random.default_rng(seed)
    rows = []
    terminated = True
    for step in range(step_count):
        if terminated:
            observation, _ = env.reset(seed=None if step else seed)
        action = int(rng.random() < 0.3)
        next_observation, reward, terminated, _, _ = env.step(action)
        state = state_labels[observation]
        next_state = state_labels[next_observation]
        rows.append((state, action_labels[action], reward, next_state, terminated))
        observation = next_observation
    return rows


@pytest.mark.parametrize("seed", range(8))
def test_policy_value_is_independent_of_row_order(seed):
    convert_state = str if seed % 2 else int
    rows = build_transition_rows(mdp_gym.FlakyTramMDP(), convert_state)
    shuffled_rows = random.Random(seed).sample(rows, len(rows)) if seed else rows[::-1]
    options = {"start": convert_state(1), "ends": [convert_state(10)]}
    original = mdp_gym.from_transitions(rows, **options)
    shuffled = mdp_gym.from_transitions(shuffled_rows, **options)
    for make_policy in (
        lambda model: solve(model).policy,
        lambda model: solve(model, horizon=6).policy,
        lambda model: mdp_agents.greedy_policy(model, solve(model).q_values),
        lambda model: mdp_agents.epsilon_greedy(model, solve(model).q_values, 0.3),
        lambda model: mdp_agents.average_reward(model, solve(model).policy).policy,
    ):
        expected = score(original, make_policy(original)).value
        assert score(original, make_policy(shuffled)).value == pytest.approx(expected)
        estimate = monte_carlo_evaluation(original, make_policy(shuffled), 300, seed=0)
        assert abs(estimate.mean - expected) <= 5 * estimate.standard_error + 1e-9
    greedy = mdp_agents.greedy_policy(shuffled, solve(shuffled).q_values)
    steps = rollout(original, greedy, seed=0).steps
    assert [step.action for step in steps[:5]] == ["walk"] * 4 + ["tram"]
    assert score(shuffled, mdp_agents.always_walk).value == -9
    assert rollout(shuffled, mdp_agents.always_walk).utility == -9


@pytest.mark.parametrize(
    ("state_labels", "action_labels"),
    [
        pytest.param(range(10), range(2), id="indices"),
        pytest.param(range(1, 11), TRAM_ACTIONS, id="labels"),
    ],
)
def test_policy_from_partial_experience_is_scored_exactly_or_rejected(
    tram, state_labels, action_labels
):
    for seed in range(40):
        rows = collect_experience(tram, 10 + 3 * seed, seed, state_labels, action_labels)
        model = mdp_gym.from_experience(rows, start=state_labels[0], discount=0.99, unseen_value=0)
        solution = solve(model)
        logged_states = {state for row in rows for state in (row[0], row[3])}
        if logged_states <= set(range(1, 10)):  # They are valid labels and valid observations.
            with pytest.raises(ValueError, match="env="):
                score(tram, solution.policy)
            continue
        planned_actions = [
            solution.action_of(state) if state in logged_states else None for state in state_labels
        ]
        # The two values differ if the policy reaches a state that has no planned action.
        value_with_walk, value_with_tram = (
            score(
                tram,
                [
                    default if action is None else action_labels.index(action)
                    for action in planned_actions
                ],
            ).value
            for default in (0, 1)
        )
        if value_with_walk == value_with_tram:
            assert score(tram, solution.policy).value == value_with_walk
        else:
            with pytest.raises(ValueError, match=r"reaches state \d"):
                score(tram, solution.policy)


@pytest.mark.parametrize("terminal_label", [None, "done"])
def test_integer_states_are_indices_despite_named_terminal_state(tram, terminal_label):
    state_labels = [*np.arange(9), terminal_label]
    rows = collect_experience(tram, 3000, 0, state_labels, range(2))
    assert score(tram, solve(mdp_gym.from_experience(rows, start=0)).policy).regret == 0


@pytest.fixture
def policy_for_state_a():
    return solve(build_model(("a", "go", "end", 1, 1))).policy


def test_unreachable_undefined_state_has_nan_value(policy_for_state_a):
    model = build_model(("a", "go", "end", 1, 2), ("b", "go", "a", 1, 5))
    solution = mdp_agents.policy_evaluation(model, policy_for_state_a)
    assert solution.value_of("a") == 2
    assert np.isnan(solution.value_of("b"))


@pytest.mark.parametrize(
    "evaluate", [score, rollout, mdp_agents.occupancy, mdp_agents.average_reward]
)
def test_reachable_undefined_state_raises(policy_for_state_a, evaluate):
    model = build_model(("a", "go", "b", 1, 2), ("b", "go", "end", 1, 5))
    with pytest.raises(ValueError, match="state 'b'"):
        evaluate(model, policy_for_state_a)


def test_constant_policy_with_unknown_action_raises():
    model = build_model(("a", "go", "end", 1, 2))
    with pytest.raises(ValueError, match="takes 'walk'"):
        score(model, mdp_agents.always_walk)


def build_staking_model(stakes):
    return build_model(*[("a", stake, "end", 1, stake) for stake in stakes])


def test_integer_labels_that_include_zero_are_not_read_as_indices():
    policy = solve(build_staking_model([0, 1, 2])).policy
    assert score(build_staking_model([1, 2, 3]), policy).value == 2


def test_policy_without_labels_is_aligned_by_index():
    policy = solve(
        mdp_gym.from_arrays([0] * 3, range(3), [1] * 3, [1] * 3, [0, 5, 0], start=0, ends=[1])
    ).policy
    assert score(build_staking_model([1, 2, 3]), policy).value == 2


def test_integer_labels_on_unlabelled_problem_of_equal_size_raise():
    rows = [(0, stake, 1, 1, -stake) for stake in (1, 2, 3)]
    policy = solve(mdp_gym.from_transitions(rows, start=0, ends=[1])).policy
    model = mdp_gym.from_arrays(
        [0] * 3, range(3), [1] * 3, [1] * 3, [-1, -2, -3], start=0, ends=[1]
    )
    with pytest.raises(ValueError, match="only indices"):
        score(model, policy)


def test_constant_policy_on_unlabelled_actions_raises():
    model = mdp_gym.from_arrays([0], [0], [1], [1], [1], start=0, ends=[1])
    with pytest.raises(ValueError, match="takes 'walk'"):
        score(model, mdp_agents.always_walk)


def test_actions_of_from_function_are_labels():
    def build_ordering_model(orders):
        return mdp_gym.from_function(
            lambda state, order, event: ((1,), 1, order),
            states={"stage": range(2)},
            actions=orders,
            events=[0],
            start=0,
            ends=[1],
        )

    policy = solve(build_ordering_model(range(3))).policy
    assert score(build_ordering_model(range(1, 4)), policy).value == 2
