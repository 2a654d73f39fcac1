"""Tests of `return_distribution`, against closed forms and an enumeration of all paths."""

import warnings
from collections import Counter
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from bus_engine import build_bus_engine_matrices
from examples import build_branching_model, build_model
from pytest import approx  # noqa: PT013
from scipy import stats
from seed_ranges import make_seed_parameters

import mdp_agents
import mdp_gym
from mdp_agents import return_distribution
from mdp_agents.engine.return_distribution import dispatch
from mdp_agents.engine.return_distribution.atoms import Limits

REWARD_SCALES = [1e-12, 1e-6, 1, 1e6, 1e12]
PLANNERS = ["plan_histograms", "plan_level_sweep", "plan_fourier_inversion"]


def disable_enumeration(monkeypatch):
    monkeypatch.setattr(dispatch, "_ENUMERATION_LIMITS", Limits(1, work=0, steps=0))


def force_method(monkeypatch, planner_name):
    """Disable all methods but one of `PLANNERS`, or all but the adaptive one if it is None."""
    disable_enumeration(monkeypatch)
    for name in {*PLANNERS} - {planner_name}:
        monkeypatch.setattr(dispatch, name, lambda *arguments: None)
    if planner_name:
        monkeypatch.setattr(dispatch, "_propagate_adaptively", lambda process: None)


def compute_wasserstein_distance(distribution, returns, probabilities):
    return stats.wasserstein_distance(
        distribution.returns, returns, distribution.probs, probabilities
    )


def enumerate_paths(model, policy_table):
    """Return the return and the probability of every path under a time-dependent policy."""
    active_paths = [
        (state, 0.0, probability) for state, probability in enumerate(model.start) if probability
    ]
    terminated_paths = []
    for t, action_probabilities in enumerate(policy_table):
        next_paths = []
        for state, partial_return, probability in active_paths:
            for action in model.available(state):
                for outcome in model.outcomes(state, action):
                    path = (
                        outcome.next_observation,
                        partial_return + model.discount**t * outcome.reward,
                        probability * action_probabilities[state, action] * outcome.prob,
                    )
                    (terminated_paths if outcome.terminated else next_paths).append(path)
        active_paths = next_paths
    _, returns, probabilities = np.array(terminated_paths + active_paths).T
    return returns, probabilities


@pytest.mark.parametrize("use_grid", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_finite_horizon_matches_path_enumeration(seed, use_grid, monkeypatch):
    if use_grid:
        disable_enumeration(monkeypatch)
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(4), (4, 2))
    has_common_unit = seed % 2 == 1
    shape = transitions.shape
    rewards = rng.integers(-9, 9, shape) / 10 if has_common_unit else rng.normal(size=shape)
    discount = [1, 1, 0.7][seed % 3]
    model = mdp_gym.from_matrices(transitions, rewards, action_axis=1, ends=[3], discount=discount)
    policy_table = rng.dirichlet(np.ones(2), (5, 4))
    returns, probabilities = enumerate_paths(model, policy_table)

    distribution = return_distribution(model, mdp_agents.TabularPolicy(policy_table, timed=True))
    distance = compute_wasserstein_distance(distribution, returns, probabilities)
    assert distance <= distribution.error_bound + 1e-12
    is_exact = not use_grid or (discount == 1 and has_common_unit)
    assert distribution.error_bound <= (1e-10 if is_exact else 1e-3 * np.ptp(returns))
    expected_mean = probabilities @ returns
    assert distribution.mean == approx(expected_mean)
    assert distribution.variance == approx(probabilities @ (returns - expected_mean) ** 2)


def test_dice_game_statistics_match_closed_form(dice):
    distribution = return_distribution(dice, mdp_agents.always_stay)
    assert distribution.mean == approx(12)
    assert distribution.variance == approx(96)
    assert distribution.cdf(9) == approx(5 / 9)
    assert distribution.cdf([3, 4, 8, np.inf]) == approx([0, 1 / 3, 5 / 9, 1])
    assert distribution.quantile(0.5) == approx(8)
    assert [distribution.cvar(alpha) for alpha in (0, 0.5, 1)] == approx([4, 16 / 3, 12])
    assert "mean 12, variance 96" in repr(distribution)
    assert return_distribution(dice, mdp_agents.always_quit).returns.tolist() == [10]


def test_long_episodes_with_integer_rewards_are_exact():
    env = gym.make("DiceGame-v0", end_prob=1e-3)
    distribution = return_distribution(env, mdp_agents.always_stay)
    lengths = np.arange(1, 50_000)
    probabilities = stats.geom.pmf(lengths, 1e-3)
    assert compute_wasserstein_distance(distribution, 4 * lengths, probabilities) <= 1e-8
    assert distribution.error_bound <= 1e-8


def test_bernoulli_rewards_at_discount_half_are_uniform():
    rows = [(0, 0, 0, 0.5, 0), (0, 0, 0, 0.5, 1)]
    distribution = return_distribution(mdp_gym.from_transitions(rows, start=0, discount=0.5), [0])
    distance = compute_wasserstein_distance(distribution, np.linspace(0, 2, 100_001), None)
    assert distance <= distribution.error_bound <= 2e-3


def test_time_limit_truncates_episodes():
    env = gym.make("FrozenLake-v1")
    policy = mdp_agents.solve(env).policy
    assert return_distribution(env, policy).probs[1] == approx(mdp_agents.score(env, policy).value)


def test_zero_reward_cycle_has_return_zero():
    env = gym.make("FrozenLake-v1").unwrapped
    assert return_distribution(env, [3] * 16).returns.tolist() == [0]


def test_stochastic_policy_atoms_match_mean():
    model = build_branching_model()
    distribution = return_distribution(model, mdp_agents.random_policy(model))
    assert distribution.returns @ distribution.probs == approx(distribution.mean)


def test_infinite_return_raises():
    with pytest.raises(mdp_agents.UndefinedValueError, match="never terminate"):
        return_distribution(build_model((0, 0, 0, 1, -1)), [0, 0])


def enumerate_in_fractions(model, step_count):
    """Return the exact distribution of a chain's return over `step_count` steps."""
    discount = Fraction(model.discount)
    active = {(0, Fraction(0)): Fraction(1)}
    totals = Counter()
    for t in range(step_count):
        successors = Counter()
        for (state, total), probability in active.items():
            for outcome in model.outcomes(state, 0):
                next_total = total + discount**t * Fraction(outcome.reward)
                next_probability = probability * Fraction(outcome.prob)
                if outcome.terminated or t == step_count - 1:
                    totals[next_total] += next_probability
                else:
                    successors[outcome.next_observation, next_total] += next_probability
        active = successors
    return np.array(list(totals), dtype=float), np.array(list(totals.values()), dtype=float)


@pytest.mark.parametrize("seed", make_seed_parameters(60, 15))
def test_error_bound_holds_against_fractions_at_every_scale(seed):
    """State 0 has a zero-reward loop. Without a horizon, the oracle stops after 20 steps."""
    rng = np.random.default_rng(seed)
    scale = REWARD_SCALES[seed % 5]
    discount, horizon = [(1, None), (1, 7), (0.9, 6)][seed % 3]
    rows = [
        (state, 0, next_state, probability, scale * rng.integers(-3, 4) * (state != 0 or index > 0))
        for state in range(3)
        for index, (next_state, probability) in enumerate(
            [(state, 0.125), (int(rng.integers(3)), 0.125), ("end", 0.25), ("end", 0.5)]
        )
    ]
    model = build_model(*rows, discount=discount)
    returns, probabilities = enumerate_in_fractions(model, horizon or 20)
    oracle_error = 1e-15 * scale if horizon else 10 * scale * 0.25**20
    distribution = return_distribution(model, [0] * 4, horizon=horizon)
    distance = compute_wasserstein_distance(distribution, returns, probabilities)
    assert distance <= distribution.error_bound + oracle_error + 1e-14 * scale
    assert distribution.error_bound <= 1e-10 * scale


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
@pytest.mark.parametrize("planner_name", [*PLANNERS, None])
def test_each_method_matches_negative_binomial_mixture(planner_name, scale, monkeypatch):
    """Each of a geometric number of steps costs 1 or sqrt(2), and termination pays 7."""
    force_method(monkeypatch, planner_name)
    costs = scale * np.array([1, np.sqrt(2)])
    rows = [(0, 0, 0, 0.4, -costs[0]), (0, 0, 0, 0.4, -costs[1]), (0, 0, "end", 0.2, 7 * scale)]
    cheap_counts, costly_counts = np.mgrid[:150, :150].reshape(2, -1)
    lengths = cheap_counts + costly_counts
    probabilities = stats.geom.pmf(lengths + 1, 0.2) * stats.binom.pmf(cheap_counts, lengths, 0.5)
    returns = 7 * scale - costs @ [cheap_counts, costly_counts]

    distribution = return_distribution(build_model(*rows), [0, 0])
    distance = compute_wasserstein_distance(distribution, returns, probabilities)
    assert distance <= distribution.error_bound + 1e-12 * scale
    assert distribution.error_bound <= 0.05 * np.sqrt(distribution.variance)
    assert distribution.returns[-1] <= 7 * scale * (1 + 1e-9)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
@pytest.mark.parametrize("planner_name", ["plan_histograms", None])
def test_forward_methods_match_discounted_uniform_distribution(planner_name, scale, monkeypatch):
    """The rewards are the binary digits of a uniform number, plus an offset."""
    force_method(monkeypatch, planner_name)
    rows = [(0, 0, 0, 0.5, 100 * scale), (0, 0, 0, 0.5, 101 * scale)]
    distribution = return_distribution(mdp_gym.from_transitions(rows, start=0, discount=0.5), [0])
    returns = scale * np.linspace(200, 202, 100_001)
    distance = compute_wasserstein_distance(distribution, returns, None)
    assert distance <= distribution.error_bound + 1e-5 * scale
    assert distribution.error_bound <= 2e-3 * scale


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_fourier_inversion_matches_discounted_geometric_time(scale, monkeypatch):
    """A reward of `scale` arrives after a geometric time, from one of two start states."""
    force_method(monkeypatch, "plan_fourier_inversion")
    rows = [(0, 0, 0, 0.9999, 0), (0, 0, "end", 0.0001, scale), (1, 0, 0, 1, 0.01 * scale)]
    model = mdp_gym.from_transitions(rows, start={0: 0.5, 1: 0.5}, ends=["end"], discount=0.99)
    times = np.arange(4000)
    returns = scale * np.append(0.99**times, 0)
    probabilities = np.append(stats.geom.pmf(times + 1, 0.0001), 0.9999**4000)

    with warnings.catch_warnings(action="ignore", category=mdp_agents.AccuracyWarning):
        distribution = return_distribution(model, [0] * 3)
    distance = compute_wasserstein_distance(
        distribution, np.r_[returns, 0.01 * scale + 0.99 * returns], np.tile(probabilities, 2)
    )
    assert distance <= distribution.error_bound <= 1e-3 * scale


def test_histograms_preserve_mean(monkeypatch):
    """The offset of 100 makes the final shift by the remaining mean much larger than the grid."""
    force_method(monkeypatch, "plan_histograms")
    rows = [(0, 0, 0, 0.5, 100), (0, 0, 0, 0.5, 101)]
    distribution = return_distribution(mdp_gym.from_transitions(rows, start=0, discount=0.9), [0])
    assert distribution.returns @ distribution.probs == approx(1005, abs=1e-6)


def test_negligible_time_limit_is_ignored():
    rows = [(0, 0, 0, 0.5, 1), (0, 0, 0, 0.5 - 1e-6, -1), (0, 0, "end", 1e-6, 0)]
    limited = return_distribution(build_model(*rows), [0, 0], horizon=10**12)
    laplace_quantile = stats.laplace.ppf(0.9, scale=np.sqrt(1e6 / 2))
    assert limited.quantile(0.9) == approx(laplace_quantile, abs=limited.error_bound)


def test_rare_loss_leaves_gap_empty():
    rows = [("a", 0, "a", 0.5, 1), ("a", 0, "a", 0.5 - 1e-6, 0), ("a", 0, "end", 1e-6, -1e7)]
    distribution = return_distribution(build_model(*rows, discount=0.95), [0, 0])
    assert distribution.returns[-1] <= 20
    # The loss exceeds 1000 in the first 180 steps, and the other rewards total less than 20.
    assert distribution.cdf(-1000) == approx(180e-6, rel=0.02)
    assert distribution.cdf(-9.6e6) == approx(1e-6)
    assert distribution.cdf(-9.9e6) == approx(1e-6)


@pytest.mark.parametrize(
    ("probability", "loss", "next_state", "horizon"),
    [
        (1e-6, -1e7, "end", None),
        (1e-9, 1e12, "end", 60),
        pytest.param(1e-6, -1e12, "a", None, marks=pytest.mark.slow),
        pytest.param(1e-15, -1e15, "end", None, marks=pytest.mark.slow),
    ],
)
def test_rare_loss_does_not_move_quantiles(probability, loss, next_state, horizon):
    def compute_quantiles(*rows):
        model = mdp_gym.from_transitions(rows, start="a", ends={next_state} - {"a"}, discount=0.8)
        distribution = return_distribution(model, [0] * model.num_states, horizon=horizon)
        return [distribution.quantile(q) for q in (0.05, 0.25, 0.5, 0.75, 0.95)]

    rows = [("a", 0, "a", 0.5, 1), ("a", 0, "a", 0.5 - probability, 0)]
    digits = np.random.default_rng(0).integers(2, size=(50_000, 50))
    expected = np.quantile(digits @ 0.8 ** np.arange(50), [0.05, 0.25, 0.5, 0.75, 0.95])
    quantiles = compute_quantiles(*rows, ("a", 0, next_state, probability, loss))
    assert quantiles == approx(expected, abs=0.03)


def test_unresolved_quartiles_warn(monkeypatch):
    monkeypatch.setattr(dispatch, "_ADAPTIVE_WORK", 0)
    rows = [("a", 0, "a", 0.5, 1), ("a", 0, "a", 0.5 - 1e-6, 0), ("a", 0, "end", 1e-6, -1e7)]
    with pytest.warns(mdp_agents.AccuracyWarning, match="half of the probability"):
        return_distribution(build_model(*rows, discount=0.8), [0, 0])


@pytest.mark.parametrize(
    ("rewards", "total"), [((0.1, 0.2, -0.3), 0), ((1e9, 0.3, -1e9), 0.3), ((1e9, 0.7, -1e9), 0.7)]
)
def test_cdf_counts_total_with_cancellation(rewards, total):
    rows = [(0, 0, 1, 1, rewards[0]), (1, 0, 2, 1, rewards[1]), (2, 0, "end", 0.5, rewards[2])]
    distribution = return_distribution(build_model(*rows, (2, 0, "end", 0.5, 5)), [0] * 4)
    assert distribution.cdf([total - 1e-5, total]).tolist() == [0, 0.5]


def test_long_wait_between_rewards_is_exact():
    rows = [(0, 0, 0, 1 - 2e-12, 0), (0, 0, 0, 1e-12, 1), (0, 0, "end", 1e-12, 0)]
    distribution = return_distribution(build_model(*rows), [0, 0])
    assert distribution.cdf([0, 1, 2]) == approx([0.5, 0.75, 0.875], rel=1e-12)


@pytest.mark.slow
def test_random_cliff_walk_is_exact():
    env = gym.make("CliffWalking-v1")
    distribution = return_distribution(env, mdp_agents.random_policy(env))
    assert distribution.returns[-1] == -13
    assert distribution.probs[-1] == approx(0.25**13)
    assert distribution.returns @ distribution.probs == approx(distribution.mean, rel=1e-9)
    assert distribution.error_bound < 1e-6


@pytest.mark.slow
def test_bus_engine_distribution_has_exact_moments():
    model = mdp_gym.from_matrices(*build_bus_engine_matrices(), action_axis=1, discount=0.9999)
    distribution = return_distribution(model, mdp_agents.soft_optimum(model, 1).policy)
    deviations = (distribution.returns - distribution.mean) / np.sqrt(distribution.variance)
    assert distribution.probs @ deviations == approx(0, abs=1e-3)
    assert distribution.probs @ deviations**2 == approx(1, abs=2e-3)
    assert distribution.error_bound <= 0.05 * np.sqrt(distribution.variance)


@pytest.mark.slow
def test_excessive_work_raises_before_starting():
    rewards = np.random.default_rng(0).normal(size=300)
    model = mdp_gym.from_transitions([(0, 0, 0, 1 / 300, reward) for reward in rewards], start=0)
    with pytest.raises(ValueError, match="too much time or memory"):
        return_distribution(model, [0], horizon=1_000_000)


def test_measure_replaces_reward(dice, capsys):
    model = mdp_gym.from_env(dice).with_measures(rounds=lambda state, action, next_state: 1)
    policy = mdp_agents.always_stay
    distribution = return_distribution(model, policy, measure="rounds", progress=True)
    assert distribution.cdf([1, 2]) == approx([1 / 3, 5 / 9])
    assert distribution.mean == approx(3)
    assert "computing the distribution" in capsys.readouterr().err
    with pytest.raises(mdp_gym.ModelError, match="no measure 'fuel'"):
        return_distribution(model, policy, measure="fuel")


def test_results_for_discretized_env_are_marked():
    env = mdp_gym.discretize(gym.make("MountainCar-v0"), 3)
    policy = mdp_agents.random_policy(env)
    assert "discretized model" in repr(return_distribution(env, policy, horizon=3))
    assert "discretized model" in mdp_agents.monte_carlo_evaluation(env, policy, 2).caveat
