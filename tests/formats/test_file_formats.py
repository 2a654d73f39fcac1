"""Tests of gzip, Parquet, and the errors for formats that are not read."""

import bz2
import gzip

import numpy as np
import pyarrow.parquet
import pytest
import scipy.io
from commute_table import COMMUTE_FRAME, COMMUTE_TEXT, assert_is_commute_model

import mdp_gym
from mdp_gym import ModelError
from mdp_gym.formats import parquet, text_decoding

READERS = [mdp_gym.read_csv, mdp_gym.read_excel, mdp_gym.read_parquet, mdp_gym.load]


def test_gzip(tmp_path):
    path = tmp_path / "model.csv.gz"
    content = gzip.compress(COMMUTE_TEXT.encode("utf-16"))
    path.write_bytes(content)
    assert_is_commute_model(mdp_gym.read_csv(path, ends=["office"]))
    path.write_bytes(content[:-10])
    with pytest.raises(ModelError, match="corrupt gzip"):
        mdp_gym.read_csv(path)


def test_decompressed_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(text_decoding, "MAX_FILE_BYTES", 10_000)
    path = tmp_path / "model.csv.gz"
    path.write_bytes(gzip.compress(b"\n" * 10**6))
    with pytest.raises(ModelError, match="10,001 or more bytes"):
        mdp_gym.read_csv(path)


def test_parquet_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_MAX_VALUES", 30)
    COMMUTE_FRAME.to_parquet(tmp_path / "model.parquet")
    with pytest.raises(ModelError, match="35 values"):
        mdp_gym.read_parquet(tmp_path / "model.parquet")


def test_parquet_with_row_groups_and_index(tmp_path):
    path = tmp_path / "model.parquet"
    COMMUTE_FRAME.set_axis([9, 4, 7, 1, 0, 3, 8]).to_parquet(path, row_group_size=2)
    assert_is_commute_model(mdp_gym.read_parquet(path, ends=["office"]))


def test_parquet_labels_keep_their_types(tmp_path):
    table = {"s": [["0", "x"]], "a": [0.5], "to": [["1", "x"]], "p": [1], "r": [2]}
    pyarrow.parquet.write_table(pyarrow.table(table), tmp_path / "model.parquet")
    model = mdp_gym.read_parquet(tmp_path / "model.parquet", ends=[("1", "x")])
    assert (model.states, model.actions) == ((("0", "x"), ("1", "x")), (0.5,))


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("model.tra", b"2 2 2\n0 0 1 1\n", "PRISM.*CSV"),
        ("model.json", b'{"states": []}', "JSON.*from_transitions"),
        ("model.json.gz", gzip.compress(b"[]"), "JSON"),
        ("model.csv.bz2", bz2.compress(COMMUTE_TEXT.encode()), "bzip2.*Extract"),
        ("model.xlsx", b"\xd0\xcf\x11\xe0\0\0", "encrypted spreadsheet"),
    ],
)
def test_unsupported_format_is_named(tmp_path, read, file_name, content, message):
    (tmp_path / file_name).write_bytes(content)
    with pytest.raises(ModelError, match=message):
        read(tmp_path / file_name)


def test_format_is_identified_by_content(tmp_path):
    path = tmp_path / "model.csv"
    scipy.io.savemat(path, {"P": np.eye(2)})
    with pytest.raises(ModelError, match=r"MATLAB.*loadmat"):
        mdp_gym.read_csv(path)
    COMMUTE_FRAME.to_parquet(path)
    with pytest.raises(ModelError, match="read_parquet"):
        mdp_gym.read_csv(path)


def test_foreign_npz_lists_its_arrays(tmp_path):
    np.savez(tmp_path / "model.npz", P=np.eye(2), R=np.ones(2))
    with pytest.raises(ModelError, match=r"\['P', 'R'\].*from_matrices"):
        mdp_gym.load(tmp_path / "model.npz")
