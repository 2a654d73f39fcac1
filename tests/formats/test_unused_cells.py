"""Tests of which unread columns are errors, and which are harmless."""

import datetime

import pytest
from commute_table import COMMUTE_FRAME, assert_is_commute_model

from mdp_gym import ModelError

ROW_COUNT = len(COMMUTE_FRAME)
AMOUNTS = [40, 12, 12, 7, 95, 3, 18]


def format_cells(template, numbers=AMOUNTS):
    return [template.format(number) for number in numbers]


@pytest.mark.parametrize(
    "cells",
    [
        AMOUNTS,
        range(1, ROW_COUNT + 1),
        [0] * ROW_COUNT,
        [None] * 6 + [2.5],
        ["free", "none", "n/a", "tbd", "-", "free", "5 EUR"],
        ["no charge", "not known", *["on request"] * 4, "\u20b95"],
        [datetime.timedelta(minutes=amount) for amount in AMOUNTS],
        format_cells("EUR {}", range(1, ROW_COUNT + 1)),
        [True] + [False] * 6,
        [None] * 6 + ["yes"],
    ],
)
def test_unread_column_is_rejected_until_ignored(read_frame, cells):
    frame = COMMUTE_FRAME.assign(Kosten=cells)
    with pytest.raises(ModelError, match=r"'Kosten' holds .*ignore=\['Kosten'\]"):
        read_frame(frame)
    assert_is_commute_model(read_frame(frame, ignore=["Kosten"]))


@pytest.mark.parametrize("read_frame", ["csv"], indirect=True)
@pytest.mark.parametrize(
    "template",
    [
        *("{} EUR", "{}EUR", "USD{}", "USD -{}", "R$ {},50", "Rs. 1,{}0.00", "Rp{}000", "kr {}"),
        *("CHF {}.\u2013", "-\u00a5{}", "(\u20b9{})", "{}\u5186", "{} \u0440\u0443\u0431.", "{}k"),
        *("\u0665{} \u0631\u064a\u0627\u0644", "{} Mio. \u20ac pro Jahr", "~{}", "ca. {} Std."),
        *(
            "{}h 30m",
            "{}:30",
            "{}-99 kg",
            "{} m\u00b2",
            "{}\u00bd",
            "{} km/h",
            "R{}.50",
            "{} 000 z\u0142",
        ),
        *("{}.25 per unit", "< {}", "{}e3", "{} 500 Ft", "{} x 1200", "up to {} EUR"),
    ],
)
def test_amount_with_unit_is_rejected(read_frame, template):
    with pytest.raises(ModelError, match="'extra' holds amounts"):
        read_frame(COMMUTE_FRAME.assign(extra=format_cells(template)))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("id", AMOUNTS),
        ("transitionId", AMOUNTS),
        ("Cost centre no", 12),
        ("", AMOUNTS),
        ("Unnamed: 0", AMOUNTS),
        ("Zeile", range(1, ROW_COUNT + 1)),
        ("Fall", format_cells("Fall {}", range(1, ROW_COUNT + 1))),
        ("ticket", format_cells("REF-{}")),
        ("hash", format_cells("3f{}a9c1")),
        ("checked", format_cells("2026-03-{:02}", range(1, ROW_COUNT + 1))),
        ("Datum", format_cells("{}.03.2026", range(1, ROW_COUNT + 1))),
        ("updated", datetime.datetime(2026, 3, 1, 12, 30)),
        ("notes", ["2 stops"] + [None] * 6),
        ("Bemerkung", ["3 Busse", "nur bei Regen", "siehe auch Seite 4", *["ok"] * 4]),
        ("reviewed", True),
        ("empty", None),
    ],
)
def test_ids_and_notes_are_skipped(read_frame, name, cells):
    frame = COMMUTE_FRAME.copy()
    frame.insert(0, name, cells)
    assert_is_commute_model(read_frame(frame, start="home"))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("QALY", AMOUNTS),
        ("price index", AMOUNTS),
        ("paid", AMOUNTS),
        ("Note", AMOUNTS),
        ("id", 0.5),
    ],
)
def test_leftmost_column_of_amounts_is_not_an_id(read_frame, name, cells):
    frame = COMMUTE_FRAME.copy()
    frame.insert(0, name, cells)
    with pytest.raises(ModelError, match=f"{name!r} holds amounts"):
        read_frame(frame, start="home")


def test_error_lists_all_unread_columns(read_frame):
    with pytest.raises(ModelError, match=r"ignore=\['NPV', 'QALY'\]"):
        read_frame(COMMUTE_FRAME.assign(NPV=1.5, QALY=2))
