"""The passes of Mehrotra's predictor-corrector method over the links of a network.

A resistor is a quadratic term. A constraint says that the potential rises along its link: the rise is its
slack and its flow is its dual variable, and both stay positive. In the Newton system a constraint acts as the
conductance ``flow / slack``. Flows and slacks are updated and never recomputed from the potentials, whose
rounding error would swamp them on heavy edges.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats


class Links(NamedTuple):
    """The first `n_resistors` links are resistors, and the rest are constraints. `changes` is scratch."""

    sources: Array
    targets: Array
    n_resistors: int
    flows: Floats
    slacks: Floats
    conductances: Floats
    changes: Floats


@jit
def predictor_rhs(links: Links, supplies: Floats) -> Floats:
    """The right-hand side of the affine-scaling step: the supplies less the resistors' net outflows."""
    out = supplies.copy()
    for k in range(links.n_resistors):
        out[links.sources[k]] -= links.flows[k]
        out[links.targets[k]] += links.flows[k]
    return out


@jit
def corrector_rhs(links: Links, step: Floats, rhs: Floats) -> float:
    """Turn `rhs` into the corrector's, given the predictor's `step`, and return the target for mu.

    That target is ``(mu_affine / mu)^3 * mu``, where mu is the mean of flow times slack. Each constraint's
    target flow, which is left in `changes`, is the target over its slack, less the second-order term times
    the predictor's step length.
    """
    sources, targets, n_resistors, flows, slacks, _, changes = links
    first, last = np.uint64(n_resistors), np.uint64(len(sources))
    inverse_step, complementarity, second_order = 1.0, 0.0, 0.0
    for k in range(first, last):
        slack_decrease = (step[sources[k]] - step[targets[k]]) / slacks[k]
        inverse_step = max(inverse_step, slack_decrease, 1 - slack_decrease)
        changes[k] = flows[k] * slack_decrease * (1 - slack_decrease)
        complementarity += flows[k] * slacks[k]
        second_order += changes[k] * slacks[k]
    length = 1 / inverse_step
    centring = min(1 - length + length**2 * second_order / complementarity, 1.0) ** 3
    target_mu = centring * complementarity / (len(sources) - n_resistors)
    for k in range(first, last):
        changes[k] = target_mu / slacks[k] - length * changes[k]
    for k in range(first, last):
        rhs[sources[k]] -= changes[k]
        rhs[targets[k]] += changes[k]
    return target_mu


@jit
def take_step(links: Links, step: Floats) -> tuple[float, float]:
    """Take the corrector's step, at most 0.99 of the way to the boundary.

    Return its length and the new sum of flow times slack.
    """
    sources, targets, n_resistors, flows, slacks, conductances, changes = links
    first, last, inverse_step = np.uint64(n_resistors), np.uint64(len(sources)), 0.0
    for k in range(first, last):
        drop = step[sources[k]] - step[targets[k]]
        changes[k] += conductances[k] * drop - flows[k]
        inverse_step = max(inverse_step, drop * conductances[k] / flows[k], -changes[k] / flows[k])
        conductances[k] = drop
    length, complementarity = 0.99 / max(inverse_step, 0.99), 0.0
    for k in range(n_resistors):
        flows[k] += length * conductances[k] * (step[sources[k]] - step[targets[k]])
    for k in range(first, last):
        flows[k] += length * changes[k]
        slacks[k] -= length * conductances[k]
        conductances[k] = flows[k] / slacks[k]
        complementarity += flows[k] * slacks[k]
    return length, complementarity
