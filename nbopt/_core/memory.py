"""How much memory this process may use, and refusing work that needs more."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

# Less than the interpreter and its imports hold already, so it fits wherever nbopt runs.
_NEGLIGIBLE = 2**24


def require_memory(n_bytes: float, what: str, way_out: str) -> None:
    """Refuse work that cannot fit in memory, before any of it is allocated."""
    if n_bytes > _NEGLIGIBLE:
        limit, source = min(_limits())
        if n_bytes > limit:
            raise ValueError(
                f"{what} needs {n_bytes / 1e9:,.1f} GB of memory; {source} {limit / 1e9:,.1f} GB. {way_out}"
            )


def memory_size() -> float:
    return min(_limits())[0]


def _limits() -> list[tuple[float, str]]:
    import psutil

    limits = list(_lasting_limits())
    if sys.platform != "win32":
        import resource

        for kind, used in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                limits.append((limit - getattr(psutil.Process().memory_info(), used, 0), "ulimit leaves"))
    return limits


@cache
def _lasting_limits() -> list[tuple[float, str]]:
    import psutil

    groups = _cgroup_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return [
        (psutil.virtual_memory().total, "this machine has"),
        *((each, "this container may use") for each in groups),
    ]


def _cgroup_limits(membership: Path, mount: Path) -> list[int]:
    """The limits of this process's control group and of those above it, in version 2 and in version 1."""
    limits = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            group, file = Path(name.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
            for level in (group, *group.parents):
                with suppress(OSError, ValueError):  # a level that is not mounted here, or "max"
                    limits.append(int((mount / controllers / level / file).read_text()))
    return limits
