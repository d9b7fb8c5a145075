"""How a public function or estimator joins the contract: a `Case` in `cases/<module>.py`."""

import dataclasses
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from tests.contract import cases


@dataclass(frozen=True)
class Case:
    """One call. An estimator is built from `options`, fitted on `arrays`, and judged by its output on X.

    arrays          Arguments that take arrays. Small whole numbers, so that every dtype holds them.
    options         The other arguments.
    made            Functions that make further arguments, anew for each call.
    bad_options     For each option, values that must be refused by name.
    sparse          The arrays that may be sparse.
    any_shape       The arrays for which no number of dimensions is wrong.
    may_be_infinite The arrays in which infinity is allowed.
    may_be_empty    The arrays that may have no rows.
    sequences       The arrays whose first axis is a list of sequences.
    lazy            The arrays that may be Dask's, if the first of them is. All others must be refused.
    labelled        Gives the part of the result that must carry a labelled input's labels.
    large           Gives arrays big enough that threads are really used.
    keeps_float32   Whether float32 input gives a result that is rounded to float32.
    serial          Whether the call never starts a thread, though it takes n_jobs.
    too_large       Gives arrays, such as broadcast ones, that must be refused for their size.
    starved         Options with which the call cannot converge.
    units           Gives (arrays in other units, a function that brings that outcome back).
    outcome         Reduces the result to what is compared, where the default will not do.
    failing_checks  scikit-learn checks that cannot pass, with reasons. None if X is not a table.
    """

    target: Callable
    arrays: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    variant: str = ""
    bad_options: dict = field(default_factory=dict)
    made: dict = field(default_factory=dict)
    sparse: tuple = ()
    any_shape: tuple = ()
    may_be_infinite: tuple = ()
    may_be_empty: tuple = ()
    sequences: tuple = ()
    lazy: tuple = ()
    labelled: Callable | None = None
    large: Callable | None = None
    keeps_float32: bool = False
    serial: bool = False
    too_large: Callable | None = None
    starved: dict | None = None
    units: Callable | None = None
    outcome: Callable | None = None
    failing_checks: dict | None = field(default_factory=dict)

    def __str__(self):
        return "-".join(filter(None, [self.target.__name__, self.variant]))

    @property
    def is_estimator(self):
        return isinstance(self.target, type) and issubclass(self.target, BaseEstimator)

    def takes(self, name):
        return name in inspect.signature(self.target).parameters

    def settings(self, **options):
        made = {name: make() for name, make in self.made.items() if name not in options}
        return ({"random_state": 0} if self.takes("random_state") else {}) | self.options | made | options

    def as_sparse(self, convert):
        return {
            name: list(map(convert, self.arrays[name]))
            if name in self.sequences
            else convert(self.arrays[name])
            for name in self.sparse
        }

    def call(self, arrays=None, **options):
        arrays = self.arrays | (arrays or {})
        if self.is_estimator:
            return self.target(**self.settings(**options)).fit(**arrays)
        return self.target(**arrays, **self.settings(**options))

    def numbers(self, result, arrays=None):
        """Everything in a result, as one flat array."""
        if self.outcome:
            return _flatten(self.outcome(result))
        if self.is_estimator:
            method = next(
                name for name in ("decision_function", "predict", "transform") if hasattr(result, name)
            )
            return _flatten(getattr(result, method)((self.arrays | (arrays or {}))["X"]))
        return _flatten(result)

    def run(self, arrays=None, **options):
        return self.numbers(self.call(arrays, **options), arrays)


def _flatten(value):
    if dataclasses.is_dataclass(value):
        value = list(vars(value).values())
    elif hasattr(value, "data_vars"):
        value = list(value.data_vars.values())
    if isinstance(value, list | tuple):
        return np.concatenate([np.empty(0), *map(_flatten, value)])
    if value is None or isinstance(value, str):
        return np.empty(0)
    return np.ravel(value.toarray() if sparse.issparse(value) else np.asarray(value)) + 0.0


def cases_of(module):
    return import_module(f"tests.contract.cases.{module}").CASES


MODULES = [each.name for each in pkgutil.iter_modules(cases.__path__)]
CASES = [case for module in MODULES for case in cases_of(module)]
