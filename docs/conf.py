"""Sphinx settings for the manual."""

import skstructest

project = "skstructest"
release = skstructest.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
html_theme = "furo"
html_show_copyright = False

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
    "download_all_examples": False,
    "write_computation_times": False,
}


def setup(app):
    """Leave scikit-learn's inherited methods to its own manual, to whose labels they link."""

    def is_inherited(app, what, name, member, skip, options):
        return str(getattr(member, "__module__", "")).startswith("sklearn") or None

    app.connect("autodoc-skip-member", is_inherited)
