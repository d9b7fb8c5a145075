"""The steps that bring stored CRFs up to date. Each model keeps the probabilities that it had."""

from typing import Any

import numpy as np

from nbopt._core.storable import Record, migration


@migration("hocrf.CRF", from_version=1)
def _crf(fields: dict[str, Any]) -> Record:
    fitted: dict[str, Any] = {"forbidden_last_": [], "pattern_weights_": None} if "classes_" in fields else {}
    return Record("hocrf.CRF", fields | fitted)


@migration("hocrf.SemiMarkovCRF", from_version=1)
def _semi_markov(fields: dict[str, Any]) -> Record:
    if "classes_" in fields:
        weights = np.append(fields["structure_weights_"], np.zeros(len(fields["segment_classes_"])))
        outside = "O" if fields["scheme_"] == "bio" else None
        fields = fields | {"structure_weights_": weights, "is_bounded_": True, "outside_": outside}
    return Record("hocrf.SemiMarkovCRF", fields)
