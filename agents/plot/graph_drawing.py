"""A plot of a model's transition graph."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import Normal, Stroke
from matplotlib.text import Text

from mdp_gym import Model
from mdp_gym.envs.rendering import BACKGROUND_COLOR, FOREGROUND_COLOR, HIGHLIGHT_COLOR, LITERAL_TEXT
from mdp_gym.utils.text_formatting import abbreviate_labels
from mdp_gym.utils.type_aliases import Floats, Labels

from ..planning.result_formatting import find_states_with_action
from ..policies.adapters import PolicyLike, as_policy
from ..policies.base import Policy
from ..policies.conversion import to_tabular_policy
from ..task import Problem, Task, resolve_task
from .graph_layout import compute_layout
from .style import ACCENT_COLOR, MUTED_COLOR, STATE_COLOR, ensure_axes, get_axes_inches
from .subgraph import Edge, Node, Subgraph, select_subgraph

_CENTERED_TEXT: dict[str, Any] = {"ha": "center", "va": "center", **LITERAL_TEXT}
# Lengths in layout units, in which an edge is about 1 long.
_MARGIN = 0.45
_NODE_PADDING = 0.09
_EDGE_LABEL_PADDING = 0.015
# Candidate values of matplotlib's arc3 `rad`, in order of preference. Two opposite edges must
# curve, or they would coincide.
_CURVATURES = (0, 0.12, -0.12, 0.25, -0.25, 0.4, -0.4)
_BIDIRECTIONAL_CURVATURES = (0.3, 0.45)
_CURVE_POINT_COUNT = 41
_TEXT_OVERLAP_WEIGHT = 1000  # cost of an edge label that covers text, relative to an arrow


class _Boxes(NamedTuple):
    """Axis-aligned rectangles in layout units. Each array has one `(x, y)` row per rectangle."""

    centers: Floats
    half_sizes: Floats

    def compute_overlap(self, points: Floats) -> Floats:
        """Return each point's total depth in the rectangles: 1 at a center, 0 at an edge."""
        depths = 1 - np.abs(points[:, None] - self.centers) / self.half_sizes
        return np.asarray(np.maximum(depths.min(axis=2), 0).sum(axis=1))


def graph(problem: Problem, policy: PolicyLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the transition graph of a problem.

    Chance nodes have a dashed outline, terminal states have a double outline, and start states are
    orange. A model of up to 30 states is drawn completely, without chance nodes if they do not fit.
    For a larger or very dense model, only the states nearest to the start are drawn.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        policy: A policy whose edges are drawn in red, with its action probabilities. If it depends
            on the step, those of step 0.
        ax: The axes to draw on. None creates a figure.

    Returns:
        The axes.

    Raises:
        ModelError: No finite model of `problem` can be extracted, or `policy` does not match it.

    Examples:
        >>> from mdp_agents import always_stay, plot
        >>> from mdp_gym import DiceGameMDP
        >>> plot.graph(DiceGameMDP(), always_stay).get_title()
        'edge labels are probability: reward'
    """
    policy = None if policy is None else as_policy(policy)
    task = resolve_task(problem, masked=policy is not None and policy.uses_action_masks)
    policy_table = None if policy is None else _compute_policy_table(task, policy)
    subgraph = select_subgraph(task.model, policy_table)
    positions = compute_layout(subgraph)
    labels = _format_node_labels(task.model, subgraph)

    lower = positions.min(axis=0) - _MARGIN
    upper = positions.max(axis=0) + _MARGIN
    inches_per_unit = _choose_inches_per_unit(subgraph, labels)
    width, height = (upper - lower) * inches_per_unit
    ax = ensure_axes(ax, (max(width, 5.5), height + 0.4))
    ax.set(xlim=(lower[0], upper[0]), ylim=(lower[1], upper[1]), aspect="equal")
    ax.set_axis_off()
    ax.set_title(_format_title(subgraph, policy), size=9, color=MUTED_COLOR)

    # The caller's axes may be smaller than the preferred size, so the text shrinks to fit.
    actual_inches_per_unit = (get_axes_inches(ax) / (upper - lower)).min()
    font_size = 9 * min(1.0, 1.3 * actual_inches_per_unit / inches_per_unit)
    node_texts = {
        node: _draw_node(ax, task.model, subgraph, node, labels[node], position, font_size)
        for node, position in zip(subgraph.nodes, positions, strict=True)
    }
    ax.figure.canvas.figure.draw_without_rendering()  # computes the extents of the texts
    half_sizes = [_measure_half_size(ax, text) + _NODE_PADDING for text in node_texts.values()]
    node_boxes = _Boxes(positions, np.array(half_sizes))
    curves = _draw_edges(ax, subgraph, node_texts, node_boxes)
    _draw_edge_labels(ax, subgraph.edges, curves, node_boxes, 0.85 * font_size)
    return ax


def _compute_policy_table(task: Task, policy: Policy) -> Floats:
    """Return, the `(S, A)` probabilities of `policy` at step 0, with 0 where it is undefined."""
    tabular = to_tabular_policy(task, policy, 1 if policy.is_time_dependent else None)
    states, actions = np.indices((task.model.num_states, task.model.num_actions), sparse=True)
    has_action = find_states_with_action(task, tabular, 0)
    return tabular.rules.get_probabilities(0, states, actions) * has_action[:, None]


def _format_node_labels(model: Model, subgraph: Subgraph) -> dict[Node, str]:
    states = {node.state for node in subgraph.nodes}
    actions = {node.action for node in subgraph.nodes if node.action is not None}
    state_names = _abbreviate_subset(model.states, states)
    action_names = _abbreviate_subset(model.actions, actions)
    labels = {}
    for node in subgraph.nodes:
        labels[node] = state_names[node.state] if node.action is None else action_names[node.action]
        if node in subgraph.annotations:
            labels[node] += f"\n{subgraph.annotations[node]}"
        elif node in subgraph.truncated_nodes:
            labels[node] += " ..."
    return labels


def _abbreviate_subset(labels: Labels, indices: set[int]) -> dict[int, str]:
    names = abbreviate_labels([labels[index] for index in indices], 24)
    return dict(zip(indices, names, strict=True))


def _choose_inches_per_unit(subgraph: Subgraph, labels: dict[Node, str]) -> float:
    """Choose the scale of the figure, which grows with label length and with edge density."""
    line_lengths = (len(line) for label in labels.values() for line in label.splitlines())
    max_line_length = max(line_lengths, default=0)
    edges_per_node = len(subgraph.edges) / len(subgraph.nodes) if subgraph.has_chance_nodes else 0
    return 1.15 + 0.05 * max(max_line_length - 5, 0) + 2 * max(edges_per_node - 1.5, 0)


def _format_title(subgraph: Subgraph, policy: Policy | None) -> str:
    if subgraph.has_chance_nodes:
        title = "edge labels are probability: reward"
    elif policy is not None:
        title = "edges are the transitions of any action; those of the policy are red"
    else:
        title = "edges are the transitions of any action"
    if policy is not None and policy.is_time_dependent:
        title += "; the policy is shown at step 0"
    return f"{title}  (... marks omitted edges)" if subgraph.truncated_nodes else title


def _draw_node(
    ax: Axes,
    model: Model,
    subgraph: Subgraph,
    node: Node,
    label: str,
    position: Floats,
    font_size: float,
) -> Text:
    box: dict[str, object]
    if node.is_chance_node:
        is_on_policy = any(edge.is_on_policy and edge.target == node for edge in subgraph.edges)
        box = {
            "boxstyle": "round,pad=0.35",
            "linestyle": "--",
            "facecolor": BACKGROUND_COLOR,
            "edgecolor": ACCENT_COLOR if is_on_policy else MUTED_COLOR,
        }
    else:
        font_size *= 1.2
        fits_circle = len(label) < 4 and "\n" not in label
        box = {
            "boxstyle": f"circle,pad={0.6 - 0.1 * len(label)}" if fits_circle else "round,pad=0.5",
            "facecolor": HIGHLIGHT_COLOR if model.start[node.state] else STATE_COLOR,
            "edgecolor": FOREGROUND_COLOR,
        }
        if model.ends[node.state]:  # a light stroke over a wider dark one adds a second outline
            box["path_effects"] = [
                Stroke(linewidth=7, foreground=FOREGROUND_COLOR),
                Stroke(linewidth=5, foreground=BACKGROUND_COLOR),
                Normal(),
            ]
    x, y = position
    return ax.text(
        x, y, label, size=font_size, color=FOREGROUND_COLOR, bbox=box, zorder=4, **_CENTERED_TEXT
    )


def _measure_half_size(ax: Axes, text: Text) -> Floats:
    """Return half the width and half the height of `text`, in layout units."""
    return np.multiply(text.get_window_extent().transformed(ax.transData.inverted()).size, 0.5)


def _draw_edges(
    ax: Axes, subgraph: Subgraph, node_texts: dict[Node, Text], node_boxes: _Boxes
) -> list[Floats]:
    """Draw each edge with the curvature that overlaps other nodes least, and return the curves."""
    positions = dict(zip(subgraph.nodes, node_boxes.centers, strict=True))
    endpoints = {(edge.source, edge.target) for edge in subgraph.edges}
    curves = []
    for edge in subgraph.edges:
        source = positions[edge.source]
        target = positions[edge.target]
        is_obstacle = [node not in (edge.source, edge.target) for node in subgraph.nodes]
        obstacles = _Boxes(node_boxes.centers[is_obstacle], node_boxes.half_sizes[is_obstacle])
        is_bidirectional = (edge.target, edge.source) in endpoints
        curvatures = _BIDIRECTIONAL_CURVATURES if is_bidirectional else _CURVATURES
        candidates = [_sample_curve(source, target, curvature) for curvature in curvatures]
        best_index = np.argmin([obstacles.compute_overlap(curve).sum() for curve in candidates])
        curves.append(candidates[best_index])
        arrow = {
            "arrowstyle": "-|>",
            "connectionstyle": f"arc3,rad={curvatures[best_index]}",
            "patchA": node_texts[edge.source].get_bbox_patch(),
            "patchB": node_texts[edge.target].get_bbox_patch(),
            "shrinkB": 4,
            "color": ACCENT_COLOR if edge.is_on_policy else MUTED_COLOR,
            "linewidth": 2 if edge.is_on_policy else 1,
        }
        zorder = 2 if edge.is_on_policy else 1
        ax.annotate("", tuple(target), tuple(source), arrowprops=arrow, zorder=zorder)
    return curves


def _draw_edge_labels(
    ax: Axes, edges: list[Edge], curves: list[Floats], node_boxes: _Boxes, font_size: float
) -> None:
    """Draw each label at the point of its curve that least overlaps nodes, labels and edges."""
    box = {"boxstyle": "round,pad=0.1", "facecolor": BACKGROUND_COLOR, "linewidth": 0}
    off_center_costs = np.abs(np.linspace(-0.9, 1.1, _CURVE_POINT_COUNT))  # 0 near the midpoint
    occupied = node_boxes
    for index, (edge, curve) in enumerate(zip(edges, curves, strict=True)):
        if not edge.label:
            continue
        color = ACCENT_COLOR if edge.is_on_policy else FOREGROUND_COLOR
        text = ax.text(
            0, 0, edge.label, size=font_size, color=color, bbox=box, zorder=3, **_CENTERED_TEXT
        )
        # Obstacles are enlarged by the label's half size, so that the label reduces to a point.
        half_size = _measure_half_size(ax, text) + _EDGE_LABEL_PADDING
        other_texts = _Boxes(occupied.centers, occupied.half_sizes + half_size)
        other_curves = _Boxes(np.concatenate(curves[:index] + curves[index + 1 :]), half_size)
        costs = _TEXT_OVERLAP_WEIGHT * other_texts.compute_overlap(curve)
        costs += other_curves.compute_overlap(curve)
        position = curve[np.argmin(costs + off_center_costs)]
        text.set_position(tuple(position))
        occupied = _Boxes(
            np.vstack([occupied.centers, position]), np.vstack([occupied.half_sizes, half_size])
        )


def _sample_curve(source: Floats, target: Floats, curvature: float) -> Floats:
    """Return points on the quadratic Bezier curve that matplotlib's arc3 connection draws."""
    t = np.linspace(0, 1, _CURVE_POINT_COUNT)[:, None]
    control_point = (source + target) / 2 + curvature * (target - source)[::-1] * (1, -1)
    return np.asarray((1 - t) ** 2 * source + 2 * t * (1 - t) * control_point + t**2 * target)
