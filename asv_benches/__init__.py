"""The table of workloads, a file per module. It feeds both asv and ``make bench``."""

import sys
from pathlib import Path

# Some workloads use the oracles in tests/. The checkout goes last, so that asv's own build of nbopt wins.
sys.path.append(str(Path(__file__).parents[1]))
