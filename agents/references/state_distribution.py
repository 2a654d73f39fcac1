"""The distribution of the state at each step."""

from dataclasses import replace

import numpy as np

from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_count, check_size
from mdp_gym.utils.type_aliases import Floats, Indices

from ..engine.core.sparse_mdp import NO_CHOICE, SparseMDP
from ..engine.finite_horizon.backward_induction import merge_duplicate_outcomes
from ..engine.linear.occupancy import compute_distributions_by_step
from ..planning.masked_actions import evaluate_allowing_masked_actions
from ..policies.adapters import PolicyLike, as_policy
from ..policies.base import Policy
from ..policies.induced_chain import build_chain_and_choices
from ..task import Problem, Task, resolve_task
from .policy_process import PolicyProcess


def compute_state_distribution(
    problem: Problem, policy: PolicyLike, horizon: int, *, discount: float | None = None
) -> Floats:
    """Compute the probability of each state at each step, from the start distribution.

    An episode that has terminated stays in its last state. As in `policy_evaluation`, `horizon`
    takes the place of the env's time limit.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        policy: The policy, in any form that `score` accepts.
        horizon: The number of steps.
        discount: A factor in [0, 1] that weights row `t` by `discount**t`. None leaves each row a
            distribution, whatever the model's discount.

    Returns:
        An array of shape `(horizon + 1, S)`, whose row 0 is the start distribution.

    Raises:
        ValueError: An argument is invalid, the policy selects an unavailable action, the result
            would be too large, or no finite model can be extracted from the env.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> dice = mdp_gym.DiceGameMDP()
        >>> mdp_agents.compute_state_distribution(dice, mdp_agents.always_stay, 2).round(3).tolist()
        [[1.0, 0.0], [0.667, 0.333], [0.444, 0.556]]
    """
    horizon = check_count("horizon", horizon, minimum=0)
    policy = as_policy(policy)
    task = resolve_task(
        problem,
        1.0 if discount is None else discount,
        masked=policy.uses_action_masks,
        horizon=max(horizon, 1),
    )
    return evaluate_allowing_masked_actions(
        task,
        lambda other: _compute_distributions(
            replace(other, discount=task.discount), policy, horizon
        ),
    )


def _compute_distributions(task: Task, policy: Policy, horizon: int) -> Floats:
    state_count = task.model.num_states
    check_size("states over all steps", (horizon + 1) * state_count, MAX_TABLE_CELLS)
    process = PolicyProcess.build(task, policy, horizon)
    mdp, final_states = _split_sink(process, horizon)
    extra_count = len(final_states)
    choices = process.choices
    if choices is not None:
        choices = np.pad(choices, ((0, 0), (0, extra_count)), constant_values=NO_CHOICE)
    distributions = compute_distributions_by_step(
        merge_duplicate_outcomes(mdp, horizon),
        choices,
        np.pad(process.start, (0, extra_count)),
        horizon,
    )
    distributions[:, final_states] += distributions[:, state_count:-1]
    return distributions[:, :state_count]


def _split_sink(process: PolicyProcess, horizon: int) -> tuple[SparseMDP, Indices]:
    """Insert a terminal copy of each nonterminal state in which an episode can terminate.

    Returns:
        The MDP that enters those copies instead of the sink, and the original of each copy.
    """
    mdp = process.mdp
    sink = mdp.num_states - 1
    enters_sink = mdp.next_state == sink
    if not enters_sink.any():
        return mdp, np.zeros(0, dtype=np.int64)
    # A chain keeps the reward of each outcome, so rewards can carry the model's next states. An
    # invalid action, which keeps the state, gets the reward 0.
    encoded_task = process.task.with_rewards(process.task.model.next_state.astype(float) + 1)
    encoded_mdp, _ = build_chain_and_choices(encoded_task, process.policy, horizon)
    codes = encoded_mdp.outcome_reward[enters_sink].astype(np.int64)
    destinations = np.where(codes > 0, codes - 1, mdp.compute_outcome_states()[enters_sink])
    final_states, copy_indices = np.unique(destinations, return_inverse=True)
    next_state = mdp.next_state.copy()
    next_state[enters_sink] = sink + copy_indices
    choice_offsets = np.pad(mdp.choice_offsets, (0, len(final_states)), mode="edge")
    return mdp.with_fields(choice_offsets=choice_offsets, next_state=next_state), final_states
