"""The compiler options that all of nbopt's nopython code shares."""

from typing import Any

# These flags let sums vectorise. Full fastmath would also assume that NaN and infinity never occur.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
INLINED = {**OPTIONS, "forceinline": True}
