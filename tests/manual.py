"""The manual's pages, and the fenced blocks in them."""

import re
import textwrap

from tests.needs import ROOT

PAGES = [
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "docs/*.md", "examples/**/*.md")
    for path in sorted(ROOT.glob(pattern))
]
_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def blocks_of(page):
    """Each block's language, which may be empty, and its text."""
    found = _FENCED.findall((ROOT / page).read_text())
    return [(language, textwrap.dedent(text)) for language, text in found]


def code_of(page, language="python"):
    """All of a page's blocks in that language, in order."""
    blocks = [text for kind, text in blocks_of(page) if kind == language]
    assert blocks, f"{page} has no {language} block"
    return "\n".join(blocks)
