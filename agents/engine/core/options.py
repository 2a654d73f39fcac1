"""The options of the solvers."""

from typing import NamedTuple

from mdp_gym.utils.progress import ProgressCallback

from .tuning import DEFAULT_FORCING_TERM

DEFAULT_TOLERANCE = 1e-9


class Method(NamedTuple):
    """The algorithm for a cyclic component: sweeps until they stall, then policy iteration.

    Attributes:
        sweep_acyclic: Whether to start with sweeps in a large, nearly acyclic component.
        sweep_cyclic: Whether to start with sweeps in any other component.
        forcing_term: The fraction of its residual that evaluating a changing policy may leave.
    """

    sweep_acyclic: bool
    sweep_cyclic: bool
    forcing_term: float


VALUE_ITERATION = Method(sweep_acyclic=True, sweep_cyclic=True, forcing_term=DEFAULT_FORCING_TERM)
POLICY_ITERATION = Method(sweep_acyclic=False, sweep_cyclic=False, forcing_term=0.0)
MODIFIED_POLICY_ITERATION = Method(
    sweep_acyclic=True, sweep_cyclic=False, forcing_term=DEFAULT_FORCING_TERM
)


class Options(NamedTuple):
    """The options of one solve.

    Attributes:
        method: The algorithm for cyclic components. None lets the engine select it.
        tolerance: The error allowed in each state, relative to the largest |value| it can reach.
        max_iterations: The iteration limit for each component, or None for the engine's own.
        report: The callback that receives progress updates.
        break_ties: Whether to break ties between optimal choices. False if only values are needed.
        fewest_steps: Whether tie-breaking at discount 1 must minimize the expected steps exactly.
    """

    method: Method | None = None
    tolerance: float = DEFAULT_TOLERANCE
    max_iterations: int | None = None
    report: ProgressCallback | None = None
    break_ties: bool = True
    fewest_steps: bool = False

    def to_auxiliary(self) -> Options:
        """Return the options for a nested solve: default method and limits, and no tie-breaking."""
        return Options(tolerance=self.tolerance, report=self.report, break_ties=False)
