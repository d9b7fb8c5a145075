"""The passes of Mehrotra's method over a network of springs and diodes.

A diode's flow and its slack, the rise in potential along it, stay positive. Linearised, it is one more
conductance, flow over slack. Flows and slacks are only ever updated, never recomputed from potentials,
whose rounding would swamp them on heavy edges.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats


class Links(NamedTuple):
    """The first `n_springs` are springs, and the rest diodes. `changes` is scratch."""

    ones: Array
    others: Array
    n_springs: int
    flows: Floats
    slacks: Floats
    conductances: Floats
    changes: Floats


@jit
def unbalanced(links: Links, supplies: Floats) -> Floats:
    """What the springs leave at each node: the right side of the predictor, which aims at idle diodes."""
    out = supplies.copy()
    for k in range(links.n_springs):
        out[links.ones[k]] -= links.flows[k]
        out[links.others[k]] += links.flows[k]
    return out


@jit
def aim(links: Links, step: Floats, right: Floats) -> float:
    """From the predictor's step, put the diodes' target flows in `changes`, and take them off `right`.

    Return the product of flow and slack that they aim at.
    """
    ones, others, n_springs, flows, slacks, _, changes = links
    first, last = np.uint64(n_springs), np.uint64(len(ones))
    fastest, products, curved = 1.0, 0.0, 0.0
    for k in range(first, last):
        closing = (step[ones[k]] - step[others[k]]) / slacks[k]
        fastest = max(fastest, closing, 1 - closing)
        changes[k] = flows[k] * closing * (1 - closing)
        products += flows[k] * slacks[k]
        curved += changes[k] * slacks[k]
    length = 1 / fastest
    centring = min(1 - length + length**2 * curved / products, 1.0) ** 3
    centre = centring * products / (len(ones) - n_springs)
    for k in range(first, last):
        changes[k] = centre / slacks[k] - length * changes[k]
    for k in range(first, last):
        right[ones[k]] -= changes[k]
        right[others[k]] += changes[k]
    return centre


@jit
def advance(links: Links, step: Floats) -> tuple[float, float]:
    """Take the corrector's step. Return its length, and the sum of flow times slack."""
    ones, others, n_springs, flows, slacks, conductances, changes = links
    first, last, fastest = np.uint64(n_springs), np.uint64(len(ones)), 0.0
    for k in range(first, last):
        drop = step[ones[k]] - step[others[k]]
        changes[k] += conductances[k] * drop - flows[k]
        fastest = max(fastest, drop * conductances[k] / flows[k], -changes[k] / flows[k])
        conductances[k] = drop
    length, products = 0.99 / max(fastest, 0.99), 0.0
    for k in range(n_springs):
        flows[k] += length * conductances[k] * (step[ones[k]] - step[others[k]])
    for k in range(first, last):
        flows[k] += length * changes[k]
        slacks[k] -= length * conductances[k]
        conductances[k] = flows[k] / slacks[k]
        products += flows[k] * slacks[k]
    return length, products
