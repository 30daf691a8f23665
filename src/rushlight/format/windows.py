"""The sizes that a sliding window gives, in convolution and pooling alike."""

from typing import NamedTuple, Protocol, TypeVar, cast


class _Integer(Protocol):
    """An int, the compiler's polynomial or torch's SymInt. No rule here compares one."""

    def __add__(self, other: int, /) -> "_Integer": ...
    def __mul__(self, other: int, /) -> "_Integer": ...
    def __floordiv__(self, other: int, /) -> "_Integer": ...


_Size = TypeVar("_Size", bound=_Integer)


class Axis(NamedTuple):
    """How a window slides along one dimension, with padding `before` and `after` it."""

    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    def positions(self, size: _Size, ceil_mode: bool = False) -> _Size:
        """How many windows fit. `ceil_mode` adds a partial one, unless it starts past the input."""
        room = self.before + self.after - self.span
        if ceil_mode:
            room = min(room + self.stride, self.before) - 1
        return cast(_Size, (size + room) // self.stride + 1)

    def extent(self, positions: _Size) -> _Size:
        """The size that so many windows fit exactly, which a transposed convolution gives."""
        rest = self.span - self.stride - self.before - self.after
        return cast(_Size, positions * self.stride + rest)
