"""A fitted model's weights, by name."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sklearn.utils.validation import check_is_fitted

from nbopt._impl.crf.fitted import ReadOnlyDict, copied_list, viewed_list

if TYPE_CHECKING:
    import pandas

# A row of the table of weights: its kind, attribute, labels and weight.
WeightRow = tuple[str, Any, Any, float]


class NamedWeights:
    classes_, attributes_ = copied_list("classes_"), viewed_list("attributes_")
    state_weights_: Any

    def _structure_rows(self) -> Iterator[WeightRow]:
        raise NotImplementedError

    def _column_names(self) -> list[tuple[str, Any]]:
        """The kind and the label of each score column."""
        return [("state", label) for label in self.classes_]

    def _attribute_rows(
        self, names: list[str] | None, weights: Any, columns: list[tuple[str, Any]]
    ) -> Iterator[WeightRow]:
        entries = weights.tocoo()
        for row, column, weight in zip(
            entries.row.tolist(), entries.col.tolist(), entries.data.tolist(), strict=True
        ):
            yield columns[column][0], row if names is None else names[row], columns[column][1], weight

    def _state_rows(self) -> Iterator[WeightRow]:
        check_is_fitted(self, "state_weights_")
        return self._attribute_rows(self.attributes_, self.state_weights_, self._column_names())

    def weights(self) -> "pandas.DataFrame":
        """Return a table of the weights that are not 0, largest in size first.

        Its columns are ``kind``, ``attribute``, ``labels`` and ``weight``. ``labels`` is the label, or the
        tuple of labels, that the weight is for. The attributes of a model fitted on tables are column
        numbers.
        """
        import pandas

        rows = [row for row in (*self._state_rows(), *self._structure_rows()) if row[3] != 0]
        rows.sort(key=lambda row: -abs(row[3]))
        table = pandas.DataFrame(rows, columns=["kind", "attribute", "labels", "weight"], dtype=object)
        return table.astype({"weight": float})

    @property
    def state_features_(self) -> dict[tuple[Any, Any], float]:
        """The weights that are not 0, by attribute and label. It is read-only."""
        return ReadOnlyDict(
            ((name, label), weight) for kind, name, label, weight in self._state_rows() if kind == "state"
        )

    @property
    def transition_features_(self) -> dict[tuple[Any, ...], float]:
        """The weights that are not 0, by pattern. It is read-only."""
        check_is_fitted(self, "state_weights_")
        return ReadOnlyDict(
            (labels, weight)
            for kind, _, labels, weight in self._structure_rows()
            if kind == "pattern" and weight
        )
