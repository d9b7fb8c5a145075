"""Spectral norms of tensors, best rank-one approximations, and orthogonal tensors.

The spectral norm is the largest inner product with a rank-one tensor of unit norm. Its ratio to the
Frobenius norm says how well one rank-one term can fit, and is least on orthogonal tensors.

References
----------
Li, Nakatsukasa, Soma and Uschmajew, "On orthogonal tensors and best rank-one approximation ratio",
SIAM Journal on Matrix Analysis and Applications, 2018, arXiv:1707.02569.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from nbopt._core import checks
from nbopt._core.devices import check_device
from nbopt._core.exports import publish
from nbopt._core.memory import require_memory
from nbopt._core.random import RandomState, draw_seed
from nbopt._core.results import Result, over
from nbopt._core.threads import use_threads
from nbopt._impl.tensor import shapes
from nbopt._impl.tensor.batch import TensorBatch
from nbopt._impl.tensor.norms import bound_note, spectral_norms
from nbopt._impl.tensor.orthogonality import build_orthogonal, is_multiple_of_orthogonal
from nbopt._impl.tensor.search import SearchSettings
from nbopt._numeric.fields import FIELDS, Field, field_array, read_shape, rounding_tolerance
from nbopt._types import Array

__all__ = [
    "Admissibility",
    "SpectralNorm",
    "admissible",
    "is_orthogonal",
    "orthogonal_tensor",
    "ratio_lower_bound",
    "spectral_norm",
]


class SpectralNorm(Result):
    """The best rank-one approximation that was found. For a batch, the batch's axes come first.

    Attributes
    ----------
    value : float
        Attained by `vectors`, so the spectral norm is at least this.
    vectors : tuple of arrays
        A unit vector for each mode. The approximation is `value` times their outer product.
    upper_bound : float or None
        The spectral norm is at most this, rounding included. ``None`` with ``bound=False``.
    ratio : float
        `value` over the Frobenius norm. It is 1 for a rank-one tensor, and for the zero tensor.
    converged : bool
        Whether the last sweep's relative increase of the value was at most `tol`.
    bound_note : str or None
        Which bounds were used, and which were skipped and why.
    n_iter : int
        The sweeps that the best start took, over all rounds. It is 0 for a vector or a matrix. A GPU
        counts the sweeps of the slowest start beside it.
    field : {"real", "complex"}
        The field of the vectors, for which `value` and `upper_bound` hold.
    """

    value: Any
    vectors: tuple[Any, ...] = over("mode")
    upper_bound: Any
    ratio: Any
    converged: Any
    bound_note: str | None
    n_iter: Any
    field: str


class Admissibility(Result):
    """Whether a shape holds an orthogonal tensor. Its truth value is `answer`, where that is known.

    Attributes
    ----------
    answer : bool or None
        ``None`` stands for unknown.
    reason : str
        The construction or the obstruction.
    """

    answer: bool | None
    reason: str

    def __bool__(self) -> bool:
        if self.answer is None:
            raise ValueError(f"the answer is neither True nor False, so test .answer; it is {self.reason}")
        return self.answer


def spectral_norm(
    X: ArrayLike,
    *,
    field: Field | None = None,
    method: Literal["hopm", "asvd", "published"] = "hopm",
    n_starts: int = 256,
    starts: Sequence[ArrayLike] | None = None,
    n_sweeps: int | None = None,
    bound: bool = True,
    splits: Iterable[Iterable[Hashable]] | None = None,
    batch_ndim: int = 0,
    dims: Hashable | Sequence[Hashable] | None = None,
    tol: float = 1e-13,
    max_iter: int = 10_000,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = False,
    device: Literal["cpu", "cuda"] = "cpu",
) -> SpectralNorm:
    """Find the best rank-one approximation of a tensor, and bracket its spectral norm.

    The problem is NP-hard from order 3 on. Many starts run at once, the worse half is dropped every few
    sweeps, and the last eight run until they converge. The norm lies between ``value`` and
    ``upper_bound``. A sweep takes about ``3 * X.size`` operations for each start. Vectors and matrices
    are solved exactly.

    Parameters
    ----------
    X : array-like
        The tensor, real or complex and of any order. An xarray or pandas input labels the result. A batch in
        a Dask array gives lazy results: see :doc:`/dask`.
    field : {"real", "complex"}, optional
        The field of the vectors; by default that of `X`. A real tensor's complex norm can be much larger.
        Entanglement is measured by the complex one, even for a state with real amplitudes.
    method : {"hopm", "asvd", "published"}, default="hopm"
        The higher-order power method updates one mode at a time, and "published" is another name for it. The
        alternating SVD updates pairs of modes, by three warm power steps each. Its sweep visits three pairs
        and costs twice as much.
    n_starts : int, default=256
        The number of starting points. More make a poor local maximum less likely. The first is the HOSVD, the
        second the largest entry, and the others are random.
    starts : sequence of arrays, optional
        Your own starts, in place of all those: an array for each mode, of shape (n,) or (n_starts, n),
        after the axes of a batch. An earlier result's ``vectors`` will do.
    n_sweeps : int, optional
        Run every start for exactly this many sweeps, with no halving and no warning.
    bound : bool, default=True
        Whether to compute the upper bound, which on small tensors can take longer than the search.
    splits : list of sets of modes, optional
        Unfoldings for the bound to use besides its own, whatever they cost. Each is the modes of its rows, by
        xarray name or by position among the modes.
    batch_ndim : int, default=0
        The number of leading axes that index separate tensors.
    dims : sequence, optional
        The modes, by xarray name or by position. All other axes are then a batch.
    tol : float, default=1e-13
        A start has converged when a sweep increases its value by at most this fraction.
    max_iter : int, default=10000
        The limit on sweeps in the last round, in which the best starts run to convergence.
    random_state : int or numpy.random.Generator, optional
        Fixes the random starts. All tensors of a batch share them.
    n_jobs : int, optional
        Threads, over starts and tensors. The default is Numba's current count.
    progress : bool, default=False
        Whether to show a progress bar that counts the rounds of halving.
    device : {"cpu", "cuda"}, default="cpu"
        "cuda" searches on a GPU, and uses an `X` that is already there in place. See :doc:`/gpu`.

    Returns
    -------
    SpectralNorm
        With ``value``, ``vectors``, ``upper_bound``, ``ratio``, ``field`` and ``bound_note``.

    See Also
    --------
    ratio_lower_bound : The least that ``ratio`` can be for a shape.
    nbopt.kernels.tensor.spectral_norm : The search in compiled code.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.tensor import spectral_norm
    >>> W = np.zeros((2, 2, 2))
    >>> W[0, 0, 1] = W[0, 1, 0] = W[1, 0, 0] = 3**-0.5
    >>> found = spectral_norm(W, random_state=0)
    >>> round(found.value, 10), found.value <= found.upper_bound
    (0.6666666667, True)
    """
    settings = SearchSettings(
        "asvd" if checks.option(method, "method", ("hopm", "asvd", "published")) == "asvd" else "hopm",
        checks.integer(n_starts, "n_starts", at_least=1),
        None if n_sweeps is None else checks.integer(n_sweeps, "n_sweeps", at_least=1),
        checks.number(tol, "tol", at_least=0),
        checks.integer(max_iter, "max_iter", at_least=1),
        draw_seed(random_state),
    )
    bound, progress = checks.flag(bound, "bound"), checks.flag(progress, "progress")
    batch = TensorBatch(X, field, batch_ndim, dims, check_device(device))
    if splits is not None and not bound:
        raise ValueError("splits serves the upper bound, so it cannot go with bound=False")
    given = batch.read_splits(() if splits is None else splits) if bound else None
    with use_threads(n_jobs):
        if batch.lazy:
            from nbopt._impl.tensor.dask import lazy_spectral_norms

            outputs = lazy_spectral_norms(batch, starts, settings, given)
        else:
            outputs = spectral_norms(batch, starts, settings, given, progress)
    value, upper_bound, ratio, converged, n_iter, *vectors = outputs
    return SpectralNorm(
        batch.per_tensor(value, "value"),
        batch.per_mode(vectors),
        batch.per_tensor(upper_bound, "upper_bound") if bound else None,
        batch.per_tensor(ratio, "ratio"),
        batch.per_tensor(converged, "converged"),
        None if given is None else bound_note(batch, given),
        batch.per_tensor(n_iter, "n_iter"),
        batch.field,
    )


def ratio_lower_bound(shape: Sequence[int]) -> float:
    """Return a number that the ratio of spectral to Frobenius norm never falls below, in either field.

    It is one over the square root of the product of all lengths but the longest. Exactly the multiples of
    orthogonal or unitary tensors attain it, and :func:`admissible` says whether the shape has any.

    Parameters
    ----------
    shape : sequence of int
        The length of each mode, in any order.

    Returns
    -------
    float
        In [0, 1].

    See Also
    --------
    spectral_norm : Computes the ratio of a tensor.
    is_orthogonal : Tests whether a tensor attains the bound.

    Examples
    --------
    >>> from nbopt.tensor import ratio_lower_bound
    >>> ratio_lower_bound((4, 9, 4))
    0.25
    """
    lengths = sorted(read_shape(shape))[:-1]
    size = math.prod(lengths)
    return 1 / math.sqrt(size) if size < 1e300 else math.exp(-math.log(size) / 2)


def is_orthogonal(X: ArrayLike, *, field: Field | None = None, tol: float | None = None) -> bool:
    """Test whether X is a nonzero multiple of an orthogonal tensor, or in the complex field a unitary one.

    Contracting such a tensor with unit vectors on all modes but the longest always gives a unit vector. The
    test compares
    a Gram matrix with the identity and needs no search; its side is ``m = X.size // max(X.shape)``, and it
    takes ``m * X.size`` operations. Beyond a side of 2,048 the definition is tried on random vectors.

    Parameters
    ----------
    X : array-like
        The tensor, with its modes in any order. A real tensor of an integer dtype is tested without rounding.
    field : {"real", "complex"}, optional
        "real" tests for an orthogonal tensor and "complex" for a unitary one. By default it is the field of
        `X`.
    tol : float, optional
        The largest relative error in the Gram matrix. By default 1e-10, or 1e-5 for float32.

    Returns
    -------
    bool
        True exactly when the ratio of the norms equals :func:`ratio_lower_bound`.

    See Also
    --------
    orthogonal_tensor : Builds such a tensor.
    admissible : Says whether a shape has one.

    Examples
    --------
    >>> from nbopt.tensor import is_orthogonal
    >>> complex_product = [[[1, 0], [0, 1]], [[0, 1], [-1, 0]]]
    >>> is_orthogonal(complex_product), is_orthogonal(complex_product, field="complex")
    (True, False)
    """
    given = checks.numeric_array(X, "X")
    tol = rounding_tolerance(tol, given, "X")
    if given.ndim == 0:
        raise ValueError("X must have at least one axis; got a scalar")
    with use_threads(1):
        return is_multiple_of_orthogonal(field_array(given, "X", field), given, tol)


def admissible(shape: Sequence[int], *, field: Field = "real") -> Admissibility:
    """Say whether an orthogonal or unitary tensor of this shape exists, and why.

    The complex answer is always known. The real one is Hurwitz's problem on products of sums of squares,
    which is open. It is known here for order 3 when the shortest mode is at most 9, or the two longest are
    equal, and wherever a construction or the Hopf-Stiefel condition settles it. No tensor is built.

    Parameters
    ----------
    shape : sequence of int
        The length of each mode, in any order.
    field : {"real", "complex"}, default="real"
        "real" is for an orthogonal tensor, and "complex" for a unitary one.

    Returns
    -------
    Admissibility
        With ``answer`` and ``reason``. Where the answer is True, :func:`orthogonal_tensor` builds one.

    See Also
    --------
    orthogonal_tensor : Builds such a tensor.
    ratio_lower_bound : The ratio of norms that it attains.

    Examples
    --------
    >>> from nbopt.tensor import admissible
    >>> [admissible(shape).answer for shape in [(8, 8, 8), (3, 3, 3), (11, 11, 20)]]
    [True, False, None]
    >>> admissible((3, 3, 3)).reason
    'by the Hopf-Stiefel condition, modes 3 and 3 need a longest mode of 4'
    """
    lengths = read_shape(shape)
    if len(lengths) > 64:
        raise ValueError(f"shape has {len(lengths)} lengths, but an array has at most 64 axes")
    return Admissibility(*shapes.decide_admissible(lengths, checks.option(field, "field", FIELDS)))


def orthogonal_tensor(
    shape: Sequence[int], *, field: Field = "real", rotate: bool = False, random_state: RandomState = None
) -> Array:
    """Build an orthogonal or unitary tensor: one with spectral norm 1 and the least possible ratio.

    The constructions are reshaped identity matrices, the division algebras, Hurwitz-Radon families, signed
    xor tables, and their restrictions, direct sums and chains. The time is about that of filling the array.

    Parameters
    ----------
    shape : sequence of int
        In any order. ``(n, n, n)`` gives the multiplication table of the complex numbers, quaternions or
        octonions for n = 2, 4 and 8.
    field : {"real", "complex"}, default="real"
        "real" is for an orthogonal tensor, and "complex" for a unitary one.
    rotate : bool, default=False
        Multiply each mode by a random orthogonal or unitary matrix. Otherwise the entries are 0, 1 and -1.
    random_state : int or numpy.random.Generator, optional
        Fixes the rotations.

    Returns
    -------
    ndarray
        Of float64 or complex128.

    Raises
    ------
    ValueError
        If no such tensor exists or none is known, with the reason that :func:`admissible` gives.

    See Also
    --------
    admissible : Says whether one exists, without building it.
    is_orthogonal : Tests a tensor.

    Examples
    --------
    >>> from nbopt.tensor import is_orthogonal, orthogonal_tensor
    >>> orthogonal_tensor((4, 4, 4))[1, 2]  # i times j is k
    array([0., 0., 0., 1.])
    >>> is_orthogonal(orthogonal_tensor((10, 10, 16), rotate=True))
    True
    """
    lengths, rotate, seed = read_shape(shape), checks.flag(rotate, "rotate"), draw_seed(random_state)
    verdict = admissible(lengths, field=field)
    if not verdict.answer:
        raise ValueError(f"cannot build a {field} tensor of shape {lengths}: {verdict.reason}")
    dtype = np.dtype(complex if field == "complex" else float)
    entries = min(math.prod(lengths), 2**900) * (6 if rotate else 1)
    require_memory(dtype.itemsize * entries, f"A tensor of shape {lengths}", "Choose a smaller shape.")
    with use_threads(1):
        return build_orthogonal(lengths, dtype, np.random.default_rng(seed) if rotate else None)


publish(globals())
