"""The exact policy gradient: advantages, weighted by the discounted visits to their states.

Sutton and Barto (2018), Reinforcement Learning: An Introduction, section 13.2.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_size
from mdp_gym.utils.type_aliases import Floats

from ..engine.core.backup import compute_advantage, compute_advantages
from ..engine.core.rounding import UNDERFLOW_THRESHOLD
from ..engine.core.sparse_mdp import SparseMDP, get_choice_range
from ..engine.finite_horizon.backward_induction import (
    compute_values_by_step,
    make_evaluation_buffers,
    merge_duplicate_outcomes,
)
from ..engine.jit.kernel import kernel
from ..engine.linear.occupancy import compute_distributions_by_step
from ..errors import FINITE_TOTAL_HINT, UndefinedValueError
from ..planning.masked_actions import evaluate_allowing_masked_actions
from ..policies.adapters import PolicyLike, as_policy
from ..policies.base import Policy, UndefinedActionError
from ..policies.conversion import get_episode_limit
from ..policies.tabular import TabularPolicy
from ..task import Problem, Task, compute_start_value, resolve_episodic_task
from .chain_solver import ChainSolver
from .features import get_observation_rows
from .policy_process import PolicyProcess

# The values of one block of steps. A horizon that fits needs a single backward pass.
_MIN_BLOCK_CELLS = 2**22


class _WeightedSums(NamedTuple):
    """Sums over the steps, in which each state is weighted by its discounted probability.

    Attributes:
        advantages: The sum of the advantages of each choice.
        values: The sum of the values of each state.
        visits: The sum of the weights of each state.
    """

    advantages: Floats
    values: Floats
    visits: Floats


def compute_policy_gradient(
    problem: Problem,
    policy: PolicyLike,
    *,
    horizon: int | None = None,
    discount: float | None = None,
) -> Floats:
    """Compute the gradient of `score(problem, policy).value` by the action probabilities.

    Entry `[s, a]` is the sum over `t` of `discount**t * P(state t is s) * advantage_t(s, a)`, under
    the env's time limit. For a softmax policy, `policy * gradient` is the gradient by the logits.
    For any other parameters, it is the sum of `gradient` times the derivative of the policy.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        policy: The policy, in any form that `score` accepts.
        horizon: The step at which to truncate episodes, if it precedes the time limit.
        discount: The discount factor, in [0, 1]. None uses the model's.

    Returns:
        An array of shape `(S, A)`. It is 0 in terminal states, and for unavailable actions unless
            the env has an `invalid_action_reward`. If `policy` is an array with one row per
            observation of an env that has hidden state, so is the result.

    Raises:
        ValueError: An argument is invalid, the policy selects an unavailable action, an action
            leads to states where the policy is undefined, or no finite model can be extracted from
            the env.
        UndefinedValueError: At discount 1 with no time limit, the value or a derivative is not
            finite.
        OverflowError: A finite value exceeds the float64 range.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> dice = mdp_gym.DiceGameMDP()
        >>> gradient = mdp_agents.compute_policy_gradient(dice, lambda _: [0.5, 0.5])
        >>> dice.model.actions, gradient[0].round(6).tolist()
        (('quit', 'stay'), [-0.75, 0.75])
    """
    policy = as_policy(policy)
    task = resolve_episodic_task(problem, discount, policy.uses_action_masks, horizon)
    return evaluate_allowing_masked_actions(task, lambda task: _compute_gradient(task, policy))


def _compute_gradient(task: Task, policy: Policy) -> Floats:
    model = task.model
    horizon = get_episode_limit(task, policy)
    process = PolicyProcess.build(task, policy, horizon)
    mdp = task.build_sparse_mdp()
    if horizon is None:
        sums = _sum_without_horizon(process, mdp)
    else:
        sums = _sum_over_steps(process, mdp, horizon)
    _check_alternatives_defined(process, mdp, sums.visits)
    gradient = model.tabulate_choice_values(sums.advantages, 0.0)
    if task.invalid_action_reward is not None:
        invalid_sums = _multiply_nonzero(sums.visits, task.invalid_action_reward) - sums.values
        gradient = np.where(model.action_mask, gradient, invalid_sums[:-1, None])
        gradient[model.ends] = 0
    _check_finite(task, gradient)
    return _match_policy_rows(task, policy, gradient)


def _sum_without_horizon(process: PolicyProcess, mdp: SparseMDP) -> _WeightedSums:
    solver = ChainSolver(process.task, process.mdp, solve_count=2)
    values = solver.compute_values(process.mdp)
    start_value = compute_start_value(process.task.model, values)
    if not math.isfinite(start_value):
        raise UndefinedValueError(
            f"the policy's value is {start_value} at discount 1, because it may never terminate, "
            f"so it has no gradient. {FINITE_TOTAL_HINT}"
        )
    visits = solver.compute_visits(process.start)
    advantages, rounding_errors = compute_advantages(mdp, values)
    choice_visits = visits[mdp.compute_choice_states()]
    # Infinitely many visits would turn a rounding error into an infinite derivative.
    advantages[np.isinf(choice_visits) & (np.abs(advantages) < rounding_errors)] = 0
    return _WeightedSums(
        _multiply_nonzero(choice_visits, advantages), _multiply_nonzero(visits, values), visits
    )


def _multiply_nonzero(visits: Floats, terms: Floats | float) -> Floats:
    """Return the product, which is 0 where a factor is 0 even if the other is not finite."""
    return np.multiply(visits, terms, out=np.zeros(len(visits)), where=(visits != 0) & (terms != 0))


def _sum_over_steps(process: PolicyProcess, mdp: SparseMDP, horizon: int) -> _WeightedSums:
    state_count = mdp.num_states
    if mdp.discount < 1:  # the weights of later steps underflow
        log_discount = math.log(max(mdp.discount, UNDERFLOW_THRESHOLD))
        horizon = min(horizon, math.ceil(math.log(UNDERFLOW_THRESHOLD) / log_discount))
    process = process._replace(mdp=merge_duplicate_outcomes(process.mdp, horizon))
    sums = _WeightedSums(np.zeros(len(mdp.mean_reward)), *np.zeros((2, state_count)))
    distribution = process.start
    for first_step, values in _iterate_value_blocks(process, horizon):
        distributions = compute_distributions_by_step(
            process.mdp, process.get_choices_from(first_step), distribution, len(values) - 1
        )
        _add_weighted_terms(mdp, distributions, values, sums)
        distribution = distributions[-1]
    return sums


def _iterate_value_blocks(process: PolicyProcess, horizon: int) -> Iterator[tuple[int, Floats]]:
    """Yield the first step of each block of steps, and its values by step up to the next block.

    Values are computed backward but needed forward. Keeping only the last row of each block, and
    computing the block again, takes memory for about `sqrt(horizon)` rows.
    """
    mdp = process.mdp
    block_length = max(math.isqrt(horizon), _MIN_BLOCK_CELLS // mdp.num_states, 1)
    check_size("values in one block of steps", block_length * mdp.num_states, MAX_TABLE_CELLS)
    first_steps = range(0, horizon, block_length)

    def compute_block(first_step: int, final_values: Floats) -> Floats:
        buffers = make_evaluation_buffers(mdp, process.get_choices_from(first_step))
        step_count = min(block_length, horizon - first_step)
        return compute_values_by_step(mdp, step_count, buffers, final_values)

    checkpoints = [np.zeros(mdp.num_states)]
    for first_step in reversed(first_steps[1:]):
        checkpoints.append(compute_block(first_step, checkpoints[-1])[0].copy())
    for first_step in first_steps:
        yield first_step, compute_block(first_step, checkpoints.pop())


@kernel
def _add_weighted_terms(
    mdp: SparseMDP, distributions: Floats, values: Floats, sums: _WeightedSums
) -> None:
    """Add the terms of every step but the last in `distributions` and `values` to `sums`."""
    for step in range(len(values) - 1):
        next_values = values[step + 1]
        for state in range(len(next_values)):
            weight = distributions[step, state]
            if weight > UNDERFLOW_THRESHOLD:
                value = values[step, state]
                sums.visits[state] += weight
                sums.values[state] += weight * value
                for choice in get_choice_range(mdp, state):
                    advantage, _ = compute_advantage(mdp, choice, next_values, value)
                    sums.advantages[choice] += weight * advantage


def _check_alternatives_defined(process: PolicyProcess, mdp: SparseMDP, visits: Floats) -> None:
    """Raise if an action in a visited state leads to states where the policy is undefined."""
    is_undefined = process.find_undefined_states()
    if not is_undefined.any():
        return
    model = process.task.model
    choice_states = mdp.compute_choice_states()
    choices = np.flatnonzero(mdp.mark_choices_entering(is_undefined) & (visits[choice_states] > 0))
    if len(choices):
        pair = _format_pair(
            process.task, choice_states[choices[0]], model.choice_action[choices[0]]
        )
        raise UndefinedActionError(
            f"the derivative for {pair} depends on states where the policy has no action. Define "
            "one, for example with labelled_policy(..., default=)"
        )


def _check_finite(task: Task, gradient: Floats) -> None:
    is_finite = np.isfinite(gradient)
    if not is_finite.all():
        pair = _format_pair(task, *divmod(int(is_finite.argmin()), task.model.num_actions))
        raise UndefinedValueError(
            f"the derivative for {pair} is not finite at discount 1: the policy never terminates "
            "from that state or after that action, so any probability of the action changes the "
            f"value by a jump. {FINITE_TOTAL_HINT}"
        )


def _format_pair(task: Task, state: int, action: int) -> str:
    model = task.model
    action_text = model.action_axis.format_entry(int(action))
    return f"{action_text} in {model.state_axis.format_entry(int(state))}"


def _match_policy_rows(task: Task, policy: Policy, gradient: Floats) -> Floats:
    """Sum `gradient` over the states of each observation, if those are the rows of `policy`."""
    if not isinstance(policy, TabularPolicy) or policy.labels or policy.is_constant:
        return gradient
    rows = get_observation_rows(task, policy.rules.num_states)
    if rows is None:
        return gradient
    sums = np.zeros((policy.rules.num_states, task.model.num_actions))
    np.add.at(sums, rows, gradient)
    return sums
