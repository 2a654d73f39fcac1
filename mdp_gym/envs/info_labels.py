"""State labels for `info["state"]` that Gymnasium's vector envs can batch without loss.

A vector env allocates an array of the type of the first sub-environment's value if that type is
exactly int, float, bool or a numpy number, and an object array otherwise. If a model's labels have
mixed types, its numeric labels are therefore converted to subclasses, which force an object array.
"""

from collections.abc import Hashable
from typing import Any, TypeGuard
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ..model import Model

_homogeneity_cache: WeakKeyDictionary[Model, bool] = WeakKeyDictionary()


class _IntLabel(int):
    pass


class _FloatLabel(float):
    pass


class _BoolLabel(int):  # bool cannot be subclassed
    def __repr__(self) -> str:
        return repr(bool(self))


def get_info_label(model: Model, state: int) -> Hashable:
    """Return the value of `info["state"]` for the state with index `state`."""
    label = model.states[state]
    if not _is_number(label) or _has_homogeneous_numeric_labels(model):
        return label
    if isinstance(label, bool):
        return _BoolLabel(label)
    return _IntLabel(label) if isinstance(label, int | np.integer) else _FloatLabel(label)


def build_label_array(model: Model) -> NDArray[Any]:
    """Return all state labels in an array of the dtype in which Gymnasium would batch them."""
    labels = model.states
    if isinstance(labels, range):
        return np.arange(labels.start, labels.stop)
    if _has_homogeneous_numeric_labels(model):
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


def _is_number(label: object) -> TypeGuard[float | np.integer | np.floating]:
    return type(label) in (int, float, bool) or isinstance(label, np.integer | np.floating)


def _has_homogeneous_numeric_labels(model: Model) -> bool:
    """Return whether all state labels have one numeric type, and fit in that type's dtype."""
    labels = model.states
    if isinstance(labels, range):
        return True
    if model not in _homogeneity_cache:
        _homogeneity_cache[model] = (
            _is_number(labels[0])
            and len(set(map(type, labels))) == 1
            and np.array(labels).dtype == np.dtype(type(labels[0]))
        )
    return _homogeneity_cache[model]
