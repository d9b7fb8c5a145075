"""The layer against enumeration and finite differences."""

import copy
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from nbopt import InfeasibleError
from nbopt.torch import CRF
from tests.reference import hocrf as reference

TAGS = ["O", "B-x", "E-x"]
LABELS = torch.tensor([[0, 1, 2, 0], [-100, 1, -100, 2], [-100] * 4, [0, -100, -100, -100], [1, 2, 0, -100]])
MASK = LABELS >= 0
each_layer = pytest.mark.parametrize(
    "options",
    [
        {},
        {"order": 0},
        {"order": 2, "forbidden": [(2, 2), (0, 0, 0)]},
        {"patterns": [(1,), (0, 1, 2), (2, 0)]},
        {"forbidden": "bioes", "tags": TAGS},
    ],
    ids=str,
)


def drawn(options, size=1):
    torch.manual_seed(0)
    layer = CRF(3, **options).double()
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=size)
    return layer, (size * torch.randn(5, 4, 3, dtype=torch.float64)).requires_grad_()


def enumerated(layer, options, scores):
    scores, forbidden = scores.numpy(force=True).copy(), options.get("forbidden", [])
    if layer.first_weights is not None:
        scores[:1] += layer.first_weights.numpy(force=True)
        scores[-1:] += layer.last_weights.numpy(force=True)
    patterns = dict(zip(layer.patterns, layer.weights.tolist(), strict=True))
    if forbidden != "bioes":
        return reference.all_scores(scores, patterns | dict.fromkeys(forbidden, -np.inf))
    scored = reference.all_scores(scores, patterns)
    return {each: scored[each] for each in scored if reference.well_formed([TAGS[k] for k in each], "bioes")}


@each_layer
@pytest.mark.parametrize("size", [1, 400])
def test_every_method_equals_enumeration(options, size):
    layer, scores = drawn(options, size)
    found = layer(scores, LABELS, MASK).tolist(), layer.decode(scores, MASK), layer.marginals(scores, MASK)
    for rows, labels, kept, likelihood, best, table in zip(scores, LABELS, MASK, *found, strict=True):
        scored = enumerated(layer, options, rows[kept])
        expected = scored[tuple(labels[kept].tolist())] - logsumexp(list(scored.values()))
        assert likelihood == pytest.approx(expected, abs=1e-10)
        assert tuple(best) == max(scored, key=scored.get)
        assert_allclose(table[kept], reference.marginals(scored, [0, 1, 2]), atol=1e-10)
        assert not table[~kept].any()


@each_layer
@pytest.mark.parametrize("size", [1, 400])
def test_gradients(options, size):
    layer, scores = drawn(options, size)
    names, parameters = zip(*layer.named_parameters(), strict=True)

    def likelihoods(scores, *parameters):
        values = torch.func.functional_call(
            layer, dict(zip(names, parameters, strict=True)), (scores, LABELS, MASK)
        )
        return values, values.mean(), values @ torch.linspace(-1, 2, 5, dtype=torch.float64)

    assert torch.autograd.gradcheck(likelihoods, (scores, *parameters))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_narrow_types_and_copies(dtype):
    layer, scores = drawn({})
    scores = scores.detach().to(dtype).transpose(0, 1).contiguous().transpose(0, 1).requires_grad_()
    expected = layer(scores.double(), LABELS, MASK).float()
    for other in (copy.deepcopy(layer).float(), pickle.loads(pickle.dumps(layer))):
        found = other(scores, LABELS, MASK.long())
        torch.testing.assert_close(found, expected)
        found.sum().backward()
        assert (scores.grad.dtype, other.weights.grad.dtype) == (dtype, other.weights.dtype)


def test_padding_may_hold_anything_and_forbidden_labels_have_no_chance():
    layer, scores = drawn({"forbidden": [(2, 0)]})
    found = layer(torch.where(MASK[..., None], scores, torch.nan), LABELS, MASK)
    assert found.isinf().tolist() == [True, False, False, False, True]
    assert layer(scores[:0], LABELS[:0]).shape == (0,)
    assert layer.decode(scores[:, :0]) == [[]] * 5


def test_bad_input_is_refused_by_name():
    layer, scores = drawn({})
    for arguments, message in [
        ((scores, LABELS), r"labels\[1, 0\] is -100"),
        ((scores, LABELS.double(), MASK), "labels must hold integers"),
        ((scores, LABELS.T, MASK), "labels must have shape"),
        ((scores, LABELS, LABELS), "mask must hold"),
        ((scores[0], LABELS), "scores must have shape"),
        ((scores * torch.nan, LABELS, MASK), "scores must be"),
        ((scores.tolist(), LABELS, MASK), "scores must be a tensor"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            layer(*arguments)
    with pytest.raises(InfeasibleError, match="sequence 0"):
        layer.decode(scores - torch.inf)
    with pytest.raises(RuntimeError, match="second derivative"):
        torch.autograd.grad(layer(scores, LABELS, MASK).sum(), scores, create_graph=True)
    for name, value in [
        ("order", 40),
        ("order", -1),
        ("patterns", [(0, 3)]),
        ("forbidden", "bio"),
        ("tags", ["O"]),
    ]:
        with pytest.raises(ValueError, match=name):
            CRF(3, **{name: value})
