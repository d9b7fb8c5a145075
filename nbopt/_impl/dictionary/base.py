"""What the two selectors share: their candidates, and coding by their atoms."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from nbopt._core import checks
from nbopt._core.estimator import check_table
from nbopt._core.labels import Axis
from nbopt._core.lazy import is_lazy, require_in_memory
from nbopt._core.random import RandomState
from nbopt._core.threads import use_threads
from nbopt._core.typing import MatrixLike
from nbopt._impl.dictionary.candidates import Candidates, distinct_candidates
from nbopt._impl.dictionary.coding import RULES
from nbopt._impl.dictionary.constraints import Block, Constraint, Partition, Sparsity
from nbopt._impl.dictionary.tables import code_table, with_stops
from nbopt._types import Array, Floats, Indices


class Selector(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    n_atoms: int
    candidates: Any
    n_nonzero: Any
    n_candidates: int
    rule: str
    sparse_output: bool
    random_state: RandomState
    n_jobs: int | None
    progress: bool
    selected_: Indices
    components_: Floats
    converged_: bool
    n_iter_: int

    def transform(
        self,
        X: ArrayLike,
        *,
        n_nonzero: ArrayLike | None = None,
        max_error: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | Sequence[Hashable] | None = None,
    ) -> Any:
        """Code the rows by orthogonal matching pursuit, within the constraint.

        Under `Average`, `Block` and `PerAtom` a row's code depends on the other rows of the call.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The signals. A Dask array gives lazy codes: see :doc:`/dask`.
        n_nonzero : int or array-like of shape (n_samples,), optional
            The most atoms in each row's code. By default it is the model's own `n_nonzero`, or with
            `max_error` there is no limit.
        max_error : float or array-like of shape (n_samples,), optional
            A code ends once its squared residual is at most this; see :func:`omp`. Under `Block`, a group's
            code ends at the sum over its rows.
        mask : array-like of bool, of shape (n_samples, n_features) or (n_features,), optional
            True where an entry is observed. The others are ignored, and may be NaN. It cannot be used under
            `Block`.
        groups : sequence of shape (n_samples,), optional
            Under `Block`, the groups of these rows. By default they are the training rows' groups.

        Returns
        -------
        ndarray or scipy.sparse.csr_array of shape (n_samples, n_atoms)
            The codes: `X` is about ``codes @ components_``. They are float32 if `X` is.

        See Also
        --------
        inverse_transform : Reconstruct the signals from their codes.
        """
        check_is_fitted(self)
        if n_nonzero is None:
            n_nonzero = self.n_nonzero if max_error is None else len(self.components_)
        if is_lazy(X):
            from nbopt._impl.dictionary.dask import transform_lazily

            if not isinstance(constraint := self._constraint(), Partition | None):
                require_in_memory(X, "X", f"{type(constraint).__name__}, which ties rows together,")
            return transform_lazily(self, X, groups, n_nonzero=n_nonzero, max_error=max_error, mask=mask)
        signals, constraint = self._unchecked_signals(X, reset=False), self._constraint()
        if groups is not None:
            if not isinstance(constraint, Block):
                raise ValueError("groups applies only under constraint=Block(...)")
            constraint = Block(groups)
        sparsity = Sparsity.read(n_nonzero, constraint, len(signals), min(self.components_.shape))
        sparsity = with_stops(sparsity.for_atoms(self.selected_), signals, X, "X", max_error, mask)
        with use_threads(self.n_jobs):
            return code_table(signals, self.components_, sparsity, *self._coding_options())

    def inverse_transform(self, X: MatrixLike) -> Array:
        """Return the signals that some codes stand for.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_atoms)
            The weight of each atom in each signal, as ``transform`` returns them.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            ``X @ components_``, in float32 if `X` is.
        """
        check_is_fitted(self)
        shape = (None, len(self.components_))
        if sparse.issparse(X):
            codes = sparse.csr_array(X)
            checks.require_shape(codes, "X", shape)
            checks.real_array(codes.data, "X", allow_empty=True)
        else:
            given = checks.numeric_array(X, "X")
            codes = checks.real_array(given, "X", shape=shape)
            codes = given if given.dtype == np.float32 else codes
        return codes @ self.components_.astype(np.float32 if codes.dtype == np.float32 else np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _constraint(self) -> Constraint:
        return None

    def _unchecked_signals(self, X: Any, *, reset: bool) -> Array:
        """X in float32 or float64, whose entries may be anything. A GPU takes its tables in the same form."""
        if sparse.issparse(X):
            raise TypeError("X must be dense, not sparse; convert it with .toarray()")
        return check_table(self, X, reset=reset, for_gpu=True)

    def _coding_options(self) -> tuple[bool, bool]:
        """Whether the rule is the exact one, and whether codes come back sparse."""
        exact = checks.option(self.rule, "rule", RULES) == "exact"
        return exact, checks.flag(self.sparse_output, "sparse_output")

    def _candidates(
        self, signals: Floats, columns: Axis, n_atoms: int, parts: Indices, generator: np.random.Generator
    ) -> Candidates:
        max_candidates = max(checks.integer(self.n_candidates, "n_candidates", at_least=1), 2 * n_atoms)
        if self.candidates is None:
            rows, indices = signals, np.flatnonzero(signals.any(axis=1))
            if len(indices) > max_candidates:
                indices = np.sort(generator.choice(indices, max_candidates, replace=False))
            source = f"the rows of X (n_samples={len(rows)}, n_features={rows.shape[1]})"
        else:
            aligned = columns.align(self.candidates, "candidates", axis=-1)
            rows = checks.real_array(aligned, "candidates", shape=(None, signals.shape[1]))
            indices, source = np.arange(len(rows)), f"the {len(rows)} candidates"
        if isinstance(self._constraint(), Partition) and len(parts) != len(rows):
            raise ValueError(f"The constraint's parts has {len(parts)} labels, for {source}")
        found = distinct_candidates(rows, indices, parts) if len(indices) else None
        n_found = 0 if found is None else len(found.atoms)
        if found is None or n_found < n_atoms:
            raise ValueError(
                f"n_atoms is {n_atoms}, but {source} give only {n_found} atoms that are not zero and differ "
                "by more than a factor. Lower n_atoms, or pass more candidates"
            )
        return found
