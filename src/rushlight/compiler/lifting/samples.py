"""Finds sizes that a method accepts. A file keeps its guards, but not the example that met them."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from random import Random
from typing import TypeAlias

from rushlight.format.program import Method, SymbolSpec
from rushlight.format.sizes import meets, symbols_in

Sample: TypeAlias = Mapping[str, int]
"""A value for each of a method's symbols."""

_REACHES = (*[4] * 4, *[16] * 8, *[64] * 8, 256, 256, 1024, 1024, 1 << 13, 1 << 17)
"""How far above their least values the sizes of each sample may start out."""
_MULTIPLES = (1, 1, 1, 2, 4, 7, 8, 16, 32, 64)
_MOST_REPAIRS = 500


def samples_of(method: Method) -> list[Sample]:
    """Smallest first. There may be none, if the guards are hard to meet."""
    symbols = method.signature.symbols
    least = {symbol.name: _clipped(symbol, 1) for symbol in symbols}
    found: list[Sample] = [least] if meets(method.guards, least) else []
    found += _searched(method, Random(0))
    distinct = {tuple(sample.values()): sample for sample in found}
    return sorted(distinct.values(), key=_bulk)


def typical(samples: Sequence[Sample]) -> Sample:
    """The smallest whose sizes are not all 1, or all equal, either of which hides faults."""
    return max(samples, key=lambda sample: min(len({*sample.values()} - {0, 1}), 2), default={})


def _bulk(sample: Sample) -> int:
    return prod(abs(size) + 1 for size in sample.values())


def _searched(method: Method, random: Random) -> Iterator[Sample]:
    """Draws every size, and then one size of a broken guard again, until none is broken."""
    specs = {symbol.name: symbol for symbol in method.signature.symbols}
    guards = [(guard, sorted(symbols_in(guard))) for guard in method.guards]
    for reach in _REACHES:
        sample = {name: _drawn(spec, reach, random) for name, spec in specs.items()}
        for repairs in range(_MOST_REPAIRS):
            names = next((names for guard, names in guards if not meets([guard], sample)), None)
            if names is None:
                yield sample
            if not names:
                break
            name, other = random.choice(names), random.choice(names)
            if other != name and random.getrandbits(1):
                sample[name] = _clipped(specs[name], sample[other])
            else:
                wider = reach << random.randint(0, repairs // 50)
                sample[name] = _drawn(specs[name], wider, random)


def _drawn(symbol: SymbolSpec, reach: int, random: Random) -> int:
    low = _clipped(symbol, 2 if random.randrange(8) else 1)
    size = random.randint(low, _clipped(symbol, low + reach))
    multiple = random.choice([each for each in _MULTIPLES if each <= reach])
    return _clipped(symbol, size + -size % multiple)


def _clipped(symbol: SymbolSpec, size: int) -> int:
    size = size if symbol.low is None else max(size, symbol.low)
    return size if symbol.high is None else min(size, symbol.high)
