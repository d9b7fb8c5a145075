"""Where a kernel's variables live. Numba gives each a stack slot, and counts references at each copy."""

from functools import cache
from typing import Any

from numba import types
from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks, compute_use_defs
from numba.core.ir_utils import build_definitions
from numba.core.lowering import Lower

# An argument's place, and then the fields that lead into it.
_Path = tuple[int, ...]


class LeanVariables(Lower):
    """Arrays inside an argument outlive the call, so they are read in place, without reference counts.

    A variable that owns no memory and is set once is a plain value, with no slot.
    """

    def init(self) -> None:
        super().init()
        self.definitions = build_definitions(self.blocks)
        self.paths = {name: path for name in self.definitions if (path := self._path(name))}
        owns = cache(self._owns_memory)
        self.unowned = {name for name in self.definitions if not owns(self.typeof(name))}
        self._singly_assigned_vars |= self.unowned & self._set_once_before_use()

    def _owns_memory(self, kind: Any) -> bool:
        return bool(self.context.data_model_manager[kind].contains_nrt_meminfo())

    def _set_once_before_use(self) -> set[str]:
        uses, sets = compute_use_defs(self.blocks)
        home = {name: label for label, names in sets.items() for name in names}
        found = {name for name in home if len(self.definitions[name]) == 1}
        dominators = compute_cfg_from_blocks(self.blocks).dominators()
        for label, names in uses.items():  # blocks are lowered in the order of their labels
            above = {each for each in dominators.get(label, ()) if each < label}
            found -= {name for name in names if home.get(name) not in above}
        return found

    def _path(self, name: str, depth: int = 0) -> _Path | None:
        """Where in the arguments a variable's one value lies, if it is an array or a tuple and lies there."""
        kind, values = self.typeof(name), self.definitions.get(name, ())
        if len(values) != 1 or depth > 20 or not isinstance(kind, types.Array | types.BaseTuple):
            return None
        (value,) = values
        if isinstance(value, ir.Arg):
            return (value.index,) if self.typeof(f"arg.{value.name}") == kind else None
        op = value.op if isinstance(value, ir.Expr) else "copy" if isinstance(value, ir.Var) else None
        if op not in ("copy", "exhaust_iter", "getattr", "static_getitem"):
            return None
        source = value.name if op == "copy" else value.value.name
        outer, path = self.typeof(source), self._path(source, depth + 1)
        if op in ("copy", "exhaust_iter"):
            return path if outer == kind else None
        if not path or not isinstance(outer, types.BaseTuple):
            return None
        if op == "getattr":
            field = outer.fields.index(value.attr) if value.attr in getattr(outer, "fields", ()) else None
        else:
            field = value.index % len(outer) if isinstance(value.index, int) else None
        return (*path, field) if field is not None and outer[field] == kind else None

    def lower_inst(self, statement: Any) -> None:
        if isinstance(statement, ir.Assign):
            name = statement.target.name
            if name not in self.paths:
                self.storevar(self.lower_assign(self.typeof(name), statement), name)
        elif not isinstance(statement, ir.Del):
            super().lower_inst(statement)
        elif statement.value not in self.paths and statement.value not in self.unowned:
            self.delvar(statement.value)

    def loadvar(self, name: str) -> Any:
        if name not in self.paths:
            return super().loadvar(name)
        place, *fields = self.paths[name]
        return self.builder.extract_value(self.fnargs[place], fields) if fields else self.fnargs[place]

    def _alloca_var(self, name: str, kind: Any) -> None:
        if name not in self.paths:
            super()._alloca_var(name, kind)
