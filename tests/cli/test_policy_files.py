"""Tests of the policy files that `solve --output` writes and `--policy` reads."""

import csv
from itertools import pairwise
from pathlib import Path

import pytest
from examples import build_model

import mdp_gym


def test_finite_horizon_policy_file_has_values_for_every_step(run_cli):
    run_cli("solve DiceGame-v0 --horizon 2 --output policy.csv")
    rows = csv.DictReader(Path("policy.csv").read_text().splitlines())
    assert [float(row["value"]) for row in rows] == pytest.approx([32 / 3, 0, 10, 0])


def test_labels_that_resemble_formulas_are_escaped(run_cli):
    labels = ["=1+1", "+a", "-b", "@c", "\t=d", "'=1+1", " =é", "end"]
    transitions = [(state, "=go", next_state, 1, -1) for state, next_state in pairwise(labels)]
    mdp_gym.save(build_model(*transitions), "model.npz")
    run_cli("solve model.npz --output policy.csv")
    rows = list(csv.reader(Path("policy.csv").read_text("utf-8-sig").splitlines()))
    assert all(cell.startswith("'") for row in rows[1:-1] for cell in row[:2])
    assert run_cli("evaluate model.npz --policy policy.csv --json")["start_value"] == -7
