"""Arrays that do not fit together never reach compiled code."""

from typing import NamedTuple

import numpy as np
import pytest

import nbopt
from nbopt import objectives
from nbopt._impl.submodular.usual_calls import examples


def spoiled_fields(objective):
    for name, field in objective._asdict().items():
        if isinstance(field, np.ndarray) and field.size:
            short = field[:-1]
            yield name, short
            yield name, short.copy()
            if field.dtype.kind in "iu":
                yield name, np.append(field[:-1], field.dtype.type(1000))
        elif type(field) is int:
            yield name, 0


@pytest.mark.parametrize("kind", examples())
def test_a_built_in_objective_with_a_replaced_field_is_refused(kind):
    objective = examples()[kind]
    for name, field in spoiled_fields(objective):
        with pytest.raises(ValueError, match="the arrays of objective do not fit together"):
            objectives.value(objective._replace(**{name: field}), np.ones(8))


def test_a_replaced_field_that_fits_is_used():
    cover = objectives.coverage(np.eye(2))._replace(weights=np.array([3.0, 4.0]))
    assert objectives.value(cover, [1, 1]) == 7


@nbopt.objective
class Lookup(NamedTuple):
    places: np.ndarray

    def size(self):
        return len(self.places)

    def start(self):
        return np.ones(3)

    def gain(self, state, e, old, new):
        return state[self.places[e]]

    def move(self, state, e, old, new):
        state[self.places[e]] = 0


def test_a_bad_index_is_found_after_a_good_instance_of_the_same_shape():
    assert objectives.value(Lookup(np.array([0, 2])), [1, 1]) == 2
    with pytest.raises(ValueError, match=r"Lookup\.gain failed on a trial call"):
        objectives.value(Lookup(np.array([0, 3])), [1, 1])
