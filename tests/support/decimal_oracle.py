"""Reference values to 400 digits for models with thousands of states, independent of the engine.

The model must be discounted, or all of its policies must be proper. Elimination is fast if
transitions lead to nearby state indices.
"""

from decimal import Context, Decimal, localcontext
from typing import NamedTuple

DECIMAL_CONTEXT = Context(prec=400)
MIN_RELATIVE_IMPROVEMENT = Decimal("1e-330")


class Equation(NamedTuple):
    """The equation `value = reward + sum of weights[next_state] * values[next_state]`."""

    reward: Decimal
    weights: dict[int, Decimal]

    def evaluate(self, values):
        """Return the right-hand side for the given `values` of the next states."""
        return self.reward + sum(weight * values[state] for state, weight in self.weights.items())


def _build_equations(model):
    """Return `{state: {action: Equation}}` for the nonterminal states of `model`."""
    equations = {}
    for state in range(model.num_states):
        for action in model.available(state):
            outcomes = model.outcomes(state, action)
            total_probability = sum(Decimal(outcome.prob) for outcome in outcomes)
            reward = 0
            weights = {}
            for outcome in outcomes:
                probability = Decimal(outcome.prob) / total_probability
                reward += probability * Decimal(outcome.reward)
                if not outcome.terminated:
                    next_state = outcome.next_observation
                    weight = probability * Decimal(model.discount)
                    weights[next_state] = weights.get(next_state, 0) + weight
            equations.setdefault(state, {})[action] = Equation(reward, weights)
    return equations


def _evaluate_policy(equations, policy):
    """Solve the equations of `policy` by Gaussian elimination in state order."""
    reduced_equations = {}  # each depends only on later states
    for state in equations:
        equation = equations[state][policy[state]]
        reward = equation.reward
        weights = dict(equation.weights)
        while (pivot_state := min(weights, default=state)) < state:
            multiplier = weights.pop(pivot_state)
            reward += multiplier * reduced_equations[pivot_state].reward
            for next_state, weight in reduced_equations[pivot_state].weights.items():
                weights[next_state] = weights.get(next_state, 0) + multiplier * weight
        exit_weight = 1 - weights.pop(state, 0)
        reduced_equations[state] = Equation(
            reward / exit_weight,
            {next_state: weight / exit_weight for next_state, weight in weights.items()},
        )
    values = {}
    for state in reversed(equations):
        values[state] = reduced_equations[state].evaluate(values)
    return values


def compute_policy_and_optimal_values(model, actions):
    """Return the values of the policy `actions`, and the optimal values by policy iteration."""
    with localcontext(DECIMAL_CONTEXT):
        equations = _build_equations(model)
        policy = {state: int(actions[state]) for state in equations}
        policy_values = values = _evaluate_policy(equations, policy)
        while True:
            has_changed = False
            for state, action_equations in equations.items():
                q_values = {
                    action: equation.evaluate(values)
                    for action, equation in action_equations.items()
                }
                best_action = max(q_values, key=q_values.get)
                improvement = q_values[best_action] - q_values[policy[state]]
                if improvement > abs(q_values[best_action]) * MIN_RELATIVE_IMPROVEMENT:
                    policy[state] = best_action
                    has_changed = True
            if not has_changed:
                return policy_values, values
            values = _evaluate_policy(equations, policy)
