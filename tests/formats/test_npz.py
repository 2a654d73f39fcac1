"""Tests of `save` and `load`."""

import dataclasses
import json
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from examples import DATA_DIRECTORY, build_branching_model, build_model, get_model_contents
from families import make_garnet

import mdp_gym
from mdp_gym import ModelError


def build_version_1_model():
    """Return the model in data/version1.npz, which has labels of every supported type."""
    rows = [
        ((0, ("x", 1.5)), "=go", "1", 0.1, -1 / 3),
        ((0, ("x", 1.5)), "=go", 1, 0.9, 1e-300),
        ("1", None, 2.5, 1, 7),
        (1, 10**30, "é\0", 1, 0),
    ]
    start = {"1": 1 / 3, (0, ("x", 1.5)): 2 / 3}
    return mdp_gym.from_transitions(rows, start=start, ends=[2.5, "é\0"], discount=0.1 + 0.2)


def build_version_2_model():
    """Return the model in data/version2.npz, which has named fields and a measure."""

    def step(state, action, event):
        return (2, state.side), 1.0, -1, {"fuel é": 1.5 * action}

    return mdp_gym.from_function(
        step,
        states={"row": range(1, 3), "side": ["left", "right"]},
        actions=range(2),
        events=[0],
        start=(1, "left"),
        ends=lambda state: state.row == 2,
    )


@pytest.fixture
def model_path(tmp_path):
    path = tmp_path / "model.npz"
    mdp_gym.save(build_branching_model(), path)
    return path


@pytest.mark.parametrize(
    "model",
    [
        build_version_1_model(),
        mdp_gym.FlakyTramMDP(1).model,
        mdp_gym.from_env(gym.make("Taxi-v4")),
        make_garnet(50, 0.9).build_model(),
    ],
)
def test_round_trip_is_exact(model, model_path):
    mdp_gym.save(model, model_path)
    assert get_model_contents(mdp_gym.load(model_path)) == get_model_contents(model)


def test_version_1_file_loads():
    model = mdp_gym.load(DATA_DIRECTORY / "version1.npz")
    assert get_model_contents(model) == get_model_contents(build_version_1_model())


def test_version_2_file_loads():
    model = mdp_gym.load(DATA_DIRECTORY / "version2.npz")
    assert get_model_contents(model) == get_model_contents(build_version_2_model())
    assert model.measures["fuel é"].tolist() == [0, 1.5, 0, 1.5]
    assert model.states[3]._asdict() == {"row": 2, "side": "right"}


@pytest.mark.parametrize(
    ("file_name", "model"),
    [("version1.npz", build_version_1_model()), ("version2.npz", build_version_2_model())],
)
def test_saved_arrays_match_reference_file(file_name, model, model_path):
    mdp_gym.save(model, model_path)
    with np.load(model_path) as actual, np.load(DATA_DIRECTORY / file_name) as expected:
        assert set(actual) == set(expected)
        for name in expected:
            np.testing.assert_array_equal(actual[name], expected[name], strict=True)


def test_failed_save_preserves_existing_file(model_path, monkeypatch):
    def write_partially(file, **arrays):
        file.write(b"partial")
        raise OSError("disk full")

    original_bytes = model_path.read_bytes()
    with pytest.raises(ModelError, match="cannot be saved"):
        mdp_gym.save(build_model((frozenset(), 0, "end", 1, 0)), model_path)
    monkeypatch.setattr(np, "savez", write_partially)
    with pytest.raises(OSError, match="disk full"):
        mdp_gym.save(build_version_1_model(), model_path)
    assert [path.read_bytes() for path in model_path.parent.iterdir()] == [original_bytes]


def test_truncated_file_is_rejected(model_path):
    original_bytes = model_path.read_bytes()
    for length in range(0, len(original_bytes), 53):
        model_path.write_bytes(original_bytes[:length])
        with pytest.raises(ModelError, match="truncated"):
            mdp_gym.load(model_path)


def test_corrupt_byte_is_rejected_or_has_no_effect(model_path):
    original_bytes = model_path.read_bytes()
    expected = get_model_contents(build_branching_model())
    for index in range(0, len(original_bytes), 7):
        corrupt_bytes = bytearray(original_bytes)
        corrupt_bytes[index] ^= 0x55
        model_path.write_bytes(corrupt_bytes)
        try:
            model = mdp_gym.load(model_path)
        except ModelError:
            continue
        assert get_model_contents(model) == expected


def encode_header(**fields):
    return np.frombuffer(json.dumps(fields).encode(), np.uint8)


@pytest.mark.parametrize(
    ("replacements", "message"),
    [
        ({"header": encode_header(format="mdp-gym model", version=3)}, "newer"),
        ({"header": encode_header(format="other", version=1)}, "not a model file"),
        ({"prob": np.array([print], dtype=object)}, "'prob' has dtype object"),
        ({"next_state": np.full(7, 3, np.uint32)}, "inconsistent"),
        ({"prob": np.ones(7)}, "sum to 3"),
    ],
)
def test_invalid_arrays_are_rejected(model_path, replacements, message):
    with np.load(model_path) as archive:
        arrays = dict(archive) | replacements
    np.savez(model_path, **arrays)
    with pytest.raises(ModelError, match=message):
        mdp_gym.load(model_path)


def test_oversized_array_is_rejected_before_allocation(model_path):
    array_header = {"descr": "|u1", "fortran_order": False, "shape": (10**13,)}
    with zipfile.ZipFile(model_path, "w") as archive, archive.open("header.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, array_header)
    with pytest.raises(ModelError, match="too much memory"):
        mdp_gym.load(model_path)


def test_corrupt_npy_header_is_rejected(model_path):
    with zipfile.ZipFile(model_path, "w") as archive:
        archive.writestr("header.npy", b"\x93NUMPY\x01\x00\x0a\x00{'descr':(")
    with pytest.raises(ModelError, match="corrupt"):
        mdp_gym.load(model_path)


@pytest.mark.parametrize("states", [range(0, 30, 10), range(5, 2, -1)])
def test_stepped_range_labels_are_saved_as_version_1(states, model_path):
    mdp_gym.save(dataclasses.replace(build_branching_model(), states=states), model_path)
    assert mdp_gym.load(model_path).states == tuple(states)
    with np.load(model_path) as arrays:
        assert json.loads(arrays["header"].tobytes())["version"] == 1


def test_swapped_arguments_are_reported(model_path):
    with pytest.raises(ModelError, match=r"save\(model, path\)"):
        mdp_gym.save(model_path, build_branching_model())
