"""Exact planners, policies and evaluators for the problems of mdp_gym."""

if __name__ != "mdp_agents":  # under another name, numba would cache kernels that cannot be loaded
    raise ImportError(f"this package installs as mdp_agents: import that, not {__name__}")

from mdp_gym import __version__ as __version__

from .criteria.constrained import Constrained, constrained
from .criteria.pareto_front import ParetoFront, compute_pareto_front
from .criteria.return_distribution import ReturnDistribution, return_distribution
from .criteria.soft_optimum import soft_optimum
from .errors import AccuracyWarning, UndefinedValueError
from .experiments.compare import compare_learners
from .experiments.comparison import Comparison, LearnerSummary
from .experiments.run_files import load_comparison
from .learning.curve import Curve
from .learning.curves import learning_curve
from .learning.episodic_learners import UCBVI, PosteriorSampling
from .learning.learners import Learner, ModelBasedMonteCarlo, ModelFreeMonteCarlo, QLearning, Sarsa
from .learning.linear_learners import LinearQLearning, Reinforce
from .learning.online_regret import RecordRegret
from .learning.vector_regret import VectorRecordRegret
from .planning.average_reward import AverageReward, average_reward
from .planning.occupancy import occupancy
from .planning.planners import policy_evaluation, policy_iteration, solve, value_iteration
from .planning.scoring import Score, score
from .planning.solution import Solution
from .planning.trace import Trace, q_values, trace
from .policies.factories import (
    always_quit,
    always_stay,
    always_walk,
    epsilon_greedy,
    greedy_policy,
    labelled_policy,
    random_policy,
    tram_if_possible,
)
from .policies.tabular import TabularPolicy
from .precompilation import precompile
from .references.episode_collection import collect_episodes
from .references.episodes import Episodes
from .references.policy_gradient import compute_policy_gradient
from .references.state_distribution import compute_state_distribution
from .references.successor_features import compute_successor_features
from .references.td_fixed_point import TDFixedPoint, compute_td_fixed_point
from .simulation.estimates import Estimate
from .simulation.monte_carlo import monte_carlo_evaluation
from .simulation.rollout import Rollout, rollout, utility
lazy from . import plot as plot

__all__ = [
    "UCBVI",
    "AccuracyWarning",
    "AverageReward",
    "Comparison",
    "Constrained",
    "Curve",
    "Episodes",
    "Estimate",
    "Learner",
    "LearnerSummary",
    "LinearQLearning",
    "ModelBasedMonteCarlo",
    "ModelFreeMonteCarlo",
    "ParetoFront",
    "PosteriorSampling",
    "QLearning",
    "RecordRegret",
    "Reinforce",
    "ReturnDistribution",
    "Rollout",
    "Sarsa",
    "Score",
    "Solution",
    "TDFixedPoint",
    "TabularPolicy",
    "Trace",
    "UndefinedValueError",
    "VectorRecordRegret",
    "always_quit",
    "always_stay",
    "always_walk",
    "average_reward",
    "collect_episodes",
    "compare_learners",
    "compute_pareto_front",
    "compute_policy_gradient",
    "compute_state_distribution",
    "compute_successor_features",
    "compute_td_fixed_point",
    "constrained",
    "epsilon_greedy",
    "greedy_policy",
    "labelled_policy",
    "learning_curve",
    "load_comparison",
    "monte_carlo_evaluation",
    "occupancy",
    "policy_evaluation",
    "policy_iteration",
    "precompile",
    "q_values",
    "random_policy",
    "return_distribution",
    "rollout",
    "score",
    "soft_optimum",
    "solve",
    "trace",
    "tram_if_possible",
    "utility",
    "value_iteration",
]
