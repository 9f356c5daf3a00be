"""Sphinx settings for the manual."""

import re

import skstructest

project = "skstructest"
release = skstructest.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
html_theme = "furo"
html_show_copyright = False
# Small enough that a line of 100 characters needs no scrolling.
html_theme_options = {"light_css_variables": {"code-font-size": "72%"}}
# Curly quotes would spoil values such as "auto" for a reader who copies them.
smartquotes = False

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "py:obj"
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,tuple,dict",
    "exclude-members": "set_fit_request,set_partial_fit_request,set_score_request",
}
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": r"quickstart\.py|benchmarks",
    "within_subsection_order": "FileNameSortKey",
    "reference_url": {"skstructest": None},
    "download_all_examples": False,
    "write_computation_times": False,
}


def is_noise(app, what, name, member, skip, options):
    """Skip scikit-learn's methods, which link to its own manual, and a named tuple's aliases."""
    inherited = str(getattr(member, "__module__", "")).startswith("sklearn")
    return inherited or str(member.__doc__).startswith("Alias for field") or None


def link_to_gallery(app, name, source):
    """Point links to the scripts, which work in the repository, at their pages in the gallery."""
    source[0] = re.sub(r"\(\.\./examples/(plot_\w+)\.py\)", r"(gallery/\1.rst)", source[0])


def setup(app):
    """Connect the hooks above."""
    app.connect("autodoc-skip-member", is_noise)
    app.connect("source-read", link_to_gallery)
