"""The sequence of choices that determines the random draws in one run of an env's code."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from random import Random

from ...introspection.object_graph import SnapshotConstant
from ..exceptions import BranchLimitError, NondeterminismError
from .call_status import CallStatus

# The probability of each value of a draw. An integer n means n equally likely values.
type Distribution = int | tuple[float, ...]
# The names and values of the locals to assign at the head of an instrumented loop.
type LocalAssignments = tuple[tuple[str, object], ...]
# The index of the chosen value at each draw, and the assignments at each instrumented loop head.
type ChoicePrefix = tuple[int | LocalAssignments, ...]

# A smaller probability is treated as 0, because it is close to the float64 underflow threshold.
UNDERFLOW = 1e-290
# The limit for one call of the env, not counting the repetitions of instrumented loops.
_MAX_DRAWS = 2000
# An integer draw needs more values than this to be treated as an arbitrary seed.
MIN_WIDE_VALUE_COUNT = 500_000


class UnboundedDistribution(tuple[float, ...]):
    """The probabilities of an infinite support, in decreasing order down to `UNDERFLOW`."""

    __slots__ = ()


@dataclass
class UniformLog:
    """The uniform draws of one run, from which it can be repeated with ordinary floats.

    Attributes:
        intervals: For each draw, the interval to which comparisons have narrowed it.
        comparison_positions: Positions of the choices that narrowed an interval.
        replay_values: If not None, uniform draws return these floats instead of symbolic values.
    """

    intervals: list[list[float]] = field(default_factory=list)
    comparison_positions: set[int] = field(default_factory=set)
    replay_values: Iterator[float] | None = None


class ChoiceSequence(SnapshotConstant):
    """Replays the choices in `prefix`, and chooses index 0 at every later draw.

    Attributes:
        prefix: The choices to replay.
        position: The number of draws and instrumented loop heads that the run has passed.
        new_distributions: The distribution of each draw after `prefix`.
        on_repeated_draw: Called at each draw after `prefix`, from the run's third choice on.
        uniform_log: If not None, records or replays the uniform draws.
        max_value_count: An integer draw with more values is not enumerated, and can only be a seed.
        sampler: If not None, makes the choices after `prefix` at random, without recording them.
        status: The state of the current run.
    """

    def __init__(self) -> None:
        self.prefix: ChoicePrefix = ()
        self.position = 0
        self.new_distributions: list[Distribution] = []
        self.on_repeated_draw: Callable[[], None] = lambda: None
        self.uniform_log: UniformLog | None = None
        self.max_value_count = MIN_WIDE_VALUE_COUNT
        self.sampler: Random | None = None
        self.status = CallStatus()

    def choose_index(self, distribution: Distribution) -> int:
        """Return the index of the value that the next draw takes.

        Raises:
            NondeterminismError: The draw is inconsistent with the run that produced `prefix`.
            BranchLimitError: The run makes too many draws.
        """
        value_count = distribution if isinstance(distribution, int) else len(distribution)
        if value_count == 1:
            return 0
        position = self.position
        self.position += 1
        if position < len(self.prefix):
            choice = self.prefix[position]
            if type(choice) is not int or choice >= value_count:
                raise NondeterminismError
            return choice
        if self.sampler is not None:
            weights = None if isinstance(distribution, int) else distribution
            return self.sampler.choices(range(value_count), weights)[0]
        self.new_distributions.append(distribution)
        if position > 1:
            self.on_repeated_draw()
            if len(self.new_distributions) > _MAX_DRAWS:
                self.status.abort_run(BranchLimitError())
        return 0

    def get_all_choices(self) -> ChoicePrefix:
        """Return `prefix`, followed by the choices that the run has made after it."""
        return self.prefix + (0,) * len(self.new_distributions)
