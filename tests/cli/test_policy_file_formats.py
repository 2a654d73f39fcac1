"""Tests of writing and reading policy files in each format."""

import json
import unicodedata

import openpyxl
import pandas as pd
import pytest
from examples import build_model

import mdp_gym
from mdp_agents.cli import run_command


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def evaluate_regret(policy_path, capsys):
    capsys.readouterr()
    assert run_command(["evaluate", "model.npz", "--policy", str(policy_path), "--json"]) == 0
    return json.loads(capsys.readouterr().out)["regret"]


@pytest.mark.parametrize("suffix", [".xlsx", ".csv", ".tsv"])
def test_policy_file_round_trip(tmp_path, capsys, suffix):
    rows = [("=1+1", "caf\u00e9", 7, 1, 2), ("=1+1", "x", 7, 1, 0), (7, "@x", "end", 1, 1)]
    mdp_gym.save(build_model(*rows), "model.npz")
    policy_path = tmp_path / f"policy{suffix}"
    assert run_command(["solve", "model.npz", "--output", str(policy_path)]) == 0
    if suffix == ".xlsx":
        cell = openpyxl.load_workbook(policy_path).active["A2"]
        assert cell.value == "=1+1"
        assert cell.data_type == "s"
    else:
        decomposed_text = unicodedata.normalize("NFD", policy_path.read_text("utf-8"))
        policy_path.write_text(decomposed_text, "utf-8")
    assert evaluate_regret(policy_path, capsys) == 0


def test_unsupported_output_format_is_rejected():
    mdp_gym.save(build_model(("a", "go", "end", 1, 0)), "model.npz")
    assert run_command(["solve", "model.npz", "--output", "policy.json"]) == 1


@pytest.mark.parametrize("suffix", [".xlsx", ".csv"])
def test_ambiguous_label_is_rejected(tmp_path, capsys, suffix):
    mdp_gym.save(build_model(("a", "-1", "end", 1, 5), ("a", "-1.0", "end", 1, 0)), "model.npz")
    policy_path = tmp_path / f"policy{suffix}"
    assert run_command(["solve", "model.npz", "--output", str(policy_path)]) == 0
    assert evaluate_regret(policy_path, capsys) == 0

    frame = pd.DataFrame({"state": ["a"], "action": [-1]})
    write_frame = frame.to_excel if suffix == ".xlsx" else frame.to_csv
    write_frame(policy_path, index=False)
    assert run_command(["evaluate", "model.npz", "--policy", str(policy_path)]) == 1
    assert "'-1' or '-1.0'" in capsys.readouterr().err
