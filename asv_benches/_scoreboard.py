"""The table and the picture that open the page of measurements. They are made from its other tables."""

import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

# Each job, with its module and a pattern for the names of its workloads.
JOBS = {
    "CVaR portfolios": ("cvar", r"sp500.*|.*_portfolio|book.*|max_cvar"),
    "CVaR fits to a tolerance": ("cvar", r"california|spambase|.*wide|.*_table|text"),
    "CVaR by SGD": ("cvar", r"sgd_.*|mlp"),
    "Training a CRF": ("hocrf", r"chunk_l.|chains.*|time_to_f1"),
    "Tagging with a CRF": ("hocrf", r"tag_.*|single.*"),
    "The CRF layer": ("hocrf", r"layer.*"),
    "Training a factorial CRF": ("fcrf", r".*"),
    "F-measure decisions": ("fmeasure", r"(?!decode_1m).*"),
    "Dense multi-label streams": ("csdpp", r"yeast|enron|expected_f|row_by_row"),
    "Streams of text": ("csdpp", r"hashed|vocabulary|narrow|.*_labels"),
    "Systems, eigenpairs and cuts on graphs": ("laplacian", r".*power_law|grid|pagerank|eigenpair|picture"),
    "Systems on hypergraphs": ("laplacian", r".*-.*|ibm01|mushroom|smooth"),
    "Facility location and coverage": ("curvature", r"(?!own).*"),
    "Exemplars": ("objectives", r"pixels|patches|embeddings"),
    "Other set functions": ("objectives", r"(?!pixels|patches|embeddings|stochastic).*"),
    "Counts on a lattice": ("lattice", r".*budget|revenue"),
    "Labelling with k labels": ("ksubmodular", r".*"),
    "Sparse coding": ("dictionary", r"code|few|denoise|mask|long"),
    "Dictionary learning": ("dictionary", r"refine.*|learn"),
    "Box programs": ("invariance", r".*"),
    "Tensor norms": ("tensor", r".*"),
    "Low-rank and sparse bases": ("subspace", r".*"),
}


class Race(NamedTuple):
    ratio: float
    shown: str
    peer: str


def races(page: str, module: str, pattern: str) -> list[Race]:
    """Each of the job's workloads beside its fastest peer, from our worst ratio to our best."""
    section = page.partition(f"<!-- {module}: ")[2].partition("<!-- end of")[0]
    rows = [line.strip("| ").split(" | ") for line in section.split("\n") if line.startswith("|")]
    found = []
    for workload in import_module(f"asv_benches.{module}").WORKLOADS:
        if re.fullmatch(pattern, workload.name):
            found += sorted(
                Race(float(re.sub("[>,]", "", row[4])), row[4], row[1])
                for row in rows
                if len(row) == 7 and row[0] == workload.title
            )[:1]
    return sorted(found)


def scoreboard(page: str) -> dict[str, list[Race]]:
    return {job: found for job, where in JOBS.items() if (found := races(page, *where))}


def table_rows(board: dict[str, list[Race]]) -> Iterator[list[str]]:
    for job, found in board.items():
        worst, best = (f"{each.shown} ({each.peer})" for each in (found[0], found[-1]))
        yield [f"[{job}](#{JOBS[job][0]})", str(len(found)), worst, best]


def draw(board: dict[str, list[Race]], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1 + 0.27 * len(board)), layout="constrained")
    ax = figure.subplots()
    for job, found in board.items():
        ax.semilogx([each.ratio for each in found], [job] * len(found), "o-", color="C0", markersize=4)
    ax.axvline(1, color="C3", linewidth=1)
    ax.invert_yaxis()
    ax.grid(axis="x", alpha=0.3)
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.set_xlabel("The fastest peer's time over nbopt's, on each workload")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "nbopt"}):  # a small file, the same each time
        figure.savefig(path, metadata={"Date": None, "Creator": None})
