"""Adapters from user-supplied functions, agents and arrays to the `Policy` interface."""

import inspect
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, Protocol, cast, override

import numpy as np
from numpy.typing import ArrayLike

from mdp_gym.alignment import align_values
from mdp_gym.axes import Axis
from mdp_gym.introspection.sb3_adapter import is_env
from mdp_gym.labelled_data import is_labelled
from mdp_gym.model import Model
from mdp_gym.utils.text_formatting import format_label
from mdp_gym.utils.type_aliases import Floats

from .base import Policy, PolicyQuery
from .decision_rules import are_distributions
from .labelled_tables import read_labelled_table
from .tabular import TabularPolicy

_MAX_OUTPUT_WIDTH = 200  # Characters of an invalid policy output that an error message quotes.


class StationaryPolicyFunction(Protocol):
    """A function of the observation."""

    def __call__(self, observation: Any, /) -> object:
        """Return an action, or the probability of each action."""


class TimeDependentPolicyFunction(Protocol):
    """A function of the observation and the number of steps taken."""

    def __call__(self, observation: Any, t: int, /) -> object:
        """Return an action, or the probability of each action."""


class Predictor(Protocol):
    """An agent with the `predict` method of Stable-Baselines3."""

    def predict(self, observation: Any, /, *, deterministic: bool) -> tuple[object, object]:
        """Return an action and the recurrent state, which is None for a memoryless agent."""


type PolicyFunction = StationaryPolicyFunction | TimeDependentPolicyFunction
type PolicyLike = Policy | PolicyFunction | Predictor | ArrayLike
"""Any accepted policy. An array holds an action or action probabilities for each state."""


class FunctionPolicy(Policy):
    """A policy given as `function(observation)` or `function(observation, t)`.

    The function receives `t` if its second parameter is positional, and is either required or
    named `t`.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function
        self.is_time_dependent = has_time_parameter(function)

    @override
    def make_query(self, *, is_sequential: bool) -> PolicyQuery:
        function = self.function
        if self.is_time_dependent:
            return lambda observation, t, action_mask: function(observation, t)
        return lambda observation, t, action_mask: function(observation)


class PredictorPolicy(Policy):
    """A policy given by an agent's `predict` method, which is called with `deterministic=True`.

    Attributes:
        has_batch_signature: Whether `predict` has the parameters of Stable-Baselines3's, which
            accepts a batch of observations.
    """

    def __init__(self, agent: Predictor) -> None:
        self.agent = agent
        names = {parameter.name for parameter in _get_parameters(agent.predict)}
        self.uses_action_masks = "action_masks" in names
        self.has_batch_signature = {"state", "episode_start"} <= names

    @override
    def make_query(self, *, is_sequential: bool) -> PolicyQuery:
        recurrent_state: object = None

        def query_agent(observation: Any, t: int, action_mask: ArrayLike | None) -> object:
            nonlocal recurrent_state
            keywords: dict[str, object] = {}
            if action_mask is not None:
                keywords["action_masks"] = np.array(action_mask)
            if t and recurrent_state is not None:
                keywords["state"] = recurrent_state
                keywords["episode_start"] = np.zeros(1, dtype=bool)
            if not isinstance(observation, Mapping | tuple):
                observation = np.asarray(observation)
            action, recurrent_state = self.agent.predict(
                observation, deterministic=True, **keywords
            )
            if recurrent_state is not None and not is_sequential:
                raise ValueError(
                    f"the {type(self.agent).__name__} policy is recurrent: its action depends on "
                    "the episode history, so it cannot be evaluated exactly. "
                    "Use monte_carlo_evaluation"
                )
            return action

        return query_agent


def as_policy(policy: PolicyLike) -> Policy:
    """Wrap `policy` in the adapter for its type.

    Raises:
        ValueError: `policy` is not one of the accepted forms.
    """
    if isinstance(policy, Policy):
        return policy
    if hasattr(type(policy), "iloc"):  # pandas exposes labels, such as "policy", as attributes
        return read_labelled_table(policy, allow_indices=True)
    if not (callable(policy) or hasattr(policy, "predict")) and _is_problem(policy):
        raise ValueError(
            f"a {type(policy).__name__} is a problem, not a policy; pass the problem first and "
            "then the policy"
        )
    if hasattr(policy, "predict"):
        return PredictorPolicy(cast(Predictor, policy))
    if callable(policy):
        return FunctionPolicy(policy)
    if isinstance(policy, Mapping):
        raise ValueError(
            "policy must not be a mapping; convert a mapping from states to actions with "
            "labelled_policy(problem, mapping)"
        )
    if hasattr(policy, "policy"):
        raise ValueError(f"a {type(policy).__name__} is not a policy; pass its .policy attribute")
    if is_labelled(policy):
        return read_labelled_table(policy, allow_indices=True)
    return TabularPolicy(policy)


def _is_problem(value: object) -> bool:
    return isinstance(value, Model) or hasattr(value, "successors") or is_env(value)


def parse_policy_output(
    output: object,
    num_actions: int,
    get_actions: Callable[[], Axis],
    get_state_label: Callable[[], object],
) -> int | Floats:
    """Convert a policy's output to a `Discrete` action or to a vector of probabilities.

    Args:
        output: A number, a sequence, or an array or tensor with a `tolist` method, or probabilities
            by action label.
        num_actions: Required length of a probability vector.
        get_actions: Returns the action labels. It is called only for a labelled output.
        get_state_label: Returns the queried state. It is called only to format an error.

    Raises:
        ValueError: `output` is neither an integer nor a distribution over the actions.
    """
    if is_labelled(output):
        output = align_values("the policy's output", output, [get_actions()], required=False)
    value = output.tolist() if hasattr(output, "tolist") else output
    while isinstance(value, list) and len(value) == 1 and not isinstance(value[0], float):
        value = value[0]  # Remove a batch dimension of size 1.
    if isinstance(value, int):
        return int(value)
    if isinstance(value, list | tuple) and all(isinstance(entry, Real) for entry in value):
        probabilities = np.array(value, dtype=float)
        if len(probabilities) == num_actions and are_distributions(probabilities):
            return probabilities
        hint = f"Return {num_actions} probabilities that sum to 1; for Q values, use greedy_policy"
    else:
        hint = "Wrap a policy over labels in labelled_policy(problem, policy)"
    raise ValueError(
        f"the policy returned {format_label(repr(output), _MAX_OUTPUT_WIDTH)} in state "
        f"{format_label(repr(get_state_label()))}, but an action must be an index. {hint}"
    )


def has_time_parameter(function: Callable[..., object]) -> bool:
    """Return whether the second parameter is positional, and is required or named `t`."""
    parameters = _get_parameters(function)
    if len(parameters) < 2:
        return False
    parameter = parameters[1]
    is_positional = parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
    return is_positional and (parameter.default is parameter.empty or parameter.name == "t")


def _get_parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-in callables have no signature.
        return []
