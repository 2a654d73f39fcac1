"""Compare a custom learner with the baselines. To use this template, copy it and edit `MyLearner`.

The script prints each learner's exact regret on the flaky tram. `--plot FILE` saves the curves.
"""

import argparse

import gymnasium as gym
import numpy as np

import mdp_agents


class MyLearner:
    """Tabular Q-learning, with a step size that decays as a power of the visit count."""

    def __init__(self, env: gym.Env, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.q_table = np.zeros((env.observation_space.n, env.action_space.n))
        self.visit_counts = np.zeros_like(self.q_table)

    def get_action(self, observation: int) -> int:
        """Return an epsilon-greedy action for `observation`."""
        if self.rng.random() < 0.2:
            return self.rng.integers(self.q_table.shape[1])
        return self.q_table[observation].argmax()

    def incorporate_feedback(
        self, observation: int, action: int, reward: float, next_observation: int, terminated: bool
    ) -> None:
        """Apply the Q-learning update for one transition."""
        target = reward + (0 if terminated else self.q_table[next_observation].max())
        self.visit_counts[observation, action] += 1
        step_size = self.visit_counts[observation, action] ** -0.6
        td_error = target - self.q_table[observation, action]
        self.q_table[observation, action] += step_size * td_error

    @property
    def policy(self) -> np.ndarray:
        """The current greedy action for each observation."""
        return self.q_table.argmax(axis=1)


def main() -> None:
    """Train each learner, and print its final regret."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=1000, help="training episodes per seed")
    parser.add_argument("--seeds", type=int, default=10, help="independent runs per learner")
    parser.add_argument("--plot", metavar="FILE", help="save the regret curves to FILE")
    arguments = parser.parse_args()

    env = gym.make("mdp_gym:FlakyTram-v0")
    learners = {
        "my learner": MyLearner,
        "Q-learning": mdp_agents.QLearning,
        "SARSA": mdp_agents.Sarsa,
        "model-free Monte Carlo": mdp_agents.ModelFreeMonteCarlo,
        "model-based Monte Carlo": mdp_agents.ModelBasedMonteCarlo,
    }
    curves = {}
    for name, learner in learners.items():
        curves[name] = mdp_agents.learning_curve(
            env, learner, arguments.episodes, seeds=arguments.seeds
        )
        print(f"{name:24} final regret {curves[name].regret[:, -1].mean():.4f}")
    if arguments.plot:
        mdp_agents.plot.regret(curves).figure.savefig(arguments.plot)


if __name__ == "__main__":
    main()
