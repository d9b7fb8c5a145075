"""``python -m nbopt.precompile [module ...]`` runs :func:`nbopt.precompile`, for example in a Dockerfile."""

import argparse

from nbopt._impl.precompile import FOLDERS, precompile

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m nbopt.precompile", description="Fill the disk cache.")
    parser.add_argument("modules", nargs="*", help=f"any of {', '.join(FOLDERS)}; by default all")
    parser.add_argument("--progress", action="store_true", help="show a bar")
    options = parser.parse_args()
    try:
        precompile(*options.modules, progress=options.progress)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")
