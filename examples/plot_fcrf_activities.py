"""
Recognising several activities at once
======================================

Each activity is an on/off chain, and each position a minute of a home's switch sensors. The data is Munguia
Tapia's MIT home, from ``NBOPT_DATA``. Without it, the stand-in is a simulated home with eight activities.

Most minutes have no activity, so the measure is F1 for each activity. The MIT file lists sensor events only
during activities, which makes idle minutes easier than they would be in life.
"""

# %%
import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import maximum_filter1d
from sklearn.metrics import f1_score

from nbopt.fcrf import FactorialCRF
from nbopt.hocrf import CRF

path = Path(os.environ.get("NBOPT_DATA", ""), "sequences", "mit_home1_minutes.npz")
if path.exists():
    with np.load(path) as file:
        sensors, activities = (
            file[name].astype(int).reshape(16, 1440, -1) for name in ("sensors", "activities")
        )
        names, title = file["activity_names"], "MIT home"
else:
    generator = np.random.default_rng(0)
    activities = (generator.random((16, 96, 8)) < 0.03).repeat(15, axis=1).astype(int)
    sensors = generator.random((16, 1440, 24)) < 0.01 + 0.1 * activities.repeat(3, axis=2)
    names, title = np.array([f"activity {k}" for k in range(8)]), "Stand-in: a simulated home"

# %%
# A minute's attributes are the sensors that fired in it and near it, and a constant. Twelve days train both
# one factorial model and a separate CRF for each of the commonest activities.
nearby = [maximum_filter1d(sensors.astype(float), width, axis=1) for width in (1, 5, 15)]
X = np.dstack([*nearby, np.ones((16, 1440))])
shown = np.argsort(-np.minimum(activities[:12].sum(axis=(0, 1)), 3 * activities[12:].sum(axis=(0, 1))))[:8]

joint = FactorialCRF(c2=3, tol=1e-3).fit(X[:12], activities[:12])
separate = [CRF(c2=3, tol=1e-3).fit(X[:12], activities[:12, :, k]) for k in shown]
predicted = {
    "factorial": np.concatenate(joint.predict(X[12:]))[:, shown],
    "a CRF for each activity": np.column_stack([np.concatenate(model.predict(X[12:])) for model in separate]),
}

# %%
truth = np.concatenate(activities[12:])[:, shown]
figure, axes = plt.subplots(layout="constrained")
for shift, (label, found) in zip((-0.2, 0.2), predicted.items(), strict=True):
    axes.barh(np.arange(8) + shift, f1_score(truth, found, average=None, zero_division=0), 0.4, label=label)
axes.set(title=title, xlabel="F1 by minute, last four days", yticks=range(8), yticklabels=names[shown])
axes.invert_yaxis()
figure.legend(loc="outside lower center", ncols=2)
plt.show()
