"""Exceptions that exploration raises, in many cases through the env's own stack frames.

None of them reaches the user: `explore` converts every `ExplorationError` to a `ModelError`.
"""

from collections.abc import Sequence
from typing import NoReturn

UNTRACKED_STATE_HINT = (
    "Check whether the env depends on the wall clock, system entropy, or "
    "state outside Python objects, such as a file or an extension module"
)
CONTINUOUS_DRAW_HINT = (
    "Draw with integers, choice or `random() < p`, or use monte_carlo_evaluation. For Gaussian "
    "reward noise, explore the env without the noise: a noise wrapper outside RecordRegret works"
)


class ExplorationSignal(BaseException):
    """Base class that bypasses any `except Exception` clause in the env's code."""


class RestartSearch(ExplorationSignal):
    """A call violated an assumption of the search. The assumption has already been revised."""


class TimeLimitAffectsDynamics(ExplorationSignal):
    """A `TimeLimit` does more than truncate, so its step count must be part of the state."""


class WrapperChangesActions(ExplorationSignal):
    """A layer received another action than the env did, so its masks and labels do not apply.

    Attributes:
        depth: The number of wrappers outside that layer.
    """

    def __init__(self, depth: int) -> None:
        super().__init__(depth)
        self.depth = depth


class ExplorationError(ExplorationSignal):
    """The env cannot be explored. The message, if there is one, gives the cause and the fix."""


class ModelMismatchError(ExplorationError):
    """The env returned a result that is impossible or too improbable under its model."""


class NondeterminismError(ExplorationError):
    """Two runs of one call diverged, although their random draws were identical."""

    def __init__(self) -> None:
        super().__init__(
            f"the env is not deterministic given its random draws. {UNTRACKED_STATE_HINT}"
        )


class CrossEpisodeStateError(ExplorationError):
    """An attribute that the env reads keeps a value from one episode to the next."""

    def __init__(self, attribute: str) -> None:
        super().__init__(
            f"attribute {attribute} keeps changing from one episode to the next and the env reads "
            "it, so exploration cannot show that one model describes every episode. Restore it in "
            "reset; use functools.cache if it only memoizes a pure function; or use "
            "monte_carlo_evaluation"
        )


class NotEnumerableError(ExplorationError):
    """The env's states or random draws cannot be enumerated, although it may be a valid MDP."""


class ContinuousDrawError(NotEnumerableError):
    """The env uses a continuous random number in a way that has infinitely many outcomes."""

    def __init__(self) -> None:
        super().__init__(
            "the env uses a continuous random number other than by comparing a monotone function "
            "of it with a constant or rounding it, or passes it to compiled code other than by a "
            "direct call of float or math.log and the like, so its outcomes cannot be enumerated. "
            + CONTINUOUS_DRAW_HINT
        )


class StoredDrawError(NotEnumerableError):
    """The env keeps a continuous random number from one call to the next."""

    def __init__(self, attribute: str) -> None:
        super().__init__(
            f"its attribute {attribute} stores a continuous random number between calls, so it "
            "has infinitely many states. Draw the number in the call that uses it; store the "
            "result of the comparison, such as `random() < p`; or use monte_carlo_evaluation"
        )


class BranchLimitError(NotEnumerableError):
    """The random draws of one call have too many execution paths to enumerate."""


class ResetBranchLimitError(BranchLimitError):
    """The random draws of one `reset` call have too many execution paths to enumerate."""


class WorkLimitError(NotEnumerableError):
    """The search would need too many calls of the env."""


class StateLimitError(NotEnumerableError):
    """The search exceeded its state or memory limit. A bound on the steps may avoid that.

    Attributes:
        attribute: A description of the attribute that contributes most to the state count.
        snapshot_count: The number of distinct env states found before the search stopped.
    """

    attribute = "state"
    snapshot_count = 0


class BeliefLimitError(StateLimitError):
    """The search found too many distinct beliefs.

    Attributes:
        snapshot_indices: The support of the belief that exceeded the limit.
    """

    def __init__(self, snapshot_indices: Sequence[int]) -> None:
        super().__init__(snapshot_indices)
        self.snapshot_indices = snapshot_indices


class UnrollingLimitError(StateLimitError):
    """Unrolling the env's clock exceeded the limit on outcomes or on time steps."""


class UnboundedClockError(StateLimitError):
    """The env's clock is part of its state, and an episode has no maximum length."""


def raise_continuous_draw_error(*args: object, **kwargs: object) -> NoReturn:
    """Raise `ContinuousDrawError`. Any arguments are accepted, so it can replace any method."""
    raise ContinuousDrawError
