"""
Sparsify, then solve
====================

Each bill in the US Senate is a hyperedge on its sponsors (James Fowler's data). We keep a few of the edges,
solve for the resistance between pairs of senators, and set the time beside the error. Without ``NBOPT_DATA``,
a stand-in of random groups from two parties is used.
"""

# %%
import os
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from nbopt.hypergraph import Hypergraph
from nbopt.io import read_hypergraph
from nbopt.laplacian import resistance
from nbopt.sparsify import distortion, sparsify

generator = np.random.default_rng(0)
path = Path(os.environ.get("NBOPT_DATA", ""), "hypergraphs", "senate-bills.hyperedges.txt.gz")
if path.exists():
    title, H = "senate-bills", read_hypergraph(path, format="edges")
else:
    leanings = generator.lognormal(size=200) * np.where(np.arange(200) % 2 == [[0], [1]], 10, 1)
    leanings /= leanings.sum(axis=1, keepdims=True)
    groups = [generator.choice(200, generator.integers(2, 15), p=leanings[k % 2]) for k in range(20_000)]
    title, H = "a random stand-in", Hypergraph.from_edges(groups)
pairs = generator.choice(H.vertices, (3, 2), replace=False).tolist()
print(H)


def timed_resistances(hypergraph):
    began = time.perf_counter()
    found = np.array([resistance(hypergraph, u, v) for u, v in pairs])
    return found, time.perf_counter() - began


# %%
# A distortion d keeps every resistance within a factor of about 1 ± d. The search finds the worst vector,
# so ordinary ones do much better.
timed_resistances(sparsify(H, n_edges=2000, random_state=0).hypergraph)  # compiles
exact, full_seconds = timed_resistances(H)
rows = {}
for n_edges in (1000, 2000, 4000, 8000):
    began = time.perf_counter()
    sparse = sparsify(H, n_edges=n_edges, random_state=0)
    sampling_seconds = time.perf_counter() - began
    found, solving_seconds = timed_resistances(sparse.hypergraph)
    uniform = sparsify(H, n_edges=n_edges, method="uniform", calibrate=False, stratify=False, random_state=0)
    rows[f"{sparse.edge_share:.0%}"] = {
        "sparsifying": sampling_seconds,
        "three solves": solving_seconds,
        "distortion of a uniform sample": distortion(H, uniform).value,
        "distortion": distortion(H, sparse).value,
        "worst error of the resistances": np.abs(found / exact - 1).max(),
    }
table = pd.DataFrame(rows).T
print(table.round(3).to_string())

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
times = table.iloc[:, :2].copy()
times.loc["all"] = [0, full_seconds]
times.plot.bar(ax=left, stacked=True, rot=0, xlabel="edges kept", ylabel="seconds")
table.iloc[:, 2:].plot(ax=right, logy=True, marker="o", xlabel="edges kept", ylabel="relative error")
right.set_xticks(range(len(table)), table.index)
right.legend(loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
figure.suptitle(f"Resistances on {title}")
plt.show()
