"""Workloads of nbopt.laplacian. Quality is the objective, computed here from each contestant's x."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from asv_benches._graphs import GRAPH_WORKLOADS
from asv_benches._hypergraphs import fresh, planted, random_edges, real
from asv_benches._workload import Figure, Peer, Workload, asv_figures, asv_workloads
from nbopt.hypergraph import CardinalityEdge, Hypergraph
from nbopt.laplacian import classify, cluster, local_cluster, solve


class Task(NamedTuple):
    """`program` holds the peers' form of it, so that only their solvers are timed."""

    H: Hypergraph
    a: np.ndarray
    b: np.ndarray
    fixed: dict[Any, float]
    program: dict[str, Any]


def posed(H: Hypergraph, classes: np.ndarray, n_labels: int, smooth: bool) -> Task:
    """The first vertex's class against the rest."""
    places = np.random.default_rng(0).choice(H.n_vertices, n_labels, replace=False)
    inside, a, b = classes[places] == classes[0], np.zeros(H.n_vertices), np.zeros(H.n_vertices)
    if not smooth:
        return Task(H, a, b, dict(zip(H.vertices[places], 2.0 * inside - 1, strict=True)), {})
    b[places] = np.where(inside, 1 / max(inside.sum(), 1), -1 / max((~inside).sum(), 1))
    return Task(H, 0.1 * H.degrees.to_numpy().clip(1), b, {}, {})


def real_task(name: str, smooth: bool, scale: float) -> Task:
    H, classes = real(name)
    kept = np.arange(0, H.n_edges, int(1 / max(scale, 0.02)))
    H = H._select(kept, H.weights[kept])
    return posed(H, classes, 100 if name == "mushroom" else H.n_vertices // 10, smooth)


def cardinality_task(scale: float) -> Task:
    """A group costs the size of its smaller side."""
    task = real_task("contact-high-school", False, scale)
    edges = [CardinalityEdge(e, [min(k, len(e) - k) for k in range(len(e) + 1)]) for e in task.H.edges]
    return task._replace(H=Hypergraph.from_edges(edges, vertices=task.H.vertices))


def random_task(scale: float) -> Task:
    H = Hypergraph.from_edges(random_edges(scale))
    return posed(H, np.arange(H.n_vertices) % 2, H.n_vertices // 10, True)


def uniform_task(n_vertices: int, n_edges: int, size: int, scale: float) -> Task:
    generator = np.random.default_rng(0)
    edges = [generator.choice(n_vertices, size, replace=False) for _ in range(max(int(n_edges * scale), 20))]
    H = Hypergraph.from_edges([edge.tolist() for edge in edges])
    task = posed(H, np.arange(H.n_vertices) % 2, H.n_vertices // 10, False)
    return task._replace(program=hub_form(task))


def ours(task: Task, n_jobs: int | None) -> np.ndarray:
    return solve(fresh(task.H), task.b, fixed=task.fixed, regularization=task.a, n_jobs=n_jobs).x.to_numpy()


def objective(task: Task, x: np.ndarray) -> float:
    x = x.copy()
    x[task.H.vertices.get_indexer(list(task.fixed))] = list(task.fixed.values())
    return task.H.energy(x) / 2 + task.a @ x**2 / 2 - task.b @ x


def hub_form(task: Task) -> dict[str, Any]:
    """Minimise ``z P z / 2 + q z`` where ``A z <= limits``. z is the free vertices, then the hubs.

    Equal edges are merged and fixed vertices substituted, and an undirected pair needs no hubs.
    """
    (n, starts, head_starts, tail_ends, pins, weights, *_), H = task.H._merged.edges, task.H
    owners, places, m = (
        np.repeat(np.arange(len(weights)), np.diff(starts)),
        np.arange(len(pins)),
        len(weights),
    )
    is_pair = (np.diff(starts) == 2) & (tail_ends - head_starts == 2)
    rows = sparse.eye_array(n + 2 * m, format="csr")
    tops, bottoms = (np.where(is_pair, pins[starts[:-1] + k], n + k * m + np.arange(m)) for k in (0, 1))
    tails, heads = (
        side & ~is_pair[owners] for side in (places < tail_ends[owners], places >= head_starts[owners])
    )
    A = sparse.vstack(
        [rows[pins[tails]] - rows[tops[owners[tails]]], rows[bottoms[owners[heads]]] - rows[pins[heads]]]
    )
    stretch, known = rows[tops] - rows[bottoms], np.zeros(n + 2 * m)
    P = stretch.T @ sparse.diags_array(weights) @ stretch + sparse.diags_array(np.pad(task.a, (0, 2 * m)))
    free, held = (
        np.concatenate([np.ones(n, bool), ~is_pair, ~is_pair]),
        H.vertices.get_indexer(list(task.fixed)),
    )
    known[held], free[held] = list(task.fixed.values()), False
    q = (P @ known - np.pad(task.b, (0, 2 * m)))[free]
    P, inequalities = (
        sparse.csc_matrix(sparse.triu(P.tocsr()[free][:, free])),
        sparse.csc_matrix(A.tocsc()[:, free]),
    )
    return {"P": P, "q": q, "A": inequalities, "limits": -(A @ known), "free": free, "known": known}


def with_program(name: str, smooth: bool, scale: float) -> Task:
    task = real_task(name, smooth, scale)
    return task._replace(program=hub_form(task))


def _vertices(task: Task, z: Any) -> np.ndarray:
    x = task.program["known"].copy()
    x[task.program["free"]] = z
    return x[: task.H.n_vertices]


def clarabel(method: str, task: Task) -> np.ndarray:
    import clarabel

    settings, (P, q, A, limits, *_) = clarabel.DefaultSettings(), task.program.values()
    settings.verbose, settings.max_threads, settings.direct_solve_method = False, 1, method
    settings.tol_gap_rel, settings.tol_feas, settings.tol_gap_abs = 1e-6, 1e-6, 1e-12
    cones = [clarabel.NonnegativeConeT(len(limits))]
    return _vertices(task, clarabel.DefaultSolver(P, q, A, limits, cones, settings).solve().x)


def osqp(task: Task) -> np.ndarray:
    import osqp

    solver, (P, q, A, limits, *_) = osqp.OSQP(), task.program.values()
    solver.setup(P, q, A, None, limits, eps_abs=1e-6, eps_rel=1e-6, max_iter=10**6, verbose=False)
    return _vertices(task, solver.solve(raise_error=False).x)


def piqp(task: Task) -> np.ndarray:
    import piqp

    solver, (P, q, A, limits, *_) = piqp.SparseSolver(), task.program.values()
    solver.settings.eps_abs = solver.settings.eps_rel = solver.settings.eps_duality_gap_rel = 1e-6
    solver.setup(P, q, G=A, h_u=limits)
    solver.solve()
    return _vertices(task, solver.result.x)


def peers(floor: float | None) -> list[Peer]:
    runs = {
        "Clarabel": partial(clarabel, "auto"),
        "Clarabel with QDLDL": partial(clarabel, "qdldl"),
        "OSQP": osqp,
    }
    return [*(Peer(name, run, floor) for name, run in runs.items()), Peer("PIQP", piqp, floor and 3)]


FLOORS = {"contact-high-school": 3, "email-eu": 5, "ibm01": 5, "mushroom": 15, "senate-bills": 15}
WORKLOADS = [
    *GRAPH_WORKLOADS,
    *(
        Workload(name, f"Boundary, {name}", partial(with_program, name, False), ours, objective, peers(floor))
        for name, floor in FLOORS.items()
    ),
    *(
        Workload(
            f"edges-of-{size}",
            f"Boundary, {m:,} random edges of {size} on {n:,} vertices",
            partial(uniform_task, n, m, size),
            ours,
            objective,
            [Peer("PIQP", piqp)],
        )
        for n, m, size in [(100, 300, 3), (3000, 100, 500)]
    ),
    Workload(
        "smooth",
        "Smoothing, contact-high-school",
        partial(with_program, "contact-high-school", True),
        ours,
        objective,
        peers(None),
    ),
    Workload("cardinality", "Boundary, the same with cardinality edges", cardinality_task, ours, objective),
    Workload(
        "build",
        "Building 1,000,000 random edges from lists",
        random_edges,
        lambda edges, n_jobs: Hypergraph.from_edges(edges),
        lambda edges, H: H.n_pins,
        grows=True,
    ),
    Workload(
        "large",
        "Smoothing on those, 100,000 vertices",
        random_task,
        ours,
        objective,
        grows=True,
        thread_floor=1.5,
    ),
    Workload(
        "local",
        "`local_cluster`, 10 seeds, 1,000,000 planted edges",
        lambda scale: planted(int(100_000 * scale), int(1_000_000 * scale), max(int(1000 * scale), 2))[0],
        lambda H, n_jobs: [local_cluster(H, seed, max_size=150).conductance for seed in range(10)],
        lambda H, conductances: float(np.mean(conductances)),
        grows=True,
    ),
]


def labelled(classes: np.ndarray, n_labels: int, seed: int) -> np.ndarray:
    """A uniform draw among those that have every class."""
    generator = np.random.default_rng(seed)
    while True:
        known = generator.choice(len(classes), n_labels, replace=False)
        if set(classes[known]) == set(classes):
            return known


def error(name: str, n_labels: int, model: str, scale: float) -> float:
    """On the vertices that were not labelled."""
    (H, classes), errors = real(name), []
    for seed in range(max(int(10 * scale), 1)):
        known = labelled(classes, n_labels, seed)
        found = classify(
            H, dict(zip(H.vertices[known], classes[known], strict=True)), model=model
        ).labels.to_numpy()
        errors.append(np.mean(np.delete(found != classes, known)))
    return 100 * float(np.mean(errors))


def school_rand_index(scale: float) -> float:
    H, classes = real("contact-high-school")
    return adjusted_rand_score(classes, cluster(H, 9).labels)


def school_f1(max_size: int | None, scale: float) -> float:
    """Of each pupil's local cluster against their class."""
    (H, classes), scores = real("contact-high-school"), []
    for seed in range(max(int(H.n_vertices * scale), 1)):
        found, truth = (
            H.vertices.isin(local_cluster(H, H.vertices[seed], max_size=max_size).vertices),
            classes == classes[seed],
        )
        scores.append(2 * (found & truth).sum() / (found.sum() + truth.sum()))
    return float(np.mean(scores))


N_LABELS = {"planted": 40, "zoo": 20, "mushroom": 200, "senate-bills": 30, "contact-high-school": 33}
FIGURES = [
    *(
        Figure(
            f"{name}_{model}",
            f'`classify`, {name}, {n_labels} labels, "{model}": error in %',
            partial(error, name, n_labels, model),
        )
        for name, n_labels in N_LABELS.items()
        for model in ("auto", "nonlinear", "clique")
    ),
    Figure(
        "school_clusters",
        "`cluster`, contact-high-school: adjusted Rand index",
        school_rand_index,
        at_least=0.95,
    ),
    Figure("school_local", "`local_cluster` there, up to 60: mean F1", partial(school_f1, 60), at_least=0.9),
    Figure("school_local_unlimited", "The same without `max_size`", partial(school_f1, None)),
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, FIGURES)
