"""The code in the manual runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCKS = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


def run_page(page):
    """The variables that its examples leave."""
    variables = {}
    exec("\n".join(BLOCKS[page]), variables)
    return variables


@pytest.mark.parametrize("page", BLOCKS)
def test_the_examples_on_a_page_run_in_order(page, capsys):
    run_page(page)
    assert capsys.readouterr().out
