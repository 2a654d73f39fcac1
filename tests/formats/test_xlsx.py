"""Tests of `read_excel`."""

import datetime
import re
import zipfile

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from commute_table import COMMUTE_FRAME, assert_is_commute_model, build_frame, write_workbook
from python_calamine import CalamineWorkbook

import mdp_gym
from mdp_gym import ModelError
from mdp_gym.formats.xlsx import write_xlsx

WRITER_ENGINES = ["openpyxl", "xlsxwriter"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.xlsx"


@pytest.mark.parametrize(("start_row", "start_column"), [(0, 0), (3, 2)])
def test_worksheet_selection(path, start_row, start_column):
    write_workbook(path, {"Model": COMMUTE_FRAME}, start_row, start_column)
    assert_is_commute_model(mdp_gym.read_excel(path, ends=["office"]))

    frames = {"Dry": COMMUTE_FRAME, "Wet": COMMUTE_FRAME.assign(reward=0)}
    write_workbook(path, frames, start_row, start_column)
    assert_is_commute_model(mdp_gym.read_excel(path, sheet="Dry", ends=["office"]))
    messages = {None: "'Dry', 'Wet'.*sheet=", "dry": "no sheet", "About": "no column"}
    for sheet, message in messages.items():
        with pytest.raises(ModelError, match=message):
            mdp_gym.read_excel(path, sheet=sheet, ends=["office"])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (None, "is empty"),
        ("=1/4", "is a formula"),
        (datetime.date(2026, 1, 4), "is a date"),
        (25, "% sign"),
    ],
)
def test_invalid_cell_reports_sheet_and_row(path, cell, message):
    frame = COMMUTE_FRAME.astype(object)
    frame.loc[2, "probability"] = cell
    write_workbook(path, {"Model": frame})
    with pytest.raises(ModelError, match=f"sheet 'Model', row 4: .*{message}"):
        mdp_gym.read_excel(path, ends=["office"])


def test_read_csv_on_workbook_suggests_read_excel(path):
    write_workbook(path, {"Model": COMMUTE_FRAME})
    with pytest.raises(ModelError, match="read_excel"):
        mdp_gym.read_csv(path)


def test_truncated_workbook_is_rejected(path):
    write_workbook(path, {"Model": COMMUTE_FRAME})
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ModelError, match="corrupt"):
        mdp_gym.read_excel(path)


@pytest.mark.parametrize("engine", WRITER_ENGINES)
def test_merged_cells_apply_to_each_row(path, engine):
    COMMUTE_FRAME.set_index(["state", "action", "next_state"]).to_excel(path, engine=engine)
    assert_is_commute_model(mdp_gym.read_excel(path, ends=["office"]))


@pytest.mark.parametrize("engine", WRITER_ENGINES)
def test_uncalculated_formula_is_rejected_unless_ignored(path, engine):
    COMMUTE_FRAME.assign(check="=D2*E2").to_excel(path, engine=engine, index=False)
    with pytest.raises(ModelError, match="'check' holds amounts"):
        mdp_gym.read_excel(path, ends=["office"])
    assert_is_commute_model(mdp_gym.read_excel(path, ends=["office"], ignore=["check"]))

    COMMUTE_FRAME.assign(reward="=-2*3").to_excel(path, engine=engine, index=False)
    with pytest.raises(ModelError, match=r"row 2: the reward .* never calculated"):
        mdp_gym.read_excel(path, ends=["office"])

    formula_row = build_frame([["=A2", '="taxi"', "=C2", "=1", "=-1"]])
    pd.concat([COMMUTE_FRAME, formula_row]).to_excel(path, engine=engine, index=False)
    with pytest.raises(ModelError, match=r"row 9: the state .* never calculated"):
        mdp_gym.read_excel(path, ends=["office"])


def test_oversized_used_range_is_rejected_before_loading(path):
    workbook = openpyxl.Workbook()
    workbook.active.append(list(COMMUTE_FRAME.columns))
    workbook.active["XFD1048576"] = 1
    workbook.save(path)
    with pytest.raises(ModelError, match="used range"):
        mdp_gym.read_excel(path)


def write_rows(path, rows, calculation_mode="auto", array_formula=None):
    with xlsxwriter.Workbook(path) as workbook:
        workbook.set_calc_mode(calculation_mode)
        worksheet = workbook.add_worksheet()
        for index, row in enumerate([COMMUTE_FRAME.columns, *rows]):
            worksheet.write_row(index, 0, row)
        if array_formula:
            worksheet.write_array_formula(*array_formula)


def rewrite_archive(path, edit_xml=bytes, edit_name=str):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, xml in members.items():
            archive.writestr(edit_name(name), edit_xml(xml))


def add_namespace_prefix(xml):
    if b"<sheetData" not in xml:
        return xml
    return re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x=")


XML_EDITS = [
    bytes,
    add_namespace_prefix,
    lambda xml: re.sub(rb'<(c|row) r="\w+"', rb"<\1", xml),
    lambda xml: re.sub(rb'<c r="(\w+)"', rb"<c\n r = '\1'", xml),
    *(
        lambda xml, ref=ref: xml.replace(b'ref="A1:E2"', b'ref="%s"' % ref)
        for ref in (b"1:2", b"A:E", b"")
    ),
]


@pytest.mark.parametrize("edit_xml", XML_EDITS)
@pytest.mark.parametrize("calculation_mode", ["auto", "manual"])
def test_formulas_in_equivalent_xml(path, edit_xml, calculation_mode):
    write_rows(path, [["s", "a", "s", 1, "=2+3"]], calculation_mode)
    rewrite_archive(path, edit_xml, str.upper)
    with pytest.raises(ModelError, match=r"row 2: the reward .* never calculated"):
        mdp_gym.read_excel(path)
    rewrite_archive(path, lambda xml: re.sub(rb"(f><[x:]*v>)0", rb"\g<1>5", xml))
    assert mdp_gym.read_excel(path).reward.tolist() == [5]


def test_calculated_zero_is_accepted(path):
    write_rows(path, [["s", "a", "s", 1, "=2-2"]])
    rewrite_archive(path, lambda xml: xml.replace(b'fullCalcOnLoad="1"', b'calcMode="manual"'))
    assert mdp_gym.read_excel(path).reward.tolist() == [0]


def test_every_cell_of_array_formula_is_checked(path):
    rows = [["s", "a", "s", 1], ["s", "b", "s", 1]]
    write_rows(path, rows, array_formula=("E2:E3", "{={7;5}}", None, 7))
    with pytest.raises(ModelError, match=r"row 3: the reward .* never calculated"):
        mdp_gym.read_excel(path)


def test_true_and_one_are_distinct_labels(path):
    write_rows(path, [["s", True, "s", 1, 2], ["s", 1, "s", 1, 3]])
    assert mdp_gym.read_excel(path).actions == ("True", "1")


def test_rounded_numeric_id_is_rejected(path):
    write_rows(path, [[1234567890123456789, "a", 1234567890123456788, 1, 2]])
    with pytest.raises(ModelError, match="enter such labels as text"):
        mdp_gym.read_excel(path)


def test_written_text_is_unchanged(path):
    texts = ["_x0041_", "_x005F_x0041_", "a\rb", "a\r\nb", "_x0041\r", "\x01", "=1+1", "\uffff"]
    write_xlsx(path, [texts])
    worksheet = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
    assert worksheet.to_python() == [texts]
    with pytest.raises(ModelError, match="32,767 characters"):
        write_xlsx(path, [["x" * 40_000]])
