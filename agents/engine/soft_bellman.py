"""The soft Bellman equation, V = temperature * log sum exp(Q / temperature).

Newton's method on this equation is policy iteration with the entropy added to the reward (Rust,
1987; Ziebart, 2010). It starts from the ordinary optimal values, which are a lower bound, and
increases monotonically to the solution.

The operator is monotone. Values that it decreases in every state are therefore an upper bound on
the solution, and values that it increases are a lower bound. The error bounds verify both.
"""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from mdp_gym.utils.type_aliases import Floats, Indices

from .core.backup import compute_q_value
from .core.compensated_arithmetic import add_correction, shape_rewards
from .core.options import Options
from .core.results import OVERFLOW_MESSAGE, Certificate
from .core.rounding import (
    BOUND_SAFETY_FACTOR,
    EPS,
    LOG_SUM_EXP_EXTRA_TERMS,
    SOFT_BACKUP_EXTRA_TERMS,
    SOFTMAX_UNDERFLOW_EXPONENT,
    UNDERFLOW_THRESHOLD,
)
from .core.sparse_mdp import (
    NO_CHOICE,
    SparseMDP,
    build_policy_chain,
    compute_offsets,
    get_choice_range,
    get_outcome_range,
)
from .graph.components import compute_reachable_scale, find_components
from .jit.decorators import inline_function
from .jit.intrinsics import Index, to_signed
from .jit.kernel import kernel
from .strategies.dispatch import solve_mdp

# In a model that mixes quickly, a few sweeps replace a Newton step at a fraction of its cost.
_INITIAL_SWEEPS = 3
_MAX_NEWTON_ITERATIONS = 200
_MAX_MARGIN_ITERATIONS = 10
# A Newton step needs little accuracy, because the following steps correct its error.
_NEWTON_STEP_OPTIONS = Options(tolerance=1e-3, break_ties=False)
# Expected steps per episode. Beyond this, accumulated rounding leaves no correct digit in a value.
_MAX_EPISODE_LENGTH = 1e13
_NO_ERRORS = np.empty(0)


class SoftBackup(NamedTuple):
    """The output of one soft Bellman backup.

    Attributes:
        values: The updated value of each state.
        errors: A bound on the error of each value.
        probabilities: The softmax probability of each choice.
        greedy_choices: The most probable choice of each state.
    """

    values: Floats
    errors: Floats
    probabilities: Floats
    greedy_choices: Indices


class SoftResult(NamedTuple):
    """A solution of the soft Bellman equation.

    Attributes:
        values: The soft value of each state.
        probabilities: The probability of each choice; with a horizon, one row per step.
        certificate: The error bounds. They are inf if the values are not proven finite.
        distances: The largest change of a value in each iteration.
    """

    values: Floats
    probabilities: Floats
    certificate: Certificate
    distances: Floats

    @property
    def is_finite(self) -> bool:
        """Whether the values are proven to be below +inf."""
        return bool(np.isfinite(self.certificate.error).all())


def solve_soft_bellman(
    mdp: SparseMDP, temperature: float, initial_values: Floats, tolerance: float
) -> SoftResult:
    """Solve the soft Bellman equation, starting from finite ordinary optimal `initial_values`."""
    for _ in range(_INITIAL_SWEEPS if mdp.discount < 1 else 0):
        initial_values = compute_soft_backup(mdp, initial_values, temperature).values
    result = _SoftEquation(mdp, temperature).solve(initial_values, tolerance)
    if result.certificate.is_certified:
        return result
    # Iterative refinement. Reward shaping preserves the softmax policy, and the shaped values are
    # small, so their rounding errors are too.
    shaped_equation = _SoftEquation(shape_rewards(mdp, result.values), temperature, result.values)
    correction = shaped_equation.solve(np.zeros(mdp.num_states), tolerance)
    values, errors = add_correction(result.values, correction.values, correction.certificate.error)
    errors = np.minimum(errors, result.certificate.error + np.abs(values - result.values))
    return SoftResult(
        values=values,
        probabilities=correction.probabilities,
        certificate=_certify_errors(mdp, errors, values, correction.probabilities, tolerance),
        distances=np.append(result.distances, correction.distances),
    )


def solve_by_soft_induction(
    mdp: SparseMDP, temperature: float, horizon: int, tolerance: float
) -> tuple[SoftResult, Floats]:
    """Run soft backward induction. Return the result, and the values at every step.

    Raises:
        OverflowError: A value exceeds the float64 range.
    """
    values = np.zeros((horizon + 1, mdp.num_states))
    probabilities = np.empty((horizon, len(mdp.mean_reward)))
    errors = np.zeros(mdp.num_states)
    for t in reversed(range(horizon)):
        backup = compute_soft_backup(mdp, values[t + 1], temperature, errors)
        values[t] = backup.values
        probabilities[t] = backup.probabilities
        errors = backup.errors
    if not np.isfinite(values[0]).all():
        raise OverflowError(OVERFLOW_MESSAGE)
    distances = np.abs(np.diff(values, axis=0)).max(axis=1)[::-1]
    magnitudes = np.abs(values).max(axis=0)
    max_probabilities = probabilities.max(axis=0, initial=0)
    certificate = _certify_errors(mdp, errors, magnitudes, max_probabilities, tolerance)
    return SoftResult(values[0], probabilities, certificate, distances), values


def compute_soft_backup(
    mdp: SparseMDP, values: Floats, temperature: float, value_errors: Floats = _NO_ERRORS
) -> SoftBackup:
    """Apply the soft Bellman operator once to `values`, whose errors are `value_errors` or 0."""
    backup = SoftBackup(
        values=np.zeros(len(values)),
        errors=np.zeros(len(values)),
        probabilities=np.empty(len(mdp.mean_reward)),
        greedy_choices=np.full(len(values), NO_CHOICE),
    )
    scratch = np.empty((2, np.diff(mdp.choice_offsets).max()))
    _back_up_states(mdp, values, value_errors, temperature, backup, scratch[0], scratch[1])
    return backup


def _certify_errors(
    mdp: SparseMDP, errors: Floats, values: Floats, probabilities: Floats, tolerance: float
) -> Certificate:
    """Compare `errors` with the largest reachable value, or expected reward if values cancel."""
    rewards = probabilities * np.abs(mdp.mean_abs_reward)
    mean_rewards = np.bincount(mdp.compute_choice_states(), rewards, mdp.num_states)
    magnitudes = np.maximum(np.abs(values), mean_rewards)
    scale = compute_reachable_scale(mdp, find_components(mdp), magnitudes)
    return Certificate.from_error_bounds(errors, scale, tolerance)


class _SoftEquation:
    """Newton's method for the soft Bellman equation of one MDP, and its error bounds.

    If the MDP has shaped rewards, `base_values` is their potential. It counts towards the scale.
    """

    def __init__(
        self, mdp: SparseMDP, temperature: float, base_values: Floats | float = 0.0
    ) -> None:
        self._mdp = mdp.drop_outcome_rewards()
        self._temperature = temperature
        self._base_values = base_values
        self._transition_matrix = mdp.to_transition_matrix()
        self._is_nonterminal = ~mdp.is_terminal

    def solve(self, values: Floats, tolerance: float) -> SoftResult:
        """Iterate from `values` until they are certified, or only rounding error remains."""
        discount = self._mdp.discount
        residual_tolerance = tolerance * (1 - discount) if discount < 1 else tolerance
        distances: list[float] = []
        for _ in range(_MAX_NEWTON_ITERATIONS):
            backup = compute_soft_backup(self._mdp, values, self._temperature)
            residuals = backup.values - values
            # The rounding error of a large value must not set the accuracy of the Newton step.
            residuals[np.abs(residuals) <= backup.errors] = 0
            residual_norm = float(np.abs(residuals).max())
            magnitudes = np.abs(self._base_values + values)
            if residual_norm <= residual_tolerance * magnitudes.max():
                scale = self._compute_scale(backup, magnitudes)
                if (np.abs(residuals) <= residual_tolerance * scale).all():
                    certificate = self._certify_values(values, backup, scale, tolerance)
                    if certificate.is_certified or residual_norm == 0:
                        probabilities = backup.probabilities
                        return SoftResult(values, probabilities, certificate, np.array(distances))
            newton_step = self._evaluate_policy(backup.probabilities, residuals)
            distances.append(float(np.abs(newton_step).max()))
            if not distances[-1] <= _MAX_EPISODE_LENGTH * residual_norm:
                break
            values = values + newton_step
        errors = np.full(len(values), np.inf)
        certificate = Certificate(errors, magnitudes, is_certified=False)
        return SoftResult(values, backup.probabilities, certificate, np.array(distances))

    def _compute_scale(self, backup: SoftBackup, magnitudes: Floats) -> Floats:
        """Return the largest of `magnitudes` that greedy choices reach from each state.

        A large value that only an improbable choice leads to does not relax the tolerance.
        """
        chain = build_policy_chain(self._mdp, backup.greedy_choices)
        return compute_reachable_scale(chain, find_components(chain), magnitudes)

    def _certify_values(
        self, values: Floats, backup: SoftBackup, scale: Floats, tolerance: float
    ) -> Certificate:
        """Bound the errors by contraction if that is sufficient, and otherwise state by state."""
        residuals = np.abs(backup.values - values)
        errors = np.full(len(values), np.inf)
        if self._mdp.discount < 1:
            max_error = (residuals + backup.errors).max() / (1 - self._mdp.discount)
            errors = BOUND_SAFETY_FACTOR * max_error * self._is_nonterminal
            certificate = Certificate.from_error_bounds(errors, scale, tolerance)
            if certificate.is_certified:
                return certificate
        # Rewards that vary only with the scale leave each state enough slack for the error of
        # the policy evaluation, so the first margins usually pass.
        significant_residuals = residuals * (residuals > backup.errors)
        max_ratio = (significant_residuals / np.maximum(scale, UNDERFLOW_THRESHOLD)).max()
        smoothed_residuals = np.minimum(max_ratio * scale, significant_residuals.max())
        rewards = 2 * smoothed_residuals + 4 * backup.errors
        margins = self._evaluate_policy(backup.probabilities, rewards)
        for sign in (1, -1):
            margins = np.maximum(margins, self._verify_margins(values, margins, sign))
        errors = np.minimum(errors, margins + EPS * np.abs(values))
        return Certificate.from_error_bounds(errors, scale, tolerance)

    def _verify_margins(self, values: Floats, margins: Floats, sign: int) -> Floats:
        """Increase `margins` until `values + sign * margins` is a proven bound, or return inf."""
        for _ in range(_MAX_MARGIN_ITERATIONS):
            if not np.isfinite(margins).all():
                break
            bounds = values + sign * margins
            backup = compute_soft_backup(self._mdp, bounds, self._temperature)
            violations = sign * (backup.values - bounds) + backup.errors
            if (violations[self._is_nonterminal] < 0).all():
                return margins
            rewards = 2 * np.maximum(violations + backup.errors, 0)
            margins = margins + self._evaluate_policy(backup.probabilities, rewards)
        return np.full(len(values), np.inf)

    def _evaluate_policy(self, probabilities: Floats, state_rewards: Floats) -> Floats:
        """Return approximate values of a stochastic policy, or inf everywhere on overflow."""
        mdp = self._mdp
        choice_count = len(probabilities)
        row_offsets = np.append(mdp.choice_offsets[:-1][self._is_nonterminal], choice_count)
        policy_matrix = csr_array(
            (probabilities, np.arange(choice_count, dtype=np.int32), row_offsets.astype(np.int32)),
            shape=(len(row_offsets) - 1, choice_count),
        )
        chain_matrix = policy_matrix @ self._transition_matrix
        chain = mdp.with_rewards(state_rewards[self._is_nonterminal]).with_fields(
            choice_offsets=compute_offsets(self._is_nonterminal),
            outcome_offsets=chain_matrix.indptr,
            next_state=chain_matrix.indices,
            probability=chain_matrix.data,
        )
        try:
            return solve_mdp(chain, _NEWTON_STEP_OPTIONS).values
        except OverflowError:
            return np.full(mdp.num_states, np.inf)


@kernel
def _back_up_states(
    mdp: SparseMDP,
    values: Floats,
    value_errors: Floats,
    temperature: float,
    backup: SoftBackup,
    q_values: Floats,
    q_errors: Floats,
) -> None:
    """Fill `backup`. `q_values` and `q_errors` are buffers for the choices of one state."""
    for state in range(len(values)):
        first_choice = to_signed(mdp.choice_offsets[state])
        choice_count = to_signed(mdp.choice_offsets[state + 1]) - first_choice
        if choice_count == 0:
            continue
        best = 0
        for index, choice in enumerate(get_choice_range(mdp, state)):
            q_values[index], q_errors[index] = _bound_q_value(mdp, choice, values, value_errors)
            best = index if q_values[index] > q_values[best] else best
        probabilities = backup.probabilities[first_choice : first_choice + choice_count]
        other_weight = 0.0
        for index in range(choice_count):
            if index != best:
                probabilities[index] = math.exp((q_values[index] - q_values[best]) / temperature)
                other_weight += probabilities[index]
        probabilities[best] = 1.0
        for index in range(choice_count):
            probabilities[index] /= 1 + other_weight
        bonus = temperature * math.log1p(other_weight)
        value = q_values[best] + bonus
        error = _propagate_q_errors(q_values, q_errors, probabilities, value, temperature)
        error += EPS * (abs(value) + (choice_count + LOG_SUM_EXP_EXTRA_TERMS) * bonus)
        backup.values[state] = value
        backup.errors[state] = error + UNDERFLOW_THRESHOLD
        backup.greedy_choices[state] = first_choice + best


@inline_function
def _bound_q_value(
    mdp: SparseMDP, choice: Index, values: Floats, value_errors: Floats
) -> tuple[float, float]:
    """Return the Q value of `choice`, and a bound on its error from rounding and `value_errors`."""
    q_value, magnitude = compute_q_value(mdp, choice, values, mdp.discount)
    magnitude += abs(mdp.mean_abs_reward[choice]) - abs(mdp.mean_reward[choice])
    outcome_range = get_outcome_range(mdp, choice)
    error = (len(outcome_range) + SOFT_BACKUP_EXTRA_TERMS) * EPS * magnitude
    if len(value_errors):
        for outcome in outcome_range:
            error += mdp.discount * mdp.probability[outcome] * value_errors[mdp.next_state[outcome]]
    return q_value, error


@inline_function
def _propagate_q_errors(
    q_values: Floats, q_errors: Floats, probabilities: Floats, value: float, temperature: float
) -> float:
    """Bound the effect of `q_errors` on the log-sum-exp `value`.

    It is at most the largest error of a choice whose probability may be positive. It is also at
    most the mean of temperature * expm1(error / temperature) under `probabilities`.
    """
    max_error = 0.0
    mean_error = 0.0
    for index, probability in enumerate(probabilities):
        error = q_errors[index]
        excess = q_values[index] + error - value
        if excess >= -SOFTMAX_UNDERFLOW_EXPONENT * temperature:
            max_error = max(max_error, error)
            if error <= temperature:
                mean_error += probability * error * (1 + error / temperature)
            else:
                mean_error += temperature * np.exp(excess / temperature) + probability * error
    return min(max_error, mean_error)
