"""Compare the baselines on the benchmark envs: python compare_baselines.py FILE.png."""

import sys
from concurrent.futures import ProcessPoolExecutor

import gymnasium as gym

import mdp_agents
import mdp_gym  # noqa: F401  (registers the envs)

EPISODE_COUNT = 500
SEED_COUNT = 5
MAX_STEPS = 100  # the continuing tasks have no time limit of their own
LEARNERS = {
    "Q-learning": mdp_agents.QLearning,
    "SARSA": mdp_agents.Sarsa,
    "model-free MC": mdp_agents.ModelFreeMonteCarlo,
    "model-based MC": mdp_agents.ModelBasedMonteCarlo,
    "posterior sampling": mdp_agents.PosteriorSampling,
    "UCBVI": mdp_agents.UCBVI,
    "linear Q-learning": mdp_agents.LinearQLearning,
    "REINFORCE": mdp_agents.Reinforce,
}


def compare_baselines(output_path):
    """Print the summary, and write the figure to `output_path`."""
    specs = [spec for spec in gym.registry.values() if spec.namespace == "mdp_gym"]
    with ProcessPoolExecutor() as executor:
        comparison = mdp_agents.compare_learners(
            {spec.name: gym.make(spec) for spec in specs},
            LEARNERS,
            EPISODE_COUNT,
            seeds=SEED_COUNT,
            checkpoints=10,
            max_steps=MAX_STEPS,
            executor=executor,
            progress=True,
        )
    print(comparison)
    mdp_agents.plot.comparison(comparison).figure.savefig(output_path, dpi=80)


if __name__ == "__main__":
    compare_baselines(sys.argv[1])
