"""The digest of a kernel's sources follows every import, from any thread."""

import ast
import gc
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbopt
from nbopt._compiler.digest import _read

ROOT = Path(nbopt.__file__).parents[1]
MODULES = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in ROOT.glob("nbopt/**/*.py")
)


def test_it_finds_the_imports_that_the_parser_does():
    for module in MODULES:
        source, found = _read(module)
        expected = set()
        for node in ast.parse(source).body:
            if isinstance(node, ast.Import):
                expected |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                expected |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        assert set(found) & set(MODULES) - {"nbopt"} == expected & set(MODULES) - {"nbopt"}, module


def test_threads_may_switch_while_sources_are_read():
    def switch(phase, info):
        time.sleep(1e-5)

    def read(module, depth):
        return read(module, depth - 1) if depth else _read.__wrapped__(module)

    gc.callbacks.append(switch)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(read, MODULES[:100], range(100)))
    finally:
        gc.callbacks.remove(switch)
    assert found == [_read(module) for module in MODULES[:100]]
