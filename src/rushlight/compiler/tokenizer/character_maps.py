"""SentencePiece's precompiled character maps, as `tokenizers` applies them.

A grapheme cluster of under six bytes is replaced whole, if any key begins it. In any other, each
character is looked up alone.
"""

import struct
from collections.abc import Iterable

import numpy as np
from tokenizers import normalizers

from rushlight.compiler.tokenizer.probes import class_of, domain, matching, remembered

_LONGEST_KEY = 5

# A map is a double-array trie. These are the fields of its units.
_HAS_LEAF, _IS_WIDE, _IS_LEAF, _OFFSET_SHIFT = 1 << 8, 1 << 9, 1 << 31, 10
_LABEL = _IS_LEAF | 0xFF

_ACUTE = "\N{COMBINING ACUTE ACCENT}"
_KA, _VIRAMA = "\N{DEVANAGARI LETTER KA}", "\N{DEVANAGARI SIGN VIRAMA}"


def replacements(character_map: bytes) -> dict[str, str]:
    """Only those that can apply: the shortest key that fits is the one that counts."""
    (size,) = struct.unpack_from("<I", character_map)
    units = np.frombuffer(character_map, "<u4", size // 4, 4).astype(np.int64)
    offsets = units >> _OFFSET_SHIFT << np.where(units & _IS_WIDE, 8, 0)
    texts, labels = character_map[4 + size :], np.arange(1, 256)
    found, keys, nodes = {}, [b""], offsets[:1]
    for _ in range(_LONGEST_KEY):
        places = np.minimum(nodes[:, None] ^ labels, len(units) - 1)
        parents, columns = np.nonzero(units[places] & _LABEL == labels)
        places = places[parents, columns]
        keys = [
            keys[n] + bytes([x]) for n, x in zip(parents, labels[columns].tolist(), strict=True)
        ]
        nodes, has_leaf = places ^ offsets[places], units[places] & _HAS_LEAF != 0
        for n in np.flatnonzero(has_leaf):
            start = units[nodes[n]] & ~_IS_LEAF
            found[keys[n].decode()] = texts[start : texts.index(0, start)].decode()
        keys, nodes = [keys[n] for n in np.flatnonzero(~has_leaf)], nodes[~has_leaf]
    return found


@remembered
def cluster_pattern() -> str:
    """Unicode's rules, but for flags, which are too long to be replaced however they are paired."""
    passed_over = r"\x00\r\n\u3400-\u9fff\uac00-\ud7a3\p{Co}\x{20000}-\x{dffff}"
    tried = set(matching(f"[^{passed_over}]", domain()))
    extending = _giving(1, "a{}", tried)
    rest = tried - extending
    controls = _giving(2, "{}" + _ACUTE * 2, rest) | {*"\0\r\n"}
    leading = rest - _giving(2, "{}a" + _ACUTE, rest)
    short = {x for x in rest - controls if x <= "\uffff"}
    consonants = _giving(4, _KA + _VIRAMA + "{}" + _ACUTE, short)
    linkers = _giving(4, _KA + "{}" + _KA + _ACUTE, extending)
    inner = class_of(_giving(5, _KA + _VIRAMA + "{}" + _KA + _ACUTE, extending))

    lead, vowel = r"[\u1100-\u115f\ua960-\ua97c]", r"[\u1160-\u11a7\ud7b0-\ud7c6]"
    tail = r"[\u11a8-\u11ff\ud7cb-\ud7fb]"
    open_syllable = class_of(map(chr, range(0xAC00, 0xD7A4, 28)))
    middle = rf"(?:{vowel}|{open_syllable}){vowel}*|[\uac00-\ud7a3]"
    picture = r"\p{Extended_Pictographic}"
    cores = [
        f"{lead}*(?:{middle}){tail}*|{lead}+|{tail}+",
        rf"{picture}(?:[\p{{Grapheme_Extend}}\p{{Emoji_Modifier}}]*\u200d{picture})*",
    ]
    if consonants:  # older versions have no conjuncts
        consonant = class_of(consonants)
        cores.append(f"{consonant}(?:{inner}*{class_of(linkers)}{inner}*{consonant})*")
    control = class_of(controls)
    core = "|".join([*cores, f"[^{control}]"])
    return rf"\r\n|{control}|{class_of(leading)}*(?:{core}){class_of(extending)}*"


def _giving(count: int, trial: str, characters: Iterable[str]) -> set[str]:
    """Those with which the trial has so many short clusters, and characters in long ones."""
    # This trie turns whatever begins with a newline into one, and all else into an x.
    root, units = 256, np.zeros(1024, "<u4")
    units[0] = root << _OFFSET_SHIFT
    for byte in range(1, 256):
        leaf = 512 if byte == ord("\n") else 768
        units[root ^ byte] = byte | _HAS_LEAF | (root ^ byte ^ leaf) << _OFFSET_SHIFT
    units[[512, 768]] = _IS_LEAF, _IS_LEAF | 2
    counter = normalizers.Precompiled(
        struct.pack("<I", units.nbytes) + units.tobytes() + b"\n\0x\0"
    )
    tried = list(characters)
    lines = counter.normalize_str("\n".join(map(trial.format, tried))).split("\n")
    return {x for x, line in zip(tried, lines, strict=True) if len(line) == count}
