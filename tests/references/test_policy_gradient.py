"""`compute_policy_gradient`, against complex-step derivatives of the value."""

import gymnasium as gym
import numpy as np
import pytest
from dense_chains import build_sparse_system, make_dense_problem, make_slippery_grid
from scipy.sparse.linalg import spsolve

import mdp_agents
import mdp_gym
from mdp_agents import UndefinedValueError, compute_policy_gradient
from mdp_agents.references import policy_gradient


def compute_value_derivatives(problem, logits_by_step, horizon):
    """Return the derivative of the value by an offset that is added to the logits of all steps."""
    model = problem.model
    derivatives = np.zeros(problem.logits.shape)
    for index in np.ndindex(derivatives.shape):
        weights = np.exp(logits_by_step).astype(complex)
        weights[:, *index] *= np.exp(1e-30j)
        chains = [problem.compute_chain(rule / rule.sum(1, keepdims=True)) for rule in weights]
        if horizon is None:
            matrix, rewards = chains[0]
            values = np.linalg.solve(np.eye(len(matrix)) - model.discount * matrix, rewards)
        else:
            values = np.zeros(model.num_states)
            for step in reversed(range(horizon)):
                matrix, rewards = chains[step % len(chains)]
                values = rewards + model.discount * matrix @ values
        derivatives[index] = (model.start @ values).imag / 1e-30
    return derivatives


@pytest.mark.parametrize("horizon", [None, 0, 1, 7])
@pytest.mark.parametrize("discount", [0, 0.9, 1])
@pytest.mark.parametrize("reward_scale", [1e-100, 1e100])
def test_softmax_gradient(reward_scale, discount, horizon):
    problem = make_dense_problem(0, discount, reward_scale=reward_scale)
    gradient = compute_policy_gradient(problem.model, problem.policy, horizon=horizon)
    expected = compute_value_derivatives(problem, problem.logits[None], horizon)
    assert problem.policy * gradient == pytest.approx(expected, rel=1e-9, abs=1e-12 * reward_scale)
    assert gradient[1, 0] == 0


def test_time_dependent_policy_over_several_blocks(monkeypatch):
    monkeypatch.setattr(policy_gradient, "_MIN_BLOCK_CELLS", 1)
    problem = make_dense_problem(1, 0.95)
    actions = np.random.default_rng(0).integers(1, 3, size=(11, 6))
    expected = np.zeros((6, 3))
    chains = [problem.compute_chain(np.eye(3)[rule]) for rule in actions]
    values = [np.zeros(6)]
    for matrix, rewards in reversed(chains):
        values.insert(0, rewards + 0.95 * matrix @ values[0])
    distribution = problem.model.start
    for step, (matrix, _) in enumerate(chains):
        q_values = problem.rewards + 0.95 * problem.transitions @ values[step + 1]
        expected += distribution[:, None] * (q_values - values[step][:, None])
        distribution = 0.95 * distribution @ matrix
    actual = compute_policy_gradient(problem.model, mdp_agents.TabularPolicy(actions, timed=True))
    assert actual == pytest.approx(expected * problem.model.action_mask)


@pytest.mark.parametrize("time_limit", [None, 3])
def test_invalid_action_reward_has_a_derivative(time_limit):
    problem = make_dense_problem(2, 0.9)
    env = mdp_gym.MDPEnv(problem.model, invalid_action_reward=-5)
    env = gym.wrappers.TimeLimit(env, time_limit) if time_limit else env
    problem.transitions[1, 0] = 0
    problem.rewards[1, 0] = -5
    problem.logits[1, 0] = 0
    actual = problem.policy * compute_policy_gradient(env, problem.policy)
    assert actual == pytest.approx(
        compute_value_derivatives(problem, problem.logits[None], time_limit)
    )


class ShortWalk(gym.Env):
    """Its step counter is hidden state."""

    observation_space = gym.spaces.Discrete(2)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return 0, {}

    def step(self, action):
        self.step_count += 1
        return int(action), float(action * self.step_count), self.step_count == 3, False, {}


def test_rows_are_observations_if_those_of_the_policy_are():
    gradient = compute_policy_gradient(ShortWalk(), np.full((2, 2), 0.5))
    # Observation 0 has probability 1 at step 1, and 1/2 at steps 2 and 3.
    assert gradient == pytest.approx(np.array([[-1.75, 1.75], [-1.25, 1.25]]))


def test_absorbing_state_without_rewards_has_a_finite_gradient():
    rows = [("a", "small", "b", 1, 1), ("a", "large", "b", 1, 3), ("b", "small", "b", 1, 0)]
    model = mdp_gym.from_transitions(rows, start="a")
    assert compute_policy_gradient(model, [0, 0]).tolist() == [[0, 2], [0, 0]]


@pytest.mark.parametrize(
    ("loop_reward", "message"), [(-1, "value is -inf"), (0, "action 'exit' in state 'a'")]
)
def test_infinite_gradient_is_explained(loop_reward, message):
    rows = [("a", "wait", "a", 1, loop_reward), ("a", "exit", "end", 1, 1)]
    model = mdp_gym.from_transitions(rows, start="a", ends=["end"])
    with pytest.raises(UndefinedValueError, match=message):
        compute_policy_gradient(model, [0, 0])


def test_action_that_leaves_a_partial_policy_is_explained():
    rows = [("a", "stop", "end", 1, 0), ("a", "go", "b", 1, 0), ("b", "stop", "end", 1, 1)]
    model = mdp_gym.from_transitions(rows, start="a", ends=["end"])
    policy = mdp_agents.solve(mdp_gym.from_transitions(rows[:1], start="a", ends=["end"])).policy
    with pytest.raises(ValueError, match="action 'go' in state 'a'"):
        compute_policy_gradient(model, policy)


@pytest.mark.parametrize("discount", [0.95, 1])
def test_directional_derivative_on_a_grid(discount):
    model = make_slippery_grid(20, discount)
    policy, other = np.random.default_rng(0).dirichlet(np.full(4, 5), (2, 400))
    high, low = (
        spsolve(*build_sparse_system(model, policy + offset * (other - policy)))[0]
        for offset in (1e-5, -1e-5)
    )
    actual = (compute_policy_gradient(model, policy) * (other - policy)).sum()
    assert actual == pytest.approx((high - low) / 2e-5, rel=1e-5)
