"""The layer `CRF`."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from nbopt._core import checks
from nbopt._core.memory import require_memory
from nbopt._impl.crf.automata import compile_patterns, require_automaton_fits
from nbopt._impl.crf.chain import ChainGraph
from nbopt._impl.crf.inputs import as_list
from nbopt._impl.crf.labels import Constraints, Pattern, as_indices
from nbopt._impl.crf.tags import read_forbidden
from nbopt._impl.torch.likelihood import Batch, Likelihood
from nbopt._types import Array


class CRF(nn.Module):
    """A conditional random field on a network's scores, with label patterns of any order.

    A labelling scores its labels' entries in `scores`, plus the weight of every pattern each time that it
    occurs. The likelihood and its gradient are exact, and cost O(P K) a position for K labels and P states,
    one for each label and each proper prefix of a pattern. The work is done on the CPU in float64, on as many
    threads as PyTorch has. Tensors on a GPU are copied there and back.

    Parameters
    ----------
    n_labels : int
        K, the number of labels. They are the integers from 0 to K - 1.
    order : int, default=1
        Without `patterns`, every string of 2 to ``order + 1`` labels gets a weight, and so do the first and
        the last label of a sequence. That is about ``K ** (order + 1)`` weights.
    patterns : list of tuples of labels, optional
        The only strings that get a weight, of any length. A few long ones cost far less than a high `order`.
    forbidden : list of tuples of labels, "bio" or "bioes", optional
        Strings of labels that have probability 0, as in :class:`nbopt.hocrf.CRF`. A scheme needs `tags`.
    tags : list of str, optional
        The chunk tag that each label stands for, such as ``["O", "B-PER", "I-PER"]``.

    Attributes
    ----------
    patterns : tuple of tuples
        The patterns that have a weight. By default they begin with all the pairs, in order, so that at order
        1 ``weights.view(K, K)`` is the transition matrix.
    weights : Parameter of shape (len(patterns),)
        Their weights, which start at 0.
    first_weights, last_weights : Parameter of shape (K,), or None
        The weights of a sequence's first and last label. They are ``None`` if `patterns` was given.

    See Also
    --------
    nbopt.hocrf.CRF : Learns the scores too, from sparse features.

    Examples
    --------
    >>> import torch
    >>> from nbopt.torch import CRF
    >>> crf = CRF(2, forbidden=[(1, 1)])
    >>> scores = torch.tensor([[[0.0, 2.0], [0.0, 1.0], [0.0, 2.0]]], requires_grad=True)
    >>> loss = -crf(scores, torch.tensor([[1, 0, 1]])).mean()
    >>> loss.backward()
    >>> round(loss.item(), 3), crf.decode(scores)
    (0.292, [[1, 0, 1]])
    """

    def __init__(
        self,
        n_labels: int,
        *,
        order: int = 1,
        patterns: Iterable[Sequence[int]] | None = None,
        forbidden: Iterable[Sequence[int]] | Literal["bio", "bioes"] | None = None,
        tags: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        self.n_labels = n_labels = checks.integer(n_labels, "n_labels", at_least=1)
        order = checks.integer(order, "order")
        require_automaton_fits(n_labels + 1, n_labels)
        if patterns is None:
            self.patterns = _all_patterns(n_labels, order)
        else:
            self.patterns = _read_patterns(patterns, n_labels, "patterns")
        constraints = _read_constraints(forbidden, tags, n_labels)
        topology = compile_patterns(self.patterns, constraints.patterns, n_labels)
        self._graph = ChainGraph(list(range(n_labels)), topology, constraints)
        self.weights = nn.Parameter(torch.zeros(len(self.patterns)))
        self.first_weights = nn.Parameter(torch.zeros(n_labels)) if patterns is None else None
        self.last_weights = nn.Parameter(torch.zeros(n_labels)) if patterns is None else None

    def reset_parameters(self) -> None:
        """Set every weight to 0."""
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def extra_repr(self) -> str:
        return f"n_labels={self.n_labels}, n_patterns={len(self.patterns)}"

    def forward(self, scores: Tensor, labels: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the log-likelihood of each sequence's labels.

        Parameters
        ----------
        scores : Tensor of shape (batch, T, K)
            The log potential of each label at each position. ``-inf`` rules a label out there.
        labels : integer Tensor of shape (batch, T)
            Any value may stand at a masked position.
        mask : Tensor of shape (batch, T), optional
            True or 1 at the positions that count. The others are skipped wherever they lie, so padding may be
            on either side, and the later pieces of a word may be left out.

        Returns
        -------
        Tensor of shape (batch,)
            It has a first derivative in `scores` and in the weights. It is ``-inf`` for labels that are
            forbidden, and 0 for an empty sequence.

        Raises
        ------
        InfeasibleError
            If a sequence has no labelling at all. Its ``witness`` is the sequence's index.
        """
        weights = self._all_weights()
        batch, given = self._batch(weights, scores, mask), _by_position(labels, "labels", scores)
        if given.dtype.kind not in "iu":
            raise TypeError(f"labels must hold integers; got dtype {given.dtype}")
        return _LogLikelihood.apply(scores, weights, Likelihood(batch, given))

    def decode(self, scores: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """Return the most probable labels of each sequence, one for each position that `mask` keeps."""
        return self._batch(self._all_weights(), scores, mask).decode()

    def marginals(self, scores: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the labels' probabilities, shaped like `scores` and 0 where masked, with no gradient."""
        probabilities = self._batch(self._all_weights(), scores, mask).marginals()
        return torch.from_numpy(probabilities).to(scores.dtype).to(scores.device)

    def _all_weights(self) -> Tensor:
        if self.first_weights is None or self.last_weights is None:
            return self.weights
        return torch.cat([self.weights, self.first_weights, self.last_weights])

    def _batch(self, weights: Tensor, scores: Tensor, mask: Tensor | None) -> Batch:
        if not (isinstance(scores, Tensor) and scores.is_floating_point()):
            raise TypeError(
                f"scores must be a tensor of floats; got {getattr(scores, 'dtype', type(scores))}"
            )
        if scores.ndim != 3 or scores.shape[2] != self.n_labels:
            raise ValueError(f"scores must have shape (batch, T, {self.n_labels}); got {tuple(scores.shape)}")
        if self.weights.shape != (len(self.patterns),):
            raise ValueError(
                f"weights must have shape ({len(self.patterns)},); got {tuple(self.weights.shape)}"
            )
        kept = np.ones(scores.shape[:2], bool) if mask is None else _by_position(mask, "mask", scores)
        if kept.dtype != bool and not ((kept == 0) | (kept == 1)).all():
            raise ValueError("mask must hold only 0 and 1, or booleans")
        arrays = _array(weights).astype(np.float64), _array(scores), kept.astype(bool)
        return Batch(self._graph, *arrays, torch.get_num_threads())


class _LogLikelihood(torch.autograd.Function):
    """Ties a computed `Likelihood` to the tensors that it came from."""

    @staticmethod
    def forward(context: Any, scores: Tensor, weights: Tensor, likelihood: Likelihood) -> Tensor:
        context.likelihood = likelihood
        context.forms = [(each.dtype, each.device) for each in (scores, weights)]
        dtype = torch.promote_types(scores.dtype, torch.float32)  # half precision is too coarse for a loss
        return torch.tensor(likelihood.values, dtype=dtype, device=scores.device)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError("nbopt.torch.CRF has no second derivative, so create_graph must be false")
        gradients = context.likelihood.gradients(_array(upstream).astype(np.float64))
        pairs = zip(gradients, context.forms, strict=True)
        return *(torch.from_numpy(each).to(dtype).to(device) for each, (dtype, device) in pairs), None


def _array(tensor: Tensor) -> Array:
    is_narrow = tensor.is_floating_point() and tensor.dtype != torch.float64  # NumPy has no bfloat16
    return (tensor.detach().float() if is_narrow else tensor).numpy(force=True)


def _by_position(value: Any, name: str, scores: Tensor) -> Array:
    array = _array(value) if isinstance(value, Tensor) else checks.numeric_array(value, name)
    checks.require_shape(array, name, tuple(scores.shape[:2]))
    return array


def _all_patterns(n_labels: int, order: int) -> tuple[Pattern, ...]:
    what = f"Every string of up to {order + 1} labels"
    n_strings = max(float(n_labels) ** min(order + 1, 300 / np.log10(n_labels + 1)), order**2)
    require_memory(400 * n_strings, what, "Lower order, or list patterns.")
    return tuple(each for length in range(2, order + 2) for each in product(range(n_labels), repeat=length))


def _read_patterns(patterns: Any, n_labels: int, name: str) -> tuple[Pattern, ...]:
    if isinstance(patterns, Tensor | np.ndarray):
        patterns = patterns.tolist()
    listed = sorted(patterns) if isinstance(patterns, set | frozenset) else as_list(patterns, name, "tuples")
    for pattern in listed:
        if not isinstance(pattern, tuple | list) or not pattern:
            raise TypeError(f"{name} must hold tuples of one or more labels; got {pattern!r}")
    labels = (
        tuple(checks.integer(k, f"a label in {name}", at_most=n_labels - 1) for k in each) for each in listed
    )
    return tuple(dict.fromkeys(labels))


def _read_constraints(forbidden: Any, tags: Any, n_labels: int) -> Constraints:
    names = [] if tags is None else as_list(tags, "tags", "strings")
    if tags is not None and not len(names) == len(set(names)) == n_labels:
        raise ValueError(f"tags must have {n_labels} different names, one for each label; got {names!r:.80}")
    if not isinstance(forbidden, str):
        return Constraints(
            list(_read_patterns([] if forbidden is None else forbidden, n_labels, "forbidden")), [], []
        )
    if tags is None:
        raise ValueError(f"forbidden={forbidden!r} needs tags, the chunk tag of each label")
    patterns, first, last = read_forbidden(forbidden, names)
    return Constraints(
        as_indices(patterns, names), list(map(names.index, first)), list(map(names.index, last))
    )
