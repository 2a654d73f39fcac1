"""The env that a learner trains on, and the exact reference that it is scored against."""

import math
from dataclasses import dataclass
from functools import cached_property

import gymnasium as gym

from mdp_gym import ModelError
from mdp_gym.envs.space_mapping import enumerate_actions
from mdp_gym.envs.wrapper_inspection import get_time_limit
from mdp_gym.exploration.explore import IntractableEnvError
from mdp_gym.utils.argument_checks import check_fraction
from mdp_gym.utils.type_aliases import Env

from ..errors import UndefinedValueError
from ..planning.scoring import compute_optimal_value, compute_score
from ..policies.adapters import as_policy
from ..policies.base import Policy
from ..task import Problem, Task, get_steppable_env, has_custom_action_masks, resolve_episodic_task
from .average_gaps import compute_gain
from .baseline import Baseline
from .compiled_training import SimulatorTables
from .learners import Learner
from .online_regret import compute_regret_table, select_discount
from .suboptimality_gaps import GapTable

# The default of `max_steps` for an env with no time limit is the larger of these limits.
_MIN_DEFAULT_MAX_STEPS = 10_000
_DEFAULT_MAX_STEPS_PER_STATE = 10
# If no episode can terminate, the default is also at most the step with this discount weight.
_NEGLIGIBLE_DISCOUNT_WEIGHT = 1e-6
# The baselines' discount for an undiscounted objective under which their values could diverge.
_SURROGATE_DISCOUNT = 0.99


@dataclass(frozen=True)
class ExactReference:
    """The model against which a learner is scored.

    Attributes:
        task: The task on which a policy that ignores action masks is scored.
        masked_task: `task` restricted by the env's custom action masks, if it has any.
        is_average: Whether the criterion is the long-run average reward.
        gap_table: The gaps of `masked_task`, or None if the online regret is unavailable.
    """

    task: Task
    masked_task: Task
    is_average: bool
    gap_table: GapTable | None

    @cached_property
    def simulator(self) -> SimulatorTables:
        """The tables of the compiled training loop."""
        return SimulatorTables.from_task(self.masked_task, self.gap_table)

    def compute_optimum(self) -> float:
        """Return the optimal value, or the optimal gain if `is_average` is set."""
        if self.is_average:
            return self._unmasked_optimal_gain
        return compute_optimal_value(self.task, self.task.time_limit)

    def compute_regret(self, learner: Learner) -> float:
        """Return the regret of the learner's current policy, or NaN if its value is undefined."""
        try:
            policy = as_policy(learner.policy)
            return self.compute_policy_regret(policy, uses_masks=isinstance(learner, Baseline))
        except UndefinedValueError:  # A partially trained policy can have an undefined value.
            return math.nan

    def compute_policy_regret(self, policy: Policy, *, uses_masks: bool = False) -> float:
        """Return the regret of `policy`. `uses_masks` declares that it obeys the action masks."""
        uses_masks = uses_masks or policy.uses_action_masks
        task = self.masked_task if uses_masks else self.task
        if not self.is_average:
            return compute_score(task, policy).regret
        assert self.gap_table
        optimal_gain = self.gap_table.gain if uses_masks else self._unmasked_optimal_gain
        result = compute_gain(task, policy)
        regret = optimal_gain - result.start_gain
        return regret if regret > 2 * result.error_bound else 0.0

    @cached_property
    def _unmasked_optimal_gain(self) -> float:
        return compute_gain(self.task, None).start_gain


@dataclass(frozen=True)
class TrainingProblem:
    """A problem, resolved for training.

    Attributes:
        env: The env that is passed to each learner.
        reference: The exact reference, or None if the env has no finite model.
        discount: Discount factor of the recorded returns.
        learner_discount: The discount factor of a baseline that was not given its own.
        default_max_steps: The default number of steps after which an episode is truncated.
        online_regret_error: Why the online regret is unavailable, or None if it is available.
    """

    env: Env
    reference: ExactReference | None
    discount: float
    learner_discount: float
    default_max_steps: int
    online_regret_error: str | None


def resolve_training_problem(
    problem: Problem, discount: float | None, *, average: bool, progress: bool
) -> TrainingProblem:
    """Extract and solve the model of `problem`, if it has a finite one."""
    discount = select_discount(discount, average=average)
    env = get_steppable_env(problem)
    try:
        task = resolve_episodic_task(problem, discount, False, horizon=None, progress=progress)
    except ModelError as error:
        if env is None or not is_intractable(env, error):
            raise
        return create_model_free_problem(env, discount, error)
    if env is None:
        env = task.make_env()
        env = gym.wrappers.TimeLimit(env, task.time_limit) if task.time_limit else env
    masked_task = task
    if has_custom_action_masks(env) and task.space_mapping is None:
        # The model came from the env's transition table, which does not reflect those masks.
        masked_task = resolve_episodic_task(env, discount, True, horizon=None, progress=progress)
    gap_table = None
    online_regret_error = None
    try:
        gap_table = compute_regret_table(masked_task, average=average)
    except (UndefinedValueError, ModelError) as error:
        if average:
            raise
        online_regret_error = str(error)  # The other results remain valid.
    return TrainingProblem(
        env=env,
        reference=ExactReference(task, masked_task, average, gap_table),
        discount=task.discount,
        learner_discount=_SURROGATE_DISCOUNT if average else task.discount,
        default_max_steps=_compute_default_max_steps(task),
        online_regret_error=online_regret_error,
    )


def is_intractable(env: Env, error: ModelError) -> bool:
    """Return whether the cause of `error` is that `env` has no finite model of a usable size."""
    try:
        enumerate_actions(env.action_space)
    except ModelError:
        return True
    return isinstance(error, IntractableEnvError)


def create_model_free_problem(
    env: Env, discount: float | None, error: ModelError
) -> TrainingProblem:
    """Return the problem for an env whose model could not be extracted because of `error`."""
    return TrainingProblem(
        env=env,
        reference=None,
        discount=1.0 if discount is None else check_fraction("discount", discount),
        learner_discount=_SURROGATE_DISCOUNT if discount is None else float(discount),
        default_max_steps=get_time_limit(env) or _MIN_DEFAULT_MAX_STEPS,
        online_regret_error=f"the env has no finite model. {error}",
    )


def _compute_default_max_steps(task: Task) -> int:
    if task.time_limit:
        return task.time_limit
    max_steps = max(_MIN_DEFAULT_MAX_STEPS, _DEFAULT_MAX_STEPS_PER_STATE * task.model.num_states)
    if 0 < task.discount < 1 and not task.model.terminated.any():
        return min(max_steps, math.ceil(math.log(_NEGLIGIBLE_DISCOUNT_WEIGHT, task.discount)))
    return max_steps
