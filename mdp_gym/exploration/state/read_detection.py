"""Report every read of an attribute that holds a placeholder, even if the value is not used."""

from collections.abc import Iterable
from contextlib import ExitStack
from inspect import isdatadescriptor
from typing import Any

from ...introspection.object_graph import MISSING, AttributeAccessor, SnapshotConstant, set_entry
from ...private_api.cpython_internals import is_immutable_type
from .attribute_refs import AttributeRef
from .code_names import may_read_instance_dict
from .placeholders import Placeholder


def can_detect_reads(ref: AttributeRef) -> bool:
    """Return whether a descriptor on the class of `ref.owner` sees the reads of `ref`."""
    cls = type(ref.owner)
    return (
        type(ref.namespace) is dict
        and ref.owner is not ref.namespace
        and not (ref.is_global or is_immutable_type(cls) or may_read_instance_dict(cls))
        and not isdatadescriptor(_find_class_attribute(cls.__mro__, ref.name))
    )


def install_read_detectors(refs: Iterable[AttributeRef], exit_stack: ExitStack) -> None:
    """Add a descriptor for each of `refs` to the class of its owner, until `exit_stack` closes."""
    for cls, name in {(type(ref.owner), ref.name) for ref in refs}:
        namespace = AttributeAccessor(cls)
        default = namespace.get(name, MISSING)
        exit_stack.callback(set_entry, namespace, name, default)
        namespace[name] = _ReadDetector(cls, name, default)


class _ReadDetector(SnapshotConstant):
    """A descriptor that reports a placeholder in `__dict__`, and otherwise has no effect.

    A placeholder cannot itself detect `is None` or `hasattr`. The descriptor applies to every
    instance, so it also covers copies of the owner.
    """

    def __init__(self, cls: type, name: str, default: object) -> None:
        self._bases = cls.__mro__[1:]
        self._name = name
        self._default = default

    def __get__(self, instance: object, cls: type) -> object:
        value = MISSING if instance is None else instance.__dict__.get(self._name, MISSING)
        if type(value) is Placeholder:
            value.report_read()
        if value is not MISSING:
            return value
        default: Any = self._default
        if default is MISSING:
            default = _find_class_attribute(self._bases, self._name)
        if default is MISSING:
            raise AttributeError(f"{cls.__name__!r} object has no attribute {self._name!r}")
        bind = getattr(type(default), "__get__", None)
        return bind(default, instance, cls) if bind else default

    def __set__(self, instance: object, value: object) -> None:
        instance.__dict__[self._name] = value

    def __delete__(self, instance: object) -> None:
        value = instance.__dict__.pop(self._name, MISSING)
        if type(value) is Placeholder:
            value.report_read()
        if value is MISSING:
            raise AttributeError(self._name)


def _find_class_attribute(classes: Iterable[type], name: str) -> object:
    return next((vars(cls)[name] for cls in classes if name in vars(cls)), MISSING)
