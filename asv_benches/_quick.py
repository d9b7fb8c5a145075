"""``make bench-quick``: run every workload once in this process, at a tiny size and without its peers."""

import time
import warnings
from importlib import import_module

from threadpoolctl import threadpool_limits

from asv_benches._data import MissingDataError
from asv_benches._workload import TINY, module_names


def main() -> None:
    warnings.simplefilter("ignore")  # the settings are made for the full sizes
    for module in module_names():
        for workload in getattr(import_module(f"asv_benches.{module}"), "WORKLOADS", []):
            began = time.perf_counter()
            try:
                data = workload.data(TINY)
            except MissingDataError as error:
                print(f"{module}.{workload.name}: skipped: {error}")
                continue
            with threadpool_limits(1, "blas"):
                quality = float(workload.quality(data, workload.ours(data, 1)))
            print(
                f"{module}.{workload.name}: {quality:.6g} in {time.perf_counter() - began:.1f} s", flush=True
            )


if __name__ == "__main__":
    main()
