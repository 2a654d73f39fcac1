"""Exclude counters and clocks from the state for as long as the env's use of them allows."""

from collections.abc import Iterable
from typing import NoReturn

from ...introspection.object_graph import MISSING
from ..exceptions import RestartSearch
from .traced_number import NUMBER_TYPES, Formula, TracedNumber, UsageLog, iterate_sources
from .variables import NestedVariable, Role, Variable


def promote_and_restart(variables: Iterable[Variable], role: Role) -> NoReturn:
    """Promote each of `variables` to at least `role`, and raise `RestartSearch`."""
    for variable in variables:
        variable.promote(role)
    raise RestartSearch


def promote_sources_to_state(formula: Formula) -> NoReturn:
    """Make the variables in `formula` part of the state, and raise `RestartSearch`."""
    promote_and_restart(iterate_sources(formula), Role.STATE)


class CounterTracker:
    """Assigns the counters and clocks before each call of the env, and validates them after it.

    Attributes:
        variables: The variables whose role is `COUNTER` or `CLOCK`.
        clocks: The variables whose role is `CLOCK`.
        usage: How the env has used their values.
        starts_with_numbers: Whether each variable held a number before the first `reset`.
        is_tracing: Whether the env receives `TracedNumber` objects instead of ordinary numbers.
    """

    def __init__(self, variables: list[Variable]) -> None:
        self.variables = variables
        self.clocks = [variable for variable in variables if variable.role == Role.CLOCK]
        self.usage = UsageLog()
        self.is_tracing = True
        for variable in variables:
            variable.latest_value = variable.get_effective_value()
        self._initial_values = {variable: variable.latest_value for variable in variables}
        self.starts_with_numbers = NUMBER_TYPES.issuperset(map(type, self._initial_values.values()))

    def assign_values(self, step_count: int | None, is_reset: bool) -> None:
        """Assign the values after `step_count` steps, or the initial ones if it is None."""
        if is_reset:
            self.usage.clear()
        for variable in self.variables:
            if type(variable) is NestedVariable:
                if step_count is None:
                    continue
                variable.bind_to_parent()
            if step_count is None:
                value = self._initial_values[variable]
            elif variable.role == Role.CLOCK:
                value = variable.compute_clock_value(step_count)
            else:
                value = variable.latest_value
            variable.assigned_value = value
            is_traced = self.is_tracing and (variable.is_traceable or is_reset)
            if is_traced and type(value) in NUMBER_TYPES:
                value = TracedNumber(value, variable, self.usage)
            variable.ref.set(value)

    def validate_call(self, is_reset: bool, episode_continues: bool) -> None:
        """Raise `RestartSearch` if the last call violated the role of any variable."""
        violating_variables = []
        for variable in self.variables:
            if type(variable) is NestedVariable:
                variable.bind_to_parent()
                value = variable.ref.namespace.pop(variable.ref.name, MISSING)
            else:
                value = variable.ref.get()
            if variable.role == Role.COUNTER:
                variable.record_update(value, is_reset)
                number = value.value if type(value) is TracedNumber else value
                if type(number) in NUMBER_TYPES:
                    variable.latest_value = number
                elif episode_continues:
                    violating_variables.append(variable)
            elif episode_continues and not variable.try_update_clock(value, is_reset):
                violating_variables.append(variable)
        if violating_variables:
            promote_and_restart(violating_variables, Role.STATE)
        self.validate_usage()
        if is_reset:
            # A clock that `reset` reads carries the length of the previous episode.
            for formula in self.usage.comparisons | self.usage.concretized:
                promote_sources_to_state(formula)

    def validate_usage(self) -> None:
        """Raise `RestartSearch` if the env has compared or concretized a counter."""
        if self.usage.was_hashed:
            raise RestartSearch
        if self.usage.comparisons or self.usage.concretized:
            self.promote_counters_in(self.usage.comparisons | self.usage.concretized)

    def promote_counters_in(self, formulas: Iterable[Formula]) -> None:
        """If `formulas` contain counters, promote those to clocks and raise `RestartSearch`."""
        if len(self.variables) > len(self.clocks):
            sources = {source for formula in formulas for source in iterate_sources(formula)}
            if counters := [variable for variable in sources if variable.role == Role.COUNTER]:
                promote_and_restart(counters, Role.CLOCK)

    def list_fingerprint_values(self) -> list[object]:
        """Return what the remainder of the current call can observe of each variable.

        A counter's value has no effect, but a clock that was stored in it may. A counter is
        therefore represented by the sources of its formula.
        """
        values = [variable.ref.get() for variable in self.variables]
        return [
            frozenset(map(id, iterate_sources(value.formula)))
            if type(value) is TracedNumber and variable.role == Role.COUNTER
            else value
            for variable, value in zip(self.variables, values, strict=True)
        ]
