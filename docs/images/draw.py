"""Redraw the images of docs/plots.md from that page's own code."""

import re
from pathlib import Path

HERE = Path(__file__).parent

page = (HERE.parent / "plots.md").read_text("utf-8")
variables = {}
for code, image in re.findall(r"```python\n(.*?)```\s*(?:!\[.*?\]\((.*?)\))?", page, re.DOTALL):
    exec(code, variables)
    if image:
        variables["figure"].savefig(HERE.parent / image, dpi=90)
