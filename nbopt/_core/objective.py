"""A user's own objective: marking the class, and checking an instance before a kernel sees it."""

import hashlib
import marshal
from collections import Counter, namedtuple
from numbers import Number
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from nbopt._compiler.methods import has_methods, methods_of, register, require_compilable, with_methods
from nbopt._core.checks import require_finite
from nbopt._core.display import call_form
from nbopt._core.foreign import is_sparse

C = TypeVar("C", bound=type)

_definitions: Counter[str] = Counter()


def objective(cls: C) -> C:
    """Mark a ``NamedTuple`` class as an objective, loss or cost that runs inside nbopt's kernels.

    The fields hold numbers and arrays. The methods are plain Python in the subset that Numba
    compiles, and may call each other with positional arguments. They are compiled into the solver's
    loop once per process, so a call costs nothing. Sums in them may be reordered.

    Parameters
    ----------
    cls : type
        A subclass of ``typing.NamedTuple`` with the methods that the solver names.

    Returns
    -------
    type
        The class, ready for use. Defining it again, as in a notebook, runs the new code.

    Examples
    --------
    >>> from typing import NamedTuple
    >>> import numpy as np
    >>> import nbopt
    >>> @nbopt.objective
    ... class Distance(NamedTuple):
    ...     points: np.ndarray
    ...     def size(self): return len(self.points)
    ...     def loss(self, w, i): return (w[0] - self.points[i]) ** 2
    ...     def add_gradient(self, w, i, scale, out): out[0] += scale * 2 * (w[0] - self.points[i])
    >>> fit = nbopt.cvar.minimize(Distance(np.array([0, 1, 2, 10])), [0.0], 0.5, random_state=0)
    >>> round(float(fit.w[0]))
    5
    """
    if not (isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields")):
        raise TypeError(f"@nbopt.objective marks a typing.NamedTuple class; got {cls!r}")
    marked: Any = cls if cls._fields else _with_placeholder_field(cls)
    if marked.__module__.startswith("nbopt."):
        marked.__repr__ = lambda self: call_form(_title(self), self._asdict())
    else:
        _give_unique_name(marked)
    if "gain" in methods_of(marked):
        # A tuple's own operators would join and repeat the fields.
        for operator in ("add", "sub", "mul"):
            setattr(marked, f"__{operator}__", _refuse_arithmetic)
            setattr(marked, f"__r{operator}__", _refuse_arithmetic)
        marked.__truediv__, marked.__array_ufunc__ = _refuse_arithmetic, None
    return cast(C, with_methods(marked))


def _refuse_arithmetic(self: Any, other: Any) -> NoReturn:
    raise TypeError(
        "Objectives have no arithmetic. For 2 * f + g, use nbopt.objectives.mixture([f, g], [2, 1])."
    )


def _with_placeholder_field(cls: type) -> type:
    """Numba cannot compile a named tuple without fields."""
    filled = namedtuple(cls.__name__, ["unused"], defaults=[0], module=cls.__module__)  # type: ignore[misc]
    filled.__qualname__ = cls.__qualname__
    for name in methods_of(cls):
        setattr(filled, name, getattr(cls, name))
    return filled


def _give_unique_name(cls: Any) -> None:
    """Numba tells named tuples apart by name and fields, so a redefined class would run old code."""
    name = cls.__name__
    code = b"".join(marshal.dumps(getattr(cls, method).__code__) for method in methods_of(cls))
    _definitions[name] += 1
    cls.__name__ = f"{name}_{_definitions[name]}_{hashlib.sha256(code).hexdigest()[:8]}"
    cls.__repr__ = _plain_repr


def _plain_repr(self: Any) -> str:
    fields = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items())
    return f"{_title(self)}({fields})"


def _title(instance: object) -> str:
    return type(instance).__qualname__.rpartition(".")[2]


def prepare(instance: Any, name: str, methods: tuple[str, ...]) -> Any:
    """Check that an objective has these methods, and return it with fields that kernels accept."""
    if isinstance(instance, type):
        raise TypeError(f"{name} must be an instance, not the class {instance.__qualname__} itself")
    if not has_methods(type(instance)):
        raise TypeError(f"{name} must be a NamedTuple marked with @nbopt.objective; got {_title(instance)}")
    cls: type = type(instance)
    for method in methods:
        if method not in methods_of(cls):
            needed = ", ".join(methods)
            raise TypeError(f"{name} ({_title(instance)}) has no method {method!r}; it needs {needed}")
    return _plain(instance, name)


def _plain(value: Any, name: str) -> Any:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        if has_methods(type(value)):
            register(type(value))
        fields = zip(value._fields, value, strict=True)
        return type(value)(*(_plain(item, f"{name}.{field}") for field, item in fields))
    if isinstance(value, tuple):
        return tuple(_plain(item, name) for item in value)
    if isinstance(value, str):
        return value
    if is_sparse(value):
        raise TypeError(f"{name} is sparse; hold its data, indices and indptr in three fields instead")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a number or a rectangular array: {error}") from None
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must be a number or an array of numbers; got {type(value).__name__}")
    if array.dtype.kind == "f":
        array = array.astype(np.float64, copy=False)
        require_finite(array, name, allow_infinity=True)
    if isinstance(value, Number) or array.ndim == 0:
        return array.item()
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


def try_method(instance: Any, method: str, *args: Any) -> Any:
    """Run a method in Python, where indices are checked, and make sure that it compiles."""
    title = f"{_title(instance)}.{method}"
    function = getattr(type(instance), method)
    try:
        with np.errstate(all="ignore"):
            value = function(instance, *args)
    except (IndexError, ValueError, ArithmeticError) as error:
        raise ValueError(f"{title} failed on a trial call: {error}") from error
    except Exception as error:
        raise TypeError(f"{title} failed on a trial call: {error}") from error
    if not type(instance).__module__.startswith("nbopt."):
        require_compilable(function, title, (instance, *args))
    return value


objective.__module__ = "nbopt"
