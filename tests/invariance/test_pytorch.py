import warnings
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nbopt.invariance import explain, masking_curve

torch = pytest.importorskip("torch")
nn = torch.nn
IMAGES = np.random.default_rng(0).random((3, 3, 8, 8))
OPTIONS = {"delta": 0.5, "patch_size": 4, "n_noisy": 3, "random_state": 0}


class Counter(nn.Module):
    """Changes its buffers even in eval mode."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("last", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        self.last = x.detach().sum()
        return x


class Then(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def network(n_scores=4):
    torch.manual_seed(0)
    return nn.Sequential(
        nn.LeakyReLU(inplace=True),
        nn.Conv2d(3, 4, 3),
        nn.BatchNorm2d(4),
        nn.Tanh(),
        nn.Dropout(),
        Counter(),
        nn.Flatten(),
        nn.Linear(144, n_scores),
    )


def as_function(module):
    module = deepcopy(module).double().eval()

    def scores(x):
        return module(x[None].clone())[0]

    return lambda x: (scores(torch.tensor(x)), torch.autograd.functional.jacobian(scores, torch.tensor(x)))


@pytest.mark.parametrize("n_scores", [1, 4])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-3), (torch.float64, 1e-9)])
def test_channel_first_images_against_the_whole_jacobian(dtype, tolerance, n_scores):
    module = network(n_scores).to(dtype)
    found, expected = (explain(model, IMAGES, **OPTIONS) for model in (module, as_function(module)))
    assert found.binding.all()
    assert_array_equal(found.label, expected.label)
    assert_allclose(found.scores, expected.scores, atol=tolerance)
    alone = explain(module, torch.tensor(IMAGES[1], requires_grad=True), **OPTIONS)
    assert_allclose(alone.scores, expected.scores[1], atol=tolerance)
    curves = [
        masking_curve(model, IMAGES, expected, fill=0, n_steps=4, random_state=0).changed
        for model in (module, as_function(module))
    ]
    assert_array_equal(*curves)


@pytest.mark.parametrize("fails", [False, True])
def test_a_module_is_left_as_it_came(fails):
    module = network()
    module(torch.rand(2, 3, 8, 8)).sum().backward()
    module[4].eval()
    module[1].weight.grad = None
    module[7].bias.requires_grad_(False)
    before, buffers, seed = deepcopy(module), list(module.buffers()), torch.get_rng_state()
    gradients = [None if each.grad is None else each.grad.clone() for each in module.parameters()]
    if fails:
        with pytest.raises(ValueError, match=r"model fails on x.*shapes"):
            explain(module, np.ones((2, 3, 9, 9)), **OPTIONS)
    else:
        masking_curve(module, IMAGES, explain(module, IMAGES, **OPTIONS), fill=0, n_steps=2)
    assert [part.training for part in module.modules()] == [part.training for part in before.modules()]
    torch.testing.assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close([each.grad for each in module.parameters()], gradients, rtol=0, atol=0)
    assert [each.requires_grad for each in module.parameters()] == [True] * 5 + [False]
    assert all(now is then for now, then in zip(module.buffers(), buffers, strict=True))
    assert torch.equal(torch.get_rng_state(), seed)


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
def test_a_scripted_module():
    module = network()
    del module[5]
    with warnings.catch_warnings(action="ignore"):  # scripting is deprecated, but such files abound
        scripted = torch.jit.script(module)
    assert_allclose(*(explain(model, IMAGES[0], **OPTIONS).scores for model in (scripted, module)), atol=2e-3)
    assert scripted.training


def test_the_callers_autograd_mode_does_not_matter():
    module = network()
    expected = explain(module, IMAGES[0], **OPTIONS).scores
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert_array_equal(explain(module, IMAGES[0], **OPTIONS).scores, expected)
            assert not torch.is_grad_enabled()


@pytest.mark.parametrize("wrap", [torch.squeeze, lambda scores: SimpleNamespace(logits=scores)])
@pytest.mark.parametrize("n_scores", [1, 3])
def test_outputs_of_other_forms(wrap, n_scores):
    torch.manual_seed(0)
    plain, inputs = nn.Linear(5, n_scores), np.random.default_rng(0).random((3, 5))
    for x in (inputs, inputs[0]):
        found, expected = (
            explain(model, x, delta=1, random_state=0) for model in (nn.Sequential(plain, Then(wrap)), plain)
        )
        assert_array_equal(found.scores, expected.scores)
        assert np.shape(found.label) == x.shape[:-1]


def test_the_worst_corner_keeps_a_float32_linear_modules_class():
    torch.manual_seed(0)
    module, inputs = nn.Linear(50, 1), np.random.default_rng(0).random((200, 50))
    found = explain(module, inputs, delta=1, penalty=None)
    rises = (module.weight.detach().numpy() > 0) == (found.label[:, None] == 0)
    corners = torch.tensor(inputs + np.where(rises, found.up, -found.down), dtype=torch.float32)
    assert_array_equal(module(corners)[:, 0] > 0, found.label)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (torch.detach, "no gradient"),
        (torch.sign, "no useful gradient"),
        (lambda x: (x, x), "tensor of scores"),
    ],
)
def test_modules_that_cannot_be_explained(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        explain(Then(function), [1, 2], delta=1)


@pytest.mark.parametrize(("n_outputs", "last"), [(1, nn.Sigmoid()), (3, nn.Softmax(1))])
def test_a_module_that_gives_probabilities_keeps_its_classes_and_gets_a_warning(n_outputs, last):
    torch.manual_seed(0)
    net, X = nn.Sequential(nn.Linear(5, n_outputs), last), np.random.default_rng(0).normal(size=(30, 5))
    with pytest.warns(UserWarning, match="model ends in a s"):
        found = explain(net, X, delta=1)
    assert_array_equal(found.label, explain(net[:-1], X, delta=1).label)
    with_last, without = (masking_curve(each, X, X, fill=0).changed for each in (net, net[:-1]))
    assert_array_equal(with_last, without)
    assert without.any()


def test_an_input_that_the_module_cannot_take_is_named():
    with pytest.raises(ValueError, match=r"model fails on x, read as inputs of shape \(8,\)"):
        explain(nn.Conv2d(3, 2, 8), IMAGES[0, 0], delta=1)
