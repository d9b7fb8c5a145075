"""The public data sets, from the folder that ``NBOPT_DATA`` names. Tests read them through this too."""

import os
from pathlib import Path

import numpy as np
import pandas as pd


class MissingDataError(NotImplementedError):
    """A data set is absent. asv skips a benchmark whose setup raises this, and so do the tests."""


def data_path(name: str) -> Path:
    folder = os.environ.get("NBOPT_DATA")
    if not folder or not Path(folder, name).exists():
        raise MissingDataError(f"{name} is not in NBOPT_DATA; see docs/data.md")
    return Path(folder, name)


def table(name: str) -> tuple[np.ndarray, np.ndarray]:
    """A table's complete rows, as features and the last numeric column."""
    values = pd.read_csv(data_path(f"tabular/{name}.csv.gz")).dropna().select_dtypes("number").to_numpy(float)
    return np.ascontiguousarray(values[:, :-1]), values[:, -1].copy()


def sp500_returns() -> pd.DataFrame:
    return pd.read_csv(data_path("tabular/sp500_prices.csv.gz"), index_col=0).pct_change().iloc[1:]
