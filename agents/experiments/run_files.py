"""Save and load the runs of a comparison. docs/experiments.md specifies the format.

The array names and JSON keys are part of the file format, so they are written as string literals.
"""

import json
import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mdp_gym.formats.atomic_write import open_atomic_writer
from mdp_gym.formats.npz_arrays import ArraySpec, read_array
from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS
from mdp_gym.utils.type_aliases import FilePath

from ..learning.curve import Curve
from .comparison import Comparison

FORMAT_VERSION = 1
_RUN_FORMAT = "mdp-gym run"
_INDEX_FORMAT = "mdp-gym comparison"
_INDEX_NAME = "comparison.json"
_FLOATS = ArraySpec("<f8", MAX_TABLE_CELLS)
_INTEGERS = ArraySpec("<i8", MAX_TABLE_CELLS)
_BOOLEANS = ArraySpec("?", MAX_TABLE_CELLS)
_HEADER = ArraySpec("u1", 2**20)

type RunKeys = dict[str, dict[str, list[str]]]
"""The key of each seed's run, by problem name and learner name."""


def get_run_path(directory: Path, key: str) -> Path:
    """Return the file of the run whose fingerprint is `key`."""
    if not re.fullmatch("[0-9a-f]+", key):
        raise ValueError(f"a run's key must be hexadecimal, got {key!r}")
    return directory / f"{key}.npz"


def save_run(curve: Curve, path: Path) -> None:
    """Write the `curve` of a single seed atomically."""
    header = {
        "format": _RUN_FORMAT,
        "version": FORMAT_VERSION,
        "seed": int(curve.seeds[0]),
        "metrics": list(curve.metrics),
        "online_regret_error": curve._online_regret_error,
        "average": curve.is_average,
        "approximate": curve.is_approximate,
    }
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header).encode(), dtype=_HEADER.dtype),
        "episodes": curve.episodes.astype(_INTEGERS.dtype),
        "regret": curve.regret[0].astype(_FLOATS.dtype),
        "returns": curve.returns[0].astype(_FLOATS.dtype),
        "steps": curve.steps[0].astype(_INTEGERS.dtype),
        "cut": curve.cut[0],
        "online_regret": curve._online_regret[0].astype(_FLOATS.dtype),
    }
    for index, values in enumerate(curve.metrics.values()):
        arrays[f"metric_{index}"] = values[0].astype(_FLOATS.dtype)
    with open_atomic_writer(path) as file:
        np.savez(file, **arrays)


def load_run(path: Path) -> Curve:
    """Read the curve that `save_run` wrote."""
    with _report_corruption(path), zipfile.ZipFile(path) as archive:
        header = _parse_header(read_array(archive, "header", _HEADER).tobytes(), _RUN_FORMAT)
        return Curve(
            episodes=read_array(archive, "episodes", _INTEGERS),
            regret=read_array(archive, "regret", _FLOATS)[None],
            returns=read_array(archive, "returns", _FLOATS)[None],
            steps=read_array(archive, "steps", _INTEGERS)[None],
            cut=read_array(archive, "cut", _BOOLEANS)[None],
            _online_regret=read_array(archive, "online_regret", _FLOATS)[None],
            _online_regret_error=header["online_regret_error"],
            metrics={
                name: read_array(archive, f"metric_{index}", _FLOATS)[None]
                for index, name in enumerate(header["metrics"])
            },
            is_average=header["average"],
            is_approximate=header["approximate"],
            seeds=np.array([header["seed"]]),
        )


def save_index(directory: Path, run_keys: RunKeys, random_regrets: dict[str, float]) -> None:
    """Record which runs make up the latest comparison in `directory`."""
    problems = {
        # JSON has no literal for a number that is not finite.
        name: {
            "random_regret": regret if math.isfinite(regret) else str(regret),
            "runs": run_keys[name],
        }
        for name, regret in random_regrets.items()
    }
    index = {"format": _INDEX_FORMAT, "version": FORMAT_VERSION, "problems": problems}
    with open_atomic_writer(directory / _INDEX_NAME) as file:
        file.write(json.dumps(index, indent=1).encode())


def load_comparison(output_directory: FilePath) -> Comparison:
    """Read the latest comparison that was saved in a directory, without its envs or learners.

    Args:
        output_directory: The directory that was passed to `compare_learners`.

    Returns:
        The comparison.

    Raises:
        FileNotFoundError: The directory has no comparison, or some of its runs have not finished.
        ValueError: A file is corrupt, or was written in a newer format.
    """
    directory = Path(output_directory)
    index_path = directory / _INDEX_NAME
    with _report_corruption(index_path):
        problems = _parse_header(index_path.read_bytes(), _INDEX_FORMAT)["problems"]
        random_regrets = {name: float(entry["random_regret"]) for name, entry in problems.items()}
        paths = {
            (name, learner): [get_run_path(directory, key) for key in keys]
            for name, entry in problems.items()
            for learner, keys in entry["runs"].items()
        }
    curves: dict[str, dict[str, Curve]] = {name: {} for name in problems}
    for (name, learner), run_paths in paths.items():
        if not all(map(Path.exists, run_paths)):
            raise FileNotFoundError(
                f"{directory} lacks a run of {learner!r} on {name!r}. Repeat the call of "
                "compare_learners to resume it"
            )
        curves[name][learner] = Curve.concatenate(map(load_run, run_paths))
    return Comparison(curves, random_regrets)


class _NewerFormatError(ValueError):
    """A file was written by a later release."""


def _parse_header(data: bytes, format_name: str) -> dict[str, Any]:
    header: dict[str, Any] = json.loads(data)
    if header["format"] != format_name:
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] > FORMAT_VERSION:
        raise _NewerFormatError(f"format version {header['version']} requires a newer mdp-gym")
    return header


@contextmanager
def _report_corruption(path: Path) -> Iterator[None]:
    try:
        yield
    except _NewerFormatError as error:
        raise ValueError(f"{path}: {error}") from None
    except (zipfile.BadZipFile, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{path} is corrupt ({error}). Delete it, and compare_learners will write it again"
        ) from None
