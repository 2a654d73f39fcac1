"""Read and restore the state of extension objects, through the pickle protocol."""

import io
import pickle
import struct
from contextlib import suppress
from typing import Any

from ..private_api.cpython_internals import get_slot_names

_POINTER_SIZE = struct.calcsize("P")


def has_native_state(cls: type) -> bool:
    """Return whether an instance of `cls` has memory other than its `__dict__` and its slots."""
    pointer_count = (
        len(get_slot_names(cls)) + (cls.__dictoffset__ > 0) + (cls.__weakrefoffset__ > 0)
    )
    attribute_size = object.__basicsize__ + _POINTER_SIZE * pointer_count
    return bool(cls.__itemsize__) or cls.__basicsize__ > attribute_size


def serialize_state(value: object) -> bytes | None:
    """Return the pickle of `value`, or None if it cannot be pickled."""
    file = io.BytesIO()
    pickler = pickle.Pickler(file)
    pickler.fast = True  # Without the memo, the bytes do not depend on the identity of the parts.
    try:
        pickler.dump(value)
    except Exception:  # A `__reduce__` method may raise any type.
        return None
    return file.getvalue()


def restore_state(value: Any, data: bytes) -> bool:
    """Write `data`, from `serialize_state`, into `value`, and return whether that succeeded."""
    if serialize_state(value) == data:
        return True
    with suppress(Exception):
        original = pickle.loads(data)
        _, _, *optional_parts = original.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
        if optional_parts and hasattr(value, "__setstate__"):
            value.__setstate__(optional_parts[0])
        else:
            value[:] = original[:]
        return serialize_state(value) in (data, serialize_state(original))
    return False
