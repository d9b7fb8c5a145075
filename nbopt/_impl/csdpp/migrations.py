"""The step that brings a stored online ridge regression up to date."""

from typing import Any

from nbopt._core.storable import Record, migration
from nbopt._impl.csdpp.state import new_penalties


@migration("csdpp.Ridge", from_version=1)
def _ridge(fields: dict[str, Any]) -> Record:
    penalties = new_penalties(fields["n_features"] + fields["fit_intercept"], fields["l2"], False)
    return Record(
        "csdpp.Ridge", fields | {"penalties": Record("csdpp.Penalties", penalties._asdict()), "fading": 0.0}
    )
