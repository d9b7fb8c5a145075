"""Recognising other libraries' objects without importing those libraries."""

import sys
from typing import Any


def is_from(value: object, package: str, *classes: str) -> bool:
    module = sys.modules.get(package)  # not yet imported means that the value is not from it
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in classes))


def is_pandas(value: object) -> bool:
    return is_from(value, "pandas", "Series", "DataFrame")


def is_xarray(value: object) -> bool:
    return is_from(value, "xarray", "DataArray")


def is_sparse(value: object) -> bool:
    return is_from(value, "scipy.sparse", "sparray", "spmatrix")


def is_on_gpu(value: object) -> bool:
    return hasattr(value, "__cuda_ndarray__") or hasattr(value, "__cuda_array_interface__")


def tensor_values(value: Any) -> Any:
    """Return a PyTorch tensor whose memory holds its values, and anything else as it is.

    PyTorch shares no tensor that tracks a gradient, and may keep a conjugation or a negation as a flag.
    """
    return value.detach().resolve_conj().resolve_neg() if is_from(value, "torch", "Tensor") else value
