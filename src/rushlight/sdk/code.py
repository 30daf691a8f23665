"""A builder of indented C or GLSL."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import resources

_ESCAPED = re.compile(rb"[^A-Za-z0-9_.:@/# -]")


class Code:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._depth = 0
        self._used: Counter[str] = Counter()

    def line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    def lines(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.line(text)

    def array(self, declaration: str, rows: Iterable[str]) -> None:
        self.lines([f"{declaration}[] = {{", *(f"  {row}," for row in rows), "};"])

    def comment(self, text: str) -> None:
        """Keeps only harmless characters, as the text may be a user's."""
        self.line(f"/* {re.sub(r'[^A-Za-z0-9_.: ]', '_', text)} */")

    @contextmanager
    def block(self, header: str = "") -> Iterator[None]:
        self.line(f"{header} {{".strip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def fresh(self, stem: str) -> str:
        self._used[stem] += 1
        count = self._used[stem]
        return stem if count == 1 and len(stem) > 1 else f"{stem}{count}"

    def __str__(self) -> str:
        return "\n".join(self._lines)


@cache
def c_text(package: str, name: str) -> str:
    """A hand-written file from the package's folder of C."""
    return resources.files(package).joinpath("c", name).read_text("utf-8")


def defines(**constants: object) -> str:
    return "\n".join(f"#define {name} {value}" for name, value in constants.items())


def braced(items: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, items))}}}"


def indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.splitlines())


def string_literal(text: str) -> str:
    escaped = _ESCAPED.sub(lambda byte: b"\\%03o" % byte[0][0], text.encode(errors="replace"))
    return f'"{escaped.decode()}"'
