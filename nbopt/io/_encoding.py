"""A model's attributes as JSON values and a list of arrays.

``None``, booleans, integers, finite floats, strings and lists are themselves. Everything else is an
object with one tag, such as ``{"tuple": [...]}`` or ``{"array": 3}``.
"""

import math
from collections.abc import Callable
from dataclasses import is_dataclass
from importlib import import_module
from inspect import signature
from typing import Any

import numpy as np
from scipy import sparse

import nbopt
from nbopt._core.storable import CLASSES, NAMES
from nbopt._types import Array

_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def encode(value: Any, arrays: list[Array], where: str) -> Any:
    """Return `value` as JSON, and append its arrays to `arrays`. `where` names it in errors."""

    def part(item: Any, name: str = "") -> Any:
        return encode(item, arrays, where + name)

    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    if kind is list:
        return [part(item) for item in value]
    if kind in _COLLECTIONS.values():
        return {kind.__name__: [part(item) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[part(key), part(item, f"[{key!r}]")] for key, item in value.items()]}
    if kind in NAMES:
        attributes = value._asdict() if hasattr(value, "_asdict") else vars(value)
        return {"object": [NAMES[kind], {name: part(item, f".{name}") for name, item in attributes.items()}]}
    if isinstance(value, np.generic):
        return {"scalar": part(np.asarray(value))}
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return {"object_array": [value.shape, part(value.ravel().tolist())]}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, sparse.csr_array):
        return {"csr": [value.shape, part([value.data, value.indices, value.indptr])]}
    if isinstance(value, np.random.Generator):
        return {"generator": part(value.bit_generator.state)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": part(value.get_state(legacy=False))}
    raise TypeError(
        f"{where} is a {kind.__qualname__}, which is not nbopt's, and a model file holds no foreign "
        "code. Use pickle or joblib for this model."
    )


def decode(value: Any, read_array: Callable[[int], Array]) -> Any:
    """Invert `encode`."""

    def part(item: Any) -> Any:
        return decode(item, read_array)

    match value:
        case list():
            return [part(item) for item in value]
        case {"float": text}:
            return float(text)
        case {"dict": pairs}:
            return dict(part(pairs))
        case {"object": [name, attributes]}:
            return _rebuild(name, {key: part(item) for key, item in attributes.items()})
        case {"scalar": array}:
            return part(array)[()]
        case {"object_array": [shape, items]}:
            return np.fromiter(part(items), object).reshape(shape)
        case {"array": index}:
            return read_array(index)
        case {"csr": [shape, parts]}:
            return sparse.csr_array(tuple(part(parts)), shape=tuple(shape))
        case {"generator": state}:
            return np.random.Generator(_bit_generator(part(state)))
        case {"random_state": state}:
            generator = np.random.RandomState(_bit_generator(part(state)))
            generator.set_state(part(state))
            return generator
        case dict():
            ((tag, items),) = value.items()
            return _COLLECTIONS[tag](part(items))
    return value


def _rebuild(name: str, attributes: dict[str, Any]) -> Any:
    module = name.partition(".")[0]
    if module in nbopt.__all__:
        import_module(f"nbopt.{module}")
    if name not in CLASSES:
        raise ValueError(f"it holds a {name}, which nbopt {nbopt.__version__} does not have")
    cls: Any = CLASSES[name]
    if issubclass(cls, tuple) or is_dataclass(cls):
        return cls(**attributes)
    # Through __init__, so that a parameter added since the file was written gets its default.
    model = cls(**{key: attributes[key] for key in signature(cls).parameters if key in attributes})
    vars(model).update(attributes)
    return model


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError(f"unknown bit generator {state['bit_generator']!r}")
    bits = getattr(np.random, state["bit_generator"])()
    bits.state = state
    return bits
