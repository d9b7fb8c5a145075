"""After `nbopt.precompile`, the manual's code asks the cache for nothing that is not there."""

import pytest

import nbopt
from tests.processes import ROOT, run_python

# Prints the kernels that are asked of the cache, with their types. Those that a compilation asks for count
# only if `nested`. The manual does not need them: that compilation is a user's, or one that the cache spares.
REQUESTED = """
import contextlib, io, warnings
from numba.core import event
from nbopt._compiler import cache

class Depth(event.Listener):
    depth = 0
    def on_start(self, _): Depth.depth += 1
    def on_end(self, _): Depth.depth -= 1

def load(self, key, load=cache._Files.load):
    if {nested} or not Depth.depth:
        requested.add(f"{{self.name}} {{key[0]}}")
    return load(self, key)

requested, cache._Files.load = set(), load
event.register("numba:compile", Depth())
with contextlib.redirect_stdout(io.StringIO()):
    {body}
print("\\n".join(requested))
"""
MANUAL = """
    from tests.test_manual import BLOCK, PAGES
    for page in PAGES:
        namespace = {"__name__": "manual"}
        for block in BLOCK.findall(page.read_text("utf-8")) * (page.stem != "torch"):
            exec(block, namespace)
"""


def test_the_manual_needs_no_kernel_that_was_not_precompiled(tmp_path):
    def requested(body, *, nested):
        code = REQUESTED.format(body=body.strip(), nested=nested)
        return set(run_python(code, cwd=tmp_path, PYTHONPATH=ROOT, MPLBACKEND="Agg").splitlines())

    needed = requested(MANUAL, nested=False)
    assert len(needed) > 50
    assert sorted(needed - requested("import nbopt; nbopt.precompile()", nested=True)) == []


def test_an_unknown_module_is_named():
    with pytest.raises(ValueError, match="got 'cvars'"):
        nbopt.precompile("cvars")
