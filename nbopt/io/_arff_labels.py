"""Which of an ARFF file's attributes are its labels."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from numbers import Integral
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

_COUNT = re.compile(r"(?:^|[\s:])-C\s+(-?\d+)")
# Weka appends each filter that it applies to the relation's name, and leaves the count as it was.
_MOVED = re.compile(r"attribute\.(Remove|Reorder|Add|Copy|StringToWordVector|AttributeSelection)")
_WAYS = "Pass labels= an XML file, the names, range(n) for the first n or -n for the last n"


def label_columns(
    labels: Any,
    path: str | os.PathLike[str],
    relation: str,
    names: list[str],
    may_be_label: Callable[[int], bool],
) -> list[int]:
    if labels is None:
        return _declared(path, relation, names)
    if isinstance(labels, str | os.PathLike):
        return _from_xml(labels, path, names)
    if isinstance(labels, Integral) and not isinstance(labels, bool):
        return _by_count(int(labels), path, relation, names, may_be_label)
    if not isinstance(labels, Iterable):
        raise TypeError(
            f"labels must be the path of an XML file, names, positions or a count; got {labels!r}"
        )
    return _positions(list(labels), "labels", path, names)


def _declared(path: str | os.PathLike[str], relation: str, names: list[str]) -> list[int]:
    """The labels by the file's own account."""
    stem = re.sub(r"(\.arff)?(\.gz|\.bz2)?$", "", Path(path).name, count=1, flags=re.I)
    while True:
        if (xml := Path(path).with_name(f"{stem}.xml")).is_file():
            return _from_xml(xml, path, names)
        stem, n_cut = re.subn(r"[-_.](train|test|tra|tst|valid|sparse|fold)?\d*$", "", stem, flags=re.I)
        if not n_cut:
            break
    count = _COUNT.search(relation.partition("-weka.filters")[0])
    if not count:
        raise ValueError(f"{path} has no XML file beside it and no -C count in its relation's name. {_WAYS}")
    if _MOVED.search(relation):
        raise ValueError(
            f"{path}: the relation's name says -C {count[1]}, but also that columns were moved since, so the "
            f"count may be stale. {_WAYS}"
        )
    return _end(int(count[1]), f"the relation's count -C {count[1]}", path, names)


def _by_count(
    count: int,
    path: str | os.PathLike[str],
    relation: str,
    names: list[str],
    may_be_label: Callable[[int], bool],
) -> list[int]:
    first, last = (_end(each, f"labels={count}", path, names) for each in (count, -abs(count)))
    if first == last or not all(map(may_be_label, last)):
        return first
    if not all(map(may_be_label, first)):
        return last
    try:
        if (declared := _declared(path, relation, names)) in (first, last):
            return declared
    except ValueError:
        pass
    raise ValueError(f"{path}: both the first and the last {count} attributes could be the labels. {_WAYS}")


def _end(count: int, source: str, path: str | os.PathLike[str], names: list[str]) -> list[int]:
    if not 0 < abs(count) <= len(names):
        raise ValueError(f"{path} has {len(names)} attributes, so {source} cannot be right. {_WAYS}")
    return list(range(count) if count > 0 else range(len(names) + count, len(names)))


def _from_xml(xml: str | os.PathLike[str], path: str | os.PathLike[str], names: list[str]) -> list[int]:
    try:
        root = ElementTree.fromstring(Path(xml).read_bytes())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{xml} is not an XML file of labels: {error}") from None
    listed = [element.get("name") for element in root.iterfind(".//{*}label")]
    return sorted(_positions(listed, str(xml), path, names))


def _positions(wanted: list[Any], source: str, path: str | os.PathLike[str], names: list[str]) -> list[int]:
    places: dict[Any, int] = {key: j for j, name in enumerate(names) for key in (name, j)}
    if not wanted:
        raise ValueError(f"{source} lists no label")
    if unknown := [key for key in wanted if not isinstance(key, str | Integral) or key not in places]:
        raise ValueError(f"{source} lists {unknown[:5]}, which {path} does not have among its attributes")
    columns = [places[key] for key in wanted]
    if repeated := [names[j] for j, count in Counter(columns).items() if count > 1]:
        raise ValueError(f"{source} lists {repeated[:5]} more than once")
    return columns
