"""Tests of `read_csv`: dialects, encodings, number notations and error locations."""

import re

import numpy as np
import pytest
from commute_table import COMMUTE_TEXT, assert_is_commute_model

import mdp_agents
import mdp_gym
from mdp_gym import ModelError
from mdp_gym.formats import csv_tokenizer

HEADER, BODY = COMMUTE_TEXT.split("\n", 1)
DECIMAL_COMMA_TEXT = COMMUTE_TEXT.replace(",", ";").replace(".", ",")


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, file_encoding="utf-8", **options):
        path = tmp_path / "model.csv"
        path.write_bytes(text.encode(file_encoding))
        return mdp_gym.read_csv(path, **({"ends": ["office"]} | options))

    return read_text


def test_reference_file(read_text):
    model = read_text(COMMUTE_TEXT)
    assert model.states == ("home", "café", "office", "NA")
    assert mdp_agents.solve(model).start_value == pytest.approx(-65 / 3)


EQUIVALENT_TEXTS = {
    "decimal comma": DECIMAL_COMMA_TEXT,
    "thousands point": DECIMAL_COMMA_TEXT.replace("-1500", "-1.500"),
    "sep line": "sep=;\n" + DECIMAL_COMMA_TEXT.replace("-1500", "-1\u00a0500,00"),
    "tabs": COMMUTE_TEXT.replace(",", "\t"),
    "padded cells": COMMUTE_TEXT.replace(",", " , "),
    "CRLF": COMMUTE_TEXT.replace("\n", "\r\n"),
    "CR": COMMUTE_TEXT.replace("\n", "\r"),
    "blank rows": COMMUTE_TEXT.replace("\n", ",\n\n,,,,\n"),
    "title and comment": 'My "commute", by state,,,\n\n' + COMMUTE_TEXT + "# the end\n",
    "fractions and percentages": (
        COMMUTE_TEXT.replace("0.75", "3/4").replace("0.25", "25%").replace("0.875", "87.5 %")
    ),
    "accounting notation": (
        COMMUTE_TEXT.replace("-1500", '"-1,500"').replace("-30", "(30)").replace("-20", "\u2212$20")
    ),
    "quoted cells": re.sub(r"[^,\n]+", r'"\g<0>"', COMMUTE_TEXT),
    "reversed columns": "\n".join(
        ",".join(["", *line.split(",")[::-1]]) for line in COMMUTE_TEXT.splitlines()
    ),
    "mixed-case names": " State ,ACTION,Next State,Probability,Reward ($)\n" + BODY,
    "symbolic names": "s,a,s',p,r\n" + BODY,
    "from and to": "from,action,to,prob,reward\n" + BODY,
    "id prefixes": "idstatefrom,idaction,idstateto,probability,reward\n" + BODY,
}


@pytest.mark.parametrize("variant", EQUIVALENT_TEXTS)
def test_equivalent_files_give_same_model(read_text, variant):
    assert_is_commute_model(read_text(EQUIVALENT_TEXTS[variant]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encoding_is_detected(read_text, encoding):
    assert_is_commute_model(read_text(COMMUTE_TEXT, encoding))


@pytest.mark.parametrize("label", ["\u2705", "\u20ac5 \u00b0", "\u65e5\u672c"])
def test_utf_8_takes_precedence(read_text, label):
    assert read_text(f"{HEADER}\n{label},{label},office,1,0\n").states[0] == label


def test_undetectable_encoding_must_be_specified(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_bytes(f"{HEADER}\n\u9ad8,wait,\u4f4e,1,-10\n\u4f4e,sell,end,1,1\n".encode("cp932"))
    for encoding in (None, "utf-8", "ascii"):
        with pytest.raises(ModelError, match="encoding= or --encoding"):
            mdp_gym.read_csv(path, ends=["end"], encoding=encoding)
    model = mdp_gym.read_csv(path, ends=["end"], encoding="shift_jis")
    assert mdp_agents.solve(model).start_value == -9


def test_integer_labels(read_text):
    model = read_text(f"{HEADER}\n10,1,2.0,1,0\n2,0,9,1,0\n", ends=[9], start={"2": 0.5, 10: 0.5})
    assert model.states == (2, 9, 10)
    assert model.actions == (0, 1)
    assert model.start.tolist() == [0.5, 0, 0.5]


def test_inconsistent_zero_padding_is_rejected(read_text):
    with pytest.raises(ModelError, match="line 2: the next_state '01'"):
        read_text(f"{HEADER}\n1,0,01,1,0\n", ends=[])


def append_column(name, cell):
    """Return the commute table with one more column, which has `cell` in every row."""
    return f"{HEADER},{name}\n" + BODY.replace("\n", f",{cell}\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the header has no column"),
        (HEADER, "no rows"),
        (
            "title\n" + COMMUTE_TEXT.replace("reward", "minutes"),
            "line 2: the header has no column for reward",
        ),
        (HEADER + ",p\n" + BODY, "line 1: 'probability' and 'p'"),
        (COMMUTE_TEXT.replace("-12.5", "-12,5"), "line 2: the row has 6 cells"),
        (append_column("note", "").replace("-20", "-20,5"), "line 3"),
        (COMMUTE_TEXT.replace(",-20", ""), "line 3: the row has 4 cells"),
        (COMMUTE_TEXT.replace("-20", ""), "line 3: the reward is empty"),
        (COMMUTE_TEXT.replace("-20", "nan"), "line 3: the reward 'nan' is not a number"),
        (COMMUTE_TEXT.replace("-20", "1e999"), "line 3: .* too large"),
        (COMMUTE_TEXT.replace("0.75", "3/0"), "line 3: .* divides by zero"),
        (COMMUTE_TEXT.replace("0.75", "75"), "line 3: .* % sign"),
        (COMMUTE_TEXT.replace("0.75", "0.7"), "line 3: state 'home', action 'bus': .* sum to 0.95"),
        (COMMUTE_TEXT.replace("bike,NA", "bike,N/A"), "line 7: state 'N/A': it has no action"),
        (COMMUTE_TEXT.replace("bus,home", 'bus,"home'), "line 4: .* unbalanced quote"),
        ("s;a;to;p;r\nx;y;office;1;1.500\n", "line 2: .* thousands or decimals"),
        (append_column("Cost", 1), "line 1: 'reward' and 'Cost'"),
        (
            COMMUTE_TEXT + "Home ,taxi,office,1,-5\n",
            "line 9: state 'Home'.* from 'home' only in case",
        ),
        (COMMUTE_TEXT + "cafe\u0301,taxi,cafe\u0301,1,-5\n", "line 9: .* Unicode form"),
        (COMMUTE_TEXT.replace("home", "Home", 1), "state 'home': .* from 'Home'"),
        (f"{HEADER},season\na,b,office,1,0,dry\na,b,office,1,1,wet\n", "sum to 2.*'season'"),
        ("PK\3\4\0\0", "not plain text"),
        (COMMUTE_TEXT.replace("office", "work"), "terminal state 'office' does not occur"),
    ],
)
def test_invalid_file_reports_line_and_cause(read_text, text, message):
    with pytest.raises(ModelError, match=message):
        read_text(text)


def test_profit_is_reward_and_cost_is_negated(read_text):
    assert_is_commute_model(read_text(COMMUTE_TEXT.replace("reward", "Profit")))
    costs = COMMUTE_TEXT.replace("reward", "Cost ($)").replace(",-", ",")
    assert_is_commute_model(read_text(costs))


def test_labels_may_differ_only_in_case_if_both_are_entered(read_text):
    model = read_text(f"{HEADER}\na,x,A,1,0\nA,x,office,1,0\n", start="a")
    assert model.states == ("a", "A", "office")


def test_footer_with_unquoted_delimiters_is_dropped(read_text):
    footer = "\nTimes are minutes, as measured in May, June, July, and so on, by me\n"
    assert_is_commute_model(read_text(COMMUTE_TEXT + footer))


def test_line_numbers_account_for_multiline_cells(read_text):
    with pytest.raises(ModelError, match="line 5: the reward 'x'"):
        read_text('s,a,to,p,r,note\na, "b, c",office,1,0,"two\nlines"\n\nd,b,office,1,x\n')


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_line_break_in_header(read_text, newline):
    header = f'state,action,"next{newline}state",probability,"reward{newline}(per{newline}trip)"\n'
    assert_is_commute_model(read_text(header + BODY))
    with pytest.raises(ModelError, match="line 6: the reward 'x'"):
        read_text(header + BODY.replace("-20", "x"))


def test_unbalanced_quote_in_header_is_rejected(read_text):
    with pytest.raises(ModelError, match=r"line 1: .* unbalanced quote"):
        read_text(f'{HEADER},"note\n{BODY}')


@pytest.mark.parametrize("first_id", [1234567890123456789, 2**63 - 1, 10**25])
def test_long_integer_labels_stay_distinct(read_text, first_id):
    text = f"{HEADER}\n{first_id},a,{first_id + 1},1,1\n"
    assert read_text(text, ends=[first_id + 1]).states == (first_id, first_id + 1)


def test_integer_labels_from_savetxt(tmp_path):
    np.savetxt(tmp_path / "model.csv", [[0, 1, 12, 1, 5]], delimiter=",", header=HEADER)
    model = mdp_gym.read_csv(tmp_path / "model.csv", ends=[12])
    assert (model.states, model.actions) == ((0, 12), (1,))


def test_integer_label_in_scientific_notation(read_text):
    model = read_text(f"{HEADER}\n100000,a,1e+05,1,1\n", ends=[])
    assert model.states == (100_000,)


def test_hexadecimal_label_stays_text(read_text):
    model = read_text(f"{HEADER}\n0x174876E800,a,0x174876E800,1,1\n", ends=[])
    assert model.states == ("0x174876E800",)


def test_quoted_crlf_at_any_block_boundary(read_text, monkeypatch):
    text = HEADER + "\n" + "".join(f'{state},"g\r\no",0,1,1\r\n' for state in range(10))
    for block_size in range(40, 60):
        monkeypatch.setattr(csv_tokenizer, "_BLOCK_BYTES", block_size)
        assert read_text(text, ends=[]).actions == ("g\r\no",)
