"""Matplotlib plots of problems, solutions and learning curves.

Every function draws on the keyword argument `ax`, or on a new figure if `ax` is None, and returns
the `Axes`.
"""

from .comparison_panels import comparison
from .curves import convergence, estimates
from .graph_drawing import graph
from .learning import metric, regret, returns
from .pareto import pareto_front
from .policy_maps import policy
from .return_histogram import distribution
from .value_maps import values

__all__ = [
    "comparison",
    "convergence",
    "distribution",
    "estimates",
    "graph",
    "metric",
    "pareto_front",
    "policy",
    "regret",
    "returns",
    "values",
]
