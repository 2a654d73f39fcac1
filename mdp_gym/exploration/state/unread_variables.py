"""Leave variables out of the state, and prove with placeholders that no call reads them."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import NoReturn

from ... import exploration
from ..exceptions import RestartSearch
from .attribute_refs import is_library_module
from .counters import promote_and_restart
from .placeholders import Placeholder, get_container_format
from .variables import NestedVariable, Role, Variable


class UnreadVariables:
    """The placeholders of `variables`, whose roles are `SCRATCH` or `WRITE_ONLY`.

    Attributes:
        write_only_variables: The variables whose role is `WRITE_ONLY`.
        starts_with_containers: Whether each write-only variable held its container initially.
        was_read: Whether a placeholder has been read, which invalidates the search.
    """

    def __init__(self, variables: list[Variable]) -> None:
        self.write_only_variables = [item for item in variables if item.role == Role.WRITE_ONLY]
        self.was_read = False
        placeholders = {variable: self._make_placeholder(variable) for variable in variables}
        # A nested placeholder stays in its parent, so a snapshot restores it.
        self._nested_placeholders = {
            variable: placeholders.pop(variable)
            for variable in variables
            if type(variable) is NestedVariable
        }
        self._placeholders = placeholders
        self._substituted_variables: list[Variable] = []
        self._initial_values = {
            variable: variable.ref.get()
            for variable in self.write_only_variables
            if variable in placeholders and not _has_own_format(variable, variable.ref.get())
        }
        self.starts_with_containers = not self._initial_values
        self._reset_placeholders: dict[Variable, Placeholder] = {}

    def _make_placeholder(self, variable: Variable) -> Placeholder:
        if variable.role == Role.SCRATCH or variable.container_format is None:
            return Placeholder(partial(self._restart, variable.promote_scratch))
        make_placeholder, *arguments = variable.container_format
        return make_placeholder(
            partial(self._restart, partial(_promote_container, variable)), *arguments
        )

    def _restart(self, revise_assumption: Callable[[], None]) -> NoReturn:
        revise_assumption()
        self.was_read = True
        raise RestartSearch

    @contextmanager
    def replace_during_reset(self, variables: list[Variable]) -> Iterator[None]:
        """Within the context, `prepare_reset` also replaces the state variables `variables`."""
        self._reset_placeholders = {
            variable: Placeholder(
                partial(self._restart, partial(setattr, variable, "is_carried", True))
            )
            for variable in variables
        }
        try:
            yield
        finally:
            self._reset_placeholders = {}

    @contextmanager
    def substitute_containers(self, variables: list[Variable]) -> Iterator[None]:
        """Within the context, each of `variables` receives a real container."""
        self._substituted_variables = variables
        try:
            yield
        finally:
            self._substituted_variables = []

    def prepare_step(self) -> None:
        """Assign the placeholders."""
        for variable, placeholder in self._placeholders.items():
            variable.ref.namespace[variable.ref.name] = placeholder
        for variable in self._substituted_variables:
            if type(variable) is NestedVariable:
                variable.bind_to_parent()
            variable.ref.set(copy(variable.first_value))

    def prepare_reset(self, is_first: bool) -> None:
        """Assign the placeholders, except for containers that the first `reset` has to create."""
        for variable, placeholder in self._reset_placeholders.items():
            variable.ref.set(placeholder)
        self.prepare_step()
        if is_first:
            for variable, value in self._initial_values.items():
                variable.ref.set(value)

    def is_nested_placeholder(self, value: object) -> bool:
        """Return whether `value` is a placeholder that a snapshot may hold."""
        return any(value is placeholder for placeholder in self._nested_placeholders.values())

    def list_initial_containers(self) -> dict[Variable, object]:
        """Before the first call, return the containers that the write-only variables hold."""
        return {
            variable: variable.ref.get()
            for variable in self.write_only_variables
            if variable in self._placeholders and variable not in self._initial_values
        }

    def replace_assigned_containers(self) -> dict[Variable, object]:
        """Return the containers that the last call assigned, and put placeholders in their stead.

        Raises:
            RestartSearch: It left a value for which the variable's placeholder cannot substitute.
        """
        containers = {}
        for variable in self.write_only_variables:
            if type(variable) is NestedVariable:
                variable.bind_to_parent()
                placeholder = self._nested_placeholders[variable]
            else:
                placeholder = self._placeholders[variable]
            value = variable.ref.get()
            if value is not placeholder:
                if not _has_own_format(variable, value):
                    promote_and_restart([variable], Role.STATE)
                containers[variable] = value
                variable.ref.set(placeholder)
        return containers


def _has_own_format(variable: Variable, value: object) -> bool:
    return get_container_format(value) == variable.container_format


def _promote_container(variable: Variable) -> None:
    """Make `variable` state, and record the innermost line of the env's code on the stack."""
    variable.promote(Role.STATE)
    for frame, line_number in traceback.walk_stack(None):
        module_name = frame.f_globals.get("__name__", "")
        if module_name == __name__ or module_name == Placeholder.__module__:
            continue
        if module_name.startswith(exploration.__name__):
            return  # The search found the container in an output or in another variable.
        if not is_library_module(module_name):
            variable.read_location = f"{frame.f_code.co_filename}:{line_number}"
            return
