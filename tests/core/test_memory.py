import sys

import pytest

from nbopt._core import memory
from tests.processes import run_python


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/pod/app", {"pod/memory.max": "2000000000", "pod/app/memory.max": "max"}),
        ("0::/", {"memory.max": "2000000000"}),
        ("5:cpu:/x\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "2000000000"}),
    ],
)
def test_a_containers_limit_is_found_at_any_level(membership, files, tmp_path):
    for name, content in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert memory._cgroup_limits(tmp_path / "cgroup", tmp_path) == [2 * 10**9]
    assert memory._cgroup_limits(tmp_path / "absent", tmp_path) == []


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_ulimit_is_respected():
    code = """
    import resource, numpy as np, psutil
    from nbopt.cvar import cvar
    limit = psutil.Process().memory_info().vms + 10**9
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
    try:
        cvar(np.broadcast_to(1.0, 2 * 10**8), 0.1)
    except ValueError as error:
        print(error)
    """
    assert "needs 1.6 GB of memory; ulimit leaves 1.0 GB" in run_python(code)
