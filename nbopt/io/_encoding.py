"""A model's attributes as JSON values and a list of arrays.

``None``, booleans, integers, finite floats, strings and lists are themselves. Everything else is an
object with one tag, such as ``{"tuple": [...]}`` or ``{"array": 3}``.
"""

import math
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np
from scipy import sparse

from nbopt._core.storable import BY_CLASS, Record
from nbopt._types import Array
from nbopt.io import _labelled

_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
# A tag's type, and the functions to and from its text.
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    **{kind.__name__: (kind, kind.isoformat, kind.fromisoformat) for kind in (date, datetime, time)},
    **{kind.__name__.lower(): (kind, str, kind) for kind in (complex, Decimal, Fraction, UUID)},
}
_TEXT_TAGS = {kind: tag for tag, (kind, _, _) in _AS_TEXT.items()}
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
    if kind in BY_CLASS:
        fields = BY_CLASS[kind].fields_of(value)
        return {
            "object": [BY_CLASS[kind].name, {name: part(item, f".{name}") for name, item in fields.items()}]
        }
    if kind in _TEXT_TAGS:
        return {_TEXT_TAGS[kind]: _AS_TEXT[_TEXT_TAGS[kind]][1](value)}
    if kind is range:
        return {"range": [value.start, value.stop, value.step]}
    if kind is timedelta:
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, np.generic):
        return {"scalar": part(np.asarray(value))}
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return {"object_array": [value.shape, part(value.ravel().tolist())]}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if sparse.issparse(value):
        value = sparse.csr_array(value)
        return {"csr": [value.shape, part([value.data, value.indices, value.indptr])]}
    if isinstance(value, np.random.Generator):
        return {"generator": part(value.bit_generator.state)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": part(value.get_state(legacy=False))}
    if labelled := _labelled.take_apart(value):
        return {labelled[0]: part(labelled[1])}
    raise TypeError(
        f"{where} is a {kind.__qualname__}, which is not nbopt's, and a model file holds no foreign "
        "code. Use pickle or joblib for this model."
    )


def decode(value: Any, read_array: Callable[[int], Array]) -> Any:
    """Invert `encode`, but leave each object as a `Record`."""

    def part(item: Any) -> Any:
        return decode(item, read_array)

    match value:
        case list():
            return [part(item) for item in value]
        case {"float": text}:
            return float(text)
        case {"range": limits}:
            return range(*limits)
        case {"timedelta": lengths}:
            return timedelta(*lengths)
        case {"dict": pairs}:
            return dict(part(pairs))
        case {"object": [name, attributes]}:
            return Record(name, {key: part(item) for key, item in attributes.items()})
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
            if tag in _AS_TEXT:
                return _AS_TEXT[tag][2](items)
            if tag in _labelled.TAGS:
                return _labelled.put_together(tag, part(items))
            return _COLLECTIONS[tag](part(items))
    return value


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError(f"unknown bit generator {state['bit_generator']!r}")
    bits = getattr(np.random, state["bit_generator"])()
    bits.state = state
    return bits
