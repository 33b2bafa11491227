"""Sphinx's settings. `make docs` builds the manual, and fails on any warning."""

import re
from inspect import ismodule

from sphinx.util import logging

import regcore

project, release = "regcore", regcore.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", f"regcore {release}"
html_show_copyright = html_copy_source = False
highlight_language = "none"
smartquotes_action = "D"  # dashes only: quotes are those of strings, and primes are transposes

myst_heading_anchors = 3

default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "inherited-members": True}
napoleon_numpy_docstring = napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"


def skip_machinery(app, what, name, thing, skip, options):
    is_alias = what == "class" and name == "path"
    return skip or is_alias or bool(re.match(r"[gs]et_(params|output|metadata|.*_request)", name))


def mark_up(app, what, name, thing, options, lines):
    """Docstrings are plain text: an indented formula is verbatim, and | * _ are not markup."""
    if str(getattr(thing, "__module__", "")).startswith("sklearn."):
        # Its summary, without the links into scikit-learn's manual.
        lines[:] = [re.sub(r":ref:`(.*?) <.*?>`", r"\1", line) for line in lines[:1]]
        return
    if what in ("property", "attribute") and lines:
        lines[0] = f": {lines[0]}"  # Napoleon takes whatever precedes the first colon for a type
    marked = []
    for paragraph in "\n".join(lines).split("\n\n"):
        if paragraph.startswith("    "):
            marked += ["::", paragraph]
        else:
            marked.append(re.sub(r"(`[^`]*`)|([|*]|_\b)", lambda m: m[1] or "\\" + m[2], paragraph))
    lines[:] = "\n\n".join(marked).split("\n")


def check_every_name_is_listed(app, env):
    public = [getattr(regcore, name) for name in regcore.__all__]
    for module in [regcore, *filter(ismodule, public)]:
        for name in module.__all__:
            if (full_name := f"{module.__name__}.{name}") not in env.domains["py"].objects:
                logging.getLogger(__name__).warning(f"{full_name} is not in the API reference")


def setup(app):
    app.connect("autodoc-skip-member", skip_machinery)
    app.connect("autodoc-process-docstring", mark_up, priority=0)
    app.connect("env-check-consistency", check_every_name_is_listed)
