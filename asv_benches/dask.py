"""Figures of Dask input. Each cluster is on this machine, with one thread to a worker."""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from asv_benches._cluster import local_cluster
from asv_benches._sequences import chunking
from asv_benches._workload import Figure, asv_figures
from asv_benches.cvar import synthetic
from nbopt.cvar import CVaRRegressor, cvar
from nbopt.hocrf import CRF

N_COLUMNS, N_FILES, FILE_ROWS = 50, 80, 125_000
COLUMNS = [f"x{j}" for j in range(N_COLUMNS)]


def seconds(job: Callable[[], Any]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def timed_fits(model: Any, data: Any, lazy: Any, rounds: int) -> dict[str, float]:
    """Median times without Dask, on one worker and on two, taken in turn after a short fit on each."""
    with local_cluster(1) as one, local_cluster(2) as two:
        jobs = {
            "plain": lambda model: model.fit(*data),
            "one": on_cluster(one, lazy),
            "two": on_cluster(two, lazy),
        }
        with warnings.catch_warnings(action="ignore"):
            for job in jobs.values():
                job(clone(model).set_params(max_iter=2))
        times = [{name: seconds(partial(job, model)) for name, job in jobs.items()} for _ in range(rounds)]
    return {name: median(each[name] for each in times) for name in jobs}


def on_cluster(client: Any, collections: Any) -> Callable[[Any], Any]:
    """Persist the data, and return a job that fits a model to it."""
    from distributed import wait

    held = client.persist(collections)
    wait(held)

    def job(model: Any) -> Any:
        with client.as_current():
            return model.fit(*held)

    return job


@cache
def agreement(scale: float) -> tuple[float, float]:
    import dask.array as da

    X, y = synthetic(500_000 * scale, 20)
    X, y = X[np.argsort(y)], np.sort(y)
    lengths = tuple(np.diff((np.array([0, 0, 0.001, 0.3, 0.3, 0.38, 1, 1]) * len(y)).astype(int)).tolist())
    lazy = da.from_array(X, (lengths, -1), name=False), da.from_array(y, (lengths,))
    tails = (0.5, 0.1, 0.01)
    models = [partial(CVaRRegressor, tail, loss=loss) for tail in tails for loss in ("squared", "absolute")]
    return (
        max(abs(model().fit(*lazy).objective_ / model().fit(X, y).objective_ - 1) for model in models),
        max(abs(cvar(lazy[1], tail) / cvar(y, tail) - 1) for tail in tails),
    )


def part_of_table(n_rows: int, k: int) -> np.ndarray:
    """Rows like those of `synthetic`, with y as a last column."""
    generator = np.random.default_rng([1, k])
    table = generator.standard_normal((n_rows, N_COLUMNS + 1))
    table += 0.5 * table[:, :1]
    noise = generator.standard_t(5, n_rows) * np.exp(0.3 * table[:, 1])
    table[:, -1] = table[:, :-1] @ np.random.default_rng(0).standard_normal(N_COLUMNS) + noise
    return table


@cache
def regression_times(scale: float) -> dict[str, float]:
    import dask.array as da
    from dask import delayed

    n_rows = int(250_000 * scale)
    parts = [delayed(part_of_table)(n_rows, k) for k in range(8)]
    table = da.concatenate([da.from_delayed(part, (n_rows, N_COLUMNS + 1), float) for part in parts])
    lazy = [each.map_blocks(np.ascontiguousarray) for each in (table[:, :-1], table[:, -1])]
    X, y = (each.compute() for each in lazy)
    return timed_fits(CVaRRegressor(n_jobs=1), (X, y), lazy, 5)


def half_of_conll(count: float, k: int, part: int) -> list[Any]:
    return chunking("train", count)[part][k::2]


@cache
def crf_times(scale: float) -> dict[str, float]:
    import dask.bag as db
    from dask import delayed

    X, y = chunking("train", 8936 * scale)
    bags = [db.from_delayed([delayed(half_of_conll)(len(X), k, part) for k in range(2)]) for part in range(2)]
    return timed_fits(CRF(n_jobs=1), (X, y), bags, 1)


def write_parquet(folder: str, n_files: int, scale: float) -> None:
    for k in range(n_files):
        frame = pd.DataFrame(part_of_table(int(FILE_ROWS * scale), k), columns=[*COLUMNS, "y"])
        frame.to_parquet(f"{folder}/{k:02}.parquet", compression=None, use_dictionary=False)


def first_row(chunk: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(chunk)[:1].copy()


@cache
def unit_costs(scale: float) -> dict[str, float]:
    """Two constants of the manual's cost model, each measured apart from the fits that it predicts."""
    import dask.array as da
    import dask.dataframe as dd

    with tempfile.TemporaryDirectory() as folder, local_cluster(2) as client:
        write_parquet(folder, 16, scale)
        reading = dd.read_parquet(folder).to_dask_array().map_blocks(first_row, dtype=float)
        read = median(seconds(reading.compute) for _ in range(3)) * 2 / (16 * FILE_ROWS * scale)
        table = da.random.default_rng(0).standard_normal((int(50_000 * scale), 5), chunks=(50, 5))
        job, model = on_cluster(client, [table[:, :-1], table[:, -1]]), CVaRRegressor(n_jobs=1)
        fit = min(seconds(partial(job, model)) for _ in range(2))
    return {"read": 1e6 * read, "chunk": 1e3 * fit / (model.n_iter_ + 2) / table.npartitions}


def passes_when_long(scale: float) -> float:
    import dask.array as da

    table = da.random.default_rng(0).standard_normal((int(1e8 * scale), 4), chunks=(10**6, 4))
    model = CVaRRegressor(0.5).fit(table[:, :-1], table[:, 0] + table[:, -1] * np.exp(table[:, 1] / 3))
    return model.n_iter_ + 2 if model.converged_ else np.inf


@cache
def large_table(scale: float) -> dict[str, float]:
    """The driver is a process of its own, so that its peak memory is that of the fits."""
    if not Path("/proc/self/status").exists():
        raise NotImplementedError("peak memory is read from Linux's /proc")
    with tempfile.TemporaryDirectory() as folder:
        write_parquet(folder, N_FILES, scale)
        code = f"from asv_benches.dask import drive; drive({folder!r})"
        return json.loads(
            subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[1])
        )


def counted(log: Path, partition: pd.DataFrame) -> pd.DataFrame:
    with log.open("ab") as file:
        file.write(b".")
    return partition


def drive(folder: str) -> None:
    import dask.dataframe as dd

    found, log = {}, Path(folder, "reads")
    with local_cluster(2, "1GB"):
        table = dd.read_parquet(f"{folder}/*.parquet")
        X = table[COLUMNS].map_partitions(partial(counted, log), meta=table[COLUMNS]._meta)
        CVaRRegressor().fit(X.partitions[:4], table.y.partitions[:4])  # the workers' imports
        for tail in (0.01, 0.5):
            log.unlink()
            model = CVaRRegressor(tail, n_jobs=1)
            found[f"seconds {tail}"] = seconds(partial(model.fit, X, table.y))
            found[f"passes {tail}"] = log.stat().st_size / N_FILES
            found["gap"] = max(found.get("gap", 0), model.gap_ / model.objective_)
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    print(json.dumps(found | {"memory": int(peak.split()[1]) * 1024 / 1e6}))


def entry(measure: Callable[[float], Any], key: Any, over: Any = None) -> Callable[[float], float]:
    return lambda scale: measure(scale)[key] / (1 if over is None else measure(scale)[over])


UNEVEN, LARGE, HELD, CONLL = (
    "Uneven, empty and sorted chunks",
    "4 GB of Parquet",
    "2,000,000 x 50",
    "CoNLL-2000",
)
FIGURES = [
    Figure("objective", f"{UNEVEN}: relative difference in the objective", entry(agreement, 0), at_most=1e-6),
    Figure("cvar", f"{UNEVEN}: relative difference in `cvar`", entry(agreement, 1), at_most=1e-10),
    Figure("passes_thin", f"{LARGE}, tail 0.01: passes", entry(large_table, "passes 0.01"), at_most=30),
    Figure("seconds_thin", f"{LARGE}, tail 0.01: seconds", entry(large_table, "seconds 0.01")),
    Figure("passes_wide", f"{LARGE}, tail 0.5: passes", entry(large_table, "passes 0.5")),
    Figure("seconds_wide", f"{LARGE}, tail 0.5: seconds", entry(large_table, "seconds 0.5")),
    Figure("gap", f"{LARGE}: the larger relative gap", entry(large_table, "gap"), at_most=1e-7),
    Figure(
        "memory",
        f"{LARGE}: peak of the driver with its scheduler, MB",
        entry(large_table, "memory"),
        at_most=1000,
    ),
    Figure("one", f"{HELD}: one worker, seconds", entry(regression_times, "one")),
    Figure(
        "overhead",
        f"{HELD}: one worker's time over that without Dask",
        entry(regression_times, "one", "plain"),
        at_most=2,
    ),
    Figure("gain", f"{HELD}: gain from a second worker", entry(regression_times, "one", "two"), at_least=1.5),
    Figure("read", "Reading a row of that Parquet, microseconds of one worker", entry(unit_costs, "read")),
    Figure("chunk", "A pass over 1,000 tiny chunks, milliseconds a chunk", entry(unit_costs, "chunk")),
    Figure("passes_long", "100,000,000 x 3, tail 0.5: passes", passes_when_long),
    Figure("crf_one", f"{CONLL}: one worker, seconds", entry(crf_times, "one")),
    Figure(
        "crf_overhead", f"{CONLL}: one worker's time over that without Dask", entry(crf_times, "one", "plain")
    ),
    Figure("crf_gain", f"{CONLL}: gain from a second worker", entry(crf_times, "one", "two"), at_least=1.5),
]

Figures = asv_figures(__name__, FIGURES)
