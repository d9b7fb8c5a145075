"""Running code in a fresh interpreter."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[1]


def run_python(code, *, cwd=ROOT, **environment):
    """Return what `code` prints, and fail with its traceback if it raises."""
    done = subprocess.run(
        [sys.executable, "-c", dedent(code)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=1200,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout.strip()
