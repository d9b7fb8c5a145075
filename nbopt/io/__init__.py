"""Files. Models are written by :func:`nbopt.save` and read by :func:`nbopt.load`."""

from nbopt._core.exports import publish
from nbopt.io._arff import MultiLabelData, read_arff
from nbopt.io._conll import read_conll
from nbopt.io._crfsuite import read_crfsuite
from nbopt.io._hypergraphs import read_hypergraph, write_hypergraph

__all__ = [
    "MultiLabelData",
    "read_arff",
    "read_conll",
    "read_crfsuite",
    "read_hypergraph",
    "write_hypergraph",
]


publish(globals())
