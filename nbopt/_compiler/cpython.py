"""The few calls of CPython's stable interface with which a kernel reads dicts, lists, strings and numbers.

An object is its address, as `id` gives it. Call these between `take_gil` and `drop_gil`, and only on types
that run no Python code when read. Then no other thread runs, and whatever a container holds stays alive.
"""

import math
import sysconfig
from typing import Any

from numba import config, types

from nbopt._compiler.jit import jit

# Without a GIL to hold, another thread could free what a kernel is reading.
CAN_READ_OBJECTS = not (sysconfig.get_config_var("Py_GIL_DISABLED") or config.DISABLE_JIT)

_ADDRESS = types.intp


def _function(name: str, result: Any, *arguments: Any) -> Any:
    return types.ExternalFunction(name, result(*arguments))


take_gil = _function("PyGILState_Ensure", types.intc)
drop_gil = _function("PyGILState_Release", types.void, types.intc)
clear_error = _function("PyErr_Clear", types.void)
size_of = _function("PyObject_Size", types.intp, _ADDRESS)
# (dict, address of a cursor, of the key, of the value). It returns 0 after the last item.
next_item = _function("PyDict_Next", types.intc, *[_ADDRESS] * 4)
# (str, address of the length). The length is not set to a size if the string has no UTF-8.
utf8_of = _function("PyUnicode_AsUTF8AndSize", types.CPointer(types.uint8), _ADDRESS, _ADDRESS)
_float_of = _function("PyFloat_AsDouble", types.float64, _ADDRESS)
_failed = _function("PyErr_Occurred", _ADDRESS)
_type_of = _function("PyObject_Type", _ADDRESS, _ADDRESS)
_item_of = _function("PySequence_GetItem", _ADDRESS, _ADDRESS, types.intp)
_release = _function("Py_DecRef", types.void, _ADDRESS)


@jit.inline
def type_of(value: int) -> int:
    found = _type_of(value)
    _release(found)
    return found


@jit.inline
def item_of(sequence: int, index: int) -> int:
    """An item of a list or a tuple. The index must be in range."""
    found = _item_of(sequence, index)
    _release(found)
    return found


@jit.inline
def float_of(number: int) -> float:
    """Infinity for an integer that is too large."""
    value = _float_of(number)
    if value == -1 and _failed():
        clear_error()
        return math.inf
    return value
