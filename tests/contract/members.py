"""Everything that an ``__all__`` lists, by its full name."""

import inspect
from importlib.util import find_spec

import nbopt


def _members(package):
    for name in package.__all__:
        member = getattr(package, name)
        yield from _members(member) if inspect.ismodule(member) else [(f"{package.__name__}.{name}", member)]


PUBLIC = dict(_members(nbopt))
if find_spec("torch"):
    PUBLIC |= dict(_members(nbopt.torch))
