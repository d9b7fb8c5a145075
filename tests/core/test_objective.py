import pickle
from typing import NamedTuple

import joblib
import numba
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nbopt
from nbopt._compiler.jit import jit
from nbopt._core.objective import prepare
from nbopt.cvar import minimize


@nbopt.objective
class Total(NamedTuple):
    values: np.ndarray

    def scaled(self, i, factor=2.0):
        return factor * self.values[i]

    def size(self):
        return self.scaled(0) + self.scaled(1, 10.0)


@jit.generic
def size_of(objective):
    return objective.size()


def test_methods_call_each_other_and_instances_pickle():
    total = Total(np.array([1.0, 3.0]))
    assert size_of(total) == size_of(pickle.loads(pickle.dumps(total))) == 32
    assert repr(total) == "Total(values=array([1., 3.]))"


def define(factor):
    @nbopt.objective
    class Cell(NamedTuple):
        value: float

        def size(self):
            return factor * self.value

    return Cell


def test_a_class_defined_again_runs_its_new_code():
    assert [size_of(define(factor)(1.0)) for factor in (2, 3)] == [2, 3]


def test_a_notebook_class_reaches_a_worker():
    assert joblib.Parallel(2)([joblib.delayed(size_of)(define(4)(1.0))]) == [4]


def test_a_class_without_fields():
    @nbopt.objective
    class Bare(NamedTuple):
        def size(self):
            return 7

    assert size_of(Bare()) == 7


def test_other_peoples_tuples_keep_a_field_of_a_methods_name():
    class Box(NamedTuple):
        size: int

    assert numba.njit(lambda box: box.size)(Box(3)) == 3


def test_fields_become_plain_arrays():
    for values in ([1.0, 3.0], pd.Series([1.0, 3.0]), np.array([1, 0, 3], ">f4")[::2]):
        plain = prepare(Total(values), "loss", ("size",)).values
        assert (plain.dtype, plain.flags.c_contiguous, plain.tolist()) == (np.float64, True, [1, 3])
    for values, cause in (({}, "dict"), (sparse.eye_array(2), "sparse")):
        with pytest.raises(TypeError, match=rf"loss\.values.*{cause}"):
            prepare(Total(values), "loss", ("size",))


def test_what_is_wrong_with_a_class_is_named():
    with pytest.raises(TypeError, match="NamedTuple"):
        nbopt.objective(dict)
    with pytest.raises(TypeError, match="no method 'loss'"):
        minimize(Total(np.ones(2)), [0.0], 0.5)

    @nbopt.objective
    class Pythonic(NamedTuple):
        def size(self):
            return 1

        def loss(self, w, i):
            return pd.Series(w).sum()

        def add_gradient(self, w, i, scale, out):
            out[0] += scale

    with pytest.raises(TypeError, match=r"Pythonic\.loss does not compile"):
        minimize(Pythonic(), [0.0], 0.5)


@nbopt.objective
class Expressions(NamedTuple):
    """The forms that are compiled to loops, and near misses that are not."""

    X: np.ndarray

    def products(self, w):
        return self.X[0] @ w + np.dot(w, self.X[1]) + self.X[:, 0].copy() @ self.X[:, 1].copy()

    def updates(self, out, x):
        out += 2 * x
        out -= x * (out @ out)
        out *= 0.5 * x
        kept = 0.25 * x
        out += kept
        out += x * x
        return kept

    def shifted(self, out):
        out[1:] += 2.0 * out[:-1]
        out[:-1] -= 3.0 * out[1:]
        out += 0.5 * out


@pytest.mark.parametrize("length", [1, 37])
def test_array_expressions_mean_what_they_do_in_numpy(length):
    @numba.njit()
    def compiled(objective, out, x):
        return objective.products(out), objective.updates(out, x), objective.shifted(out)

    generator = np.random.default_rng(0)
    objective, x = Expressions(generator.random((2, 37))), generator.random(length)
    ours, plain = np.tile(generator.random(37), (2, 1))
    found, wanted = compiled(objective, ours, x), compiled.py_func(objective, plain, x)
    assert found[0] == pytest.approx(wanted[0])
    np.testing.assert_allclose([*found[1], *ours], [*wanted[1], *plain])
    with pytest.raises(ValueError, match="sum differ in length"):
        compiled(objective, ours, np.ones(5))
    with pytest.raises(ValueError, match="product differ in length"):
        compiled(objective, np.ones(5), x)
