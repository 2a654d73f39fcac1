"""Selection of a part of a model's transition graph that is small enough to draw."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mdp_gym import Model
from mdp_gym.utils.text_formatting import abbreviate_labels
from mdp_gym.utils.type_aliases import Floats

from ..planning.result_formatting import format_action_probabilities, format_probability

# Limits for a graph with chance nodes.
_MAX_STATES = 14
_MAX_OUTCOME_EDGES = 32
_MAX_ACTIONS_PER_STATE = 6
_MAX_OUTCOMES_PER_ACTION = 4
# Limits for a graph without chance nodes.
_MAX_STATE_GRAPH_NODES = 30
_MAX_STATE_GRAPH_EDGES = 100

_SELF_LOOP_SYMBOL = "\N{ANTICLOCKWISE OPEN CIRCLE ARROW}"


class Node(NamedTuple):
    """A state node if `action` is None, and otherwise the chance node of `state` and `action`."""

    state: int
    action: int | None = None

    @property
    def is_chance_node(self) -> bool:
        """Whether this node represents a state-action pair."""
        return self.action is not None


class Edge(NamedTuple):
    """A directed edge. `is_on_policy` marks the edges of actions that the policy may take."""

    source: Node
    target: Node
    label: str
    is_on_policy: bool


@dataclass
class Subgraph:
    """The nodes and edges to draw.

    Attributes:
        nodes: The nodes, beginning with the most probable start state.
        edges: The edges between `nodes`.
        truncated_nodes: The nodes of which some outgoing edges are omitted.
        annotations: Text to show below the label of a node.
        has_chance_nodes: If False, edges lead directly from state to state.
    """

    nodes: list[Node] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    truncated_nodes: set[Node] = field(default_factory=set)
    annotations: dict[Node, str] = field(default_factory=dict)
    has_chance_nodes: bool = True


class _OutcomeKey(NamedTuple):
    """What distinguishes the outcomes of one action in an edge label."""

    next_state: int
    reward: float
    is_forced_termination: bool  # it terminates although `next_state` is nonterminal


def select_subgraph(model: Model, policy_table: Floats | None) -> Subgraph:
    """Select all states of `model` if they fit, omitting chance nodes if necessary.

    If they do not fit, select the states nearest to the start.

    Args:
        model: The model to draw.
        policy_table: The policy's probability of each state and action. None for no policy.
    """
    subgraph = _build_start_neighborhood(model, policy_table)
    state_count = sum(not node.is_chance_node for node in subgraph.nodes)
    if state_count < model.num_states <= _MAX_STATE_GRAPH_NODES:
        state_graph = _build_state_graph(model, policy_table)
        if len(state_graph.edges) <= _MAX_STATE_GRAPH_EDGES:
            return state_graph
    return subgraph


def _get_policy_actions(model: Model, state: int, policy_table: Floats | None) -> list[int]:
    if policy_table is None:
        return []
    return [action for action in model.available(state) if policy_table[state, action]]


def _build_state_graph(model: Model, policy_table: Floats | None) -> Subgraph:
    """Build a graph of all states, with an edge wherever some action has a transition.

    The edges of the policy are labeled with any transition probability below 1.
    """
    start_state = int(model.start.argmax())
    states = sorted(range(model.num_states), key=lambda state: state != start_state)
    graph = Subgraph(nodes=[Node(state) for state in states], has_chance_nodes=False)
    action_names = abbreviate_labels(model.actions, 12)
    for state in range(model.num_states):
        weights = np.zeros(model.num_actions) if policy_table is None else policy_table[state]
        # Every successor has an entry, but only the policy's actions contribute probability.
        probabilities: dict[int, float] = defaultdict(float)
        for action in model.available(state):
            for outcome in model.outcomes(state, action):
                probabilities[outcome.next_observation] += outcome.prob * weights[action]
        self_loop_probability = probabilities.pop(state, 0.0)
        if _get_policy_actions(model, state, policy_table):
            suffix = f" {_SELF_LOOP_SYMBOL}" if self_loop_probability else ""
            items = format_action_probabilities(action_names, weights, _MAX_ACTIONS_PER_STATE)
            graph.annotations[Node(state)] = "a = " + "\n".join(items) + suffix
        for next_state, probability in probabilities.items():
            label = f"{probability:.2g}" if 0 < probability < 1 else ""
            graph.edges.append(
                Edge(Node(state), Node(next_state), label, is_on_policy=probability > 0)
            )
    return graph


def _build_start_neighborhood(model: Model, policy_table: Floats | None) -> Subgraph:
    """Expand states in breadth-first order from the start state, as far as the limits allow."""
    states = [int(model.start.argmax())]
    if model.num_states <= _MAX_STATES and len(model.prob) <= _MAX_OUTCOME_EDGES:
        states += [state for state in range(model.num_states) if state not in states]
    graph = Subgraph()
    outcome_edge_count = 0
    for state in states:  # `states` is also the queue, and grows during the loop
        edges, truncated_nodes = _expand_state(model, state, policy_table)
        successors = [edge.target.state for edge in edges if edge.source.is_chance_node]
        new_states = [target for target in dict.fromkeys(successors) if target not in states]
        exceeds_limits = (
            len(states) + len(new_states) > _MAX_STATES
            or outcome_edge_count + len(successors) > _MAX_OUTCOME_EDGES
        )
        if exceeds_limits and graph.edges and edges:
            graph.truncated_nodes.add(Node(state))
            continue
        states += new_states
        outcome_edge_count += len(successors)
        graph.edges += edges
        graph.truncated_nodes |= truncated_nodes
    chance_nodes = [edge.target for edge in graph.edges if edge.target.is_chance_node]
    graph.nodes = [Node(state) for state in states] + chance_nodes
    return graph


def _expand_state(
    model: Model, state: int, policy_table: Floats | None
) -> tuple[list[Edge], set[Node]]:
    """Return the edges from `state` through its chance nodes, and the truncated nodes among them.

    The policy's actions and the most probable outcomes are kept in preference to others.
    """
    policy_actions = set(_get_policy_actions(model, state, policy_table))
    actions = sorted(model.available(state), key=lambda action: action not in policy_actions)
    edges: list[Edge] = []
    truncated_nodes = {Node(state)} if len(actions) > _MAX_ACTIONS_PER_STATE else set()
    for action in actions[:_MAX_ACTIONS_PER_STATE]:
        chance_node = Node(state, action)
        outcomes = _merge_outcomes(model, state, action)
        if len(outcomes) > _MAX_OUTCOMES_PER_ACTION:
            truncated_nodes.add(chance_node)
        label_lines: dict[int, list[str]] = defaultdict(list)
        for outcome, probability in outcomes[:_MAX_OUTCOMES_PER_ACTION]:
            suffix = ", terminates" if outcome.is_forced_termination else ""
            reward = outcome.reward + 0  # converts -0.0 to 0.0
            label_lines[outcome.next_state].append(f"{probability:.3g}: {reward:.4g}{suffix}")
        is_on_policy = action in policy_actions
        weight = 0 if policy_table is None else policy_table[state, action]
        label = format_probability(weight) if 0 < weight < 1 else ""
        edges.append(Edge(Node(state), chance_node, label, is_on_policy))
        edges += [
            Edge(chance_node, Node(next_state), "\n".join(lines), is_on_policy)
            for next_state, lines in label_lines.items()
        ]
    return edges, truncated_nodes


def _merge_outcomes(model: Model, state: int, action: int) -> list[tuple[_OutcomeKey, float]]:
    """Return the distinct outcomes of `action` with their probabilities, most probable first."""
    probabilities: dict[_OutcomeKey, float] = defaultdict(float)
    for outcome in model.outcomes(state, action):
        next_state = outcome.next_observation
        is_forced_termination = outcome.terminated and not model.ends[next_state]
        key = _OutcomeKey(next_state, outcome.reward, is_forced_termination)
        probabilities[key] += outcome.prob
    return sorted(probabilities.items(), key=lambda item: -item[1])
