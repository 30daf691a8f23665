import re

from tests.needs import ROOT


def python_of(page):
    """All of a page's Python snippets, in order."""
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
