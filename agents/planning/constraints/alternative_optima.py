"""The search for an optimal mixture that a stationary policy attains.

With recurrent classes, a mixture can differ from its Markov policy in two ways. Some of its
episodes stay in an end component that others leave, or it uses a cycle that no episode enters. If
there are several optimal mixtures, another may have neither defect. Each step of the search
maximizes a secondary objective over the optimal mixtures.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Mask

from ...engine.graph.reachable import find_reachable_states
from ...policies.induced_chain import compute_choice_probabilities
from .column_generation import ColumnGeneration, InfeasibleError
from .columns import Amounts, Mixture
from .markov_policy import build_markov_policy
from .subproblem import Subproblem

# A smaller secondary objective can result from the error that the master problem tolerates.
_MIN_SECONDARY_TOTAL = 1e-6


class _OptimalFace:
    """The mixtures that meet `limits` and have at least the reward of `optimum`."""

    def __init__(
        self, subproblem: Subproblem, optimum: Mixture, limits: Floats, tolerance: float
    ) -> None:
        self._subproblem = subproblem
        self._tolerance = tolerance
        means, magnitudes = subproblem.amounts
        self._costs = Amounts(np.vstack([-means[0], means[1:]]), magnitudes)
        self._limits = np.append(-optimum.totals[0], np.maximum(limits, optimum.totals[1:]))

    def add_limit(self, costs: Floats, limit: float) -> None:
        """Restrict the face to a total of the choice `costs` of at most `limit`."""
        self._costs = self._costs.prepend(costs)
        self._limits = np.append(limit, self._limits)

    def maximize(self, rewards: Floats, initial: Mixture) -> tuple[Mixture, float]:
        """Maximize the total of the choice `rewards` up to 1. Return the mixture and that total."""
        subproblem = self._subproblem
        amounts = self._costs.prepend(np.array([rewards, rewards]))
        solver = ColumnGeneration(subproblem, amounts, np.append(1, self._limits), self._tolerance)
        mixture, _ = solver.run([column.policy for column in initial.columns])
        columns = [
            subproblem.build_column(subproblem.amounts, column.policy) for column in mixture.columns
        ]
        return Mixture(columns, mixture.weights), mixture.totals[0]


def iterate_optimal_mixtures(
    subproblem: Subproblem, mixture: Mixture, limits: Floats, tolerance: float
) -> Iterator[Mixture]:
    """Yield `mixture`, and then other optimal mixtures. The search is not exhaustive."""
    yield mixture
    mdp = subproblem.mdp
    face = _OptimalFace(subproblem, mixture, limits, tolerance)
    is_excluded = np.zeros(len(mdp.mean_reward), dtype=bool)
    with suppress(InfeasibleError):
        if subproblem.is_absorbing.any():
            terminates = mdp.is_terminal[mdp.next_state].astype(float)
            exit_probabilities = subproblem.task.model.compute_choice_means(terminates)
            mixture, termination_probability = face.maximize(exit_probabilities, mixture)
            face.add_limit(-exit_probabilities, -termination_probability)
            yield mixture
        while True:
            is_used = _mark_used_choices(subproblem, mixture)
            is_isolated = is_used & ~_mark_reachable_choices(subproblem, mixture)
            is_isolated &= ~(subproblem.is_absorbing | is_excluded)
            if not (is_isolated.any() or subproblem.COUNTS_RECURRENT_VISITS):
                return
            # Connect the cycles through further choices or, failing that, avoid the isolated ones.
            is_unused = ~(is_used | subproblem.is_absorbing)
            other, unused_total = face.maximize(is_unused.astype(float), mixture)
            if unused_total > _MIN_SECONDARY_TOTAL:
                weights = np.append(mixture.weights, other.weights) / 2
                mixture = Mixture(mixture.columns + other.columns, weights)
            elif is_isolated.any():
                is_excluded |= is_isolated
                face.add_limit(is_isolated.astype(float), 0.0)
                mixture, _ = face.maximize(np.zeros(len(is_isolated)), mixture)
            else:
                return
            yield mixture


def _mark_used_choices(subproblem: Subproblem, mixture: Mixture) -> Mask:
    """Return the mask of the choices that contribute to the totals of `mixture`."""
    flows = [subproblem.compute_flow(column.policy) for column in mixture.columns]
    return np.asarray(np.any(flows, axis=0))


def _mark_reachable_choices(subproblem: Subproblem, mixture: Mixture) -> Mask:
    """Return the mask of the choices whose state the Markov policy of `mixture` can reach."""
    mdp = subproblem.mdp
    policy = build_markov_policy(subproblem, mixture, mixture.columns[0].policy)
    probabilities, _ = compute_choice_probabilities(subproblem.task, policy)
    is_reachable = find_reachable_states(mdp, subproblem.start > 0, probabilities > 0)
    return np.asarray(is_reachable[mdp.compute_choice_states()])
