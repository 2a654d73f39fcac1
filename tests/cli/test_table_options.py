"""Tests of the command-line options for CSV files and workbooks."""

import pandas as pd
import pytest
from commute_table import COMMUTE_FRAME, write_workbook

import mdp_gym
from mdp_agents.cli import run_command


def test_encoding_option(tmp_path, capsys):
    text = "s,a,to,p,r\n\u9ad8,wait,\u4f4e,1,-10\n\u4f4e,sell,end,1,1\n"
    path = tmp_path / "prices.csv"
    path.write_bytes(text.encode("cp932"))
    assert run_command(["solve", str(path), "--end", "end", "--encoding", "cp932"]) == 0
    assert "start value -9" in capsys.readouterr().out


def test_warning_for_dropped_rows_with_nonzero_reward(tmp_path, capsys):
    path = write_workbook(tmp_path / "model.xlsx", {"Model": COMMUTE_FRAME})
    arguments = ["solve", str(path), "--end", "office"]
    assert run_command([*arguments, "--end", "NA", "--sheet", "Model"]) == 0
    assert "warning: dropped" in capsys.readouterr().err
    assert run_command(arguments) == 0
    assert "dropped" not in capsys.readouterr().err


@pytest.mark.parametrize("file_name", ["model.csv.gz", "model.parquet"])
def test_column_option_with_state_of_several_columns(tmp_path, capsys, file_name):
    frame = pd.DataFrame(
        [(0, "new", 1, "new", 1, 5), (1, "new", 1, "worn", 1, 2)],
        columns=["age", "wear", "next_age", "next_wear", "n", "Kosten"],
    )
    path = tmp_path / file_name
    (frame.to_parquet if path.suffix == ".parquet" else frame.to_csv)(path)
    arguments = ["solve", str(path), "--column", "state=age,wear", "--end", "1,worn"]
    assert run_command(arguments) == 1
    assert "'Kosten' holds amounts" in capsys.readouterr().err
    assert run_command([*arguments, "--column", "cost=Kosten", "--start", "(1, 'new')"]) == 0
    assert "start value -2" in capsys.readouterr().out


def test_unsupported_format_is_named(tmp_path, capsys):
    path = tmp_path / "model.tra"
    path.write_text("2 2 2\n0 0 1 1\n")
    assert run_command(["solve", str(path)]) == 1
    assert "PRISM" in capsys.readouterr().err


def test_policy_file_names_labels_with_same_text(tmp_path, capsys):
    model = mdp_gym.from_transitions([(1, "go", "1", 1, 0)], start=1, ends=["1"])
    mdp_gym.save(model, tmp_path / "model.npz")
    arguments = ["solve", str(tmp_path / "model.npz"), "--output", str(tmp_path / "policy.csv")]
    assert run_command(arguments) == 1
    assert "labels 1 and '1'" in capsys.readouterr().err
