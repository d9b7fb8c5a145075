"""Which columns of a table of pairs hold the source, the target and the weight."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nbopt.io._delimited import Table
from nbopt.io._text import ContentError

_KIND = r"(node|vertex)?(id|name)?"
_SOURCE = re.compile(rf"{_KIND}(source|src|from|tail|start)s?{_KIND}")
_TARGET = re.compile(rf"{_KIND}(target|trg|dst|dest|destination|to|head|end)s?{_KIND}")
_NUMBERED = re.compile(
    r"(.*(?:node|vertex|id|name|user|item|gene|protein|author|character))(?:1,\1(2)|a,\1b)"
)
_WEIGHTS = re.compile(r"weight", re.I), re.compile(r"(^|[\W_])(w|wt|value|count|strength)s?$", re.I)
_UNIX_TIME = re.compile(r"([6-9]|1[0-9])[0-9]{8}([0-9]{3})?")  # from 1989 to 2033, perhaps in milliseconds
_KONECT = re.compile(r"%\s*(sym|asym|bip)\b")


class Columns(NamedTuple):
    """`width` is the number of fields that a row may have, and `kind` is Gephi's column "Type"."""

    source: int
    target: int
    weight: int | None
    width: int | None
    has_heading: bool = False
    kind: int | None = None


def konect_kind(table: Table) -> str | None:
    """The word "sym", "asym" or "bip" with which a KONECT file begins."""
    found = _KONECT.match(table.preamble[0]) if table.preamble else None
    return found[1] if found else None


def named_ends(names: list[str], table: Table) -> tuple[int, int] | None:
    """The places of the source and the target, if `names` is a heading."""
    plain = [re.sub(r"[\W_]", "", name.lower()) for name in names]
    source, target = (
        [k for k, name in enumerate(plain) if end.fullmatch(name)] for end in (_SOURCE, _TARGET)
    )
    below = [field for number, line in table.sample[1:100] for field in table.split(number, line)]
    if plain[:2] == ["u", "v"] and below and not any(re.fullmatch(r"[a-zA-Z]\d*", field) for field in below):
        return 0, 1
    if not (source and target):
        source, target = [0], [1]
        if not (_NUMBERED.fullmatch(",".join(plain[:2])) or plain[2:] == ["weight"]):
            return None
    # Vertices too may be called "node1" and "node2", or "start" and "end".
    stems = {re.sub(r"(\d+|(?<=_)[ab])$", "", names[k]) for k in (source[0], target[0])}
    like_them = re.compile(rf"({'|'.join(map(re.escape, stems))})(\d*|(?<=_)[a-z])")
    is_certain = (plain[source[0]], plain[target[0]]) in (("source", "target"), ("from", "to"))
    return (source[0], target[0]) if is_certain or not any(map(like_them.fullmatch, below)) else None


def find_columns(table: Table, columns: Sequence[str | int] | None) -> Columns:
    if not table.sample:
        return Columns(0, 1, None, None)
    number, line = table.sample[0]
    first = table.split(number, line.rstrip(f"{table.delimiter} \t"))
    # SNAP and numpy.savetxt put the heading in the last comment.
    commented = (
        table.split(number, table.preamble[-1].lstrip("#% ").replace('"', "")) if table.preamble else []
    )
    wanted = [each for each in columns or () if isinstance(each, str)]
    for names in (first, commented):
        ends = named_ends(names, table)
        if len(names) == len(first) and (set(wanted) <= set(names) if wanted else ends):
            if columns:
                places = [names.index(each) if isinstance(each, str) else each for each in columns]
            else:
                places = [*(ends or ()), *_named_weight(names, number)]
            kind = next((k for k, name in enumerate(names) if name.lower() == "type"), None)
            return Columns(places[0], places[1], [*places, None][2], len(names), names is first, kind)
    if wanted:
        raise ContentError(f"line {number}: columns names {wanted}, but the heading is {line!r:.200}")
    if columns:
        return Columns(int(columns[0]), int(columns[1]), int(columns[2]) if columns[2:] else None, None)
    return _by_place(table, number, len(first))


def _named_weight(names: list[str], number: int) -> list[int]:
    for pattern in _WEIGHTS:
        places = [k for k, name in enumerate(names) if pattern.search(name)]
        places = [k for k in places if names[k].lower() == "weight"] or places
        if len(places) > 1:
            raise ContentError(
                f"line {number}: each of {[names[k] for k in places]!r:.200} may be the weight. Pass "
                "columns= the names of the source, the target and the weight"
            )
        if places:
            return places
    return []


def _by_place(table: Table, number: int, width: int) -> Columns:
    """Without a heading a row is from, to and perhaps a weight, which KONECT may follow with a time."""
    is_konect = konect_kind(table) is not None
    ends_in_time = all(_UNIX_TIME.fullmatch(table.split(*each)[-1]) for each in table.sample[:100])
    if width == 3 and ends_in_time and not is_konect:
        raise ContentError(
            f"line {number}: the third column may be a time or a weight. Pass columns=(0, 1) or "
            "columns=(0, 1, 2)"
        )
    if width > 3 + (is_konect or ends_in_time):
        raise ContentError(
            f"line {number}: expected two vertices and perhaps a weight, but found {width} fields. Pass "
            "columns= their names or places, such as columns=(0, 1)"
        )
    return Columns(0, 1, 2 if width > 2 else None, max(width, 2))
