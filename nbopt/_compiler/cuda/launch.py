"""How nbopt compiles and launches CUDA code: the one place that calls ``cuda.jit``.

No kernel uses warp shuffles, grid barriers or floating-point atomics. So every sum has a fixed order,
and the simulator can run every kernel's source.
"""

import hashlib
import threading
from collections.abc import Callable
from functools import cache, cached_property, partial
from importlib import metadata
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np
from numba import config, cuda

from nbopt._compiler.cache import keep_on_disk
from nbopt._compiler.cuda import geometry
from nbopt._compiler.digest import source_digest

F = TypeVar("F", bound=Callable[..., Any])
Routine = Callable[..., Any]

# A signed index costs a test for being negative, and several times the instructions in an inner loop.
unsigned = np.uint64
# Shared arrays that are aligned so are read 16 bytes at a time. The simulator takes no alignment.
ALIGNMENT = None if geometry.SIMULATED else 16

_launching = threading.Lock()


def device(function: F) -> F:
    """Mark a routine that kernels call."""
    if not geometry.SIMULATED:
        return cast(F, cuda.jit(device=True, forceinline=True)(function))
    # The simulator's wrapper is slow, and only gives the name ``cuda`` its meaning.
    return cast(F, cuda.jit(device=True)(function)) if "cuda" in function.__code__.co_names else function


if geometry.SIMULATED:

    @device
    def barrier() -> None:
        if cuda.blockDim.x > 1:  # a simulated barrier takes milliseconds
            cuda.syncthreads()

else:

    @device
    def barrier() -> None:
        cuda.syncthreads()


@device
def thread_index() -> int:
    """The mask tells the compiler that this is not negative, so that dividing it is a shift."""
    return cuda.threadIdx.x & 1023


class Kernel:
    """A function that the host launches. `variant` is what its closure was made from.

    Registers are rationed so that a multiprocessor holds at least `min_blocks_per_sm` blocks. A `large`
    kernel's blocks have the most threads that a block can.
    """

    def __init__(
        self, body: Any, variant: tuple[Any, ...] = (), min_blocks_per_sm: int = 1, large: bool = False
    ) -> None:
        self.body, self.variant, self.large = body, variant, large
        self.launch_bounds = self._threads(geometry.CARD), min_blocks_per_sm

    def _threads(self, shape: geometry.Geometry) -> int:
        return shape.most_threads if self.large else shape.threads

    @cached_property
    def compiled(self) -> Any:
        # Numba's disk cache never finds a closure again, so the body is a global of a plain function.
        entry = FunctionType(_entry.__code__, {"__name__": __name__, "body": device(self.body)})
        digest = source_digest(frozenset({self.body.__module__}))
        tag = hashlib.sha256(
            repr((self.variant, digest, metadata.version("numba-cuda"))).encode()
        ).hexdigest()[:12]
        entry.__qualname__ = f"{self.body.__name__}_{tag}"
        if geometry.SIMULATED:
            return cuda.jit(entry)
        dispatcher = cuda.jit(entry, launch_bounds=self.launch_bounds)
        from numba.cuda.dispatcher import CUDACache

        keep_on_disk(dispatcher, CUDACache)
        return dispatcher

    def on_blocks(self, n_blocks: int, *arguments: Any, threads: int | None = None) -> None:
        with _launching:
            # Numba warns of every small grid, and many of ours are small by design.
            warns, config.CUDA_LOW_OCCUPANCY_WARNINGS = config.CUDA_LOW_OCCUPANCY_WARNINGS, 0
            try:
                self.compiled[n_blocks, threads or self._threads(geometry.current)](arguments)
            finally:
                config.CUDA_LOW_OCCUPANCY_WARNINGS = warns

    def bound(self, n_blocks: int, *fixed: Any, n_integers: int) -> Callable[..., None]:
        """Return a launch that takes only the last few integers. The caller keeps `fixed` alive.

        Numba spends 0.2 ms typing and flattening twenty arrays, which is longer than a step of a descent
        runs. Here that is done once, and `cuda.core` launches the kernel as Numba itself would. Flattening
        is private to numba-cuda, so a version without it gets the public launch.
        """
        public = partial(self.on_blocks, n_blocks, *fixed)
        if geometry.SIMULATED:
            return public
        from cuda.core import LaunchConfig, Stream, launch

        typeof, flat = self.compiled.typeof_pyval, list[Any]()
        kernel = self.compiled.compile((typeof(fixed + (0,) * n_integers),))
        if not hasattr(kernel, "_prepare_args"):
            return public
        kernel._prepare_args(typeof(fixed), fixed, 0, [], flat)
        grid = LaunchConfig(grid=n_blocks, block=self._threads(geometry.current))
        return partial(launch, Stream.from_handle(0), grid, kernel.library.get_cufunc().kernel, *flat)

    def over(self, n_items: int, *arguments: Any) -> None:
        """Launch a kernel whose threads stride over `n_items`, which it gets as a first argument."""
        threads, blocks = geometry.current.threads, geometry.current.blocks
        self.on_blocks(min(-(-n_items // threads), 16 * blocks), n_items, *arguments)


def _entry(arguments: tuple[Any, ...]) -> None:
    body(*arguments)  # type: ignore[name-defined]  # noqa: F821


def specialised(build: Callable[..., Any], **limits: Any) -> Callable[..., Kernel]:
    """Turn ``build(geometry, *constants)``, which returns a kernel's body, into a table of kernels."""

    @cache
    def kernel(*variant: Any) -> Kernel:
        return Kernel(build(*variant), variant, **limits)

    return lambda *constants: kernel(geometry.current, *constants)


def memory_bound(build: Callable[..., Any]) -> Callable[..., Kernel]:
    """As `specialised`, for a kernel that streams through memory: four blocks hide each other's waits."""
    return specialised(build, min_blocks_per_sm=4)


def in_large_blocks(build: Callable[..., Any]) -> Callable[..., Kernel]:
    """As `specialised`, for a kernel of so few blocks that each should fill a multiprocessor."""
    return specialised(build, large=True)
