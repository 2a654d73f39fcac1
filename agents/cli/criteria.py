"""Selection of the optimization criterion from the options of `solve` and `evaluate`."""

from dataclasses import dataclass, replace
from typing import Self

from ..criteria.constrained import constrained
from ..criteria.soft_optimum import soft_optimum
from ..planning.planners import solve
from ..planning.solution import Solution
from .option_parsing import parse_constraints
from .options import ProblemOptions
from .problem_loader import LoadedProblem, load_problem


@dataclass(frozen=True)
class Criterion:
    """The expected return or the gain, optionally with constraints or entropy regularization.

    Attributes:
        at_most: Upper bounds on the expected totals or gains of measures, by measure name.
        at_least: Lower bounds on the expected totals or gains of measures, by measure name.
        temperature: Weight of the entropy term, or None for no such term.
        duration: The measure per unit of which gains are taken, or None to take them per step.
    """

    at_most: dict[str, float]
    at_least: dict[str, float]
    temperature: float | None
    duration: str | None

    @classmethod
    def from_options(
        cls,
        at_most: list[str] | None = None,
        at_least: list[str] | None = None,
        temperature: float | None = None,
        average: bool = False,
        duration: str | None = None,
    ) -> Self:
        """Parse and validate the command-line options of the same names."""
        if (at_most or at_least or average) and temperature is not None:
            raise ValueError(
                "--temperature cannot be combined with --at-most, --at-least or --average"
            )
        if duration is not None and not average:
            raise ValueError("--duration requires --average")
        return cls(
            at_most=parse_constraints("--at-most", at_most),
            at_least=parse_constraints("--at-least", at_least),
            temperature=temperature,
            duration=duration,
        )

    def load_problem(self, options: ProblemOptions) -> LoadedProblem:
        """Load the problem of `options`, including the measures that this criterion names."""
        measures = [*(options.measures or ()), *self.at_most, *self.at_least]
        if self.duration is not None:
            measures.append(self.duration)
        return load_problem(replace(options, measures=measures))

    def solve(self, problem: LoadedProblem) -> Solution:
        """Compute the optimal expected return of `problem` under this criterion."""
        env = problem.planning_env
        if not (self.at_most or self.at_least) and self.temperature is None:
            return solve(env, **problem.planner_options)
        horizon = problem.horizon
        discount = problem.task.discount
        if self.temperature is not None:
            return soft_optimum(env, self.temperature, horizon=horizon, discount=discount)
        return constrained(
            env, at_most=self.at_most, at_least=self.at_least, horizon=horizon, discount=discount
        )
