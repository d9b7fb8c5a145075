"""A race detector for the simulator, which by itself runs blocks one after another and shows none.

Two accesses to one entry race if either writes, they come from different threads, and no barrier lies
between them. Different blocks have no barrier within a launch. Reading an entry that nothing has
written, or indexing from the end, fails too.
"""

import sys
import threading
from unittest import mock

import numpy as np
from numba import cuda
from numba.cuda.simulator.cudadrv.devicearray import FakeCUDAArray
from numba.cuda.simulator.kernel import BlockThread
from numba.cuda.simulator.kernelapi import FakeCUDAAtomic, FakeCUDAShared

from nbopt._compiler.cuda.launch import Kernel


class Watcher:
    def __init__(self):
        self.accesses, self.unwritten, self.kept, self.shared = {}, set(), [], {}

    def allocate(self, array):
        self.kept.append(array)  # so that no address is used twice
        start = array.ctypes.data
        self.unwritten.update(range(start, start + array.nbytes, array.itemsize))

    def access(self, array, index, write):
        thread, index = threading.current_thread(), index if isinstance(index, tuple) else (index,)
        if not isinstance(thread, BlockThread) or getattr(thread, "atomic", False):
            return
        if len(index) < array.ndim or any(isinstance(each, slice) for each in index):
            return
        assert min(index) >= 0, f"index {index}"
        address = array.ctypes.data + sum(int(i) * step for i, step in zip(index, array.strides, strict=True))
        assert write or address not in self.unwritten, f"entry {index} is read before it is written"
        self.unwritten.discard(address)
        here = thread.blockIdx.x, thread.threadIdx.x, getattr(thread, "barriers", 0)
        reads, writes = self.accesses.setdefault(address, (set(), set()))
        for other in list(reads | writes if write else writes):
            ordered = other[0] == here[0] and (other[1] == here[1] or other[2] != here[2])
            assert ordered, f"race on entry {index} between (block, thread, barriers) {here} and {other}"
        (writes if write else reads).add(here)


def one_shared_array_a_block():
    """The simulator allocates without a lock, so now and then a thread gets a shared array of its own."""

    def allocate(memory, shape, dtype, alignment=None):
        caller = sys._getframe(1)
        return memory._allocations.setdefault((caller.f_code, caller.f_lineno), np.empty(shape, dtype))

    return mock.patch.object(FakeCUDAShared, "array", allocate)


def watch(monkeypatch):
    watcher = Watcher()

    def wrap(owner, name):
        original = getattr(owner, name)
        return lambda wrapper: monkeypatch.setattr(
            owner, name, lambda *args, **kw: wrapper(original, *args, **kw)
        )

    @wrap(FakeCUDAArray, "__getitem__")
    def _(original, array, index):
        watcher.access(array._ary, index, write=False)
        return original(array, index)

    @wrap(FakeCUDAArray, "__setitem__")
    def _(original, array, index, value):
        watcher.access(array._ary, index, write=True)
        return original(array, index, value)

    @wrap(BlockThread, "syncthreads")
    def _(original, thread):
        original(thread)
        thread.barriers = getattr(thread, "barriers", 0) + 1

    @wrap(FakeCUDAAtomic, "add")
    def _(original, atomic, array, index, value):
        assert array.dtype.kind == "i"  # sums of floats would depend on the order
        threading.current_thread().atomic = True
        original(atomic, array, index, value)
        threading.current_thread().atomic = False

    lock = threading.Lock()

    @wrap(FakeCUDAShared, "array")
    def _(original, memory, shape, dtype, alignment=None):
        key = threading.current_thread().blockIdx.x, shape, dtype
        with lock:
            if key not in watcher.shared:
                watcher.shared[key] = FakeCUDAArray(np.empty(shape, dtype))
                watcher.allocate(watcher.shared[key]._ary)
        return watcher.shared[key]

    @wrap(cuda, "device_array")
    def _(original, shape, dtype):
        array = original(shape, dtype)
        watcher.allocate(array._ary)
        return array

    @wrap(Kernel, "on_blocks")
    def _(original, *args, **kwargs):
        watcher.accesses, watcher.shared = {}, {}
        original(*args, **kwargs)
