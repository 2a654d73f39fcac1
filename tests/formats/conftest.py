"""Fixtures for the tests of the table readers."""

import pytest

import mdp_gym


@pytest.fixture(params=["csv", "xlsx", "parquet", "dataframe"])
def read_frame(request, tmp_path):
    """Return a function that builds a model from a DataFrame, through each input format."""

    def read_frame(frame, **options):
        options = {"ends": ["office"], "start": frame.iloc[0, 0]} | options
        path = tmp_path / f"model.{request.param}"
        if request.param == "csv":
            frame.to_csv(path, index=False)
            return mdp_gym.read_csv(path, **options)
        if request.param == "xlsx":
            frame.to_excel(path, index=False)
            return mdp_gym.read_excel(path, **options)
        if request.param == "parquet":  # a Parquet column has a single type
            mixed_columns = frame.columns[frame.dtypes.eq(object)]
            frame.astype(dict.fromkeys(mixed_columns, "str")).to_parquet(path, index=False)
            return mdp_gym.read_parquet(path, **options)
        return mdp_gym.from_transitions(frame, **options)

    return read_frame
