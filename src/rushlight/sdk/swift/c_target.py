"""The C target of the Swift package, whose files all get the flags that Package.swift gives.

So each file itself says which CPU it is for, and what its level needs of that.
"""

from collections.abc import Mapping

from rushlight.format.levels import (
    DOT_PRODUCTS,
    HALF_ARITHMETIC,
    MATRIX_PRODUCTS,
    Feature,
    architecture_of,
    levels_of,
)
from rushlight.sdk.toolchain import Source

_ARM_MACROS = {
    HALF_ARITHMETIC: "__ARM_FEATURE_FP16_VECTOR_ARITHMETIC",
    DOT_PRODUCTS: "__ARM_FEATURE_DOTPROD",
    MATRIX_PRODUCTS: "__ARM_FEATURE_MATMUL_INT8",
}


def c_target(platforms: Mapping[str, Mapping[str, Source]]) -> dict[str, str]:
    """Takes each platform's sources by name."""
    files: dict[str, dict[str, str]] = {}
    for platform, sources in platforms.items():
        for name, source in sources.items():
            files.setdefault(name, {})[platform] = _with_features(source, platform)
    return {name: _joined(texts, len(platforms)) for name, texts in files.items()}


def _joined(texts: Mapping[str, str], platform_count: int) -> str:
    first, *others = texts.values()
    if others.count(first) == platform_count - 1:
        return first
    return "\n".join(
        f"#if defined(__{architecture_of(platform)}__)\n{text}\n#endif\n"
        for platform, text in texts.items()
    )


def _with_features(source: Source, platform: str) -> str:
    """A flag would also define a macro, by which the kernels' headers choose instructions."""
    known = {feature.flag: feature for level in levels_of(platform) for feature in level.features}
    macros = dict(_spelled(known[flag]) for flag in source.flags if flag in known)
    if not macros:
        return source.text
    target = f'__attribute__((target("{",".join(macros)}")))'
    lines = (
        *(f"#define {macro} 1" for macro in macros.values()),
        f"#pragma clang attribute push({target}, apply_to = function)",
        source.text,
        "#pragma clang attribute pop\n",
    )
    return "\n".join(lines)


def _spelled(feature: Feature) -> tuple[str, str]:
    """As the attribute names it, and its macro."""
    if feature in _ARM_MACROS:
        return feature.name, _ARM_MACROS[feature]
    name = feature.flag.removeprefix("-m")
    return name, f"__{name.upper()}__"
