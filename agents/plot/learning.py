"""Plots of learning curves."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.ndimage import uniform_filter1d

from mdp_gym.utils.text_formatting import format_label
from mdp_gym.utils.type_aliases import Floats, Indices

from ..errors import UndefinedValueError
from ..learning.curve import Curve
from .style import draw_legend, ensure_axes

_MAX_POINTS = 2000
_MAX_MARKERS = 30  # a longer curve is drawn as a plain line
_MAX_INSIDE_LABEL_LENGTH = 40  # a legend with a longer label goes below the axes
_MAX_LINEAR_RANGE = 20  # ratio of maximum to median regret, above which the scale is symlog
_MOVING_WINDOWS_PER_CURVE = 50
_BAND_QUANTILES = (0.1, 0.9)
_BAND_DESCRIPTION = "(mean, and middle 80% of seeds)"


class _Series(NamedTuple):
    """The points of one learner. `values` has a row per seed and a column per episode."""

    episodes: Indices
    values: Floats


def regret(
    curves: Mapping[str, Curve] | Curve, *, online: bool = False, ax: Axes | None = None
) -> Axes:
    """Plot each learner's mean regret, with a band from the 10th to the 90th percentile of seeds.

    Args:
        curves: The results of `learning_curve` by learner name, or a single result.
        online: If True, plot the cumulative online regret of the training episodes. Otherwise plot
            the exact regret of the learner's policy at each checkpoint.
        ax: The axes to draw on. None creates a figure.

    Returns:
        The axes.

    Raises:
        ValueError: `curves` is empty or contains an object that is not a `Curve`.
        UndefinedValueError: The problem has no finite model, or `online` is True and its online
            regret is undefined.

    Examples:
        >>> from mdp_agents import QLearning, learning_curve, plot
        >>> from mdp_gym import DiceGameMDP
        >>> curve = learning_curve(DiceGameMDP(), QLearning, 20, seeds=2)
        >>> plot.regret({"Q-learning": curve}).get_xlabel()
        'episodes'
    """
    curves = _normalize_curves(curves)
    for name, curve in curves.items():
        if curve.no_regret_reason is not None:
            raise UndefinedValueError(
                f"{format_label(name)} has no regret; use plot.returns: {curve.no_regret_reason}"
            )
    series = [
        _subsample_episodes(curve.online_regret.cumsum(axis=1))
        if online
        else _Series(curve.episodes, curve.regret)
        for curve in curves.values()
    ]
    ax = ensure_axes(ax)
    means = np.concatenate(_draw_curves(ax, curves, series))
    positive_means = means[means > 0]
    if not online and len(positive_means):
        median = np.median(positive_means)
        # On a linear scale, the first few checkpoints would flatten the rest of the curve.
        if positive_means.max() > _MAX_LINEAR_RANGE * median:
            ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(median)), linscale=2)
    ax.update_datalim([(0, 0)])
    ax.autoscale_view()
    is_per_step = not online and all(curve.is_average for curve in curves.values())
    unit = " per step" if is_per_step else ""
    ax.set_ylabel(f"{'cumulative' if online else 'exact'} regret{unit}\n{_BAND_DESCRIPTION}")
    return ax


def returns(curves: Mapping[str, Curve] | Curve, *, ax: Axes | None = None) -> Axes:
    """Plot the return of each learner's training episodes, as a moving mean.

    The window is 2% of the episodes. The line is the mean over seeds, and the band spans the 10th
    to the 90th percentile.

    Args:
        curves: The results of `learning_curve` by learner name, or a single result.
        ax: The axes to draw on. None creates a figure.

    Returns:
        The axes.

    Raises:
        ValueError: `curves` is empty or contains an object that is not a `Curve`.
    """
    curves = _normalize_curves(curves)
    min_episode_count = min(curve.returns.shape[1] for curve in curves.values())
    window = max(min_episode_count // _MOVING_WINDOWS_PER_CURVE, 1)
    series = [
        _subsample_episodes(uniform_filter1d(curve.returns, window, axis=1))
        for curve in curves.values()
    ]
    ax = ensure_axes(ax)
    means = _draw_curves(ax, curves, series)
    # Very low early returns would flatten the curve, so the y limits ignore its first tenth.
    late_means = np.concatenate([mean[len(mean) // 10 :] for mean in means])
    span = np.ptp(late_means)
    bottom = late_means.min() - span
    if span > 0 and bottom > ax.get_ylim()[0]:
        ax.set_ylim(bottom, late_means.max() + span / 2)
    ax.set_ylabel(f"return\n{_BAND_DESCRIPTION}")
    if window > 1:
        ax.set_xlabel(f"episodes (moving mean over {window:,})")
    return ax


def metric(curves: Mapping[str, Curve] | Curve, name: str, *, ax: Axes | None = None) -> Axes:
    """Plot the mean of a metric at each checkpoint, with a band over the middle 80% of seeds.

    Args:
        curves: The results of `learning_curve` by learner name, or a single result.
        name: A key of the `metrics` that were passed to `learning_curve`.
        ax: The axes to draw on. None creates a figure.

    Returns:
        The axes.

    Raises:
        ValueError: `curves` is empty, or contains an object that is not a `Curve` with that metric.

    Examples:
        >>> from mdp_agents import QLearning, learning_curve, plot
        >>> from mdp_gym import DiceGameMDP
        >>> metrics = {"value": lambda learner: learner.q_table[0].max()}
        >>> curve = learning_curve(DiceGameMDP(), QLearning, 20, seeds=2, metrics=metrics)
        >>> plot.metric(curve, "value").get_xlabel()
        'episodes'
    """
    curves = _normalize_curves(curves)
    for learner_name, curve in curves.items():
        if name not in curve.metrics:
            raise ValueError(
                f"{format_label(learner_name)} has no metric {name!r}, only {list(curve.metrics)}; "
                "pass it to learning_curve in metrics"
            )
    series = [_Series(curve.episodes, curve.metrics[name]) for curve in curves.values()]
    ax = ensure_axes(ax)
    _draw_curves(ax, curves, series)
    ax.set_ylabel(f"{format_label(name, 40)}\n{_BAND_DESCRIPTION}", parse_math=False)
    return ax


def _normalize_curves(curves: Mapping[str, Curve] | Curve) -> Mapping[str, Curve]:
    if isinstance(curves, Curve):
        return {"learner": curves}
    values = list(curves.values()) if isinstance(curves, Mapping) else []
    if not values or not all(isinstance(value, Curve) for value in values):
        raise ValueError(
            "curves must be a result of learning_curve, or a nonempty {name: curve} mapping of "
            f"such results, got {format_label(curves)}"
        )
    return curves


def _subsample_episodes(values: Floats) -> _Series:
    """Select evenly spaced columns of an array with one column for every episode."""
    episode_count = values.shape[1]
    point_count = min(episode_count, _MAX_POINTS)
    episodes = np.linspace(1, episode_count, point_count).round().astype(np.int64)
    return _Series(episodes, values[:, episodes - 1])


def _draw_curves(ax: Axes, curves: Mapping[str, Curve], all_series: list[_Series]) -> list[Floats]:
    """Draw one of `all_series` for each of `curves`, and a legend. Return the plotted means.

    Values that are not finite are excluded from the statistics, and such points are marked.
    """
    means = []
    lines = []
    labels = []
    for (name, curve), series in zip(curves.items(), all_series, strict=True):
        episodes = series.episodes
        is_finite = np.isfinite(series.values)
        has_finite_seed = is_finite.any(axis=0)
        mean, lower, upper = np.full((3, len(episodes)), np.nan)
        if has_finite_seed.any():
            values = np.where(is_finite, series.values, np.nan)[:, has_finite_seed]
            mean[has_finite_seed] = np.nanmean(values, axis=0)
            lower[has_finite_seed], upper[has_finite_seed] = np.nanquantile(
                values, _BAND_QUANTILES, axis=0
            )
        has_gaps = not has_finite_seed.all()
        marker = "." if has_gaps or len(episodes) < _MAX_MARKERS else None
        [line] = ax.plot(episodes, mean, marker=marker)
        color = line.get_color()
        ax.fill_between(episodes, lower, upper, color=color, alpha=0.15, linewidth=0)

        label_parts = [format_label(name, 40)]
        if curve.is_approximate:
            label_parts.append("on the discretized model")
        if has_gaps:
            label_parts.append("gaps: no seed is finite")
        is_partial = has_finite_seed & ~is_finite.all(axis=0)
        if is_partial.any():
            ax.scatter(episodes[is_partial], mean[is_partial], color=color, marker="x", s=30, lw=1)
            max_excluded = (~is_finite[:, is_partial]).sum(axis=0).max()
            label_parts.append(f"x: up to {max_excluded} of {len(is_finite)} seeds not finite")
        if curve.num_cut:
            label_parts.append(f"{curve.num_cut:,} episodes truncated")
        means.append(mean)
        lines.append(line)
        labels.append("; ".join(label_parts))

    if max(map(len, labels)) > _MAX_INSIDE_LABEL_LENGTH:
        draw_legend(
            ax,
            lines,
            labels,
            loc="upper center",
            bbox_to_anchor=(0.5, -0.15),
            frameon=False,
            fontsize=9,
        )
    else:
        draw_legend(ax, lines, labels)
    ax.set_xlabel("episodes")
    ax.grid(alpha=0.3)
    return means
