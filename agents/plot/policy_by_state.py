"""Plots of a policy whose states lie along the x axis."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mdp_gym.envs.rendering import BACKGROUND_COLOR, FOREGROUND_COLOR, LITERAL_TEXT
from mdp_gym.model import expand_offsets
from mdp_gym.utils.type_aliases import Floats

from ..planning.result_formatting import format_probability
from .action_colors import ActionColors, compute_stripe_count, create_stripe_handles
from .policy_summary import NO_ACTION, TIE_LABEL, PolicySummary
from .state_axis import StateAxis, parse_numeric_labels
from .style import MAX_TICK_LABELS, MUTED_COLOR, PRIMARY_COLOR, STATE_COLOR, draw_shared_legend

_MAX_MARKERS = 20_000
_MAX_PROBABILITY_TEXTS = 40
_PROBABILITY_COLORMAP = LinearSegmentedColormap.from_list(
    "probability", [STATE_COLOR, "#4a9bd6", PRIMARY_COLOR, "#081d4a"]
)


def draw_actions_by_state(ax: Axes, summary: PolicySummary, t: int) -> None:
    """Plot the action at step `t` against the state, using numeric labels as coordinates."""
    model = summary.model
    axis = StateAxis(model)
    tied_choices = np.flatnonzero(summary.find_tied_choices(t))
    tied_choices = tied_choices[:: len(tied_choices) // _MAX_MARKERS + 1]
    tied_actions = model.choice_action[tied_choices]
    used_actions = np.union1d(np.flatnonzero(summary.count_actions([t])), tied_actions)

    action_y = parse_numeric_labels(model.actions)
    if np.isnan(action_y).any():
        action_y = used_actions.searchsorted(range(model.num_actions)).astype(float)
        ticks = range(0, len(used_actions), len(used_actions) // MAX_TICK_LABELS + 1)
        tick_labels = [summary.action_names[used_actions[tick]] for tick in ticks]
        ax.set_yticks(ticks, tick_labels, **LITERAL_TEXT)
        ax.set_ylim(-0.5, max(len(used_actions), 1) - 0.5)
    elif (action_y % 1 == 0).all():
        ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    if summary.find_stochastic_states(t).any():
        _draw_probability_markers(ax, summary, t, axis, action_y)
    else:
        _draw_action_line(ax, summary, t, axis, action_y)
    if len(tied_choices):
        markers = ax.scatter(
            axis.coordinates[expand_offsets(model.choice_offsets)[tied_choices]],
            action_y[tied_actions],
            s=36 if model.num_states <= MAX_TICK_LABELS else 8,
            facecolors="none",
            edgecolors=MUTED_COLOR,
            label=TIE_LABEL,
        )
        draw_shared_legend([ax], [markers])
    axis.label_coordinates(ax)
    ax.set_ylabel(f"action at step {t}" if summary.policy.is_time_dependent else "action")
    ax.grid(alpha=0.3)


def draw_actions_by_step(ax: Axes, summary: PolicySummary) -> None:
    """Draw an image of the actions, with a column per state and a row per step."""
    axis = StateAxis(summary.model)
    state_count = summary.model.num_states
    steps = list(range(summary.policy.horizon or 0))
    colors = ActionColors(summary, steps)
    is_stochastic = any(summary.find_stochastic_states(t).any() for t in steps)
    stripe_count = compute_stripe_count((len(steps), state_count)) if is_stochastic else 1
    actions = [summary.compute_action_quantiles(t, stripe_count)[axis.order].ravel() for t in steps]
    ax.imshow(
        colors.encode_actions(np.array(actions)),
        cmap=colors.colormap,
        norm=colors.norm,
        aspect="auto",
        interpolation="nearest",
        origin="lower",
        extent=(-0.5, state_count - 0.5, -0.5, len(steps) - 0.5),
    )
    if is_stochastic and state_count <= MAX_TICK_LABELS:
        ax.vlines(np.arange(0.5, state_count - 1), -0.5, len(steps) - 0.5, BACKGROUND_COLOR, lw=3)
    handles = colors.draw_scale([ax])
    draw_shared_legend([ax], handles + (create_stripe_handles() if is_stochastic else []))
    axis.label_ranks(ax)
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_ylabel("step")


def _draw_action_line(
    ax: Axes, summary: PolicySummary, t: int, axis: StateAxis, action_y: Floats
) -> None:
    actions = summary.get_actions(t)[axis.order]
    dense_marker = "" if axis.is_numeric else "."
    ax.plot(
        axis.coordinates[axis.order],
        np.where(actions == NO_ACTION, np.nan, action_y[actions]),
        drawstyle="steps-mid",
        color=PRIMARY_COLOR,
        linestyle="-" if axis.is_numeric else "",  # other states have no meaningful order
        marker="o" if len(actions) <= MAX_TICK_LABELS else dense_marker,
    )


def _draw_probability_markers(
    ax: Axes, summary: PolicySummary, t: int, axis: StateAxis, action_y: Floats
) -> None:
    """Draw a marker for each possible action, colored by its probability."""
    table = summary.get_probabilities(t)
    is_stochastic = summary.find_stochastic_states(t)
    is_deterministic = (summary.get_actions(t) != NO_ACTION) & ~is_stochastic
    # The two groups are subsampled separately, so that a single stochastic state remains visible.
    groups = [np.flatnonzero(is_deterministic), np.flatnonzero(is_stochastic)]
    for group in groups:
        states = group[:: np.count_nonzero(table[group]) // _MAX_MARKERS + 1]
        rows, actions = np.nonzero(table[states])
        x = axis.coordinates[states[rows]]
        y = action_y[actions]
        probabilities = table[states[rows], actions]
        size = 90 if len(table) <= MAX_TICK_LABELS else 16
        markers = ax.scatter(
            x,
            y,
            size,
            probabilities,
            marker="s",
            cmap=_PROBABILITY_COLORMAP,
            vmin=0,
            vmax=1,
            lw=0,
            zorder=2,
        )
    ax.figure.colorbar(markers, ax=ax, label="probability", format=PercentFormatter(1))
    if len(probabilities) > _MAX_PROBABILITY_TEXTS:
        return
    ax.margins(y=0.1)
    for position, probability in zip(zip(x, y, strict=True), probabilities, strict=True):
        ax.annotate(
            format_probability(probability),
            position,
            xytext=(0, 7),
            textcoords="offset points",
            ha="center",
            size=8,
            color=FOREGROUND_COLOR,
        )
