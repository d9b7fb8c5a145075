"""Making what a public module exports report that module."""

from typing import Any


def publish(namespace: dict[str, Any]) -> None:
    """Pickles, ``help`` and reprs then name a path that is promised, and not the file that holds the code."""
    for name in namespace["__all__"]:
        namespace[name].__module__ = namespace["__name__"]
