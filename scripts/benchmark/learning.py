"""Benchmark the episodic learners against numpy versions, and the overhead of `RecordRegret`."""

from functools import partial

import gymnasium as gym
import numpy as np
from timing import measure_min_seconds, measure_steps_per_second

import mdp_agents
import mdp_gym

HORIZON = 20
EPISODE_COUNT = 2000
STEP_COUNT = 30_000


def run_backward_induction(transitions, rewards, compute_bonus=None):
    """Return the `(HORIZON, S)` greedy actions. `compute_bonus` adds to each step's Q values."""
    values = np.zeros(len(transitions))
    actions = np.zeros((HORIZON, len(transitions)), dtype=int)
    for step in reversed(range(HORIZON)):
        q_values = rewards + transitions @ values
        if compute_bonus:
            q_values = q_values + compute_bonus(q_values, HORIZON - step)
        actions[step] = q_values.argmax(axis=1)
        values = np.minimum(q_values.max(axis=1), HORIZON - step)
    return actions


def plan_by_posterior_sampling(transition_counts, reward_sums, rng):
    """Plan on a model that is sampled from a Dirichlet and normal posterior."""
    visit_counts = 1 + transition_counts.sum(axis=2)
    transitions = rng.gamma(transition_counts + 1 / len(transition_counts)) + 1e-300
    transitions /= transitions.sum(axis=2, keepdims=True)
    rewards = rng.normal(reward_sums / visit_counts, visit_counts**-0.5)
    return run_backward_induction(transitions, rewards)


def plan_with_exploration_bonus(transition_counts, reward_sums, rng):
    """Plan on the empirical model with an optimistic bonus. `rng` is unused."""
    visit_counts = np.maximum(transition_counts.sum(axis=2), 1e-3)
    return run_backward_induction(
        transition_counts / visit_counts[..., None],
        reward_sums / visit_counts,
        lambda q_values, remaining_steps: (remaining_steps - q_values) / visit_counts,
    )


def train_with_numpy(env, plan_episode):
    """Run `EPISODE_COUNT` episodes, and call `plan_episode` before each."""
    rng = np.random.default_rng(0)
    state_count = env.observation_space.n
    transition_counts = np.zeros((state_count, env.action_space.n, state_count))
    reward_sums = np.zeros((state_count, env.action_space.n))
    for _ in range(EPISODE_COUNT):
        actions = plan_episode(transition_counts, reward_sums, rng)
        state, _ = env.reset()
        for step in range(HORIZON):
            action = actions[step, state]
            next_state, reward, *_ = env.step(action)
            transition_counts[state, action, next_state] += 1
            reward_sums[state, action] += reward
            state = next_state


def benchmark_episodic_learners():
    """Yield a description and a speed-up for each learner and checkpoint count."""
    env = gym.make("mdp_gym/RiverSwim-v0", max_episode_steps=HORIZON)
    numpy_planners = {
        mdp_agents.PosteriorSampling: plan_by_posterior_sampling,
        mdp_agents.UCBVI: plan_with_exploration_bonus,
    }
    for learner_class, plan_episode in numpy_planners.items():
        numpy_seconds = measure_min_seconds(partial(train_with_numpy, env, plan_episode))
        train = partial(mdp_agents.learning_curve, env, learner_class, EPISODE_COUNT, seeds=1)
        for checkpoint_count, label in ((1, "1 checkpoint"), (100, "100 checkpoints")):
            seconds = measure_min_seconds(partial(train, checkpoints=checkpoint_count))
            description = f"`{learner_class.__name__}` on RiverSwim, {label}, against numpy"
            yield description, f"{numpy_seconds / seconds:.1f}x"


def benchmark_record_regret():
    """Yield a description and the overhead per step for each env."""
    unit_seconds = 1 / measure_steps_per_second(gym.make("FrozenLake-v1"), STEP_COUNT)
    for env_id in ("FrozenLake-v1", "Taxi-v4", "Blackjack-v1", "minigrid:MiniGrid-Empty-5x5-v0"):
        # An explored env steps quickly, so that its own time does not hide the overhead.
        env = mdp_gym.explore(gym.make(env_id))
        base_seconds = 1 / measure_steps_per_second(env, STEP_COUNT)
        wrapped_seconds = 1 / measure_steps_per_second(mdp_agents.RecordRegret(env), STEP_COUNT)
        description = f"`RecordRegret` overhead per step of {env_id}, in steps of FrozenLake"
        yield description, f"{(wrapped_seconds - base_seconds) / unit_seconds:.2f}"


def main():
    """Run the benchmarks and print a Markdown table."""
    mdp_agents.precompile()
    print("| benchmark | result |\n|---|---|")
    for run_benchmark in (benchmark_episodic_learners, benchmark_record_regret):
        for description, result in run_benchmark():
            print(f"| {description} | {result} |", flush=True)


if __name__ == "__main__":
    main()
