"""The figure of a comparison of learners."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D

from mdp_gym.envs.rendering import LITERAL_TEXT
from mdp_gym.utils.text_formatting import abbreviate_labels, format_label

from ..experiments.comparison import Comparison
from .learning import regret
from .style import create_subplots, draw_legend

_MAX_COLUMNS = 4
_PANEL_INCHES = (3.9, 3.1)
_MAX_NAME_WIDTH = 40


def comparison(result: Comparison, *, online: bool = False, ax: Axes | None = None) -> Axes:
    """Plot the regret curves of each problem in a panel, and the summary in a last one.

    Args:
        result: The result of `compare_learners`.
        online: Whether to plot the cumulative online regret instead of the policy's regret.
        ax: The axes whose area the panels subdivide. None creates a new figure.

    Returns:
        The axes of the last panel. Its `figure` is the entire figure.

    Raises:
        ValueError: `result` is not a `Comparison`.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> problems = {"dice": mdp_gym.DiceGameEnv()}
        >>> result = mdp_agents.compare_learners(problems, {"SARSA": mdp_agents.Sarsa}, 20, seeds=2)
        >>> len(mdp_agents.plot.comparison(result).figure.axes)
        2
    """
    if not isinstance(result, Comparison):
        raise ValueError(f"result must be a Comparison, got {type(result).__name__}")
    learners = list(dict.fromkeys(name for curves in result.curves.values() for name in curves))
    colors = {name: to_hex(f"C{index}") for index, name in enumerate(learners)}
    has_summary = bool(result.summarized_problems)
    panels = _create_panels(ax, len(result.curves) + has_summary)
    handles: dict[str, Line2D] = {}
    for panel, (problem, curves) in zip(panels, result.curves.items(), strict=False):
        panel.set_prop_cycle(color=[colors[name] for name in curves])
        regret(curves, online=online, ax=panel)
        handles |= dict(zip(curves, panel.lines, strict=False))
        panel.set_title(format_label(problem, _MAX_NAME_WIDTH), **LITERAL_TEXT)
        panel.yaxis.label.set_fontsize(8)
        if legend := panel.get_legend():
            legend.remove()
    if has_summary:
        _draw_summary(panels[-1], result, colors)
    # The summary's tick labels identify the colors, unless it lacks some learner.
    if not has_summary or len(result.compute_summary()) < len(learners):
        names = abbreviate_labels(list(handles), _MAX_NAME_WIDTH)
        draw_legend(panels[0], list(handles.values()), names, fontsize=8)
    return panels[-1]


def _create_panels(ax: Axes | None, count: int) -> list[Axes]:
    row_count = math.ceil(count / _MAX_COLUMNS)
    column_count = math.ceil(count / row_count)
    figure_inches = (_PANEL_INCHES[0] * column_count, _PANEL_INCHES[1] * row_count)
    return create_subplots(ax, (row_count, column_count), count, figure_inches)


def _draw_summary(ax: Axes, result: Comparison, colors: dict[str, str]) -> None:
    summaries = result.compute_summary()
    for row, (name, summary) in enumerate(summaries.items()):
        color = colors[name]
        ax.plot(summary.interval, (row, row), color=color, linewidth=7, alpha=0.4)
        ax.plot(summary.estimate, row, "o", color=color)
        if np.isinf(summary.interval[1]) or np.isinf(summary.estimate):
            text = "infinite" if np.isinf(summary.estimate) else "unbounded interval"
            ax.text(0.98, row, text, ha="right", va="center", transform=ax.get_yaxis_transform())
    names = abbreviate_labels(list(summaries), _MAX_NAME_WIDTH)
    ax.set_yticks(range(len(summaries)), names, **LITERAL_TEXT)
    for label, name in zip(ax.get_yticklabels(), summaries, strict=True):
        label.set_color(colors[name])
    ax.set_ylim(len(summaries) - 0.5, -0.5)
    ax.update_datalim([(0, 0)])
    ax.set_title("summary")
    ax.set_xlabel("final regret / random policy's\n(interquartile mean, 95% interval)", size=8)
    ax.grid(alpha=0.3, axis="x")
