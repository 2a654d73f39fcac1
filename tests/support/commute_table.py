"""The transition table in data/commute.csv, in the forms that the table readers accept."""

import pandas as pd
from examples import DATA_DIRECTORY, get_model_contents

import mdp_gym

COMMUTE_PATH = DATA_DIRECTORY / "commute.csv"
COMMUTE_TEXT = COMMUTE_PATH.read_text(encoding="utf-8")
COMMUTE_FRAME = pd.read_csv(COMMUTE_PATH, keep_default_na=False)
_EXPECTED_CONTENTS = get_model_contents(mdp_gym.read_csv(COMMUTE_PATH, ends=["office"]))


def assert_is_commute_model(model):
    assert get_model_contents(model) == _EXPECTED_CONTENTS


def build_frame(rows):
    """Return a DataFrame of `rows` with the five standard column names."""
    return pd.DataFrame(rows, columns=COMMUTE_FRAME.columns)


def write_workbook(path, frames, start_row=0, start_column=0):
    """Write one worksheet without a table, then one per item of `frames`, and return `path`."""
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        pd.DataFrame(["notes"]).to_excel(writer, sheet_name="About")
        for title, frame in frames.items():
            frame.to_excel(
                writer, sheet_name=title, startrow=start_row, startcol=start_column, index=False
            )
            if start_row:
                writer.sheets[title]["A1"] = "My commute, by state"
    return path
