"""The steps that bring stored dictionaries up to date. No file recorded whether learning had levelled off."""

from typing import Any

from nbopt._core.storable import Record, migration


@migration("dictionary.DictionarySelection", from_version=1)
def _selection(fields: dict[str, Any]) -> Record:
    if "selected_" in fields:
        refine, constraint = fields["refine"], getattr(fields["constraint"], "name", "")
        is_mod = refine == "mod" or constraint in ("dictionary.Block", "dictionary.PerAtom")
        n_steps = (fields["refine_steps"] or (10 if is_mod else 200)) if refine else 0
        fields = fields | {"n_iter_": len(fields["selected_"]) + n_steps, "converged_": not refine}
    return Record("dictionary.DictionarySelection", fields)


@migration("dictionary.OnlineDictionarySelection", from_version=1)
def _online(fields: dict[str, Any]) -> Record:
    if "selected_" in fields:
        fields = fields | {"n_iter_": fields["n_samples_seen_"], "converged_": False}
    return Record("dictionary.OnlineDictionarySelection", fields)
