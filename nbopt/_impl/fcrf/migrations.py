"""The step that brings a stored factorial CRF up to date."""

from typing import Any

from nbopt._core.storable import Record, migration


@migration("fcrf.FactorialCRF", from_version=1)
def _factorial(fields: dict[str, Any]) -> Record:
    if "chain_classes_" in fields:
        fields = fields | {"chain_forbidden_": [([], [], []) for _ in fields["chain_classes_"]]}
    return Record("fcrf.FactorialCRF", fields)
