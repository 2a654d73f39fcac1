"""Save and load a model as one `.npz` file. docs/your-own-mdp.md specifies the format.

The array names and header keys are part of the file format. They are written here as string
literals, and must not be derived from attribute or field names.
"""

import json
import math
import os
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..axes import LoggedLabels, get_plain_labels
from ..model import Model, assemble_model
from ..product_labels import ApproximateLabels, ProductLabels, get_field_names
from ..utils.argument_checks import MAX_OUTCOMES, MAX_STATES, ModelError, check_size
from ..utils.type_aliases import FilePath, Labels
from ..validation import OutcomeRows, build_start_distribution
from .atomic_write import open_atomic_writer
from .dataframes import convert_lists_to_tuples
from .file_formats import NPZ, report_format_mismatch
from .npz_arrays import ArraySpec, read_array

FORMAT_NAME = "mdp-gym model"
# Version 2 adds measures and states with named fields.
FORMAT_VERSION = 2
_MAX_HEADER_BYTES = 500_000_000


_ARRAY_SPECS = {
    "header": ArraySpec("u1", _MAX_HEADER_BYTES),
    "start": ArraySpec("<f8", MAX_STATES),
    "ends": ArraySpec("?", MAX_STATES),
    "state": ArraySpec("<u4", MAX_OUTCOMES),
    "action": ArraySpec("<u4", MAX_OUTCOMES),
    "next_state": ArraySpec("<u4", MAX_OUTCOMES),
    "prob": ArraySpec("<f8", MAX_OUTCOMES),
    "reward": ArraySpec("<f8", MAX_OUTCOMES),
    "terminated": ArraySpec("?", MAX_OUTCOMES),
}
# The array of a measure is named by this prefix and the measure's index in the header.
_MEASURE_PREFIX = "measure_"
_MEASURE_SPEC = ArraySpec("<f8", MAX_OUTCOMES)


def save(model: Model, path: FilePath) -> None:
    """Write a model to an `.npz` file, atomically and without pickle.

    Args:
        model: The model. Its labels must be strings, numbers, None, or tuples of those.
        path: The file to create or replace. No suffix is appended.

    Raises:
        ModelError: `model` is not a `Model`, or a label has an unsupported type.
        OSError: The file cannot be written.

    Examples:
        >>> import pathlib, tempfile
        >>> import mdp_gym
        >>> model = mdp_gym.from_transitions([("a", "go", "b", 1.0, 5.0)], start="a", ends=["b"])
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = pathlib.Path(directory, "model.npz")
        ...     mdp_gym.save(model, path)
        ...     mdp_gym.load(path).states
        ('a', 'b')
    """
    if isinstance(model, str | os.PathLike):
        raise ModelError(f"model must be a Model, got the path {model!r}; call save(model, path)")
    if not isinstance(model, Model):
        raise ModelError(
            f"model must be a Model, got a {type(model).__name__}; convert an env with from_env"
        )
    state, action = model.compute_outcome_sources()
    arrays: dict[str, Any] = {
        "header": np.frombuffer(_encode_header(model), dtype=np.uint8),
        "state": state,
        "action": action,
        "start": model.start,
        "ends": model.ends,
        "next_state": model.next_state,
        "prob": model.prob,
        "reward": model.reward,
        "terminated": model.terminated,
    }
    for index, column in enumerate(model.measures.values()):
        arrays[f"{_MEASURE_PREFIX}{index}"] = column
    arrays = {name: np.asarray(array, _get_spec(name).dtype) for name, array in arrays.items()}
    with open_atomic_writer(path) as file:
        np.savez(file, **arrays)


def load(path: FilePath) -> Model:
    """Read a model from a file that `save` wrote.

    The contents are fully validated, and nothing is unpickled or executed.

    Args:
        path: The `.npz` file.

    Returns:
        The saved model.

    Raises:
        ModelError: The file is corrupt, is not a model file, has a newer format version, or exceeds
            a size limit.
        OSError: The file cannot be opened.
    """
    with open(path, "rb") as file, report_format_mismatch(path, NPZ):
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_model(archive)
        except ModelError as error:
            raise ModelError(f"{path}: {error}") from None
        except MemoryError:
            raise
        except Exception as error:  # corrupt input can raise any exception type
            raise ModelError(
                f"{path} is truncated, corrupt, or not a model file ({error}). "
                "Write it again with mdp_gym.save"
            ) from None


def _get_spec(array_name: str) -> ArraySpec:
    return _MEASURE_SPEC if array_name.startswith(_MEASURE_PREFIX) else _ARRAY_SPECS[array_name]


def _encode_header(model: Model) -> bytes:
    states = get_plain_labels(model.states)
    actions = get_plain_labels(model.actions)
    # Use the lowest sufficient version, so that older releases can read the file.
    requires_version_2 = bool(model.measures) or any(
        isinstance(labels, ProductLabels) for labels in (states, actions)
    )
    header: dict[str, object] = {
        "format": FORMAT_NAME,
        "version": 2 if requires_version_2 else 1,
        "discount": model.discount,
        "states": _encode_labels(states),
        "actions": _encode_labels(actions),
    }
    if model.is_approximate:
        header["approximate"] = True
    if model.measures:
        header["measures"] = list(model.measures)
    # Releases that predate these keys ignore them, and load the labels as plain tuples.
    for key, labels in (("state_fields", states), ("action_fields", actions)):
        if field_names := _get_shared_field_names(labels):
            header[key] = field_names
    for key, labels in (("logged_states", model.states), ("logged_actions", model.actions)):
        if isinstance(labels, LoggedLabels) and labels.space is None:
            header[key] = list(labels.values)
    encoded = json.dumps(header, default=_encode_numpy_scalar).encode()
    check_size("bytes of labels", len(encoded), _MAX_HEADER_BYTES)
    return encoded


def _read_model(archive: zipfile.ZipFile) -> Model:
    if "header.npy" not in archive.namelist():
        names = [name.removesuffix(".npy") for name in archive.namelist()[:10]]
        raise ModelError(
            f"this .npz archive was not written by mdp_gym.save; it holds {names}. Load its arrays "
            "with numpy.load, and pass them to from_matrices or from_arrays"
        )
    header = json.loads(_read_array(archive, "header").tobytes())
    if header["format"] != FORMAT_NAME or header["version"] < 1:
        raise ValueError(f"header has format {header['format']!r}, version {header['version']!r}")
    if header["version"] > FORMAT_VERSION:
        raise ModelError(
            f"format version {header['version']} is newer than the latest supported version, "
            f"{FORMAT_VERSION}. Upgrade mdp-gym"
        )
    states = _read_labels(header["states"], header.get("state_fields"), "State")
    states = _mark_logged(states, header.get("logged_states"))
    if header.get("approximate") and isinstance(states, ProductLabels):
        states = ApproximateLabels(states.fields)
    actions = _read_labels(header["actions"], header.get("action_fields"), "Action")
    actions = _mark_logged(actions, header.get("logged_actions"))
    start = _read_array(archive, "start")
    is_terminal = _read_array(archive, "ends")
    terminated = _read_array(archive, "terminated")
    rows = OutcomeRows(
        state=_read_array(archive, "state"),
        action=_read_array(archive, "action"),
        next_state=_read_array(archive, "next_state"),
        prob=_read_array(archive, "prob"),
        reward=_read_array(archive, "reward"),
        terminated=terminated,
        measures={
            name: _read_array(archive, f"{_MEASURE_PREFIX}{index}")
            for index, name in enumerate(header.get("measures", []))
        },
    )
    columns = rows.action, rows.next_state, rows.prob, rows.reward, terminated
    if (
        len(is_terminal) != len(states)
        or any(len(column) != len(rows.state) for column in (*columns, *rows.measures.values()))
        or rows.state.max(initial=0) >= len(states)
        or rows.action.max(initial=0) >= len(actions)
        or rows.next_state.max(initial=0) >= len(states)
    ):
        raise ValueError("array lengths or indices are inconsistent")
    start = build_start_distribution(start, len(states))
    return assemble_model(rows, states, actions, start, is_terminal, header["discount"])


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    return read_array(archive, name, _get_spec(name))


def _encode_labels(labels: Labels) -> object:
    """Convert `labels` to their JSON representation."""
    if isinstance(labels, range) and labels.step == 1:
        return {"first": labels.start, "count": len(labels)}
    if isinstance(labels, ProductLabels):
        return {"fields": {name: _encode_labels(values) for name, values in labels.fields.items()}}
    return tuple(labels)


def _get_shared_field_names(labels: Labels) -> tuple[str, ...]:
    """Return the field names if `labels` is a list of named tuples that all have the same ones."""
    if isinstance(labels, ProductLabels) or not (field_names := get_field_names(labels)):
        return ()
    is_shared = all(getattr(label, "_fields", ()) == field_names for label in labels)
    # The positional names that `namedtuple(rename=True)` generates cannot be passed back to it.
    return field_names if is_shared and not any(name[0] == "_" for name in field_names) else ()


def _read_labels(encoded: object, field_names: list[str] | None, type_name: str) -> Labels:
    """Decode labels, as named tuples of the class `type_name` if they have fields."""
    labels: Sequence[Any] = _decode_labels(encoded)
    if isinstance(labels, ProductLabels):
        return ProductLabels(labels.fields, type_name)
    if field_names is None:
        return labels
    return tuple(map(ProductLabels(dict.fromkeys(field_names, ()), type_name).make_label, labels))


def _mark_logged(labels: Labels, logged_indices: list[int] | None) -> Labels:
    """Record that the labels at `logged_indices` were logged, unless that is None."""
    if logged_indices is None:
        return labels
    return LoggedLabels(labels, {index: labels[index] for index in logged_indices})


def _encode_numpy_scalar(label: object) -> object:
    if isinstance(label, np.bool_ | np.integer | np.floating):
        return label.item()
    raise ModelError(
        f"label {label!r} cannot be saved: use strings, numbers, None, or tuples of those"
    )


def _decode_labels(encoded: object) -> Labels:
    """Invert `_encode_labels`, validating the result."""
    if isinstance(encoded, dict) and "fields" in encoded:
        product = ProductLabels(
            {name: _decode_labels(values) for name, values in encoded["fields"].items()}
        )
        check_size("labels", math.prod(product.shape), MAX_STATES)
        return product
    if isinstance(encoded, dict):
        check_size("labels", encoded["count"], MAX_STATES)
        return range(encoded["first"], encoded["first"] + encoded["count"])
    labels = convert_lists_to_tuples(encoded)
    if not isinstance(labels, tuple) or len(set(labels)) != len(labels):
        raise ValueError("labels are not a list of distinct values")
    return labels
