"""The exact value and regret of a policy."""

import math
from dataclasses import asdict, dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

from mdp_gym import Model

from ..engine.core.options import Options
from ..engine.finite_horizon.backward_induction import compute_initial_values
from ..errors import warn_inaccurate
from ..policies.adapters import PolicyLike, as_policy
from ..policies.base import Policy
from ..policies.induced_chain import build_policy_from_choices
from ..task import Problem, Task, compute_start_value, resolve_episodic_task
from .episode_statistics import VALUES_ONLY, EpisodeStatistics
from .masked_actions import evaluate_allowing_masked_actions
from .result_formatting import append_approximation_notice
from .result_validation import solve_and_validate
from .solution import Solution

_MAX_CACHED_OPTIMA = 100  # per model
# A value within this relative distance of the optimum differs only by rounding, and has regret 0.
_ZERO_REGRET_TOLERANCE = 1e-14


class _CachedOptimum(NamedTuple):
    value: float
    unconverged_error_bound: float  # 0 if the solve met its tolerance


type _DiscountAndHorizon = tuple[float, int | None]

_optimum_cache: WeakKeyDictionary[Model, dict[_DiscountAndHorizon, _CachedOptimum]] = (
    WeakKeyDictionary()
)
_gain_cache: WeakKeyDictionary[Model, tuple[float, float]] = WeakKeyDictionary()


class _ScoreSlots:
    """The slots of `Score` that are not dataclass fields, and so are not printed or compared."""

    __slots__ = ("_is_approximate", "_statistics", "totals")
    _is_approximate: bool
    _statistics: EpisodeStatistics
    totals: dict[str, float]


@dataclass(frozen=True, slots=True, repr=False)
class Score(_ScoreSlots):
    """The result of `score`: expectations from the start distribution, under the time limit.

    `end_probability`, `expected_steps` and `totals` are computed on first access.

    Attributes:
        value: The policy's expected discounted return.
        optimal_value: The optimal expected discounted return under the same time limit.
        regret: `optimal_value - value`. If both are the same infinity, it is `inf` when the policy
            has a lower gain than the optimal policy, and 0 otherwise.
        end_probability: The probability that an episode terminates, as opposed to being truncated
            or continuing indefinitely.
        expected_steps: The expected length of an episode.
        totals (dict[str, float]): The expected discounted total of each measure, by name.
    """

    value: float
    optimal_value: float
    regret: float
    end_probability: float = field(init=False)
    expected_steps: float = field(init=False)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in asdict(self).items())
        return append_approximation_notice(f"Score({arguments})", self._is_approximate)

    def __getstate__(self) -> dict[str, object]:
        return asdict(self) | {"totals": self.totals, "_is_approximate": self._is_approximate}

    def __setstate__(self, state: dict[str, object]) -> None:
        for name, value in state.items():
            object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> object:
        """Compute and store a lazy attribute. Python calls this only while its slot is empty."""
        value: float | dict[str, float]
        match name:
            case "end_probability":
                value = self._statistics.compute_termination_probability()
            case "expected_steps":
                value = self._statistics.compute_expected_steps()
            case "totals":
                value = self._statistics.compute_measure_totals()
            case "_is_approximate":
                return False
            case "__dict__":  # supports vars(), although the class has slots
                return asdict(self)
            case _:
                raise AttributeError(f"'Score' object has no attribute {name!r}")
        object.__setattr__(self, name, value)
        return value


def score(
    problem: Problem,
    policy: PolicyLike,
    *,
    horizon: int | None = None,
    discount: float | None = None,
) -> Score:
    """Compute a policy's expected return and its regret exactly, without sampling.

    Episodes begin in the start distribution, and are truncated at the env's time limit. The optimal
    value is cached per model, discount and time limit.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        policy: A function of the observation, an array of actions or of action probabilities, an
            object with a `predict` method, or a `TabularPolicy`.
        horizon: The step at which to truncate episodes, if it precedes the time limit.
        discount: The discount factor, in [0, 1]. None uses the model's.

    Returns:
        The policy's value, the optimal value, the regret and episode statistics.

    Raises:
        ValueError: An argument is invalid, the policy selects an unavailable action, or no finite
            model can be extracted from the env.
        UndefinedValueError: The policy's value or the optimal value is undefined.
        OverflowError: A finite value exceeds the float64 range.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> result = mdp_agents.score(mdp_gym.DiceGameMDP(), mdp_agents.always_quit)
        >>> result.value, round(result.regret, 6), result.expected_steps
        (10.0, 2.0, 1.0)
    """
    policy = as_policy(policy)
    task = resolve_episodic_task(problem, discount, policy.uses_action_masks, horizon)
    return compute_score(task, policy)


def compute_score(task: Task, policy: Policy) -> Score:
    """Score `policy` on a resolved `task`."""

    def evaluate(policy_task: Task) -> tuple[Task, EpisodeStatistics, float, float]:
        statistics = EpisodeStatistics(policy_task, policy)
        return policy_task, statistics, *statistics.compute_value_and_error()

    policy_task, statistics, value, error_bound = evaluate_allowing_masked_actions(task, evaluate)
    # The optimum always respects the env's action masks.
    allows_invalid_actions = task.invalid_action_reward is not None or policy_task is not task
    optimal_value = compute_optimal_value(task, statistics.horizon)
    if value == optimal_value and math.isinf(optimal_value):  # the gains decide
        gain, gain_error = statistics.compute_gain()
        optimal_gain, optimal_gain_error = compute_optimal_gain(task)
        regret = math.inf if gain < optimal_gain - gain_error - optimal_gain_error else 0.0
    elif math.isclose(value, optimal_value, rel_tol=_ZERO_REGRET_TOLERANCE, abs_tol=error_bound):
        regret = 0.0
    elif value < optimal_value or allows_invalid_actions:
        regret = optimal_value - value
    else:  # without invalid actions, only numerical error can exceed the optimum
        regret = 0.0
    result = Score(value, optimal_value, regret)
    object.__setattr__(result, "_statistics", statistics)
    if task.model.is_approximate:
        object.__setattr__(result, "_is_approximate", True)
    return result


def cache_optimal_value(solution: Solution) -> None:
    """Store the start value of an optimal `solution` at the default tolerance, for `score`."""
    error_bound = 0.0 if solution.converged else solution.error_bound
    optima = _optimum_cache.setdefault(solution.model, {})
    optima[solution.discount, solution.horizon] = _CachedOptimum(solution.start_value, error_bound)


def compute_optimal_value(task: Task, horizon: int | None) -> float:
    """Return the optimal start value of `task` over `horizon` steps, from the cache if possible."""
    optima = _optimum_cache.setdefault(task.model, {})
    if cached := optima.get((task.discount, horizon)):
        if cached.unconverged_error_bound:
            warn_inaccurate(cached.unconverged_error_bound)
        return cached.value
    mdp = task.build_sparse_mdp()
    if horizon is None:
        result = solve_and_validate(task, mdp, VALUES_ONLY)
        values = result.values
        error_bound = 0.0 if result.certificate.is_certified else result.certificate.error.max()
    else:
        values = compute_initial_values(mdp, horizon)
        error_bound = 0.0
    optimal_value = compute_start_value(task.model, values)
    if len(optima) >= _MAX_CACHED_OPTIMA:
        optima.clear()
    optima[task.discount, horizon] = _CachedOptimum(optimal_value, error_bound)
    return optimal_value


def compute_optimal_gain(task: Task) -> tuple[float, float]:
    """Return the start gain of the policy that `solve` finds at discount 1, and its error bound."""
    if task.model not in _gain_cache:
        result = solve_and_validate(task, task.build_sparse_mdp(), Options())
        policy = build_policy_from_choices(task, result.choices)
        _gain_cache[task.model] = EpisodeStatistics(task, policy).compute_gain()
    return _gain_cache[task.model]
