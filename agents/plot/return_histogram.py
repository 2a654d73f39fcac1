"""A plot of the exact distribution of a policy's returns."""

import numpy as np
from matplotlib.axes import Axes

from mdp_gym.envs.rendering import LITERAL_TEXT
from mdp_gym.utils.text_formatting import format_label

from ..criteria.return_distribution import return_distribution
from ..policies.adapters import PolicyLike
from ..task import Problem
from .style import ACCENT_COLOR, MUTED_COLOR, PRIMARY_COLOR, ensure_axes

_MAX_BARS = 80
_TAIL_PROBABILITY = 0.001  # omitted on each side


def distribution(
    problem: Problem,
    policy: PolicyLike,
    *,
    horizon: int | None = None,
    discount: float | None = None,
    measure: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the distribution of a policy's return, and its mean.

    Up to 80 distinct returns get one bar each, and more are binned into a density. Up to 0.1% of
    the probability is omitted from each tail, and the title says how much.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        policy: The policy to evaluate.
        horizon: Number of steps after which episodes are truncated, in addition to any time limit
            of the env.
        discount: Discount factor in [0, 1]. None uses the model's.
        measure: The name of a measure whose discounted total replaces the return.
        ax: The axes to draw on. None creates a figure.

    Returns:
        The axes.

    Raises:
        ValueError: `return_distribution` rejects the arguments.

    Examples:
        >>> from mdp_agents import always_stay, plot
        >>> from mdp_gym import DiceGameMDP
        >>> plot.distribution(DiceGameMDP(), always_stay).get_xlabel()
        'return'
    """
    result = return_distribution(
        problem, policy, horizon=horizon, discount=discount, measure=measure
    )
    lower = min(result.quantile(_TAIL_PROBABILITY), result.mean)
    upper = max(result.quantile(1 - _TAIL_PROBABILITY), result.mean)
    span = upper - lower
    is_in_range = (result.returns >= lower) & (result.returns <= upper)
    returns = result.returns[is_in_range]
    probabilities = result.probs[is_in_range]

    ax = ensure_axes(ax)
    if len(returns) <= _MAX_BARS:
        min_spacing = np.diff(returns).min(initial=span / 8 or 0.1)
        bar_width = max(0.8 * min_spacing, span / 200)
        ax.bar(returns, probabilities, bar_width, color=PRIMARY_COLOR)
        ax.set_ylabel("probability")
    else:
        # The bin width is a multiple of the typical spacing of the returns. Otherwise some bins
        # would contain more support points than others, which shows as aliasing.
        spacing = float(np.median(np.diff(returns)))
        bin_width = spacing * np.ceil(span / spacing / _MAX_BARS)
        bin_edges = np.arange(lower - spacing / 2, upper + bin_width, bin_width)
        bin_probabilities, _ = np.histogram(returns, bin_edges, weights=probabilities)
        ax.stairs(bin_probabilities / bin_width, bin_edges, fill=True, color=PRIMARY_COLOR)
        ax.set_ylabel("probability density")
    ax.axvline(result.mean, color=ACCENT_COLOR, linestyle="--", label=f"mean {result.mean:.6g}")
    if not is_in_range.all():
        omitted_probability = result.probs[~is_in_range].sum()
        title = f"not shown: returns outside [{lower:.4g}, {upper:.4g}]"
        ax.set_title(
            f"{title}, with probability {omitted_probability:.2g}", size=9, color=MUTED_COLOR
        )
    ax.set_xlabel(
        "return" if measure is None else f"total {format_label(measure, 40)}", **LITERAL_TEXT
    )
    ax.legend()
    return ax
