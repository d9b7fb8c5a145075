"""What the simulator cannot do: borrow PyTorch's memory, and hold large arrays."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nbopt._compiler.cuda import geometry, memory
from nbopt._compiler.cuda.launch import Kernel
from nbopt._impl.cvar.cuda.table import read_rows
from nbopt.cvar import CVaRRegressor
from nbopt.tensor import spectral_norm
from tests.cvar import tables
from tests.reference.tensor import contract

if geometry.SIMULATED:
    pytest.skip("needs a card", allow_module_level=True)
torch = pytest.importorskip("torch")

large = pytest.mark.skipif(torch.cuda.mem_get_info()[0] < 2**35, reason="needs 32 GB of GPU memory")


def test_a_torch_table_is_used_in_place():
    X, y = tables.regression(5000)
    X, model = X.astype(np.float32), CVaRRegressor(random_state=0, device="cuda")
    lent = torch.tensor(X, device="cuda")
    assert read_rows(model, lent, reset=True).values.__cuda_array_interface__["data"][0] == lent.data_ptr()
    coef = model.fit(X, y).coef_
    for given in (lent, lent.T.contiguous().T, lent.repeat(1, 2)[:, :4]):
        assert_array_equal(model.fit(given, torch.tensor(y, device="cuda")).coef_, coef)
    assert_array_equal(lent.cpu().numpy(), X)


def test_a_lazily_conjugated_or_negated_tensor_is_read_as_its_values():
    X = torch.randn(4, 5, 6, dtype=torch.complex128, device="cuda")
    for lazy in (X.conj(), X.conj().imag):
        found = spectral_norm(lazy, random_state=0, device="cuda")
        values = lazy.resolve_conj().resolve_neg().cpu().numpy()
        assert contract(values, found.vectors) == pytest.approx(found.value)


def test_an_array_on_another_card_is_refused(monkeypatch):
    monkeypatch.setattr(memory.cuda, "get_current_device", lambda: SimpleNamespace(id=7))
    with pytest.raises(ValueError, match="X is on GPU 0, and the current device is GPU 7"):
        spectral_norm(torch.ones(2, 2, 2, device="cuda:0"), device="cuda")


def test_the_public_launch_gives_the_bits_of_the_bound_one(monkeypatch):
    X, y = tables.regression(50_000)
    model = CVaRRegressor(random_state=0, device="cuda")
    coef = model.fit(X, y).coef_
    monkeypatch.setattr(Kernel, "bound", lambda kernel, *fixed, n_integers: partial(kernel.on_blocks, *fixed))
    assert_array_equal(model.fit(X, y).coef_, coef)


@large
def test_a_table_of_more_than_two_billion_entries():
    n_rows = 2**24 + 2**21
    X = torch.randn(n_rows, 128, device="cuda")
    X[: 2**24, 5] = 0  # only rows past 2**31 entries tell this weight
    y = 3 * X[:, 5] + 0.1 * torch.randn(n_rows, device="cuda")
    assert CVaRRegressor(random_state=0, device="cuda").fit(X, y).coef_[5] == pytest.approx(3, rel=0.01)


@large
def test_a_tensor_of_more_than_two_billion_entries():
    X = torch.zeros(1300, 1300, 1300, device="cuda")
    X[-1, -2:, -2:] = 1
    assert spectral_norm(X, n_starts=4, bound=False, random_state=0, device="cuda").value == pytest.approx(2)
