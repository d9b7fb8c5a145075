"""Files. Models are written by :func:`nbopt.save` and read by :func:`nbopt.load`."""

from nbopt.io._arff import MultiLabelData, read_arff
from nbopt.io._conll import read_conll

__all__ = [
    "MultiLabelData",
    "read_arff",
    "read_conll",
]
