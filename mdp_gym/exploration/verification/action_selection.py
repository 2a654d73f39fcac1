"""Select the actions of the verification episodes, so that they cover the model."""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import cycle, islice

import numpy as np
lazy from scipy.sparse import csgraph, csr_array

from ...utils.type_aliases import Floats, Indices
from .time_aggregation import TimeAggregatedModel

_MAX_OUTCOME_READS = 2_000_000  # The work limit for planning each type of objective.
_MIN_TARGET_OBJECTIVES = 3
_MAX_TARGET_OBJECTIVES = 10
_UNVISITED_TARGET_COUNT = 3  # More than one, since some are unreachable from some start states.
_BASE_EPISODE_STEPS = 200
_EPISODE_STEPS_PER_DISTANCE = 4  # Allows for transitions that move away from the target.
_SURVIVAL_SWEEPS = 20
_REWARD_SWEEPS = 200
_MAX_DISCOUNT = 0.999
_DISTANCE_DECAY = 0.7  # The factor on an outcome's score for each step of added distance.
_TIE_TOLERANCE = 1e-9

# Maps a node and the range of its outcomes to the score of each outcome.
type OutcomeScorer = Callable[[int, slice], Floats | float]


@dataclass
class CoverageObjective:
    """The policy for a group of verification episodes.

    Attributes:
        score_outcomes: The policy maximizes the expected score. If None, all actions tie.
        max_episode_steps: The number of steps after which an episode is abandoned.
        best_actions: A cache of the maximizing actions, by node.
    """

    score_outcomes: OutcomeScorer | None
    max_episode_steps: int
    best_actions: dict[int, list[int]] = field(default_factory=dict)


class CoverageActionSelector:
    """Generates objectives, and selects the least tried of the best actions for each."""

    def __init__(self, aggregated_model: TimeAggregatedModel, rng: random.Random) -> None:
        self._model = aggregated_model.model
        self._aggregated_model = aggregated_model
        self._rng = rng
        self._action_counts: Counter[tuple[int, int]] = Counter()
        self._is_unvisited = ~self._model.ends
        self._max_sweeps = max(_MAX_OUTCOME_READS // max(len(self._model.prob), 1), 1)

    def iterate_objectives(self, num_steps: int) -> Iterator[tuple[CoverageObjective, int]]:
        """Yield each objective with its part of `num_steps`.

        The objectives are to avoid termination, to maximize reward, to try every action, and to
        reach target nodes. Targets are chosen lazily, as they depend on the nodes visited so far.
        """
        termination_penalties = -self._model.terminated.astype(np.float64)
        survival_scorer = self._build_value_scorer(termination_penalties, _SURVIVAL_SWEEPS)
        survival_steps = max(num_steps // 4, self._aggregated_model.max_states_per_node)
        yield CoverageObjective(survival_scorer, survival_steps), num_steps // 5

        reward_scorer = self._build_value_scorer(self._model.reward, _REWARD_SWEEPS)
        yield CoverageObjective(reward_scorer, _compute_step_limit(self._depths)), num_steps // 10

        yield CoverageObjective(None, _BASE_EPISODE_STEPS), num_steps // 5

        count = min(max(self._max_sweeps // 2, _MIN_TARGET_OBJECTIVES), _MAX_TARGET_OBJECTIVES)
        target_finders = [self._find_deepest_unvisited_nodes, self._find_max_reward_nodes]
        target_finders += 3 * [self._sample_unvisited_nodes]
        for find_targets in islice(cycle(target_finders), count):
            yield self._build_target_objective(find_targets()), num_steps // (2 * count)

    def select_action(
        self, objective: CoverageObjective, state: int, available_actions: list[int]
    ) -> int:
        """Return one of `available_actions` for `state`, an index of the original model."""
        node = self._aggregated_model.node_indices.item(state)
        if node not in objective.best_actions:
            self._is_unvisited[node] = False
            objective.best_actions[node] = self._compute_best_actions(objective, node)
        candidates = [
            action for action in objective.best_actions[node] if action in available_actions
        ]
        action = min(
            candidates or available_actions,
            key=lambda candidate: self._action_counts[node, candidate] + self._rng.random(),
        )
        self._action_counts[node, action] += 1
        return action

    def _compute_best_actions(self, objective: CoverageObjective, node: int) -> list[int]:
        model = self._model
        start, stop = model.choice_offsets[node : node + 2].tolist()
        actions = model.choice_action[start:stop]
        if objective.score_outcomes:
            offsets = model.outcome_offsets[start : stop + 1].astype(np.int64)
            outcomes = slice(offsets[0], offsets[-1])
            weighted_scores = model.prob[outcomes] * objective.score_outcomes(node, outcomes)
            scores = np.add.reduceat(weighted_scores, offsets[:-1] - offsets[0])
            actions = actions[scores >= scores.max() - _TIE_TOLERANCE * abs(scores.max())]
        best_actions: list[int] = actions.tolist()
        return best_actions

    def _build_value_scorer(self, rewards: Floats, max_sweeps: int) -> OutcomeScorer:
        """Score each outcome by its backup, after value iteration on the per-outcome `rewards`."""
        model = self._model
        discount = min(model.discount, _MAX_DISCOUNT)
        values = np.zeros(model.num_states)

        def compute_backups(outcomes: slice) -> Floats:
            next_values = values[model.next_state[outcomes]] * ~model.terminated[outcomes]
            return rewards[outcomes] + discount * next_values

        nonterminal_nodes = np.flatnonzero(~model.ends)
        sweep_count = min(self._max_sweeps, max_sweeps) if len(nonterminal_nodes) else 0
        for _ in range(sweep_count):
            weighted_backups = model.prob * compute_backups(slice(None))
            q_values = np.add.reduceat(weighted_backups, model.outcome_offsets[:-1])
            choice_starts = model.choice_offsets[nonterminal_nodes]
            values[nonterminal_nodes] = np.maximum.reduceat(q_values, choice_starts)
        return lambda node, outcomes: compute_backups(outcomes)

    @cached_property
    def _graph(self) -> csr_array:
        model = self._model
        offsets = model.outcome_offsets[model.choice_offsets].astype(np.int32)
        return csr_array(
            (np.ones(len(model.prob)), model.next_state.astype(np.int32), offsets),
            shape=(model.num_states, model.num_states),
        )

    @cached_property
    def _reverse_graph(self) -> csr_array:
        return self._graph.T.tocsr()

    @cached_property
    def _depths(self) -> Floats:
        """The distance of each node from the start nodes, or -1 if it is unreachable."""
        distances = _compute_distances(self._graph, np.flatnonzero(self._model.start))
        return np.where(np.isfinite(distances), distances, -1)

    def _find_deepest_unvisited_nodes(self) -> Indices:
        depths = np.where(self._is_unvisited, self._depths, -1)
        return np.flatnonzero(depths == depths.max())

    def _find_max_reward_nodes(self) -> Indices:
        model = self._model
        return np.unique(model.next_state[model.reward == model.reward.max(initial=-np.inf)])

    def _sample_unvisited_nodes(self) -> Indices:
        nodes = np.flatnonzero(self._is_unvisited & (self._depths >= 0))
        sample_size = min(len(nodes), _UNVISITED_TARGET_COUNT)
        return nodes[[self._rng.randrange(len(nodes)) for _ in range(sample_size)]]

    def _build_target_objective(self, targets: Indices) -> CoverageObjective:
        if not len(targets):
            return CoverageObjective(None, _BASE_EPISODE_STEPS)
        distances = _compute_distances(self._reverse_graph, targets)
        scorer = partial(self._score_by_distance, distances)
        return CoverageObjective(scorer, _compute_step_limit(distances))

    def _score_by_distance(self, distances: Floats, node: int, outcomes: slice) -> Floats | float:
        if not 0 < distances[node] < np.inf:
            return 1.0
        distance_changes: Floats = distances[self._model.next_state[outcomes]] - distances[node]
        return _DISTANCE_DECAY**distance_changes


def _compute_distances(graph: csr_array, sources: Indices) -> Floats:
    return csgraph.dijkstra(graph, indices=sources, min_only=True)


def _compute_step_limit(distances: Floats) -> int:
    max_distance = int(distances[np.isfinite(distances)].max(initial=0))
    return _BASE_EPISODE_STEPS + _EPISODE_STEPS_PER_DISTANCE * max_distance
