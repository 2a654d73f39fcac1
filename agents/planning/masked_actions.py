"""Evaluation of a policy that ignores the action masks of an env whose `step` accepts it."""

from collections.abc import Callable

from ..policies.induced_chain import UnavailableActionError
from ..task import Task


def evaluate_allowing_masked_actions[Result](
    task: Task, evaluate: Callable[[Task], Result]
) -> Result:
    """Return `evaluate(task)`. If a policy takes a masked action, use the task without masks."""
    try:
        return evaluate(task)
    except UnavailableActionError:
        if task.load_unmasked_task is None:
            raise
        return evaluate(task.load_unmasked_task().with_horizon(task.time_limit))
