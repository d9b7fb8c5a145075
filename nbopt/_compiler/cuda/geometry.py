"""How work is cut into blocks and tiles.

The numbers suit an H100, and are the same on every card, since they fix the order of each sum.
"""

from typing import NamedTuple

from numba import config

SIMULATED = bool(config.ENABLE_CUDASIM)


class Tile(NamedTuple):
    """A block's part of a matrix product.

    Its threads stand `across` to a row of threads, and each sums `rows` by `columns` entries in
    registers. The inner dimension passes through shared memory `depth` bytes at a time.
    """

    across: int
    rows: int
    columns: int
    depth: int

    def height(self, threads: int) -> int:
        return threads // self.across * self.rows

    @property
    def width(self) -> int:
        return self.across * self.columns


class Geometry(NamedTuple):
    threads: int  # in a block
    most_threads: int  # in a block that has a multiprocessor to itself
    held_bytes: int  # of a table's rows, in each thread's registers
    blocks: int  # that share a long sum of tiles
    lanes: int  # threads that share a long sum of numbers
    most_resident_rows: int  # a longer batch repays its launches by using the whole card
    most_resident_bytes: int  # of a tensor that stays in shared memory
    thin: Tile
    narrow: Tile
    broad: Tile
    widest: Tile


CARD = Geometry(
    threads=128,
    most_threads=1024,
    held_bytes=128,
    blocks=528,
    lanes=2**15,
    most_resident_rows=512,
    most_resident_bytes=2**15,
    thin=Tile(1, 1, 1, 128),
    narrow=Tile(2, 2, 4, 128),
    broad=Tile(8, 8, 4, 128),
    widest=Tile(8, 8, 8, 64),
)
# The simulator runs each thread in Python, so it gets one to a block.
SERIAL = Geometry(1, 1, 128, 2, 2, 512, 2**15, *[Tile(1, 4, 1, 16)] * 4)

current = SERIAL if SIMULATED else CARD


def count_lanes(length: int) -> int:
    """How many threads share a sum of so many numbers. The host adds up their parts."""
    return min(-(-length // 16), current.lanes)
