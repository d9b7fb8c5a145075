"""The online learner."""

import hashlib
from collections.abc import Iterable
from operator import length_hint
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from nbopt._compiler.methods import has_methods
from nbopt._core import checks
from nbopt._core.display import html_table
from nbopt._core.memory import require_memory
from nbopt._core.objective import prepare, try_method
from nbopt._core.progress import progress_bar, slices
from nbopt._core.random import RandomState, draw_seed
from nbopt._core.storable import storable
from nbopt._impl.ksubmodular import online_kernels as rounds
from nbopt._impl.ksubmodular.offline import raise_on_violation, read_labels
from nbopt._impl.ksubmodular.offline_kernels import new_violation
from nbopt._impl.submodular.point_kernels import new_counters
from nbopt._impl.submodular.protocol import CheckedObjective, check_objective
from nbopt._impl.submodular.trials import try_methods
from nbopt._impl.submodular.types import Objective, ObjectiveSequence
from nbopt._numeric.random_streams import new_stream
from nbopt._types import Array, Floats, Indices

if TYPE_CHECKING:
    import xarray

storable(
    "ksubmodular.Learner",
    "monotone",
    "by_gradient",
    "n_learners",
    "regrets",
    "directions",
    "probabilities",
    "labels",
    "stream",
    "log",
    lengths="gradient_norms",
    earnings="cumulative_gains",
    advantages="mixture_regrets",
    shortfall="mixing_loss",
    clock="round_state",
)(rounds.LearnerState)


@storable("ksubmodular.OnlineMaximizer", "_learner", "_order")
class OnlineMaximizer:
    """Label the items in each round before that round's k-submodular objective is known.

    Call :meth:`propose`, play its labels, and pass the objective to :meth:`update`. Against any sequence, the
    expected reward falls short of :attr:`guarantee` times the best fixed labelling's by O(n sqrt(kT)) in T
    rounds. A round takes k gains for each item, or twice that for "combined". :func:`nbopt.save` stores a
    learner, even between a proposal and its update.

    Parameters
    ----------
    n_items : int
        The size n of every objective.
    n_labels : int
        The number k of labels. It must be at least 2, or 1 if `monotone`.
    monotone : bool, default=False
        Whether no gain is ever negative. That raises the guarantee from 1/2 to k / (2k - 1).
    method : {"combined", "approachability", "published"}, default="combined"
        "approachability" is Soma's learner, which aims at the guarantee and no higher. "published" is the
        same with the paper's `direction`. "combined" also runs follow-the-leader, in which each item plays
        its best label so far, and favours the learner that has done better.
    direction : {"regret-matching", "gradient"}, optional
        How the approachability learner chooses its halfspace: by its positive regrets, or by online gradient
        ascent, as in the paper. Neither needs a step size or the scale of the gains. By default it is
        "gradient" for "published", and otherwise "regret-matching".
    random_state : int or numpy.random.Generator, optional
        Fixes the proposals.

    See Also
    --------
    maximize : Label the items of one known objective.

    Examples
    --------
    >>> from nbopt.ksubmodular import OnlineMaximizer
    >>> from nbopt.objectives import k_cut
    >>> triangle = k_cut([[0, 1, 1], [1, 0, 1], [1, 1, 0]])
    >>> learner = OnlineMaximizer(3, 3, random_state=0)
    >>> for _ in range(100):
    ...     labels = learner.propose()
    ...     reward = learner.update(triangle)
    >>> sorted(labels.tolist()), reward
    ([1, 2, 3], 3.0)
    """

    def __init__(
        self,
        n_items: int,
        n_labels: int,
        *,
        monotone: bool = False,
        method: Literal["combined", "approachability", "published"] = "combined",
        direction: Literal["regret-matching", "gradient"] | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.n_items = checks.integer(n_items, "n_items", at_least=1)
        self.n_labels, self.monotone = read_labels(n_labels, monotone)
        self.method = checks.option(method, "method", ("combined", "approachability", "published"))
        if direction is None:
            direction = "gradient" if method == "published" else "regret-matching"
        self.direction = checks.option(direction, "direction", ("regret-matching", "gradient"))
        n, k = self.n_items, self.n_labels
        require_memory(48 * n * k, f"A learner of {n:,} items and {k:,} labels", "Use fewer of either.")
        self._order: str | None = None
        self._learner = rounds.LearnerState(
            monotone=self.monotone,
            by_gradient=direction == "gradient",
            n_learners=2 if method == "combined" else 1,
            regrets=np.zeros((n, k)),
            directions=np.zeros((n, k)),
            gradient_norms=np.zeros(n),
            cumulative_gains=np.zeros((n, k)),
            probabilities=np.zeros((n, k)),
            labels=np.zeros((2, n), np.int64),
            mixture_regrets=np.zeros(2),
            mixing_loss=np.zeros(1),
            round_state=np.array([0, rounds.NOT_PROPOSED], np.int64),
            stream=new_stream(draw_seed(random_state), 0),
            log=np.zeros((0, 4)),
        )

    def __repr__(self) -> str:
        options = f"monotone={self.monotone}, method={self.method!r}, direction={self.direction!r}"
        return f"OnlineMaximizer({self.n_items}, {self.n_labels}, {options})"

    def _repr_html_(self) -> str:
        summary = {"n_rounds": self.n_rounds, "guarantee": self.guarantee}
        if len(log := self._learner.log[: self.n_rounds]):
            summary |= {
                "mean reward": log[:, rounds.REWARD].mean(),
                "regret bound": log[-1, rounds.REGRET_BOUND],
            }
        return html_table(repr(self), summary)

    @property
    def n_rounds(self) -> int:
        """The number of updates so far."""
        return int(self._learner.round_state[rounds.N_ROUNDS])

    @property
    def guarantee(self) -> float:
        """The share of the best fixed labelling's reward against which regret is measured."""
        return rounds.approximation_ratio(self.n_labels, self.monotone)

    def propose(self) -> Indices:
        """Return this round's labels, from 1 to k, with shape (n,). They stay until the update."""
        self._reserve_history(1)
        rounds.propose(self._learner)
        return self._learner.labels[self._learner.round_state[rounds.PLAYED]].copy()

    def update(self, objective: Objective) -> float:
        """Learn from this round's objective, and return its value at the proposed labels.

        Parameters
        ----------
        objective : objective
            From :mod:`nbopt.objectives`, or your own. Its items only ever move from 0 to a label.

        Raises
        ------
        ValueError
            If nothing has been proposed, or if the objective has another size or other names for its items,
            or shows gains that its kind does not allow. The learner is then unchanged.
        """
        if self._learner.round_state[rounds.PLAYED] == rounds.NOT_PROPOSED:
            raise ValueError("update needs labels to evaluate; call propose first, in every round")
        checked, (gains, violation, counters) = self._checked(objective), self._scratch()
        order = self._order_of(checked.items.index)
        rounds.update(checked.objective, self._learner, gains, violation, counters)
        raise_on_violation(violation, counters, self.monotone)
        self._order = order
        return float(self._learner.log[self.n_rounds - 1, rounds.REWARD])

    def run(self, sequence: Iterable[Objective] | ObjectiveSequence, *, progress: bool = False) -> Floats:
        """Propose and update for each objective of a stored sequence, and return the rewards.

        The result is that of the same calls one by one. If a round is refused, those before it have been
        learned.

        Parameters
        ----------
        sequence : iterable of objectives, or a class marked with :func:`nbopt.objective`
            The class has the methods ``size()``, the number of rounds, and ``at(t)``, which returns a round's
            objective. The whole loop is then compiled.
        progress : bool, default=False
            Whether to show a bar.
        """
        first = self.n_rounds
        if has_methods(type(sequence)) and not hasattr(sequence, "gain"):
            self._run_compiled(prepare(sequence, "sequence", ("size", "at")), progress)
        elif not isinstance(sequence, Iterable) or hasattr(sequence, "gain"):
            raise TypeError("sequence must be a list of objectives, or have the methods size and at")
        else:
            with progress_bar(progress, length_hint(sequence) or None, "rounds") as advance:
                for objective in sequence:
                    self.propose()
                    self.update(objective)
                    advance(1)
        return self._learner.log[first : self.n_rounds, rounds.REWARD].copy()

    def _run_compiled(self, sequence: Any, progress: bool) -> None:
        length = checks.integer(try_method(sequence, "size"), "sequence.size()")
        require_memory(64 * length, f"The history of {length:,} rounds", "Play fewer.")
        for t in {0, length - 1} if length else ():
            self._checked(try_method(sequence, "at", t))
        self._reserve_history(length)
        gains, violation, counters = self._scratch()
        with progress_bar(progress, length, "rounds") as advance:
            for start, stop in slices(length):
                if (
                    t := rounds.play(sequence, start, stop, self._learner, gains, violation, counters)
                ) < stop:
                    self._checked(sequence.at(t))
                    raise_on_violation(violation, counters, self.monotone)
                advance(stop - start)

    def history(self) -> "xarray.Dataset":
        """Return the rounds so far, along the dimension ``round``, which counts from 1.

        Returns
        -------
        xarray.Dataset
            ``reward`` is the value of the labels that were played. ``approachability`` and, if combined,
            ``leader`` are those of each learner's labels. ``regret_bound`` is a certificate: in expectation,
            `guarantee` times the best fixed labelling's total so far exceeds the total reward by no more than
            this.
        """
        import xarray

        columns = {"reward": rounds.REWARD, "approachability": rounds.APPROACHABILITY}
        columns |= {"leader": rounds.LEADER} if self.method == "combined" else {}
        columns |= {"regret_bound": rounds.REGRET_BOUND}
        log = self._learner.log[: self.n_rounds]
        variables = {name: ("round", log[:, column].copy()) for name, column in columns.items()}
        return xarray.Dataset(variables, {"round": np.arange(1, len(log) + 1)}, {"guarantee": self.guarantee})

    def _checked(self, objective: Any) -> CheckedObjective:
        checked = check_objective(objective)
        if checked.size != self.n_items:
            raise ValueError(
                f"objective has {checked.size} items, but the learner has n_items={self.n_items}"
            )
        try_methods(checked, self.n_labels, n_labels=self.n_labels, by_shape=True)
        return checked

    def _order_of(self, names: Any) -> str | None:
        """A digest of the items' names, which must stay in one order since the learner goes by position."""
        if names is None:
            return self._order
        order = hashlib.sha256(repr(names.tolist()).encode()).hexdigest()
        if self._order not in (None, order):
            raise ValueError("objective names its items differently from earlier rounds, or in another order")
        return order

    def _scratch(self) -> tuple[Floats, Array, Indices]:
        return np.empty((2, self.n_items, self.n_labels)), new_violation(), new_counters()

    def _reserve_history(self, n_more: int) -> None:
        log = self._learner.log
        if self.n_rounds + n_more > len(log):
            self._learner = self._learner._replace(log=np.pad(log, [(0, max(n_more, len(log))), (0, 0)]))
