"""Fitted attributes that a caller can neither corrupt nor edit in vain."""

from collections.abc import Callable
from typing import Any, NoReturn
from weakref import WeakKeyDictionary


def _refuse(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
    raise TypeError("this is a read-only view of a fitted model, so edit its .copy(), which changes no model")


class ReadOnlyDict(dict[Any, Any]):
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> Any:
        return dict, (self.copy(),)


class ReadOnlyList(list[Any]):
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> Any:
        return list, (self.copy(),)


def copied_list(name: str) -> Any:
    """An attribute that is read as a copy, since scripts remove "O" from the ``classes_`` that they read."""
    return _attribute(name, lambda _, value: [each.copy() if type(each) is list else each for each in value])


def viewed_list(name: str) -> Any:
    """An attribute that is too long to copy at each access, and is read as a `ReadOnlyList`."""
    views: WeakKeyDictionary[Any, tuple[list[Any], ReadOnlyList]] = WeakKeyDictionary()

    def view(model: Any, value: list[Any]) -> list[Any]:
        if model not in views or views[model][0] is not value:
            views[model] = value, ReadOnlyList(value)
        return views[model][1]

    return _attribute(name, view)


def _attribute(name: str, shown: Callable[[Any, list[Any]], list[Any]]) -> property:
    """The list itself stays in the model's ``__dict__``, from where it is saved and pickled."""

    def read(model: Any) -> Any:
        if name not in vars(model):
            raise AttributeError(f"{type(model).__name__} has no {name} before it is fitted")
        return None if vars(model)[name] is None else shown(model, vars(model)[name])

    return property(read, lambda model, value: vars(model).update({name: value}))
