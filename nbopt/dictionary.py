"""Sparse codes whose atoms are chosen from a set of candidates, and stay members of it.

Signals and atoms are rows. Selection is greedy: each round offers one more atom to all the signals, and a
signal may take it in place of one that it holds.

References
----------
Fujii and Soma, "Fast greedy algorithms for dictionary selection with generalized sparsity constraints",
NeurIPS 2018.

Stan, Zadimoghaddam, Krause and Karbasi, "Probabilistic submodular maximization in sub-linear time",
ICML 2017.

Krause and Cevher, "Submodular dictionary selection for sparse representation", ICML 2010.

Mairal, Bach, Ponce and Sapiro, "Online learning for matrix factorization and sparse coding", JMLR 2010.

de Rooij, van Erven, Grünwald and Koolen, "Follow the leader if you can, hedge if you must", JMLR 2014.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from nbopt._core import checks
from nbopt._core.estimator import all_or_nothing, store_parameters
from nbopt._core.exports import publish
from nbopt._core.labels import Axis, label_table
from nbopt._core.lazy import is_lazy
from nbopt._core.memory import require_memory
from nbopt._core.progress import progress_bar
from nbopt._core.random import RandomState, draw_seed, new_generator
from nbopt._core.storable import storable
from nbopt._core.threads import use_threads
from nbopt._impl.dictionary import migrations  # noqa: F401
from nbopt._impl.dictionary.base import Selector
from nbopt._impl.dictionary.candidates import FILTERS, basis_1d
from nbopt._impl.dictionary.coding import RULES, require_in_range
from nbopt._impl.dictionary.constraints import Average, Block, Constraint, Partition, PerAtom, Sparsity
from nbopt._impl.dictionary.offline import SelectionSettings, fit_dictionary
from nbopt._impl.dictionary.online import OnlineState
from nbopt._impl.dictionary.selection import GAIN_RULES
from nbopt._impl.dictionary.tables import code_table, with_stops
from nbopt._types import Floats

__all__ = [
    "Average",
    "Block",
    "DictionarySelection",
    "OnlineDictionarySelection",
    "Partition",
    "PerAtom",
    "omp",
    "patch_candidates",
]


@storable("dictionary.DictionarySelection")
class DictionarySelection(Selector):
    """Choose the candidates whose sparse combinations fit the signals best.

    For T signals of length d, n candidates, k atoms and s nonzero weights, the default takes at most
    ``T n (d + k s^2)`` steps, and far fewer in practice since a round changes few signals. It needs
    ``16 T n + 24 n^2`` bytes. The problem is NP-hard. With orthonormal candidates and a limit for each
    signal, every method captures at least ``1 - 1/e`` of the best dictionary's energy.

    Parameters
    ----------
    n_atoms : int
        The size of the dictionary. It may not exceed the number of distinct candidates.
    candidates : array-like of shape (n_candidates, n_features), optional
        The vectors from which the atoms are chosen. They are normalised, and zero ones and repeats up to a
        factor are left out. By default they are the training rows.
    n_nonzero : int or array-like of shape (n_samples,), default=5
        The most atoms in a signal's code, under every constraint.
    constraint : Average, Block, Partition or PerAtom, optional
        A further limit on the codes, in ``fit`` and in ``transform``.
    method : {"auto", "published", "replacement-greedy", "replacement-omp", "sds-ma", "sds-omp"}
        How a candidate's gain is computed. The default, "auto", is Replacement Greedy, whose gains are exact,
        except under `Average`, where it is Replacement OMP. "published" is Fujii and Soma's Replacement OMP.
        The last two are baselines, and "sds-omp" takes no constraint.
    refine : bool or {"minibatch", "mod"}, default=False
        Whether to go on to learn the atoms, which then leave the candidate set. True is "minibatch", or
        under `Block` and `PerAtom` "mod", the method of optimal directions on all the rows.
    refine_steps : int, optional
        The length of the refinement. By default 200 batches of 512 rows, or 10 steps of "mod", and up to
        ten times as many while the error still falls.
    subsample : int, "auto" or None, default="auto"
        How many random rows the selection sees. None is all of them, and so is "auto" without `refine`;
        with it, "auto" is 500 or ``2 * n_atoms`` if that is more. `Block` and `PerAtom` need all the rows.
    n_candidates : int, default=1000
        Without `candidates`, at most this many random rows are used, or ``2 * n_atoms`` if that is more.
    smoothness : float or "coherence", default=1.0
        Replacement OMP's constant M. "coherence" is the theory's: 1 plus the largest product of two
        candidates, in absolute value.
    decay : bool, default=False
        Whether round i of Replacement OMP uses ``M / sqrt(i)``. It makes "auto" Replacement OMP.
    rule : {"exact", "correlation"}, default="exact"
        How coding picks atoms; see :func:`omp`.
    sparse_output : bool, default=False
        Whether codes are a ``scipy.sparse.csr_array``.
    random_state : int or numpy.random.Generator, optional
        Fixes the samples of rows and the batches. Selection itself draws nothing.
    n_jobs : int, optional
        The number of threads, each of which works on different signals. They do not change the result.
    progress : bool, default=False
        Whether to show a bar.

    Attributes
    ----------
    selected_ : ndarray of shape (n_atoms,)
        Indices into `candidates`, or into the training rows, in the order chosen. Ties go to the first.
    components_ : ndarray of shape (n_atoms, n_features)
        The atoms: those candidates with norm 1, or with `refine` the atoms that were learned from them.
    codes_ : ndarray or scipy.sparse.csr_array of shape (n_samples, n_atoms)
        The training rows' codes, on the supports that they held when the selection ended. Those differ from
        the ones that ``transform`` finds, which are given instead after a subsample or refinement.
    error_ : float
        The share of the training rows' energy that `codes_` misses.
    converged_ : bool
        True without `refine`, since selection ends by itself. With it, whether the error had levelled off:
        the last quarter of `refine_steps` took less than 1% off it. It warns only at the default length.
    n_iter_ : int
        The rounds of selection plus the steps of refinement.

    See Also
    --------
    OnlineDictionarySelection : Select from a stream of signals.
    patch_candidates : Cosine and wavelet candidates for image patches.
    omp : Code signals by any atoms.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from nbopt.dictionary import DictionarySelection, patch_candidates
    >>> X = load_digits().data
    >>> X = X - X.mean(axis=1, keepdims=True)
    >>> model = DictionarySelection(20, candidates=patch_candidates(8), n_nonzero=8).fit(X)
    >>> model.transform(X).shape, round(model.error_, 1)
    ((1797, 20), 0.2)
    """

    constraint: Constraint
    method: str
    refine: bool | str
    refine_steps: int | None
    subsample: int | str | None
    smoothness: float | str
    decay: bool

    def __init__(
        self,
        n_atoms: int,
        *,
        candidates: ArrayLike | None = None,
        n_nonzero: ArrayLike = 5,
        constraint: Constraint = None,
        method: Literal[
            "auto", "published", "replacement-greedy", "replacement-omp", "sds-ma", "sds-omp"
        ] = "auto",
        refine: bool | Literal["minibatch", "mod"] = False,
        refine_steps: int | None = None,
        subsample: int | Literal["auto"] | None = "auto",
        n_candidates: int = 1000,
        smoothness: float | Literal["coherence"] = 1.0,
        decay: bool = False,
        rule: Literal["exact", "correlation"] = "exact",
        sparse_output: bool = False,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @all_or_nothing
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Select the atoms.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The signals. They are not centred.
        y : ignored
            Accepted so that the estimator fits in a pipeline.

        Returns
        -------
        self
        """
        n_atoms = checks.integer(self.n_atoms, "n_atoms", at_least=1)
        exact, sparse_output = self._coding_options()
        given = self._unchecked_signals(X, reset=True)
        signals = checks.real_array(given, "X")
        sparsity = Sparsity.read(
            self.n_nonzero, self.constraint, len(signals), min(n_atoms, signals.shape[1])
        )
        settings = SelectionSettings.read(self, n_atoms, sparsity, exact)
        generator = new_generator(self.random_state)
        with use_threads(self.n_jobs):
            candidates = self._candidates(signals, Axis.of(X, -1), n_atoms, sparsity.parts, generator)
            with progress_bar(self.progress, n_atoms + settings.refine_steps, "steps") as advance:
                fitted = fit_dictionary(signals, candidates, sparsity, settings, generator, advance)
        self.selected_, self.components_, codes, self.error_, self.n_iter_, self.converged_ = fitted
        with np.errstate(over="ignore"):
            require_in_range(weights := codes.weights.astype(given.dtype, copy=False))
        self.codes_ = codes._replace(weights=weights).matrix(n_atoms, sparse_output)
        return self

    def _constraint(self) -> Constraint:
        return self.constraint


@storable("dictionary.OnlineDictionarySelection", "_stream")
class OnlineDictionarySelection(Selector):
    """Choose a dictionary from a stream of signals, with a learner for each of its slots.

    For each signal every learner draws a candidate, and is then credited with what each candidate would
    have gained after the draws of the learners before it. Each learner's regret over T signals is of the
    order of ``sqrt(T log n)`` times the largest energy. With n candidates, k atoms and s nonzero weights, a
    signal of length d costs at most ``n (d + k s^2)`` steps. How the stream is cut into calls changes
    nothing, once the candidates are fixed.

    Parameters
    ----------
    n_atoms : int
        The size of the dictionary. It may not exceed the number of distinct candidates.
    candidates : array-like of shape (n_candidates, n_features), optional
        As in :class:`DictionarySelection`. By default they are the rows of the first call.
    n_nonzero : int, default=5
        The most atoms in a signal's code.
    learning_rate : float or "auto", default="auto"
        The rate of the exponential weights, for gains in units of the largest energy so far. The theory's
        is ``sqrt(8 log(n) / T)``. "auto" is AdaHedge, which sets each learner's rate from its own past.
    method : {"auto", "published", "replacement-greedy", "replacement-omp", "sds-ma"}, default="auto"
        How a candidate's gain is computed. "auto" is Replacement Greedy. "published" is Fujii and Soma's
        Replacement OMP, here with the constant 1.
    n_candidates : int, default=1000
        Without `candidates`, at most this many random rows are used, or ``2 * n_atoms`` if that is more.
    rule : {"exact", "correlation"}, default="exact"
        How coding picks atoms; see :func:`omp`.
    sparse_output : bool, default=False
        Whether codes are a ``scipy.sparse.csr_array``.
    random_state : int or numpy.random.Generator, optional
        Fixes the draws.
    n_jobs : int, optional
        The number of threads for ``transform``. Learning is serial.
    progress : bool, default=False
        Whether to show a bar.

    Attributes
    ----------
    selected_ : ndarray of shape (n_atoms,)
        Each learner's best candidate that no earlier learner has: indices into `candidates`, or into the
        rows of the first call.
    components_ : ndarray of shape (n_atoms, n_features)
        Those candidates with norm 1.
    error_ : float
        The share of the last call's energy that was missed, each row being coded by the atoms that were
        drawn before it was learned.
    n_samples_seen_ : int
        The number of rows learned since the stream began.
    converged_ : bool
        Whether the second half of the last call's rows left the set of selected atoms as it was. A stream
        has no end to stop short of, so this never warns.
    n_iter_ : int
        The number of updates, which is one for each row since the stream began.

    See Also
    --------
    DictionarySelection : Select from all the signals at once.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.dictionary import OnlineDictionarySelection
    >>> X = np.random.default_rng(0).standard_normal((400, 6)) * [0.1, 3, 0.1, 0.1, 2, 0.1]
    >>> model = OnlineDictionarySelection(2, candidates=np.eye(6), random_state=0)
    >>> for batch in np.split(X, 4):
    ...     model = model.partial_fit(batch)
    >>> model.selected_, model.error_ < 0.01
    (array([1, 4]), True)
    """

    learning_rate: float | str
    method: str
    _stream: OnlineState

    def __init__(
        self,
        n_atoms: int,
        *,
        candidates: ArrayLike | None = None,
        n_nonzero: int = 5,
        learning_rate: float | Literal["auto"] = "auto",
        method: Literal["auto", "published", "replacement-greedy", "replacement-omp", "sds-ma"] = "auto",
        n_candidates: int = 1000,
        rule: Literal["exact", "correlation"] = "exact",
        sparse_output: bool = False,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        store_parameters(self, locals())

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Forget the past, and learn from the rows in order.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The signals, one in each row. They are not centred.
        y : ignored
            Accepted so that the estimator fits in a pipeline.

        Returns
        -------
        self
        """
        return self._learn(X, reset=True)

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn from more rows, in order.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The next signals of the stream, one in each row.
        y : ignored
            Accepted so that the estimator fits in a pipeline.

        Returns
        -------
        self
        """
        return self._learn(X, reset=not hasattr(self, "_stream"))

    @all_or_nothing
    def _learn(self, X: Any, *, reset: bool) -> Self:
        n_atoms = checks.integer(self.n_atoms, "n_atoms", at_least=1)
        if not reset and n_atoms != len(self.selected_):
            raise ValueError(
                f"n_atoms was {len(self.selected_)} when the stream began; call fit to start again"
            )
        method = checks.option(self.method, "method", ["auto", "published", *GAIN_RULES])
        aliases = {"auto": "replacement-greedy", "published": "replacement-omp"}
        gain_rule = GAIN_RULES[aliases.get(method, method)]
        rate = 0.0
        if not (isinstance(self.learning_rate, str) and self.learning_rate == "auto"):
            rate = checks.number(self.learning_rate, "learning_rate", above=0)
        exact = self._coding_options()[0]
        signals = checks.real_array(self._unchecked_signals(X, reset=reset), "X")
        n_nonzero = checks.integer(self.n_nonzero, "n_nonzero", at_least=1)
        sparsity = Sparsity.read(n_nonzero, None, 1, min(n_atoms, signals.shape[1]))
        with use_threads(self.n_jobs):
            if reset:
                seed = draw_seed(self.random_state)
                candidates = self._candidates(
                    signals, Axis.of(X, -1), n_atoms, sparsity.parts, np.random.default_rng(seed)
                )
                self._stream = OnlineState.start(candidates, n_atoms, seed)
            with progress_bar(self.progress, len(signals), "rows") as advance:
                self._stream, self.error_, self.converged_ = self._stream.updated(
                    signals, sparsity, rate, gain_rule, exact, advance
                )
        chosen = self._stream.best_candidates()
        self.selected_, self.components_ = self._stream.indices[chosen], self._stream.atoms[chosen]
        self.n_samples_seen_ = self.n_iter_ = self._stream.n_seen
        return self


def omp(
    signals: ArrayLike,
    atoms: ArrayLike,
    n_nonzero: ArrayLike | None = None,
    *,
    max_error: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    rule: Literal["exact", "correlation"] = "exact",
    sparse_output: bool = False,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Any:
    """Code signals by a few atoms each, with orthogonal matching pursuit.

    The weights are the least-squares fit on each support. The supports are greedy, and need not be the
    best. With n atoms of length d and s steps, a signal costs about ``n (d + s^2)`` operations, and
    ``n s m`` more under a mask that leaves it m entries.

    Parameters
    ----------
    signals : array-like of shape (n_signals, d) or (d,)
        The vectors to approximate, one in each row. A zero signal gets an empty code. A Dask matrix gives
        lazy codes: see :doc:`/dask`.
    atoms : array-like of shape (n, d)
        The dictionary, with an atom in each row. Atoms need not be normalised, and may be zero, repeated or
        dependent.
    n_nonzero : int or array-like of shape (n_signals,), optional
        The most atoms in a code. It has fewer if no other atom helps. Give this, `max_error` or both.
    max_error : float or array-like of shape (n_signals,), optional
        A code ends once its squared residual, over the observed entries, is at most this. To remove noise of
        standard deviation sigma, pass about ``d * (1.15 * sigma)**2``.
    mask : array-like of bool, of shape (n_signals, d) or (d,), optional
        True where an entry is observed. The others are ignored and may be NaN, and ``codes @ atoms`` fills
        them in.
    rule : {"exact", "correlation"}, default="exact"
        Each step takes the atom that lowers the error most, as SPAMS does, or the one that is most
        correlated with the residual, as scikit-learn does. Ties go to the first.
    sparse_output : bool, default=False
        Whether to return a ``scipy.sparse.csr_array``, which has no labels and two dimensions.
    n_jobs : int, optional
        The number of threads, each of which codes different signals. They do not change the result.
    progress : bool, default=False
        Whether to show a bar, for signals in memory.

    Returns
    -------
    ndarray of shape (n_signals, n) or (n,)
        The codes: `signals` is about ``codes @ atoms``. Labelled signals give labelled codes, and float32
        signals give float32 codes.

    See Also
    --------
    DictionarySelection : Choose the atoms.
    nbopt.kernels.dictionary.omp : Code one signal from compiled code.

    Examples
    --------
    >>> from nbopt.dictionary import omp
    >>> omp([[2, 2, 0], [1, 1, 5]], [[1, 0, 0], [1, 1, 0], [0, 0, 1]], 2).round(9)
    array([[0., 2., 0.],
           [0., 1., 5.]])
    >>> omp([2, float("nan"), 0.1], [[1, 1, 0], [0, 0, 1]], max_error=0.05, mask=[True, False, True]).round(9)
    array([2., 0.])
    """
    exact = checks.option(rule, "rule", RULES) == "exact"
    sparse_output, progress = checks.flag(sparse_output, "sparse_output"), checks.flag(progress, "progress")
    if n_nonzero is None and max_error is None:
        raise ValueError("give n_nonzero, max_error or both, to say where a code ends")
    if is_lazy(signals):
        from nbopt._impl.dictionary.dask import code_lazily

        aligned = np.array(checks.real_array(Axis.of(signals, -1).align(atoms, "atoms", axis=-1), "atoms"))
        code = partial(omp, atoms=aligned, rule=rule, sparse_output=sparse_output, n_jobs=1)
        codes = code_lazily(code, signals, n_nonzero=n_nonzero, max_error=max_error, mask=mask)
        return codes if sparse_output else _labelled(codes, signals, atoms)
    table = checks.numeric_array(signals, "signals")
    if table.dtype.kind == "c" or not table.size:
        checks.real_array(table, "signals")  # which refuses it
    if table.ndim not in (1, 2):
        raise ValueError(
            f"signals must be a vector, or a table with a signal in each row; got shape {table.shape}"
        )
    rows = np.atleast_2d(table)
    aligned = Axis.of(signals, -1).align(atoms, "atoms", axis=-1)
    vectors = checks.real_array(aligned, "atoms", shape=(None, rows.shape[1]))
    require_memory(32 * len(rows), "Coding", "Pass fewer rows at a time.")
    limit = len(vectors) if n_nonzero is None else n_nonzero
    sparsity = Sparsity.read(limit, None, len(rows), min(vectors.shape))
    sparsity = with_stops(sparsity, rows, signals, "signals", max_error, mask)
    with use_threads(n_jobs):
        codes = code_table(rows, vectors, sparsity, exact, sparse_output, progress)
    return codes if sparse_output else _labelled(codes if table.ndim == 2 else codes[0], signals, atoms)


def _labelled(codes: Floats, signals: Any, atoms: Any) -> Any:
    """Give the codes the labels of the signals, and those of the atoms if they have any."""
    rows, columns = Axis.of(signals, 0), Axis.of(atoms, 0)
    if rows.library is None:
        return codes
    name = "atom" if columns.name in (None, rows.name) else columns.name
    columns = Axis(rows.library, name, columns.index)
    if rows.library == "xarray" and columns.index is not None:
        columns = columns._replace(index=columns.index.to_numpy())
    if codes.ndim == 1:
        return columns.label(codes, "code")
    return label_table(codes, rows, columns, "code", front="signal")


def patch_candidates(
    size: int = 8,
    *,
    bases: Literal["dct", "haar", "db2"] | Sequence[Literal["dct", "haar", "db2"]] = ("dct", "haar", "db2"),
    constant: bool = True,
) -> Floats:
    """Return the atoms of some orthonormal bases for square patches, one basis after another.

    Each basis is the Kronecker square of a 1-D basis, and a patch is flattened by rows. The bases can
    share atoms, which the selectors leave out. The result takes ``8 size^4`` bytes for each basis.

    Parameters
    ----------
    size : int, default=8
        The side of a patch. The wavelets need an even one.
    bases : str or sequence of {"dct", "haar", "db2"}, default=all three
        The cosine basis, Haar wavelets, and Daubechies wavelets with four taps. The wavelets are periodic,
        with as many levels as `size` can be halved.
    constant : bool, default=True
        Whether to end with the constant atom, once for all the bases. Only centred patches can do without
        it. Wavelets whose `size` is not a power of 2 have none of their own, and keep all their atoms.

    Returns
    -------
    ndarray of shape (n_candidates, size * size)
        Unit rows.

    See Also
    --------
    DictionarySelection : Choose a dictionary among these atoms.

    Examples
    --------
    >>> from nbopt.dictionary import patch_candidates
    >>> patch_candidates(8).shape, patch_candidates(8, bases="dct", constant=False).shape
    ((190, 64), (63, 64))
    """
    size, constant = checks.integer(size, "size", at_least=2), checks.flag(constant, "constant")
    names: list[Any] = list(bases) if isinstance(bases, list | tuple) and bases else [bases]
    for name in names:
        if checks.option(name, "bases", ["dct", *FILTERS]) != "dct" and size % 2:
            raise ValueError(f"Wavelets need an even size; got {size}. Pass bases='dct'")
    require_memory(16 * len(names) * size**4, f"A set of candidates of size {size}", "Lower size.")
    lines = [basis_1d(name, size) for name in names]
    atoms = np.vstack([np.kron(line, line) for line in lines])
    varying = atoms[np.ptp(atoms, axis=1) > 1e-12]
    return np.vstack([varying, np.full(size * size, 1 / size)]) if constant else varying


publish(globals())
