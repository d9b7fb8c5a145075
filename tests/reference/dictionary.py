"""Dictionary selection by least squares and enumeration, and the patches of the benchmarks."""

from itertools import combinations, product

import numpy as np
from scipy.special import logsumexp, softmax


def weights(signal, atoms, support):
    return np.linalg.lstsq(atoms[list(support)].T, signal)[0] if support else np.empty(0)


def residual(signal, atoms, support):
    return signal - weights(signal, atoms, support) @ atoms[list(support)]


def captured(signal, atoms, support):
    return signal @ signal - np.sum(residual(signal, atoms, support) ** 2)


def pursuit(signals, atoms, n_nonzero, rule="exact", allowed=lambda support: True):
    """The support that some signals share, by unit atoms."""
    support = []
    for _ in range(min(n_nonzero, *atoms.shape)):
        options = [a for a in range(len(atoms)) if a not in support and allowed([*support, a])]
        if not options:
            break
        if rule == "exact":
            scores = [sum(captured(y, atoms, [*support, a]) for y in signals) for a in options]
        else:
            scores = sum((atoms[options] @ residual(y, atoms, support)) ** 2 for y in signals)
        support.append(options[np.argmax(scores)])
    return support


def codes_on(signals, atoms, supports):
    codes = np.zeros((len(signals), len(atoms)))
    for code, signal, support in zip(codes, signals, supports, strict=True):
        code[list(support)] = weights(signal, atoms, support)
    return codes


def change(signal, atoms, old, new, method, smoothness=1.0):
    """What a method reckons that one signal gains from a new support."""
    if method == "replacement-greedy":
        return captured(signal, atoms, new) - captured(signal, atoms, old)
    products = atoms @ (signal if method == "sds-ma" else residual(signal, atoms, old))
    held = atoms[list(old)] @ signal if method == "sds-ma" else weights(signal, atoms, old)
    gained = sum(products[a] ** 2 for a in new if a not in old) / smoothness
    return gained - smoothness * sum(w**2 for a, w in zip(old, held, strict=True) if a not in new)


def replacements(support, atom):
    """Each support that takes the atom or not, and drops at most one."""
    kept = [support, *(tuple(a for a in support if a != gone) for gone in support)]
    return [*kept, *((*each, atom) for each in kept)]


def select(signals, atoms, n_atoms, method, allowed, smoothness=lambda number: 1.0, together=False):
    """Replacement by enumeration. Returns the atoms, the supports and each round's gain.

    `allowed` judges a list of supports if the signals are tied `together`, and otherwise ``(t, support)``.
    """
    chosen, supports, gains = [], [()] * len(signals), []
    for number in range(1, n_atoms + 1):
        offers = {}
        for atom in sorted(set(range(len(atoms))) - set(chosen)):
            options = [
                [
                    (change(y, atoms, old, new, method, smoothness(number)), new)
                    for new in replacements(old, atom)
                ]
                for y, old in zip(signals, supports, strict=True)
            ]
            if together:
                feasible = (each for each in product(*options) if allowed([new for _, new in each]))
                best = max(feasible, key=lambda each: sum(gain for gain, _ in each))
            else:
                best = [
                    max((each for each in own if allowed(t, each[1])), key=lambda each: each[0])
                    for t, own in enumerate(options)
                ]
            offers[atom] = sum(gain for gain, _ in best), [new for _, new in best]
        chosen.append(max(offers, key=lambda atom: offers[atom][0]))
        gain, supports = offers[chosen[-1]]
        gains.append(gain)
    return chosen, supports, gains


def sds_omp(signals, atoms, n_atoms, n_nonzero, rule):
    def value(chosen):
        few = atoms[chosen]
        return sum(captured(y, few, pursuit([y], few, n_nonzero, rule)) for y in signals)

    chosen = []
    for _ in range(n_atoms):
        chosen.append(
            max((a for a in range(len(atoms)) if a not in chosen), key=lambda a: value([*chosen, a]))
        )
    return chosen


def online(signals, atoms, n_nonzero, method, rate, chances):
    """Return each learner's credits over the largest energy, and the energy's share that was missed."""
    credits, gaps, largest, missed = np.zeros((len(chances[0]), len(atoms))), np.zeros(len(chances[0])), 0, 0
    for signal, draws in zip(signals, chances, strict=True):
        support, drawn, largest = (), [], max(largest, signal @ signal)
        for i, chance in enumerate(draws):
            eta = np.log(len(atoms) + 1) / max(gaps[i], 1e-200) if rate == "auto" else rate / largest
            odds = softmax(eta * credits[i])
            drawn.append(np.searchsorted(odds.cumsum(), chance))
            offers = [
                max(
                    (change(signal, atoms, support, new, method), new)
                    for new in replacements(support, atom)
                    if new == support or (len(new) <= n_nonzero and atom not in support)
                )
                for atom in range(len(atoms))
            ]
            gains = np.array([gain for gain, _ in offers])
            gaps[i] += logsumexp(eta * gains, b=odds) / eta - odds @ gains
            credits[i] += gains
            support = offers[drawn[-1]][1] if gains[drawn[-1]] > 1e-12 else support
        few = atoms[list(dict.fromkeys(drawn))]
        missed += signal @ signal - captured(signal, few, pursuit([signal], few, n_nonzero))
    return credits / largest, missed / np.sum(signals**2)


def optimum(signals, atoms, n_atoms, n_nonzero, allowed=None):
    """The most energy that any dictionary captures. `allowed` judges a list of supports."""
    subsets = [each for size in range(n_nonzero + 1) for each in combinations(range(len(atoms)), size)]
    values = [{each: captured(y, atoms, each) for each in subsets} for y in signals]
    best = 0.0
    for chosen in combinations(range(len(atoms)), n_atoms):
        inside = [each for each in subsets if set(each) <= set(chosen)]
        if allowed is None:
            best = max(best, sum(max(own[each] for each in inside) for own in values))
            continue
        for supports in filter(allowed, product(inside, repeat=len(signals))):
            best = max(best, sum(own[each] for own, each in zip(values, supports, strict=True)))
    return best


def error(signals, codes, atoms):
    return float(np.sum((signals - codes @ atoms) ** 2) / np.sum(signals**2))


def patches(count, *, test=False, size=8):
    """Random square grey patches less their means, equally many from each of four pictures."""
    from skimage import color, data, util

    generator, found = np.random.default_rng(int(test)), []
    for name in (
        ("chelsea", "coins", "rocket", "grass") if test else ("camera", "astronaut", "coffee", "brick")
    ):
        picture = util.img_as_float(getattr(data, name)())
        windows = np.lib.stride_tricks.sliding_window_view(
            color.rgb2gray(picture) if picture.ndim == 3 else picture, (size, size)
        )
        rows, columns = (generator.integers(0, side, count // 4) for side in windows.shape[:2])
        found.append(windows[rows, columns].reshape(-1, size * size))
    table = generator.permutation(np.vstack(found))
    return table - table.mean(axis=1, keepdims=True)
