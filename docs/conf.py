"""Sphinx settings for the manual."""

from importlib.util import find_spec
from typing import Any

import nbopt

project = "nbopt"
release = nbopt.__version__
copyright = "the nbopt developers"

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx_gallery.gen_gallery"]
exclude_patterns = ["gallery/*.ipynb"]
html_theme = "furo"
default_role = "literal"
myst_heading_anchors = 2
myst_enable_extensions = ["dollarmath"]

HAS_TORCH = find_spec("torch") is not None
autodoc_mock_imports = [] if HAS_TORCH else ["torch"]
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_default_options = {
    "exclude-members": "get_metadata_routing, set_fit_request, set_partial_fit_request, set_score_request, "
    "set_transform_request"
}
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": r"demo\.py",
    "filename_pattern": "plot_" if HAS_TORCH else "plot_(?!torch)",  # the others are shown, but not run
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "abort_on_example_error": True,
}


def _references_as_rubric(app: Any, what: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    """Numpydoc leaves a module's docstring alone, and its heading would recur as a label on every page."""
    if what == "module" and "References" in lines:
        place = lines.index("References")
        lines[place : place + 2] = [".. rubric:: References", ""]


def setup(app: Any) -> None:
    app.connect("autodoc-process-docstring", _references_as_rubric)
