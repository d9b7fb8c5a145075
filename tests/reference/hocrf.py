"""CRFs by enumeration. A fitted model is read only through its public table of weights."""

import re
from itertools import combinations, groupby, pairwise, product

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import logsumexp


def pattern_score(labels, patterns):
    return sum(
        weight
        for pattern, weight in patterns.items()
        for t in range(len(labels))
        if tuple(labels[t : t + len(pattern)]) == pattern
    )


def all_scores(scores, patterns):
    """The score of every labelling that is allowed."""
    length, n_labels = scores.shape
    found = {
        labels: sum(scores[t, k] for t, k in enumerate(labels)) + pattern_score(labels, patterns)
        for labels in product(range(n_labels), repeat=length)
    }
    return {labels: score for labels, score in found.items() if score > -np.inf}


def marginals(scored, classes):
    log_z, length = logsumexp(list(scored.values())), len(next(iter(scored)))
    table = np.zeros((length, len(classes)))
    for labels, score in scored.items():
        for t, label in enumerate(labels):
            if label in classes:
                table[t, classes.index(label)] += np.exp(score - log_z)
    return table


def weights_of(model):
    table = {}
    for kind, attribute, labels, weight in model.weights().itertuples(index=False):
        table.setdefault(kind, {})[labels if attribute is None else (attribute, labels)] = weight
    return lambda kind: table.get(kind, {})


def row_score(row, label, weights):
    return sum(value * weights.get((column, label), 0) for column, value in enumerate(row))


def chain_scores(model, x):
    weights, forbidden = weights_of(model), dict.fromkeys(model.forbidden or [], -np.inf)
    scores = np.array([[row_score(row, k, weights("state")) for k in model.classes_] for row in x])
    return {
        labels: score
        + sum(
            row_score(x[stop - 1], labels[start:stop], weights("pattern attribute"))
            for start, stop in combinations(range(len(x) + 1), 2)
        )
        for labels, score in all_scores(scores, weights("pattern") | forbidden).items()
    }


def well_formed(labels, scheme):
    """By a regular expression, for kinds of one letter."""
    chunk = r"B-(.)(I-\2)*" if scheme == "bio" else r"S-.|B-(.)(I-\2)*E-\2"
    return bool(re.fullmatch(f"(O|{chunk})*", "".join(labels)))


def segments_of(labels, scheme):
    """None if the labels are not well-formed."""
    if scheme == "runs":
        runs = [(kind, len(list(run))) for kind, run in groupby(labels)]
        return [
            each for kind, size in runs for each in ([("O", 1)] * size if kind == "O" else [(kind, size)])
        ]
    if not well_formed(labels, scheme):
        return None
    starts = [t for t, label in enumerate(labels) if label[0] in "BSO"]
    return [(labels[start][-1], stop - start) for start, stop in pairwise([*starts, len(labels)])]


def segment_scores(model, x):
    weights, scored = weights_of(model), {}
    for labels in product(model.classes_, repeat=len(x)):
        segments = segments_of(labels, model.scheme_)
        if segments is None or any(size > (model.max_length or size) for _, size in segments):
            continue
        score, start = pattern_score([kind for kind, _ in segments], weights("pattern")), 0
        for kind, size in segments:
            rows = x[start : start + size]
            score += sum(row_score(row, kind, weights("state")) for row in rows)
            score += row_score(rows[0], kind, weights("first")) + row_score(rows[-1], kind, weights("last"))
            score += weights("length").get((min(size, model.max_length_), kind), 0)
            score += (size - 1) * weights("continuation").get(kind, 0)
            if model.segment_features and size <= model.max_length_:
                for name, value in model.segment_features(x, start, start + size).items():
                    score += value * weights("segment").get((name, kind), 0)
            start += size
        scored[labels] = score
    return scored


def fits(entry, label):
    if isinstance(entry, tuple):
        return all(map(fits, entry, label))
    return entry is None or (label in entry if isinstance(entry, set) else entry == label)


def restricted(scored, entries):
    return {labels: score for labels, score in scored.items() if all(map(fits, entries, labels))}


def log_probability(scored, entries):
    return logsumexp(list(restricted(scored, entries).values())) - logsumexp(list(scored.values()))


def check_inference(model, X, y, scores_of):
    """Every method, free and given `y`, against enumeration."""
    every = [scores_of(model, x) for x in X]
    assert_allclose(model.log_probability(X, y), list(map(log_probability, every, y)), atol=1e-10, rtol=1e-10)
    for allowed, cases in ((None, every), (y, list(map(restricted, every, y)))):
        found = (
            method(X, allowed=allowed) for method in (model.predict, model.predict_proba, model.predict_nbest)
        )
        for scored, best, table, five in zip(cases, *found, strict=True):
            top, log_z = sorted(scored.values())[::-1][:5], logsumexp(list(scored.values()))
            assert_allclose(scored[tuple(best)], top[0], atol=1e-10, rtol=1e-12)
            assert_allclose(table, marginals(scored, model.classes_), atol=1e-10, rtol=0)
            assert len({tuple(labels) for labels, _ in five}) == len(top)
            assert_allclose([scored[tuple(labels)] for labels, _ in five], top, atol=1e-10, rtol=1e-12)
            assert_allclose([value + log_z for _, value in five], top, atol=1e-10, rtol=1e-12)


def check_minimum(model, X, y, scores_of, n_nonnegative=0):
    """The loss is the enumerated one, and no small change of the weights lowers it."""

    def loss():
        weights = model.weights().weight
        penalty = model.c1 * weights.abs().sum() + model.c2 * (weights**2).sum()
        return penalty - sum(
            log_probability(scores_of(model, x), labels) for x, labels in zip(X, y, strict=True)
        )

    assert_allclose(loss(), model.loss_, rtol=1e-10)
    state, own, generator = model.state_weights_, model.structure_weights_, np.random.default_rng(0)
    steps = [1e-4 * generator.standard_normal(size) for size in (state.nnz, len(own))]
    by_pattern = getattr(model, "pattern_weights_", None)
    pair_step = None if by_pattern is None else 1e-4 * generator.standard_normal(by_pattern.nnz)
    for sign in (1, -1):
        if by_pattern is not None:
            model.pattern_weights_ = by_pattern.copy()
            model.pattern_weights_.data += sign * pair_step
        model.state_weights_, model.structure_weights_ = state.copy(), own + sign * steps[1]
        model.state_weights_.data += sign * steps[0]
        bounded = model.structure_weights_[len(own) - n_nonnegative :]
        bounded[:] = np.maximum(bounded, 0)
        assert loss() > model.loss_
    model.state_weights_, model.structure_weights_ = state, own
    if by_pattern is not None:
        model.pattern_weights_ = by_pattern


def magnify(model, factor):
    if getattr(model, "pattern_weights_", None) is not None:
        model.pattern_weights_ = factor * model.pattern_weights_
    model.state_weights_, model.structure_weights_ = (
        factor * model.state_weights_,
        factor * model.structure_weights_,
    )
