"""The start value of a stationary policy, without building its chain over all states."""

from weakref import WeakKeyDictionary

import numpy as np

from mdp_gym import Model
from mdp_gym.utils.argument_checks import SUM_TOLERANCE
from mdp_gym.utils.type_aliases import Floats, Indices

from ..engine.jit.kernel import kernel
from ..engine.start_value.evaluator import StartValueEvaluator
from ..engine.start_value.jump_chain import StartValue
from ..policies.decision_rules import DecisionRules
from ..task import Task

# For the most recent discount of each model.
_evaluator_cache: WeakKeyDictionary[Model, StartValueEvaluator] = WeakKeyDictionary()


def evaluate_from_start(task: Task, rules: DecisionRules) -> StartValue | None:
    """Return the value of the stationary `rules` with no time limit, and a bound on its error.

    Returns:
        None if the entire chain is needed, or if `rules` does not distribute each state's
        probability over its available actions.
    """
    model = task.model
    probabilities = np.empty(len(model.choice_action))
    fill_probabilities = _fill_from_distributions if rules.is_stochastic else _fill_from_actions
    # A copy has the one array type for which the kernel is compiled.
    rule = rules.array[0].astype(float if rules.is_stochastic else np.int64, order="C")
    if not fill_probabilities(model.choice_offsets, model.choice_action, rule, probabilities):
        return None
    evaluator = _evaluator_cache.get(model)
    if evaluator is None or evaluator.mdp.discount != task.discount:
        evaluator = StartValueEvaluator(task.build_sparse_mdp(), model.start)
        _evaluator_cache[model] = evaluator
    return evaluator.evaluate(probabilities)


@kernel
def _fill_from_actions(
    choice_offsets: Indices, choice_action: Indices, actions: Indices, probabilities: Floats
) -> bool:
    """Write the probability of each choice. Return whether all `actions` are available."""
    for state, action in enumerate(actions):
        is_valid = choice_offsets[state] == choice_offsets[state + 1]
        for choice in range(choice_offsets[state], choice_offsets[state + 1]):
            probabilities[choice] = choice_action[choice] == action
            is_valid |= choice_action[choice] == action
        if not is_valid:
            return False
    return True


@kernel
def _fill_from_distributions(
    choice_offsets: Indices, choice_action: Indices, distributions: Floats, probabilities: Floats
) -> bool:
    """Write the probability of each choice. Return whether all `distributions` are valid."""
    for state in range(len(distributions)):
        choices = range(choice_offsets[state], choice_offsets[state + 1])
        total = 0.0
        unmatched_count = 0  # nonzero entries that are not the positive probability of a choice
        for probability in distributions[state]:
            total += probability
            unmatched_count += 1 if probability != 0 else 0
        for choice in choices:
            probability = distributions[state, choice_action[choice]]
            probabilities[choice] = probability / total
            unmatched_count -= 1 if probability > 0 else 0
        if len(choices) and (unmatched_count or not abs(total - 1) <= SUM_TOLERANCE):
            return False
    return True
