"""Passes over the chunks of a collection, as Dask graphs for whichever scheduler is in use."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import dask.threaded
from dask.base import compute_as_if_collection
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from nbopt._core.threads import use_threads

# Results that one task merges, and the most that reach the driver.
FAN_IN = 16


class Chunks:
    """A list of Python objects that workers compute: a Dask collection by the public protocol.

    With no client it runs on threads, even if it came from a bag, so that what is persisted stays in place.
    """

    __dask_scheduler__ = staticmethod(dask.threaded.get)

    def __init__(self, graph: Any, layer: str, keys: list[Any]) -> None:
        self.graph, self.layer, self.keys = graph, layer, keys

    @classmethod
    def of(cls, collection: Any, *, optimise: bool = False) -> "Chunks":
        """Unless it is optimised on its own, a collection shares its reads with others of the same source."""
        parts = collection.to_delayed(optimize_graph=optimise)
        parts = list(getattr(parts, "flat", parts))
        return cls(parts[0].dask, parts[0].__dask_layers__()[0], [part.key for part in parts])

    @classmethod
    def holding(cls, values: Sequence[Any]) -> "Chunks":
        """Send values from the driver, inside the graph, so that Dask can restore them if a worker dies."""
        return cls._from_tasks("given", [(partial(_identity, value),) for value in values], [])

    @classmethod
    def _from_tasks(cls, name: str, tasks: list[Any], sources: list["Chunks"]) -> "Chunks":
        layer = f"nbopt-{name.strip('_')}-{uuid4().hex}"
        keyed = {(layer, k): task for k, task in enumerate(tasks)}
        return cls(HighLevelGraph.from_collections(layer, keyed, sources), layer, list(keyed))

    def __len__(self) -> int:
        return len(self.keys)

    def map(self, function: Callable[..., Any], *others: "Chunks | None") -> "Chunks":
        """Call ``function(k, chunk, *other_chunks)``, serially.

        A list of one chunk gives it to every call, and ``None`` gives ``None``.
        """
        return self.map_each([function] * len(self), *others)

    def map_each(self, functions: Sequence[Callable[..., Any]], *others: "Chunks | None") -> "Chunks":
        """`map`, with a function for each chunk."""
        sources = [self, *others]
        tasks = [
            (partial(_call_on_chunk, function, k), *(each and each.keys[k % len(each)] for each in sources))
            for k, function in enumerate(functions)
        ]
        return self._from_tasks(_name_of(functions[0]), tasks, list(filter(None, sources)))

    def regroup(self, groups: list[tuple[Callable[[list[Any]], Any], slice]]) -> "Chunks":
        """Make a chunk from each function and run of chunks."""
        tasks = [(function, self.keys[run]) for function, run in groups]
        return self._from_tasks(_name_of(groups[0][0]), tasks, [self])

    def reduce(self, merge: Callable[[list[Any]], Any]) -> Any:
        """Merge the chunks that are not ``None``, in a fixed tree, so that the schedule changes no bit."""
        level, merge = self, partial(_merge_present, merge)
        while len(level) > FAN_IN:
            level = level.regroup([(merge, slice(k, k + FAN_IN)) for k in range(0, len(level), FAN_IN)])
        return merge(level.compute())

    def compute(self) -> list[Any]:
        """Fetch each chunk from its worker. ``dask.compute`` would first collect them on one."""
        return list(compute_as_if_collection(Chunks, self.graph, self.keys))

    def __dask_graph__(self) -> Any:
        return self.graph

    def __dask_keys__(self) -> list[Any]:
        return self.keys

    def __dask_layers__(self) -> tuple[str]:
        return (self.layer,)

    def __dask_tokenize__(self) -> str:
        return self.layer

    @staticmethod
    def __dask_optimize__(graph: Any, keys: Any, **options: Any) -> Any:
        return graph.cull(set(flatten(keys)))

    def __dask_postcompute__(self) -> tuple[Any, tuple[Any, ...]]:
        return list, ()

    def __dask_postpersist__(self) -> tuple[Any, tuple[Any, ...]]:
        return _persisted, (self.layer, self.keys)


def persist(*lists: Chunks) -> tuple[Chunks, ...]:
    """Compute these in one pass, and keep them on the workers."""
    return dask.persist(*lists)


@contextmanager
def in_chunk(place: Any) -> Iterator[None]:
    """Work on one thread, and say which chunk the indices in an error are counted in."""
    try:
        with use_threads(1):
            yield
    except (TypeError, ValueError) as error:
        error.args = (f"In chunk {place}: {error}",)
        raise


def _persisted(graph: Any, layer: str, keys: list[Any], rename: Any = None) -> Chunks:
    return Chunks(HighLevelGraph.from_collections(layer, graph), layer, keys)


def _call_on_chunk(function: Callable[..., Any], k: int, *chunks: Any) -> Any:
    with in_chunk(k):
        return function(k, *chunks)


def _merge_present(merge: Callable[[list[Any]], Any], parts: list[Any]) -> Any:
    present = [part for part in parts if part is not None]
    return merge(present) if present else None


def _identity(value: Any) -> Any:
    return value


def _name_of(function: Any) -> str:
    """The name under which Dask times a task, and shows it: that of the innermost function."""
    while isinstance(function, partial):
        function = next((given for given in function.args if callable(given)), function.func)
    return function.__name__
