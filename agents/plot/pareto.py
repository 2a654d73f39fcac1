"""A plot of the Pareto front between the return and a measure."""

from matplotlib.axes import Axes

from mdp_gym.envs.rendering import LITERAL_TEXT
from mdp_gym.utils.text_formatting import format_label

from ..criteria.pareto_front import ParetoFront
from .style import PRIMARY_COLOR, ensure_axes

_MAX_MARKERS = 60


def pareto_front(front: ParetoFront, *, ax: Axes | None = None) -> Axes:
    """Plot the best expected return against the limit on a measure's expected total.

    Markers show the vertices, which deterministic policies attain. A front with more than 60
    vertices has markers only at its ends.

    Args:
        front: The result of `compute_pareto_front`.
        ax: The axes to draw on. None creates a figure.

    Returns:
        The axes.

    Raises:
        TypeError: `front` is not a `ParetoFront`.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> tram = mdp_gym.FlakyTramMDP().model
        >>> model = tram.with_measures(rides=lambda state, action, next_state: action == "tram")
        >>> front = mdp_agents.compute_pareto_front(model, "rides")
        >>> mdp_agents.plot.pareto_front(front).get_xlabel()
        'expected total of rides'
    """
    if not isinstance(front, ParetoFront):
        raise TypeError(
            f"front must be the result of compute_pareto_front, got {type(front).__name__}"
        )
    ax = ensure_axes(ax)
    marked_vertices = None if len(front.totals) <= _MAX_MARKERS else [0, -1]
    ax.plot(front.totals, front.values, color=PRIMARY_COLOR, marker="o", markevery=marked_vertices)
    ax.set_xlabel(f"expected total of {format_label(front.measure)}", **LITERAL_TEXT)
    ax.set_ylabel("expected return")
    return ax
