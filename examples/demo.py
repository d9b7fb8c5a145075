"""``make demo``: least squares beside CVaR regression on a real table."""

import os
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split

from nbopt.cvar import CVaRRegressor, cvar

TAIL = 0.05

housing = Path(os.environ.get("NBOPT_DATA", ""), "tabular", "california_housing.csv.gz")
if housing.exists():
    X = pd.read_csv(housing).dropna().select_dtypes("number")
    title, y = "California house values, in $1,000", X.pop("median_house_value") / 1000
else:
    title, (X, y) = "Diabetes progression", load_diabetes(return_X_y=True, as_frame=True)
    X = X[["bmi", "bp", "s5"]]  # the tail of so small a table cannot support all ten columns
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=0)
parts = {"training": (X_train, y_train), "held-out": (X_test, y_test)}
print(f"{title}: {len(y_train):,} training rows, {len(y_test):,} held out, {X.shape[1]} columns")

print("Loading the compiled kernels; the first run builds them ...", end=" ", flush=True)
began = time.perf_counter()
CVaRRegressor(TAIL).fit(X_train, y_train)
print(f"{time.perf_counter() - began:.1f} s\n")

models = {"least squares": LinearRegression(), "CVaR regression": CVaRRegressor(TAIL)}
figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
report = {}
for name, model in models.items():
    began = time.perf_counter()
    model.fit(X_train, y_train)
    report[name] = {("fit", "time"): f"{1e3 * (time.perf_counter() - began):.1f} ms"}
    for ax, (part, (rows, targets)) in zip(axes, parts.items(), strict=True):
        losses = (model.predict(rows) - targets) ** 2
        report[name][part, "mean loss"] = f"{losses.mean():,.0f}"
        report[name][part, f"worst {TAIL:.0%}"] = f"{cvar(losses, TAIL):,.0f}"
        shares = np.geomspace(0.01, 1, 100)
        ax.semilogx(shares, [cvar(losses, share) for share in shares], label=name)
        ax.set(title=f"{part.capitalize()} rows", xlabel="share of worst rows")
print(pd.DataFrame.from_dict(report, orient="index").to_string())
print(f"\nLosses are squared errors. The CVaR fit is proved within {model.gap_:.1g} of its optimum.")

for ax in axes:
    ax.axvline(TAIL, color="grey", linestyle=":")
    ax.xaxis.set_major_formatter(lambda share, _: f"{share:.0%}")
axes[0].set_ylabel("their mean squared error")
axes[0].legend()
figure.suptitle(title, parse_math=False)
Path("build").mkdir(exist_ok=True)
figure.savefig("build/demo.png", dpi=120)
print("The plot is in build/demo.png")
