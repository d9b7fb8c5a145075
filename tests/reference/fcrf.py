"""The factorial CRF by enumeration."""

from itertools import product

from tests.reference.hocrf import pattern_score, row_score, weights_of, well_formed


def is_allowed(labels, forbidden):
    if isinstance(forbidden, str):
        return well_formed(labels, forbidden)
    return not pattern_score(labels, dict.fromkeys(forbidden, 1))


def joint_scores(model, x):
    weights = weights_of(model)
    possible = model.classes_ if model.mode == "closed" else list(product(*model.chain_classes_))
    local = [
        {
            label: weights("joint").get(label, 0)
            + sum(row_score(row, k, weights("state")) for k in enumerate(label))
            for label in possible
        }
        for row in x
    ]
    return {
        labels: sum(map(dict.get, local, labels))
        + pattern_score(labels, weights("joint transition"))
        + sum(pattern_score([(c, k[c]) for k in labels], weights("pattern")) for c in range(len(possible[0])))
        for labels in product(possible, repeat=len(x))
        if all(is_allowed([k[c] for k in labels], rule) for c, rule in (model.forbidden or {}).items())
    }
