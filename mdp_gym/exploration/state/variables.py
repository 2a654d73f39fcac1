"""The attributes that change, and how much of each one the search must track.

A variable starts in the weakest possible role. If the env uses it in violation of that role, it is
promoted and the search restarts. A completed search has therefore verified every role.
"""

from enum import IntEnum
from typing import Any

from ...introspection.object_graph import MISSING, has_instance_dict, is_record_type
from .attribute_refs import AttributeRef
from .placeholders import get_container_format
from .traced_number import (
    NUMBER_TYPES,
    FormulaSource,
    TracedNumber,
    compute_offset,
    iterate_sources,
)


class Role(IntEnum):
    """What the search assumes about a variable, in order of promotion."""

    SCRATCH = 0  # every call assigns it before reading it
    WRITE_ONLY = 1  # a container that calls add to or clear, but never read
    COUNTER = 2  # a number that affects only other counters and `info`
    CLOCK = 3  # a number with a fixed value after `reset` and a fixed increment per step
    STATE = 4  # part of the state; nothing is assumed


class Variable(FormulaSource):
    """An attribute that the env changes.

    Attributes:
        ref: The attribute.
        role: The current assumption about it.
        first_value: The value that it had when it was discovered.
        container_format: The format of `first_value`, if that is a container.
        read_location: The file and line that first read a write-only container, if any did.
        is_carried: For state, whether `reset` may read it or leave it unchanged.
        is_traceable: For a clock, whether `step` may receive it as a `TracedNumber`.
        latest_value: For a counter, its most recent numeric value.
        assigned_value: For a counter or a clock, its value before the current call.
        reset_value: For a clock, its value after `reset`, or None until that is observed.
        increment: For a clock, the amount that each step adds, or None until that is observed.
        survives_reset: Whether `reset` has left a value that depends on the previous value.
        accumulates: Whether a call has computed a new value from the previous value.
    """

    def __init__(self, ref: AttributeRef, role: Role, first_value: object) -> None:
        self.ref = ref
        self.role = role
        self.first_value = first_value
        self.container_format = get_container_format(first_value)
        self.read_location: str | None = None
        self.is_carried = False
        self.is_traceable = True
        self.latest_value: Any = MISSING
        self.assigned_value: Any = MISSING
        self.reset_value: Any = None
        self.increment: int | None = None
        self.survives_reset = False
        self.accumulates = False

    def describe(self) -> str:
        """Return the attribute's path for an error message, with `read_location` if it is known."""
        location = f" (read at {self.read_location})" if self.read_location else ""
        return self.ref.path + location

    @property
    def is_cross_episode_total(self) -> bool:
        """Whether the value may accumulate over all episodes."""
        return self.survives_reset and self.accumulates

    def get_effective_value(self) -> Any:
        """Return the attribute's value, falling back to its class default and then `MISSING`."""
        value = self.ref.get()
        return getattr(type(self.ref.owner), self.ref.name, MISSING) if value is MISSING else value

    def compute_clock_value(self, step_count: Any) -> Any:
        """Return the value of a clock after `step_count` steps, which may be an array."""
        return self.reset_value + (self.increment or 0) * step_count

    def record_update(self, value: object, is_reset: bool) -> None:
        """Record whether a counter's `value` after a call depends on its previous value."""
        if type(value) is TracedNumber and self in iterate_sources(value.formula):
            self.survives_reset |= is_reset
            self.accumulates |= value.formula is not self

    def try_update_clock(self, value: Any, is_reset: bool) -> bool:
        """Return whether a clock may have `value` after a call.

        The first `reset` determines `reset_value`, and the first `step` determines `increment`.
        """
        if is_reset:
            if type(value) not in NUMBER_TYPES or value % 1:
                return False
            if self.reset_value is None:
                self.reset_value = value
            return bool(value == self.reset_value)
        if type(value) is TracedNumber:
            increment = compute_offset(value.formula, self)
        elif type(value) in NUMBER_TYPES and not self.is_traceable:
            increment = value - self.assigned_value
        else:
            return False
        if not increment or increment % 1:
            return False
        if self.increment is None:
            self.increment = int(increment)
        return increment == self.increment

    def stop_tracing(self) -> None:
        """Make this a clock that `step` receives as an ordinary number or, if it is one, state."""
        self.promote(Role.CLOCK if self.is_traceable else Role.STATE)
        self.is_traceable = False

    def promote_scratch(self) -> None:
        """Give a variable whose value lasts between calls the weakest role that fits the value."""
        self.promote(Role.WRITE_ONLY if self.container_format else Role.COUNTER)

    def promote(self, role: Role) -> None:
        """Raise the role to at least `role`. A cross-episode total always becomes `STATE`."""
        self.role = Role.STATE if self.is_cross_episode_total else max(self.role, role)


class NestedVariable(Variable):
    """A number or container in an object that each `reset` creates and stores in `parent`.

    Between calls, a number is removed from that object and a container is replaced by its
    placeholder, so that state snapshots exclude them.
    """

    def __init__(self, parent: AttributeRef, name: str, first_value: object) -> None:
        ref = AttributeRef(None, {}, name, f"{parent.path}.{name}")
        super().__init__(ref, Role.SCRATCH, first_value)
        self.promote_scratch()
        self._parent = parent

    def bind_to_parent(self) -> None:
        """Point `ref` at the object that the parent attribute currently holds."""
        attributes = get_attribute_dict(self._parent.get())
        self.ref.namespace = {} if attributes is None else attributes


def get_attribute_dict(value: object) -> dict[str, Any] | None:
    """Return `value` if it is a dict, its `__dict__` if it is a record, and otherwise None."""
    if type(value) is dict:
        return value
    return vars(value) if is_record_type(type(value)) and has_instance_dict(type(value)) else None
