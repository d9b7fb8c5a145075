"""The steps that bring stored CVaR models up to date."""

from functools import partial
from typing import Any

from nbopt._core.storable import Record, migration

_STATS = {
    "spread": "mean_excess",
    "reach": "max_distance",
    "power": "mean_square_gradient",
    "heard": "n_gradients",
}


@migration("cvar.Stream", from_version=1)
def _stream(fields: dict[str, Any]) -> Record:
    stats = {_STATS.get(key, key): value for key, value in fields.pop("clock").items()}
    return Record("cvar.Stream", fields | {"stats": stats})


def _record_mean_weight(name: str, fields: dict[str, Any]) -> Record:
    return Record(
        name, fields | ({"mean_weight_": float(fields["mean_weight"])} if "classes_" in fields else {})
    )


for _name in ("cvar.CVaRClassifier", "cvar.CVaRMLPClassifier"):
    migration(_name, from_version=1)(partial(_record_mean_weight, _name))
