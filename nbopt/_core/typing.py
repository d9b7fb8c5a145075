"""Annotations of public parameters that several modules share."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from numpy.typing import ArrayLike
from scipy import sparse

# A dense array, a data frame or a sparse matrix.
MatrixLike: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix
# A number for each position, or for each label.
Labelled: TypeAlias = ArrayLike | Mapping[Any, float]
