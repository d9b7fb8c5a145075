"""Files. Models are written by :func:`nbopt.save` and read by :func:`nbopt.load`."""

from nbopt.io._conll import read_conll

__all__ = [
    "read_conll",
]
